//! The causes and phase names of a log. Each is stored once, and their number and length are bounded, so that no log
//! can make the page large.

use std::collections::HashSet;
use std::sync::Arc;

const MAX_NAMES: usize = 100;
const MAX_CHARACTERS: usize = 80;
/// Stands for every name past the first [`MAX_NAMES`].
const OTHERS: &str = "(others)";

#[derive(Default)]
pub struct Names(HashSet<Arc<str>>);

impl Names {
    pub fn intern(&mut self, name: &str) -> Arc<str> {
        let name = shortened(name);
        if let Some(known) = self.0.get(name) {
            return Arc::clone(known);
        }
        if self.0.len() >= MAX_NAMES && name != OTHERS {
            return self.intern(OTHERS);
        }
        let name = Arc::<str>::from(name);
        self.0.insert(Arc::clone(&name));
        name
    }
}

/// As much of the text as the page shows.
pub fn shortened(text: &str) -> &str {
    text.char_indices().nth(MAX_CHARACTERS).map_or(text, |(end, _)| &text[..end])
}
