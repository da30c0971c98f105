//! The framing of an HPROF file. Numbers are big endian, and identifiers have 8 bytes.
//!
//! ```text
//! file     "JAVA PROFILE 1.0.2\0"  identifier size:4  time:8  record...
//! record   tag:1  time:4  length:4  body
//! ```
//!
//! Classes, objects and roots are *entries* in the bodies of segment records. Every entry's size is declared before its
//! bytes, so nothing is patched afterwards and the file is written in one pass, through one buffer.

use std::fs::File;
use std::io;

use crate::object::{Number, ObjectRef};
use crate::os;

/// It trades memory against the number of writes.
const BUFFER: usize = 256 << 10;
const ID_SIZE: usize = 8;
/// The most bytes of elements in one entry. A record's length has 32 bits, and some readers take it as signed.
const LONGEST_ARRAY: usize = 1 << 30;

const STRING: u8 = 0x01;
const LOAD_CLASS: u8 = 0x02;
const STACK_TRACE: u8 = 0x05;
const SEGMENT: u8 = 0x1c;
const END: u8 = 0x2c;

const CLASS: u8 = 0x20;
const INSTANCE: u8 = 0x21;
const OBJECT_ARRAY: u8 = 0x22;
const PRIMITIVE_ARRAY: u8 = 0x23;
const ROOT: u8 = 0xff;
const CLASS_ROOT: u8 = 0x05;

/// The number of the one, empty stack trace that everything names.
const TRACE: u32 = 1;

/// An object's address, 0 for null, or an odd number for something that only the dump has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Id(pub u64);

impl Id {
    pub const NULL: Self = Self(0);

    pub fn of(object: ObjectRef) -> Self {
        Self(object.address().get() as u64)
    }
}

/// The type of a field or an element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Basic {
    Reference = 2,
    Boolean = 4,
    Float = 6,
    Double = 7,
    Byte = 8,
    Short = 9,
    Int = 10,
    Long = 11,
}

impl Basic {
    /// The type of the same size.
    pub fn of_element(number: Number) -> Self {
        match (number, number.size()) {
            (Number::Boolean, _) => Self::Boolean,
            (Number::Float { .. }, 4) => Self::Float,
            (Number::Float { .. }, _) => Self::Double,
            (_, 1) => Self::Byte,
            (_, 2) => Self::Short,
            (_, 4) => Self::Int,
            _ => Self::Long,
        }
    }

    /// Java's integers are signed, so an unsigned field takes the next size.
    pub fn of_field(number: Number) -> Self {
        Self::of_element(match number {
            Number::Unsigned { bytes } => Number::Signed { bytes: 2 * bytes },
            other => other,
        })
    }

    pub fn size(self) -> usize {
        match self {
            Self::Boolean | Self::Byte => 1,
            Self::Short => 2,
            Self::Float | Self::Int => 4,
            Self::Reference | Self::Double | Self::Long => 8,
        }
    }
}

/// A class as the file declares it.
pub(super) struct ClassEntry {
    pub id: Id,
    pub parent: Id,
    pub instance_size: usize,
    pub fields: Vec<(Id, Basic)>,
    /// The name and the value of each, all references.
    pub statics: Vec<(Id, Id)>,
}

/// Writes records. After a failure it discards the rest, and `finish` returns the error.
pub(super) struct Records<'a> {
    file: &'a File,
    buffer: Vec<u8>,
    /// Whether the buffer holds whole entries, which still need a segment's header.
    needs_segment: bool,
    /// `Object[]`, once it has been named.
    pub object_array_class: Id,
    longest_array: usize,
    last_id: u64,
    classes: u32,
    outcome: io::Result<()>,
}

impl<'a> Records<'a> {
    pub fn new(file: &'a File) -> Self {
        let buffer = Vec::with_capacity(BUFFER + ID_SIZE);
        let mut this = Self {
            file,
            buffer,
            needs_segment: false,
            object_array_class: Id::NULL,
            longest_array: LONGEST_ARRAY,
            last_id: 1,
            classes: 0,
            outcome: Ok(()),
        };
        this.bytes(b"JAVA PROFILE 1.0.2\0");
        this.count(ID_SIZE);
        this.value(os::unix_time().as_millis() as u64, Basic::Long);
        this.record(STACK_TRACE, 12);
        [TRACE as usize, 0, 0].into_iter().for_each(|number| this.count(number));
        this
    }

    pub fn has_failed(&self) -> bool {
        self.outcome.is_err()
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.record(END, 0);
        self.flush();
        self.outcome
    }

    pub fn new_id(&mut self) -> Id {
        self.last_id += 2;
        Id(self.last_id)
    }

    pub fn string(&mut self, text: &str) -> Id {
        let id = self.new_id();
        self.record(STRING, ID_SIZE + text.len());
        self.id(id);
        self.bytes(text.as_bytes());
        id
    }

    /// Names a class. Readers want all names before the first entry.
    pub fn name_class(&mut self, name: &str) -> Id {
        let (name, id) = (self.string(name), self.new_id());
        self.classes += 1;
        self.record(LOAD_CLASS, 8 + 2 * ID_SIZE);
        self.count(self.classes as usize);
        self.id(id);
        self.count(TRACE as usize);
        self.id(name);
        id
    }

