//! What is said about a wrong option.

/// A flag that is unknown or malformed, a value out of range, or options that contradict each other.
///
/// Its message names the flags, the limit and, for a misspelling, the nearest known name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct OptionError {
    message: String,
}

impl OptionError {
    pub(super) fn new(message: String) -> OptionError {
        OptionError { message }
    }
}

/// The candidate whose name is most like `unknown`, whatever their case.
pub(super) fn nearest<T>(unknown: &str, candidates: impl IntoIterator<Item = T>, name: impl Fn(&T) -> &str) -> T {
    // No name is this long, and comparing takes time in proportion.
    let unknown = unknown.chars().take(64).collect::<String>().to_lowercase();
    let likeness = |candidate: &T| {
        let name = name(candidate).to_lowercase();
        // The first measure favours a shared beginning, the second shared pieces anywhere.
        strsim::jaro_winkler(&unknown, &name) + strsim::sorensen_dice(&unknown, &name)
    };
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).expect("there are candidates")
}

/// Whether one could be a misspelling of the other, or the other with a value attached.
pub(super) fn is_close(unknown: &str, name: &str) -> bool {
    let (unknown, name) = (unknown.chars().take(64).collect::<String>().to_lowercase(), name.to_lowercase());
    strsim::damerau_levenshtein(&unknown, &name) <= 1 + name.len() / 8
        || strsim::sorensen_dice(&unknown, &name) > 0.68
        || name.starts_with('-') && unknown.starts_with(&name)
}
