//! A program's text, and places in it.

use std::path::Path;

use tenure::Trace;

use crate::error::Error;

/// A named piece of a program.
#[derive(Clone, Debug)]
pub struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
}

impl Source {
    /// Messages call the text `name`, and `include` takes paths relative to it.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Source { name: name.into(), text: text.into() }
    }

    /// Reads a UTF-8 file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path).map_err(|reason| Error::Unreadable { path: path.into(), reason })?;
        Ok(Source::new(path.display().to_string(), text))
    }
}

#[derive(Clone, Copy, Default, PartialEq, Trace)]
pub struct Location {
    /// Counts the program's files in the order they were read. The prelude is file 0.
    pub file: u32,
    pub line: u32,
}
