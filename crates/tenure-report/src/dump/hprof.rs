//! Reads an HPROF file into a [`Graph`], in one pass. Nothing is allocated on the word of a length in the file.

use std::io::{self, BufRead, BufReader, Read};

use rustc_hash::FxHashMap;

use super::graph::{Builder, Class, Graph, Label};
use crate::Error;

const REFERENCE: u8 = 2;
const BYTE: u8 = 8;
/// The longest array of bytes that is kept, since it may be an object's name.
const LONGEST_NAME: u64 = 80;
const DEEPEST_HIERARCHY: usize = 1000;
/// The class whose static fields are Tenure's named roots.
const NAMED_ROOTS: &str = "tenure.Roots";

pub fn read(bytes: impl Read) -> Result<Graph, Error> {
    let source = Source { bytes: BufReader::with_capacity(1 << 18, bytes), position: 0, id_size: 8 };
    let mut reader = Reader { source, tables: Tables::default(), graph: Builder::default() };
    match reader.file() {
        Ok(()) => Ok(reader.graph.finish(reader.tables.is_tenure)),
        Err(error) => {
            let at = reader.source.position;
            Err(match error.kind() {
                io::ErrorKind::UnexpectedEof => Error::BadDump(format!("it is cut short, after {at} bytes")),
                io::ErrorKind::InvalidData => Error::BadDump(format!("{error}, near byte {at}")),
                _ => Error::Read(error),
            })
        }
    }
}

