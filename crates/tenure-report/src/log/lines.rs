//! A log's text, line by line, whatever its encoding and its line ends.

use std::io::{BufRead, BufReader};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, Format, Input};

pub struct Lines<'a> {
    reader: Box<dyn BufRead + 'a>,
    text: String,
    /// Where the next line starts in `text`, and the lines before it.
    position: usize,
    count: u64,
    /// Whether `text` keeps the lines that have been given out, so that they can be given again.
    is_looking_ahead: bool,
}

impl<'a> Lines<'a> {
    /// It looks ahead until it is rewound.
    pub fn new(input: Input<'a>) -> Result<Self, Error> {
        let bytes = input.into_bytes(Format::Log)?;
        let decoder =
            DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes);
        let reader = Box::new(BufReader::new(decoder));
        Ok(Self { reader, text: String::new(), position: 0, count: 0, is_looking_ahead: true })
    }

    /// The next line and its number, counted from 1. It has its line end, unless the file ends without one.
    pub fn next(&mut self) -> Result<Option<(u64, &str)>, Error> {
        if self.position == self.text.len() {
            if !self.is_looking_ahead {
                self.text.clear();
                self.position = 0;
            }
            if self.reader.read_line(&mut self.text)? == 0 {
                return Ok(None);
            }
        }
        let rest = &self.text[self.position..];
        let length = match memchr::memchr2(b'\r', b'\n', rest.as_bytes()) {
            Some(end) if rest[end..].starts_with("\r\n") => end + 2,
            Some(end) => end + 1,
            None => rest.len(),
        };
        self.position += length;
        self.count += 1;
        Ok(Some((self.count, &rest[..length])))
    }

    /// The bytes that it has looked ahead at.
    pub fn looked_at(&self) -> usize {
        self.position
    }

    /// Goes back to the first line, which it can do once.
    pub fn rewind(&mut self) {
        (self.position, self.count, self.is_looking_ahead) = (0, 0, false);
    }
}
