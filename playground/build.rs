//! The expander and the compiler recurse as deeply as a program nests, which the default stack of 1 MiB does not allow.

fn main() {
    println!("cargo::rustc-link-arg=-zstack-size={}", 8 << 20);
}