fn damaged(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

struct Source<R> {
    bytes: BufReader<R>,
    position: u64,
    id_size: u64,
}

impl<R: Read> Source<R> {
    /// A big-endian number of up to 8 bytes.
    #[inline]
    fn number(&mut self, size: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.bytes.read_exact(&mut bytes[8 - size as usize..])?;
        self.position += size;
        Ok(u64::from_be_bytes(bytes))
    }

    #[inline]
    fn id(&mut self) -> io::Result<u64> {
        if self.id_size == 8 { self.number(8) } else { self.number(4) }
    }

    fn take(&mut self, mut count: u64, mut sink: impl FnMut(&[u8])) -> io::Result<()> {
        while count > 0 {
            let buffer = self.bytes.fill_buf()?;
            let length = count.min(buffer.len() as u64);
            if length == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            sink(&buffer[..length as usize]);
            self.bytes.consume(length as usize);
            (self.position, count) = (self.position + length, count - length);
        }
        Ok(())
    }

    fn skip(&mut self, count: u64) -> io::Result<()> {
        self.take(count, |_| {})
    }

    fn size_of(&self, code: u8) -> io::Result<u64> {
        match code {
            REFERENCE => Ok(self.id_size),
            4..=11 => Ok(1 << (code % 4)),
            _ => Err(damaged(format!("a value has the unknown type {code}"))),
        }
    }
}

/// A class as the file declares it.
struct Declared {
    parent: u64,
    size: u64,
    fields: Vec<(u64, u8)>,
}

/// How to read a class's instances.
struct Plan {
    class: u32,
    /// The bytes to skip before each reference, and after the last.
    gaps: Vec<u64>,
    rest: u64,
    bytes_in_file: u64,
    bytes_in_heap: u64,
}

#[derive(Default)]
struct Tables {
    strings: FxHashMap<u64, String>,
    /// For each class, the string that names it.
    names: FxHashMap<u64, u64>,
    declared: FxHashMap<u64, Declared>,
    plans: FxHashMap<u64, Plan>,
    /// By the class's id, and by the type of the elements.
    object_arrays: FxHashMap<u64, u32>,
    primitive_arrays: [Option<u32>; 12],
    /// Tenure's classes state their whole sizes, and its odd ids are parts of other objects.
    is_tenure: bool,
}

impl Tables {
    fn string(&self, id: u64) -> &str {
        self.strings.get(&id).map_or("?", String::as_str)
    }

    /// In the source language's spelling, as far as that is known.
    fn class_name(&self, class: u64) -> String {
        let name = self.names.get(&class).map_or("?", |&name| self.string(name));
        let element = name.trim_start_matches('[');
        let depth = name.len() - element.len();
        let element = match element.as_bytes() {
            &[code] if depth > 0 => {
                b"ZCFDBSIJ".iter().position(|&known| known == code).map_or(element, |at| PRIMITIVES[at])
            }
            _ if depth > 0 => element.strip_prefix('L').and_then(|rest| rest.strip_suffix(';')).unwrap_or(element),
            _ => element,
        };
        element.replace('/', ".") + &"[]".repeat(depth)
    }
}

const PRIMITIVES: [&str; 8] = ["boolean", "char", "float", "double", "byte", "short", "int", "long"];

struct Reader<R> {
    source: Source<R>,
    tables: Tables,
    graph: Builder,
}

impl<R: Read> Reader<R> {
    fn file(&mut self) -> io::Result<()> {
        self.source.skip("JAVA PROFILE 1.0.2\0".len() as u64)?;
        self.source.id_size = match self.source.number(4)? {
            size @ (4 | 8) => size,
            size => return Err(damaged(format!("its ids have {size} bytes, and not 4 or 8"))),
        };
        self.graph.time = self.source.number(8)?;
        let (mut has_heap, mut awaits_end) = (false, false);
        while awaits_end || !has_heap || !self.source.bytes.fill_buf()?.is_empty() {
            let (tag, _time, length) = (self.source.number(1)?, self.source.number(4)?, self.source.number(4)?);
            let end = self.source.position + length;
            match tag {
                0x01 => {
                    let (id, mut text) = (self.source.id()?, Vec::new());
                    self.source.take(end.saturating_sub(self.source.position), |bytes| text.extend(bytes))?;
                    self.tables.strings.insert(id, String::from_utf8_lossy(&text).into());
                }
                0x02 => {
                    let (_, class, _) = (self.source.number(4)?, self.source.id()?, self.source.number(4)?);
                    self.tables.names.insert(class, self.source.id()?);
                }
                0x0c | 0x1c => {
                    (has_heap, awaits_end) = (true, tag == 0x1c);
                    while self.source.position < end {
                        self.entry()?;
                    }
                }
                0x2c => (has_heap, awaits_end) = (true, false),
                0x03..=0x0e => {}
                _ => return Err(damaged(format!("a record has the unknown tag {tag:#x}"))),
            }
            let rest = end.checked_sub(self.source.position).ok_or_else(|| damaged("a record overruns its length"))?;
            self.source.skip(rest)?;
        }
        Ok(())
    }

    fn entry(&mut self) -> io::Result<()> {
        let (tag, id) = (self.source.number(1)?, self.source.id()?);
        let after_root = match tag {
            0x20 => return self.class(id),
            0x21 => return self.instance(id),
            0x22 => return self.object_array(id),
            0x23 => return self.primitive_array(id),
            0xff | 0x05 | 0x07 => 0,
            0x01 => self.source.id_size,
            0x04 | 0x06 => 4,
            0x02 | 0x03 | 0x08 => 8,
            _ => return Err(damaged(format!("an entry has the unknown tag {tag:#x}"))),
        };
        self.graph.roots.push(id);
        self.source.skip(after_root)
    }

    fn class(&mut self, id: u64) -> io::Result<()> {
        let (source, name) = (&mut self.source, self.tables.class_name(id));
        let (_, parent, ()) = (source.number(4)?, source.id()?, source.skip(5 * source.id_size)?);
        let size = source.number(4)?;
        self.tables.is_tenure |= name == "java.lang.Object" && size > 0;
        for _constant in 0..source.number(2)? {
            let (_, code) = (source.number(2)?, source.number(1)?);
            source.skip(source.size_of(code as u8)?)?;
        }
        let mut statics = Vec::new();
        for _ in 0..source.number(2)? {
            let (field, code) = (source.id()?, source.number(1)? as u8);
            let value = source.number(source.size_of(code)?)?;
            statics.extend((code == REFERENCE).then_some((field, value)));
        }
        let fields = (0..source.number(2)?).map(|_| Ok((source.id()?, source.number(1)? as u8)));
        self.tables.declared.insert(id, Declared { parent, size, fields: fields.collect::<io::Result<_>>()? });

        // Classes are taken to stay loaded, so their static fields are roots.
        if !statics.is_empty() {
            let label = |&(field, _): &(u64, u64)| match self.tables.string(field) {
                field if name == NAMED_ROOTS => format!("the root \"{field}\""),
                field => format!("the static field {name}.{field}"),
            };
            let labels: Vec<_> = statics.iter().map(label).collect();
            let fields = labels.iter().map(|label| self.graph.label(label)).collect();
            let class = self.graph.add_class(Class { name, fields, is_array: false });
            self.graph.add_node(id, class, 0, true)?;
            statics.into_iter().for_each(|(_, target)| self.graph.edges.push(target));
            self.graph.roots.push(id);
        }
        Ok(())
    }

    fn plan(&mut self, id: u64) -> io::Result<Plan> {
        let tables = &self.tables;
        let own = tables.declared.get(&id).ok_or_else(|| damaged("an object comes before its class"))?;
        let next = |(_, class): &(u64, &Declared)| Some((class.parent, tables.declared.get(&class.parent)?));
        let ancestry: Vec<_> = std::iter::successors(Some((id, own)), next).take(DEEPEST_HIERARCHY).collect();
        // A soft reference keeps its object until memory runs short.
        let is_soft = ancestry.iter().any(|&(id, _)| tables.class_name(id) == "java.lang.ref.SoftReference");
        let (mut fields, mut gaps, mut gap, mut bytes_in_file, mut compressed) =
            (Vec::<Label>::new(), Vec::new(), 0, 0, 0);
        for (ancestor, class) in ancestry {
            let is_weak = !is_soft && tables.class_name(ancestor) == "java.lang.ref.Reference";
            for &(name, code) in &class.fields {
                let size = self.source.size_of(code)?;
                bytes_in_file += size;
                compressed += if code == REFERENCE { 4 } else { size };
                if code == REFERENCE && !(is_weak && matches!(tables.string(name), "referent" | "discovered")) {
                    fields.push(self.graph.label(tables.string(name)));
                    gaps.push(std::mem::take(&mut gap));
                } else {
                    gap += size;
                }
            }
        }
        let bytes_in_heap = if tables.is_tenure { own.size } else { 12 + compressed };
        let class = self.graph.add_class(Class { name: tables.class_name(id), fields, is_array: false });
        Ok(Plan { class, gaps, rest: gap, bytes_in_file, bytes_in_heap })
    }

    fn is_part(&self, id: u64) -> bool {
        self.tables.is_tenure && id % 2 == 1
    }

    fn instance(&mut self, id: u64) -> io::Result<()> {
        let (_, class, length) = (self.source.number(4)?, self.source.id()?, self.source.number(4)?);
        if !self.tables.plans.contains_key(&class) {
            let plan = self.plan(class)?;
            self.tables.plans.insert(class, plan);
        }
        let (plan, is_part) = (&self.tables.plans[&class], self.is_part(id));
        if length != plan.bytes_in_file {
            return Err(damaged(format!("an object has {length} bytes, and its class says {}", plan.bytes_in_file)));
        }
        self.graph.add_node(id, plan.class, if is_part { 0 } else { plan.bytes_in_heap }, is_part)?;
        for &gap in &plan.gaps {
            self.source.skip(gap)?;
            self.graph.edges.push(self.source.id()?);
        }
        self.source.skip(plan.rest)
    }

    fn add_array(&mut self, id: u64, class: u32, bytes: u64) -> io::Result<()> {
        let is_part = self.is_part(id);
        self.graph.add_node(id, class, if is_part { bytes } else { 16 + bytes }, is_part)
    }

    fn object_array(&mut self, id: u64) -> io::Result<()> {
        let (_, length, class) = (self.source.number(4)?, self.source.number(4)?, self.source.id()?);
        let known = self.tables.object_arrays.get(&class).copied();
        let index = known.unwrap_or_else(|| self.graph.add_class(Class::array(self.tables.class_name(class))));
        self.tables.object_arrays.insert(class, index);
        self.add_array(id, index, length * if self.tables.is_tenure { 8 } else { 4 })?;
        for _ in 0..length {
            self.graph.edges.push(self.source.id()?);
        }
        Ok(())
    }

    fn primitive_array(&mut self, id: u64) -> io::Result<()> {
        let (_, length, code) = (self.source.number(4)?, self.source.number(4)?, self.source.number(1)? as u8);
        let name = PRIMITIVES.get(usize::from(code).wrapping_sub(4));
        let name = name.ok_or_else(|| damaged(format!("an array has elements of the unknown type {code}")))?;
        let bytes = length * self.source.size_of(code)?;
        let known = &mut self.tables.primitive_arrays[usize::from(code)];
        let class = *known.get_or_insert_with(|| self.graph.add_class(Class::array(format!("{name}[]"))));
        self.add_array(id, class, bytes)?;
        if code == BYTE && bytes <= LONGEST_NAME {
            self.graph.begin_text();
            self.source.take(bytes, |text| self.graph.text.extend(text))
        } else {
            self.source.skip(bytes)
        }
    }
}
