//! The libraries that a program may import, and the features that it may test for.

/// What `cond-expand` and `features` know.
pub const FEATURES: [&str; 11] = [
    "r7rs",
    "tenure",
    "ieee-float",
    "full-unicode",
    "threads",
    "srfi-18",
    "srfi-69",
    "srfi-124",
    std::env::consts::FAMILY,
    std::env::consts::OS,
    std::env::consts::ARCH,
];

/// Each library's name and the names that it exports.
pub fn libraries() -> impl Iterator<Item = (&'static str, std::str::SplitAsciiWhitespace<'static>)> {
    include_str!("prelude/libraries.txt").split('(').filter_map(|paragraph| {
        let (name, exports) = paragraph.split_once(')')?;
        Some((name, exports.split_ascii_whitespace()))
    })
}

/// The library that exports `name`, for a hint when a program forgot to import it.
pub fn library_of(name: &str) -> Option<&'static str> {
    libraries().find_map(|(library, mut exports)| exports.any(|export| export == name).then_some(library))
}
