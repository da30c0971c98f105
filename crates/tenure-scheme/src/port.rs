//! Ports. A port's buffer and file lie outside the heap behind an `Arc`, so that a thread can use them inside
//! `Mutator::blocking` while the heap object moves. When the object dies its `Arc` is dropped, which closes the file.

use std::io::{self, BufWriter, Read, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tenure::{External, Gc, Lock, Mutator, OutOfMemory, Trace, Untraced};

use crate::sync::lock;

const BUFFER_BYTES: usize = 8 << 10;

#[derive(Trace)]
pub struct PortObject {
    pub port: Untraced<Arc<Port>>,
    /// Tells the collector about the buffer, so that it counts toward the heap's limit.
    charge: Lock<External>,
}

impl PortObject {
    pub fn allocate<'m>(m: &'m Mutator, port: &Arc<Port>) -> Result<Gc<'m, Self>, OutOfMemory> {
        let charge = Lock::new(External::new(m, port.buffered_bytes.load(Relaxed))?);
        m.try_alloc(PortObject { port: Untraced(Arc::clone(port)), charge })
    }

    /// Accounts for the buffer as it will be after a write of `more` bytes.
    pub fn charge_for(&self, m: &Mutator, more: usize) -> Result<(), OutOfMemory> {
        if !self.port.accumulates {
            return Ok(());
        }
        let (mut charge, bytes) = (self.charge.lock(m), self.port.buffered_bytes.load(Relaxed) + more);
        if bytes > charge.bytes() { charge.resize(m, bytes + bytes / 4) } else { Ok(()) }
    }
}

pub struct Port {
    pub is_input: bool,
    pub is_textual: bool,
    /// Whether it is a string or bytevector output port.
    pub accumulates: bool,
    is_open: AtomicBool,
    buffered_bytes: AtomicUsize,
    stream: Mutex<Stream>,
}

pub enum Stream {
    Input(Input),
    Output(BufWriter<Box<dyn Write + Send>>, Flush),
    Memory(Vec<u8>),
    Closed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flush {
    WhenFull,
    EachLine,
    EachWrite,
}

impl Stream {
    pub fn output(sink: impl Write + Send + 'static, flush: Flush) -> Self {
        Stream::Output(BufWriter::with_capacity(BUFFER_BYTES, Box::new(sink)), flush)
    }
}

fn closed() -> io::Error {
    io::Error::other("the port is closed")
}

impl Port {
    pub fn new(stream: Stream, is_textual: bool) -> Arc<Self> {
        let buffered_bytes = match &stream {
            Stream::Input(Input { source: None, buffer, .. }) | Stream::Memory(buffer) => buffer.len(),
            _ => BUFFER_BYTES,
        };
        Arc::new(Port {
            is_input: matches!(stream, Stream::Input(_)),
            is_textual,
            accumulates: matches!(stream, Stream::Memory(_)),
            is_open: AtomicBool::new(true),
            buffered_bytes: AtomicUsize::new(buffered_bytes),
            stream: Mutex::new(stream),
        })
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    pub fn read<R>(&self, read: impl FnOnce(&mut Input) -> io::Result<R>) -> io::Result<R> {
        match &mut *lock(&self.stream) {
            Stream::Input(input) => read(input),
            _ => Err(closed()),
        }
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        match &mut *lock(&self.stream) {
            Stream::Output(sink, flush) => {
                sink.write_all(bytes)?;
                let is_due = *flush == Flush::EachWrite || (*flush == Flush::EachLine && bytes.contains(&b'\n'));
                if is_due { sink.flush() } else { Ok(()) }
            }
            Stream::Memory(buffer) if self.is_open() => {
                buffer.extend_from_slice(bytes);
                self.buffered_bytes.store(buffer.len(), Relaxed);
                Ok(())
            }
            _ => Err(closed()),
        }
    }

    pub fn flush(&self) -> io::Result<()> {
        match &mut *lock(&self.stream) {
            Stream::Output(sink, _) => sink.flush(),
            _ => Ok(()),
        }
    }

    /// What has been written to a string or bytevector port.
    pub fn contents(&self) -> Option<Vec<u8>> {
        match &*lock(&self.stream) {
            Stream::Memory(buffer) => Some(buffer.clone()),
            _ => None,
        }
    }

    pub fn close(&self) -> io::Result<()> {
        self.is_open.store(false, Relaxed);
        if self.accumulates {
            return Ok(());
        }
        match std::mem::replace(&mut *lock(&self.stream), Stream::Closed) {
            Stream::Output(mut sink, _) => sink.flush(),
            _ => Ok(()),
        }
    }
}

/// Buffered input that can look one character ahead.
pub struct Input {
    /// `None` if `buffer` holds everything.
    source: Option<Box<dyn Read + Send>>,
    buffer: Vec<u8>,
    position: usize,
    may_start_with_bom: bool,
    /// Whether a read may have to wait for a person or another program.
    is_interactive: bool,
    pub line: u32,
    pub fold_case: bool,
}

impl Input {
    pub fn from_bytes(buffer: Vec<u8>) -> Self {
        Input {
            source: None,
            buffer,
            position: 0,
            may_start_with_bom: false,
            is_interactive: false,
            line: 1,
            fold_case: false,
        }
    }

