//! The format of HotSpot's performance data file, version 2.0.
//!
//! A prologue of 32 bytes is followed by entries, back to back. Each has a header of 20 bytes, a NUL-terminated name
//! and a value, and is padded to 8 bytes. Readers take no lock: a number changes by one aligned store.

/// The offset of the byte that tells readers that the file is complete.
pub(super) const ACCESSIBLE: usize = 7;
const PROLOGUE_SIZE: usize = 32;
const HEADER_SIZE: usize = 20;
/// The flag without which `jstat -snap` hides an entry.
const SUPPORTED: u8 = 1;

#[derive(Clone, Copy)]
pub(super) enum Unit {
    None = 1,
    Bytes = 2,
    Ticks = 3,
    Events = 4,
    Text = 5,
    Hertz = 6,
}

#[derive(Clone, Copy)]
enum Variability {
    Constant = 1,
    Monotonic = 2,
    Variable = 3,
}

/// The offset of a number's word in the file.
#[derive(Clone, Copy)]
pub(super) struct Number(pub usize);

/// The offset of a changing string in the file. Its buffer holds `Text::CAPACITY` bytes and a NUL.
#[derive(Clone, Copy)]
pub(super) struct Text(pub usize);

impl Text {
    pub const CAPACITY: usize = 80;
}

/// The file's first contents, as its entries are declared.
#[derive(Default)]
pub(super) struct Layout {
    entries: Vec<u8>,
    count: u32,
}

impl Layout {
    pub fn constant(&mut self, name: &str, unit: Unit, value: u64) {
        self.entry(name, unit, Variability::Constant, &value.to_ne_bytes());
    }

    /// A number that only grows, from zero.
    pub fn total(&mut self, name: &str, unit: Unit) -> Number {
        Number(self.entry(name, unit, Variability::Monotonic, &[0; 8]))
    }

    pub fn variable(&mut self, name: &str, unit: Unit, first: u64) -> Number {
        Number(self.entry(name, unit, Variability::Variable, &first.to_ne_bytes()))
    }

    pub fn constant_text(&mut self, name: &str, value: &str) {
        self.entry(name, Unit::Text, Variability::Constant, &[value.as_bytes(), &[0]].concat());
    }

    pub fn variable_text(&mut self, name: &str, first: &str) -> Text {
        let mut buffer = [0; Text::CAPACITY + 1];
        buffer[..first.len()].copy_from_slice(first.as_bytes());
        Text(self.entry(name, Unit::Text, Variability::Variable, &buffer))
    }

    /// Appends an entry, and returns the offset of its value in the file.
    fn entry(&mut self, name: &str, unit: Unit, variability: Variability, value: &[u8]) -> usize {
        let (kind, vector_length, alignment) =
            if let Unit::Text = unit { (b'B', value.len(), 1) } else { (b'J', 0, 8) };
        let value_offset = (HEADER_SIZE + name.len() + 1).next_multiple_of(alignment);
        let length = (value_offset + value.len()).next_multiple_of(8);
        let start = self.entries.len();
        self.entries.extend([length, HEADER_SIZE, vector_length].into_iter().flat_map(field));
        self.entries.extend([kind, SUPPORTED, unit as u8, variability as u8]);
        self.entries.extend(field(value_offset));
        self.entries.extend(name.as_bytes());
        self.entries.resize(start + value_offset, 0);
        self.entries.extend(value);
        self.entries.resize(start + length, 0);
        self.count += 1;
        PROLOGUE_SIZE + start + value_offset
    }

    /// The file's contents, not yet marked accessible.
    pub fn finish(self) -> Vec<u8> {
        let (little_endian, major, minor, accessible) = (cfg!(target_endian = "little").into(), 2, 0, 0);
        let mut file = vec![0xca, 0xfe, 0xc0, 0xc0, little_endian, major, minor, accessible];
        file.extend(field(PROLOGUE_SIZE + self.entries.len()));
        // Nothing overflowed, and the structure has not changed since tick 0.
        file.extend([0; 4 + 8]);
        file.extend(field(PROLOGUE_SIZE));
        file.extend(self.count.to_ne_bytes());
        file.extend(self.entries);
        // Readers stop at an entry of length zero.
        file.extend(field(0));
        file
    }
}

fn field(value: usize) -> [u8; 4] {
    u32::try_from(value).expect("the file is small").to_ne_bytes()
}
