//! A profile in pprof's format: the protocol buffer of `profile.proto`, in a gzip file.
//!
//! Both are written here, since that takes a page and the library's every dependency is its embedders' too. The gzip
//! blocks are stored ones, which every reader takes.

use std::collections::HashMap;
use std::io::{self, Write};

use super::{Estimate, Profile};
use crate::os;

/// In the order of a sample's values.
const MEASURES: [&str; 3] = ["alloc", "survived", "inuse"];

/// An encoded message. The numbers of the fields are those in `profile.proto`.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn of(numbers: &[(u64, u64)]) -> Self {
        let mut message = Self::default();
        numbers.iter().for_each(|&(field, value)| message.number(field, value));
        message
    }

    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    fn number(&mut self, field: u64, value: u64) {
        self.varint(field << 3);
        self.varint(value);
    }

    fn bytes(&mut self, field: u64, bytes: &[u8]) {
        self.varint(field << 3 | 2);
        self.varint(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    fn packed(&mut self, field: u64, values: impl IntoIterator<Item = u64>) {
        let mut packed = Self::default();
        values.into_iter().for_each(|value| packed.varint(value));
        self.bytes(field, &packed.0);
    }
}

/// The profile's message, and the tables that have been written to it. A repeated field's items may lie anywhere.
#[derive(Default)]
struct Encoder<'a> {
    profile: Message,
    strings: HashMap<&'a str, u64>,
    string_table: Message,
    functions: HashMap<(&'a str, &'a str), u64>,
    locations: HashMap<(u64, u32), u64>,
}

impl<'a> Encoder<'a> {
    fn string(&mut self, text: &'a str) -> u64 {
        let next = self.strings.len() as u64;
        *self.strings.entry(text).or_insert_with(|| {
            self.string_table.bytes(6, text.as_bytes());
            next
        })
    }

    fn value_type(&mut self, field: u64, name: &'a str, unit: &'a str) {
        let message = Message::of(&[(1, self.string(name)), (2, self.string(unit))]);
        self.profile.bytes(field, &message.0);
    }

    fn location(&mut self, function: &'a str, file: &'a str, line: u32) -> u64 {
        let (name, file_name, next) = (self.string(function), self.string(file), self.functions.len() as u64 + 1);
        let function = *self.functions.entry((function, file)).or_insert_with(|| {
            self.profile.bytes(5, &Message::of(&[(1, next), (2, name), (4, file_name)]).0);
            next
        });
        let next = self.locations.len() as u64 + 1;
        *self.locations.entry((function, line)).or_insert_with(|| {
            let mut location = Message::of(&[(1, next), (2, 1)]);
            location.bytes(4, &Message::of(&[(1, function), (2, line.into())]).0);
            self.profile.bytes(4, &location.0);
            next
        })
    }
}

impl Profile {
    /// Writes it in the format that `go tool pprof` and `tenure report` read.
    ///
    /// The sample types are `alloc`, `survived` and `inuse`, each with `_objects` and `_space`. The label `type` has a
    /// sample's type, which also stands in for an empty stack.
    ///
    /// # Errors
    /// Those of `output`.
    pub fn write_pprof(&self, output: impl Write) -> io::Result<()> {
        let names = MEASURES.map(|measure| [format!("{measure}_objects"), format!("{measure}_space")]);
        let mut encoder = Encoder::default();
        encoder.string("");
        for [objects, space] in &names {
            encoder.value_type(1, objects, "count");
            encoder.value_type(1, space, "bytes");
        }
        encoder.value_type(11, "space", "bytes");
        // The one mapping says that the names are all there, so that no tool looks for a binary.
        encoder.profile.bytes(3, &Message::of(&[(1, 1), (7, 1), (8, 1), (9, 1)]).0);
        for site in &self.sites {
            let mut locations: Vec<_> =
                site.stack.iter().map(|frame| encoder.location(&frame.function, &frame.file, frame.line)).collect();
            if locations.is_empty() {
                locations.push(encoder.location(&site.type_name, "", 0));
            }
            let mut sample = Message::default();
            sample.packed(1, locations);
            let estimates = [site.allocated, site.survived, site.alive];
            sample.packed(2, estimates.into_iter().flat_map(|Estimate { objects, bytes }| [objects, bytes]));
            sample.bytes(3, &Message::of(&[(1, encoder.string("type")), (2, encoder.string(&site.type_name))]).0);
            encoder.profile.bytes(2, &sample.0);
        }
        let now = os::unix_time().as_nanos() as u64;
        let rest = Message::of(&[(9, now), (12, self.interval as u64), (14, encoder.string("inuse_space"))]);
        write_gzip(&[encoder.profile.0, rest.0, encoder.string_table.0].concat(), output)
    }
}

fn write_gzip(bytes: &[u8], mut output: impl Write) -> io::Result<()> {
    output.write_all(b"\x1f\x8b\x08\0\0\0\0\0\0\xff")?;
    for block in bytes.chunks(u16::MAX.into()).chain([&[][..]]) {
        let ([low, high], is_last) = ((block.len() as u16).to_le_bytes(), block.is_empty());
        output.write_all(&[is_last.into(), low, high, !low, !high])?;
        output.write_all(block)?;
    }
    let shift = |crc: u32, _| crc >> 1 ^ if crc & 1 == 1 { 0xedb8_8320 } else { 0 };
    let table: [u32; 256] = std::array::from_fn(|byte| (0..8).fold(byte as u32, shift));
    let crc = !bytes.iter().fold(!0, |crc: u32, &byte| crc >> 8 ^ table[usize::from(crc as u8 ^ byte)]);
    output.write_all([crc, bytes.len() as u32].map(u32::to_le_bytes).as_flattened())?;
    output.flush()
}
