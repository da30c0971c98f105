# What the scripts for other targets share. They source it after common.sh.

# Usage: need_debian_packages PACKAGE...
need_debian_packages() {
  dpkg --status "$@" &>/dev/null && return
  apt_as_root update
  apt_as_root install --yes --no-install-recommends "$@"
}

# Usage: use_target TRIPLE [FLAG OF RUSTC...]. Builds its standard library from source, once, unless rustup has it.
use_target() {
  local triple=$1 flags=("${@:2}") version sysroot variable
  version=$(rustc --version | cut -d ' ' -f 2)
  sysroot=$tools/sysroot-$version
  if [[ ! -d $(rustc --print target-libdir --target "$triple") ]]; then
    [[ -d $sysroot/lib/rustlib/$triple ]] || build_standard_library "$triple" "$version" "$sysroot"
    flags+=(--sysroot "$sysroot")
  fi
  variable=${triple^^}
  export "CARGO_TARGET_${variable//-/_}_RUSTFLAGS=${flags[*]}"
}

build_standard_library() {
  local triple=$1 version=$2 sysroot=$3 crate=$tools/empty-crate
  from_conda_forge "$tools/rust-src-$version" "rust-src=$version"
  mkdir -p "$crate/src"
  touch "$crate/src/lib.rs"
  printf '[package]\nname = "empty"\nedition = "2024"\n[workspace]\n' >"$crate/Cargo.toml"
  RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Cembed-bitcode=yes \
    __CARGO_TESTS_ONLY_SRC_ROOT=$tools/rust-src-$version/lib/rustlib/src/rust/library \
    cargo build --quiet --release --manifest-path "$crate/Cargo.toml" --target-dir "$crate/target" --target "$triple" \
    -Zbuild-std=std,panic_abort,test
  mkdir -p "$sysroot/lib/rustlib/$triple/lib"
  find "$crate/target/$triple/release/deps" -name 'lib*.r*' ! -name 'libempty*' \
    -exec cp --target-directory "$sysroot/lib/rustlib/$triple/lib" {} +
}

# For cargo: the quick checks optimise nothing, since building is most of their time.
not_optimised=(--config profile.dev.opt-level=0 --config profile.dev.debug=false)
