# For the targets whose standard library no registry here has. Source it after common.sh.

rust_version=$(rustc --version | cut -d ' ' -f 2)
rust_source=$(rustc --print sysroot)/lib/rustlib/src/rust
if [[ ! -d $rust_source ]]; then
  from_conda_forge "$tools/rust-src-$rust_version" "rust-src=$rust_version"
  rust_source=$tools/rust-src-$rust_version/lib/rustlib/src/rust
fi

# Usage: use_sysroot TRIPLE FINISH [FLAGS OF RUSTC...]
# Has rustc and rustdoc use a standard library that is built once, so that builds, lints and doc tests all share it.
# The function FINISH adds the target's native files to the directory that it is given.
use_sysroot() {
  local sysroot=$tools/sysroot-$rust_version-$1
  local project=$sysroot.part/project libraries=$sysroot.part/lib/rustlib/$1/lib
  if [[ ! -d $sysroot ]]; then
    mkdir -p "$project" "$libraries"
    printf '%s\n' '[package]' 'name = "empty"' 'edition = "2024"' '[lib]' 'path = "lib.rs"' '[workspace]' \
      '[profile.release]' 'opt-level = 1' > "$project/Cargo.toml"
    : > "$project/lib.rs"
    __CARGO_TESTS_ONLY_SRC_ROOT=$rust_source/library RUSTC_BOOTSTRAP=1 cargo build --quiet --release -Zbuild-std=std,test \
      --target "$1" --manifest-path "$project/Cargo.toml" --target-dir "$project/target"
    cp "$project/target/$1"/release/deps/*.{rlib,rmeta} "$libraries"
    "$2" "$libraries"
    rm -r "$project"
    mv "$sysroot.part" "$sysroot"
  fi
  local flags=(--sysroot "$sysroot" "${@:3}") IFS=$'\x1f'
  export CARGO_ENCODED_RUSTFLAGS="${flags[*]}" CARGO_ENCODED_RUSTDOCFLAGS="${flags[*]}"
}

# For cargo: one build serves the tests, stress and the C programs.
cross_build=(--quiet "${quick_build[@]}" --config profile.dev.debug=false --config profile.dev.package.tenure-scheme.opt-level=1
  --features tenure-cli/fault-injection --package=tenure{,-{cli,report,scheme,stress,taskqueue}})
unoptimised=(--config profile.dev.opt-level=0 --config profile.dev.debug=false)

# Usage: test_c_programs LIBRARY [ARGUMENTS OF THE TESTS...]. The tests start compilers, so they are built for this machine.
test_c_programs() {
  TENURE_TEST_LIBRARY=$1 env -u CARGO_ENCODED_RUSTFLAGS \
    cargo test --quiet --target-dir "$target/c-programs" "${unoptimised[@]}" -p tenure-capi --test c -- "${@:2}"
}