    pub fn class(&mut self, class: &ClassEntry) {
        self.object(
            CLASS,
            class.id,
            6 * ID_SIZE + 10 + class.fields.len() * (ID_SIZE + 1) + class.statics.len() * (2 * ID_SIZE + 1),
        );
        self.id(class.parent);
        // The loader, the signers, the protection domain and two reserved.
        self.bytes(&[0; 5 * ID_SIZE]);
        self.count(class.instance_size.min(i32::MAX as usize));
        // No constants.
        self.bytes(&[0; 2]);
        self.value(class.statics.len() as u64, Basic::Short);
        for &(name, value) in &class.statics {
            self.id(name);
            self.bytes(&[Basic::Reference as u8]);
            self.id(value);
        }
        self.value(class.fields.len() as u64, Basic::Short);
        for &(name, basic) in &class.fields {
            self.id(name);
            self.bytes(&[basic as u8]);
        }
    }

    pub fn root(&mut self, id: Id) {
        self.entry(ROOT, ID_SIZE);
        self.id(id);
    }

    pub fn class_root(&mut self, class: Id) {
        self.entry(CLASS_ROOT, ID_SIZE);
        self.id(class);
    }

    pub fn instance(&mut self, id: Id, class: Id, values: &[(u64, Basic)]) {
        let size = values.iter().map(|(_, basic)| basic.size()).sum();
        self.object(INSTANCE, id, ID_SIZE + 4 + size);
        self.id(class);
        self.count(size);
        values.iter().for_each(|&(bits, basic)| self.value(bits, basic));
    }

    /// Writes the `count` references that `list` yields. Where an entry cannot hold them all, its last element leads
    /// to an `Object[]` with the rest.
    pub fn object_array(&mut self, id: Id, class: Id, count: usize, list: impl FnOnce(&mut dyn FnMut(Id))) {
        let longest = self.longest_array / ID_SIZE;
        let (mut unwritten, mut room) = (count, count.min(longest));
        self.begin_object_array(id, class, room);
        list(&mut |element| {
            if room == 1 && unwritten > 1 {
                let rest = self.new_id();
                self.id(rest);
                room = unwritten.min(longest);
                self.begin_object_array(rest, self.object_array_class, room);
            }
            self.id(element);
            (unwritten, room) = (unwritten - 1, room - 1);
        });
    }

    fn begin_object_array(&mut self, id: Id, class: Id, length: usize) {
        self.object(OBJECT_ARRAY, id, 4 + ID_SIZE + length * ID_SIZE);
        self.count(length);
        self.id(class);
    }

    /// Writes as many of the elements as an entry can hold.
    pub fn primitive_array(&mut self, id: Id, basic: Basic, elements: impl ExactSizeIterator<Item = u64>) {
        let elements = elements.take(self.longest_array / basic.size());
        self.object(PRIMITIVE_ARRAY, id, 5 + elements.len() * basic.size());
        self.count(elements.len());
        self.bytes(&[basic as u8]);
        elements.for_each(|bits| self.value(bits, basic));
    }

    fn id(&mut self, id: Id) {
        self.value(id.0, Basic::Reference);
    }

    fn record(&mut self, tag: u8, size: usize) {
        if self.needs_segment {
            self.flush();
        }
        self.bytes(&record_header(tag, size));
    }

    fn entry(&mut self, tag: u8, size: usize) {
        if !self.needs_segment || self.buffer.len() + 1 + size > BUFFER {
            self.flush();
            if 1 + size > BUFFER {
                self.record(SEGMENT, 1 + size);
            } else {
                self.needs_segment = true;
            }
        }
        self.bytes(&[tag]);
    }

    fn object(&mut self, tag: u8, id: Id, size: usize) {
        self.entry(tag, ID_SIZE + 4 + size);
        self.id(id);
        self.count(TRACE as usize);
    }

    fn count(&mut self, count: usize) {
        self.value(count as u64, Basic::Int);
    }

    fn value(&mut self, bits: u64, basic: Basic) {
        self.bytes(&bits.to_be_bytes()[8 - basic.size()..]);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() > BUFFER {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if std::mem::take(&mut self.needs_segment) && self.outcome.is_ok() {
            self.outcome = os::write_directly(self.file, &record_header(SEGMENT, self.buffer.len()));
        }
        if self.outcome.is_ok() {
            self.outcome = os::write_directly(self.file, &self.buffer);
        }
        self.buffer.clear();
    }
}

fn record_header(tag: u8, size: usize) -> [u8; 9] {
    let [a, b, c, d] = u32::try_from(size).expect("long arrays are split or cut").to_be_bytes();
    [tag, 0, 0, 0, 0, a, b, c, d]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The entries that `write` makes when an array may have 24 bytes.
    fn entries(write: impl FnOnce(&mut Records<'_>)) -> Vec<u8> {
        let file = tempfile::tempfile().unwrap();
        let mut records = Records { longest_array: 24, object_array_class: Id(99), ..Records::new(&file) };
        write(&mut records);
        records.buffer
    }

    #[test]
    fn references_that_overflow_an_entry_go_on_in_a_chain_of_arrays() {
        let array = |records: &mut Records<'_>, id, class, elements: [u64; 3]| {
            records.begin_object_array(Id(id), Id(class), 3);
            elements.into_iter().for_each(|element| records.id(Id(element)));
        };
        let chain = entries(|records| {
            array(records, 800, 77, [8, 16, 3]);
            array(records, 3, 99, [24, 32, 5]);
            array(records, 5, 99, [40, 48, 56]);
        });
        let list = |add: &mut dyn FnMut(Id)| (1..=7).for_each(|index| add(Id(8 * index)));
        assert_eq!(entries(|records| records.object_array(Id(800), Id(77), 7, list)), chain);
    }

    #[test]
    fn numbers_that_overflow_an_entry_are_cut_off() {
        let ints =
            |count: u32| entries(|records| records.primitive_array(Id(8), Basic::Int, (0..count).map(u64::from)));
        assert_eq!(ints(100), ints(6));
        assert_eq!(ints(6).len(), ints(5).len() + 4);
    }
}