    /// Input from outside. Read as text, it loses a byte order mark at its start.
    pub fn from_source(source: impl Read + Send + 'static, is_interactive: bool) -> Self {
        Input {
            source: Some(Box::new(source)),
            may_start_with_bom: true,
            is_interactive,
            ..Input::from_bytes(Vec::new())
        }
    }

    /// The buffered bytes: at least `count`, unless the input ends first.
    fn fill(&mut self, count: usize) -> io::Result<&[u8]> {
        while self.buffer.len() - self.position < count
            && let Some(source) = &mut self.source
        {
            self.buffer.drain(..std::mem::take(&mut self.position));
            let mut block = [0; BUFFER_BYTES];
            match source.read(&mut block) {
                // Dropping the source makes the end final, so that a terminal needs only one end-of-file key.
                Ok(0) => self.source = None,
                Ok(length) => self.buffer.extend_from_slice(&block[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.buffer[self.position..])
    }

    pub fn is_ready(&self) -> bool {
        !self.is_interactive || self.source.is_none() || self.position < self.buffer.len()
    }

    pub fn peek_byte(&mut self) -> io::Result<Option<u8>> {
        Ok(self.fill(1)?.first().copied())
    }

    pub fn read_bytes(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let available = self.fill(count)?;
        let bytes = available[..count.min(available.len())].to_vec();
        self.position += bytes.len();
        Ok(bytes)
    }

    #[inline]
    pub fn peek_char(&mut self) -> io::Result<Option<char>> {
        match self.buffer.get(self.position) {
            Some(&byte) if byte.is_ascii() => Ok(Some(byte.into())),
            _ => self.decode(),
        }
    }

    fn decode(&mut self) -> io::Result<Option<char>> {
        let Some(first) = self.peek_byte()? else { return Ok(None) };
        let width = (first.leading_ones() as usize).clamp(1, 4);
        let text = self.fill(width)?.get(..width).and_then(|bytes| str::from_utf8(bytes).ok());
        let character = text.ok_or_else(|| io::Error::other("the text is not valid UTF-8"))?.chars().next();
        if std::mem::take(&mut self.may_start_with_bom) && character == Some('\u{feff}') {
            self.position += width;
            return self.decode();
        }
        Ok(character)
    }

    #[inline]
    pub fn read_char(&mut self) -> io::Result<Option<char>> {
        let character = self.peek_char()?;
        self.position += character.map_or(0, char::len_utf8);
        self.line = self.line.saturating_add(u32::from(character == Some('\n')));
        Ok(character)
    }

    /// The next line without its ending, which is LF, CR or CRLF.
    pub fn read_line(&mut self) -> io::Result<Option<String>> {
        let mut line = String::new();
        while let Some(character) = self.read_char()? {
            if character == '\r' && self.peek_char()? == Some('\n') {
                self.read_char()?;
            }
            if character == '\n' || character == '\r' {
                return Ok(Some(line));
            }
            line.push(character);
        }
        Ok(Some(line).filter(|line| !line.is_empty()))
    }
}
