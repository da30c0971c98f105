//! The lines that start with `Pause`, in every collector of JDK 9 to 25.
//!
//! ```text
//! Pause Young (Normal) (G1 Evacuation Pause) 16M->3M(96M) 25.227ms
//!       name  notes                          sizes        duration
//! ```
//!
//! A pause's first line has neither sizes nor duration. ZGC's closing lines, and most of Shenandoah's, have no sizes.

use super::sizes::{heap_change, millis};
use crate::{Change, PauseKind};

/// Parts of ZGC's pauses, which have lines of the same form at debug level.
const PARTS: [&str; 5] = ["Roots", "Weak Roots", "Mark Try Complete", "Retire TLABS", "Remap TLABS"];

pub enum PauseLine<'a> {
    Start,
    End(ClosingLine<'a>),
    Part,
    Unread,
}

pub struct ClosingLine<'a> {
    pub kind: PauseKind,
    pub cause: &'a str,
    pub evacuation_failed: bool,
    /// The heap's use, and its size.
    pub sizes: Option<(Change, f64)>,
    pub millis: f64,
    /// The one collector that has such a pause, unless it is G1.
    pub collector: Option<&'static str>,
}

impl ClosingLine<'_> {
    /// Whether no other pause has its number. Those of a concurrent cycle share the cycle's.
    pub fn has_own_number(&self) -> bool {
        matches!(self.kind, PauseKind::Young | PauseKind::Mixed | PauseKind::Full) && self.collector.is_none()
    }
}

impl<'a> PauseLine<'a> {
    /// `text` is what follows `Pause `.
    pub fn parse(text: &'a str) -> Self {
        if PARTS.iter().any(|part| text.starts_with(part)) {
            return Self::Part;
        }
        match ClosingLine::parse(text) {
            Some(closing) => Self::End(closing),
            None if split_title(text).is_some() => Self::Start,
            None => Self::Unread,
        }
    }
}

/// The name and the notes, unless the text is no title.
fn split_title(title: &str) -> Option<(&str, &str)> {
    let (name, notes) = title.find(" (").map_or((title, ""), |end| (&title[..end], &title[end + 1..]));
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic() || b" -".contains(&byte));
    let depth_after = |depth: u32, byte| match byte {
        b'(' => Some(depth + 1),
        b')' => depth.checked_sub(1),
        _ => (depth > 0 || byte == b' ').then_some(depth),
    };
    let are_notes = notes.bytes().try_fold(0, depth_after) == Some(0);
    (is_name && are_notes).then_some((name, notes))
}

impl<'a> ClosingLine<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (text, duration) = text.rsplit_once(' ')?;
        let millis = millis(duration)?;
        let sized = text.rsplit_once(' ').and_then(|(title, sizes)| Some((title, Some(heap_change(sizes)?))));
        let (title, sizes) = sized.unwrap_or((text, None));
        // An evacuation that only met pinned objects did not run out of room.
        let (title, evacuation_failed) = match title.split_once(" (Evacuation Failure") {
            Some((title, reason)) => (title, reason != ": Pinned)"),
            None => (title, false),
        };
        let (name, notes) = split_title(title)?;

        let (kind, collector) = match name {
            "Young" if notes.starts_with("(Mixed)") => (PauseKind::Mixed, None),
            "Young" => (PauseKind::Young, None),
            "Mixed" => (PauseKind::Mixed, None),
            "Full" if notes.is_empty() => (PauseKind::Full, Some("Shenandoah")),
            "Full" => (PauseKind::Full, None),
            // Up to JDK 10, that was G1's name for the young pause that starts marking.
            "Initial Mark" if !notes.is_empty() => (PauseKind::Young, None),
            "Initial Mark" => (PauseKind::Marking, Some("CMS")),
            "Remark" | "Cleanup" => (PauseKind::Marking, None),
            "Mark Start" | "Mark End" | "Relocate Start" => (PauseKind::Marking, Some("ZGC")),
            "Degenerated GC" => (PauseKind::Degenerated, Some("Shenandoah")),
            _ if name.starts_with("Init ") || name.starts_with("Final ") => (PauseKind::Marking, Some("Shenandoah")),
            _ => (PauseKind::Other, None),
        };
        // The cause is in the last brackets, and may hold brackets itself, as `System.gc()` does.
        let cause = notes.strip_prefix('(').and_then(|notes| notes.strip_suffix(')')?.rsplit(") (").next());
        let cause = cause.filter(|_| !matches!(kind, PauseKind::Marking | PauseKind::Other)).unwrap_or(name);
        Some(Self { kind, cause, evacuation_failed, sizes, millis, collector })
    }
}
