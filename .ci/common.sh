# What the scripts of the long suite share. They source it, and so start at the top of the repository.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

host=x86_64-unknown-linux-gnu
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
tools=$target/tools
mkdir -p "$tools"

apt_as_root() { if ((EUID)); then sudo apt-get -qq "$@"; else apt-get -qq "$@"; fi; }

# Usage: from_conda_forge DIRECTORY PACKAGE...
from_conda_forge() {
  [[ -d $1/conda-meta ]] || micromamba create --quiet --yes --prefix "$1" --channel conda-forge --no-deps "${@:2}"
}

# For cargo: only the collector and the programs that stress it are worth optimising, or worth their debug information.
quick_build=(--config profile.dev.opt-level=0 --config 'profile.dev.package."*".debug=false')
for package in tenure tenure-taskqueue tenure-stress; do
  quick_build+=(--config "profile.dev.package.$package.opt-level=1")
done
