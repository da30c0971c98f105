//! A file on its way in: unpacked if it is gzip, and told by its first bytes rather than by its name.

use std::io::{self, BufReader, Cursor, Read};

use flate2::read::MultiGzDecoder;

use crate::Error;

/// Enough to reach the mark of a tar archive.
const HEAD: usize = 262;
const GZIP: &[u8] = b"\x1f\x8b";
/// The offset and the bytes that give each away.
const ARCHIVES: [(&str, usize, &[u8]); 7] = [
    ("zip", 0, b"PK\x03\x04"),
    ("tar", 257, b"ustar"),
    ("bzip2", 4, b"1AY&SY"),
    ("xz", 0, b"\xfd7zXZ"),
    ("zstd", 0, b"\x28\xb5\x2f\xfd"),
    ("7z", 0, b"7z\xbc\xaf"),
    ("doubly gzipped", 0, GZIP),
];

/// What a file holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A GC log, or anything that is none of the others.
    Log,
    /// A heap dump in HPROF.
    Dump,
    /// A profile in pprof's format.
    Profile,
}

/// A file's bytes and its name, for one of the readers.
pub struct Input<'a> {
    pub(crate) name: String,
    format: Format,
    bytes: Box<dyn Read + 'a>,
}

impl<'a> Input<'a> {
    /// Looks at the first bytes. `name` is what pages and errors call the file.
    pub fn new(name: &str, bytes: impl Read + 'a) -> Result<Self, Error> {
        let (mut head, mut bytes) = peek(bytes)?;
        if head.starts_with(GZIP) {
            (head, bytes) = peek(Unpacked(MultiGzDecoder::new(bytes)))?;
        }
        let has_mark = |offset, mark| head.get(offset..).is_some_and(|rest: &[u8]| rest.starts_with(mark));
        if let Some((archive, ..)) = ARCHIVES.into_iter().find(|&(_, offset, mark)| has_mark(offset, mark)) {
            return Err(Error::Archive(archive));
        }
        let format = match head[..] {
            _ if head.starts_with(b"JAVA PROFILE 1.0") => Format::Dump,
            // The key of one of a profile's fields, and soon the key of a nested first field, which no text has.
            [0x0a | 0x12 | 0x1a | 0x22 | 0x2a | 0x48 | 0x50 | 0x5a | 0x60, ..]
                if head[..head.len().min(24)].contains(&8) =>
            {
                Format::Profile
            }
            _ => Format::Log,
        };
        Ok(Self { name: name.into(), format, bytes })
    }

    /// What it holds.
    pub fn format(&self) -> Format {
        self.format
    }

    pub(crate) fn into_bytes(self, wanted: Format) -> Result<impl Read + 'a, Error> {
        if self.format == wanted { Ok(self.bytes) } else { Err(Error::OtherFormat { found: self.format, wanted }) }
    }
}

impl std::fmt::Debug for Input<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Input").field("name", &self.name).field("format", &self.format).finish_non_exhaustive()
    }
}

impl std::fmt::Display for Format {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Log => "log",
            Self::Dump => "heap dump",
            Self::Profile => "profile",
        })
    }
}

/// The first bytes, and a reader of all of them.
fn peek<'a>(mut bytes: impl Read + 'a) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut head = Vec::new();
    bytes.by_ref().take(HEAD as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(BufReader::with_capacity(1 << 16, bytes)))))
}

/// Says of an error that it arose in unpacking.
struct Unpacked<R>(R);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            _ => io::Error::other(format!("the gzip data is damaged or cut short: {error}")),
        })
    }
}
