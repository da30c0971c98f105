# What the scripts for other targets share. They source it after common.sh.

export CARGO_TARGET_DIR=$target/cross
sysroot=$tools/sysroot-$(rustc --version | cut -d ' ' -f 2)

# Usage: has_target TRIPLE. Says whether rustup has installed it.
has_target() { [[ -d $(rustc --print target-libdir --target "$1") ]]; }

# Usage: use_target TRIPLE [FLAG OF RUSTC...]
# Unless rustup has its standard library, builds that once, so that builds, lints and doc tests all share it. The script's
# own add_native_files, if it has one, then gets the library's directory.
use_target() {
  target_flags=("${@:2}")
  if ! has_target "$1"; then
    [[ -d $sysroot/lib/rustlib/$1 ]] || build_standard_library "$1"
    target_flags+=(--sysroot "$sysroot")
  fi
  local IFS=$'\x1f'
  export CARGO_ENCODED_RUSTFLAGS="${target_flags[*]}" CARGO_ENCODED_RUSTDOCFLAGS="${target_flags[*]}"
}

build_standard_library() {
  local crate=$tools/empty-crate level=1
  # The module's size and the race are measured with the library as it is shipped.
  [[ $1 != wasm32-* ]] || level=3
  need_rust_source
  rm -rf "$crate" && mkdir -p "$crate"/{src,made/lib} "$sysroot/lib/rustlib"
  touch "$crate/src/lib.rs"
  printf '%s\n' '[package]' 'name = "empty"' 'edition = "2024"' '[workspace]' >"$crate/Cargo.toml"
  RUSTC_BOOTSTRAP=1 CARGO_ENCODED_RUSTFLAGS=-Cembed-bitcode=yes CARGO_PROFILE_RELEASE_OPT_LEVEL=$level \
    cargo build --quiet --release --manifest-path "$crate/Cargo.toml" --target-dir "$crate/target" --target "$1" \
    -Zbuild-std=std,panic_abort,test
  find "$crate/target/$1/release/deps" -name 'lib*.r*' ! -name 'libempty*' -exec cp --target-directory "$crate/made/lib" {} +
  if declare -F add_native_files >/dev/null; then add_native_files "$crate/made/lib"; fi
  mv "$crate/made" "$sysroot/lib/rustlib/$1"
  rm -r "$crate"
}

# For cargo: one build serves the tests, stress and the C programs.
cross_build=(--quiet "${quick_build[@]}" --config=profile.dev.package.tenure-{cli,scheme}.opt-level=1
  --features tenure-cli/fault-injection --package=tenure{,-{cli,report,scheme,stress,taskqueue}})

# Usage: stress_briefly TRIPLE. A round over each API under each collector, with no more built than that needs.
stress_briefly() { cargo test --quiet --target "$1" "${unoptimised[@]}" -p tenure-stress --test rounds; }

# Usage: test_c_programs LIBRARY [ARGUMENTS OF THE TESTS...]. The tests start compilers, so they are built for this machine.
test_c_programs() {
  TENURE_TEST_LIBRARY=$1 env -u CARGO_ENCODED_RUSTFLAGS \
    cargo test --quiet "${unoptimised[@]}" -p tenure-capi --test c -- "${@:2}"
}
