//! The GC logs that are not in the unified format, so that an error can name them.

use crate::Error;

/// How a pause starts in the logs of JDK 8 and before.
const OLD_PAUSES: [&str; 8] = ["[GC ", "[GC(", "[GC[", "[GC--", "[Full GC", "[ParNew", "[Inc GC", "[Pause "];

/// Words of their other lines.
const OLD_LINES: [&str; 6] = [
    "CommandLine flags: -XX",
    "[CMS-concurrent-",
    "Heap before GC invocations",
    ": Application time: ",
    ": Total time for which",
    "K, used ",
];

/// Whether the line is a pause in the format of JDK 8 and before.
pub fn is_old_pause(text: &str) -> bool {
    text.match_indices('[').any(|(start, _)| OLD_PAUSES.iter().any(|words| text[start..].starts_with(words)))
}

/// The format that some other line gives away.
pub fn format_of(text: &str) -> Option<Error> {
    let has = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
    if has(&["<verbosegc", "<AF[", "<af type=", "<gc-start", "<GC(", "GC: initial heap(KB)"]) {
        Some(Error::OtherLog("IBM's or OpenJ9's verbose GC format"))
    } else if has(&["[memory ]", "[memory]"]) {
        Some(Error::OtherLog("JRockit's format"))
    } else if text.starts_with("gc ") && has(&[" ms clock, "]) {
        Some(Error::OtherLog("Go's gctrace format"))
    } else if text.starts_with("<GC: ") {
        Some(Error::OtherLog("HP-UX's -Xverbosegc format"))
    } else if has(&OLD_LINES) && !text.starts_with('[') && !has(&["GC("]) {
        Some(Error::Jdk8)
    } else {
        None
    }
}
