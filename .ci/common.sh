# What the scripts here share. They source it, and so start at the top of the repository.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

host=x86_64-unknown-linux-gnu
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
tools=$target/tools
mkdir -p "$tools"

# Building is most of the time, and a script builds each thing once.
export CARGO_INCREMENTAL=${CARGO_INCREMENTAL:-0} CARGO_PROFILE_DEV_DEBUG=${CARGO_PROFILE_DEV_DEBUG:-false}

section() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# Usage: in_turn COMMAND... Scripts that run side by side install one at a time.
in_turn() { (flock 9 && "$@" 9>&-) 9>"$tools/install.lock"; }

apt_as_root() { if ((EUID)); then in_turn sudo apt-get -qq "$@"; else in_turn apt-get -qq "$@"; fi; }

# Usage: need_debian_packages PACKAGE...
need_debian_packages() {
  dpkg --status "$@" &>/dev/null && return
  apt_as_root update
  apt_as_root install --yes --no-install-recommends "$@" >/dev/null
}

# Usage: from_conda_forge DIRECTORY PACKAGE...
from_conda_forge() { in_turn create_unless_there "$@"; }
create_unless_there() {
  [[ -d $1/conda-meta ]] || micromamba create --quiet --yes --prefix "$1" --channel conda-forge --no-deps "${@:2}"
}

# Puts the oldest supported Rust on the path, with the standard library of each target that is checked.
use_oldest_rust() {
  local version triples=("$host" aarch64-{unknown-linux-gnu,apple-darwin} x86_64-pc-windows-msvc wasm32-unknown-unknown)
  version=$(grep -oP '^rust-version = "\K[^"]+' Cargo.toml).0
  triples=("${triples[@]/#/rust-std-}")
  from_conda_forge "$tools/rust-$version" "rust=$version" "${triples[@]/%/=$version}"
  export PATH=$tools/rust-$version/bin:$PATH
}

# Usage: lint_and_build DIRECTORY, for a crate outside the workspace. Linting as it builds spares a second pass.
lint_and_build() {
  cargo fmt --manifest-path "$1/Cargo.toml" --check
  RUSTC_WORKSPACE_WRAPPER=clippy-driver CLIPPY_ARGS=-Dwarnings \
    cargo build --quiet --manifest-path "$1/Cargo.toml" --target-dir "$target/$(basename "$1")"
}

# Usage: need_rust_source. Sets rust_source to the source of this compiler's standard library, where cargo will find it.
need_rust_source() {
  local version
  version=$(rustc --version | cut -d ' ' -f 2) rust_source=$(rustc --print sysroot)/lib/rustlib/src/rust
  [[ -d $rust_source ]] && return
  from_conda_forge "$tools/rust-src-$version" "rust-src=$version"
  rust_source=$tools/rust-src-$version/lib/rustlib/src/rust
  export __CARGO_TESTS_ONLY_SRC_ROOT=$rust_source/library
}

# For cargo: short runs are worth no optimisation, and long ones only that of the collector and of what stresses it.
unoptimised=(--config profile.dev.opt-level=0)
quick_build=("${unoptimised[@]}")
for package in tenure tenure-taskqueue tenure-stress; do
  quick_build+=(--config "profile.dev.package.$package.opt-level=1")
done
