//! Tells the library when it is built for a WebAssembly module that should be small rather than fast, and refuses
//! WebAssembly with threads.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(tenure_small)");
    // For the tests that start the compiler.
    println!("cargo::rustc-env=TENURE_TARGET={}", env::var("TARGET").expect("Cargo sets it"));
    let is_wasm = env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "wasm32");
    // A stable compiler does not list this feature, so the target's name and the flags must tell too.
    let mentions = |variable, word| env::var(variable).is_ok_and(|text| text.contains(word));
    let has_threads = mentions("CARGO_CFG_TARGET_FEATURE", "atomics")
        || mentions("CARGO_ENCODED_RUSTFLAGS", "+atomics")
        || mentions("TARGET", "-threads");
    if is_wasm && has_threads {
        println!(
            "cargo::error=on wasm32, Tenure relies on there being one thread; build without the `atomics` feature"
        );
    }
    // Levels 0 and 1 count as small, so that the tests run that code.
    let is_for_speed = env::var("OPT_LEVEL").is_ok_and(|level| level == "2" || level == "3");
    if is_wasm && !is_for_speed {
        println!("cargo::rustc-cfg=tenure_small");
    }
}
