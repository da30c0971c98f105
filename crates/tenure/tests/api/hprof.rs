//! A strict reader of heap dumps. It refuses a dangling reference, and an object that no root reaches.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

#[derive(Debug, Default)]
pub struct Object {
    pub class: String,
    /// The bits of each field.
    pub fields: BTreeMap<String, u64>,
    pub elements: Vec<u64>,
    references: Vec<u64>,
}

pub struct Dump {
    pub objects: HashMap<u64, Object>,
    pub statics: BTreeMap<String, u64>,
}

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take(&mut self, count: u64) -> &'a [u8] {
        self.0.split_off(..count as usize).expect("the record is cut short")
    }

    fn number(&mut self, size: u64) -> u64 {
        self.take(size).iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }
}

const REFERENCE: u64 = 2;

fn size_of_type(code: u64) -> u64 {
    if code == REFERENCE { 8 } else { 1 << (code % 4) }
}

#[derive(Default)]
struct Reader {
    /// The text of each string, and the name of each class.
    names: HashMap<u64, String>,
    /// Each class's fields, those that it inherits included.
    fields: HashMap<u64, Vec<(String, u64)>>,
    objects: HashMap<u64, Object>,
    roots: Vec<u64>,
    statics: BTreeMap<String, u64>,
}

impl Reader {
    fn entry(&mut self, bytes: &mut Bytes<'_>) {
        let (tag, id, mut object) = (bytes.number(1), bytes.number(8), Object::default());
        if tag == 0xff {
            return self.roots.push(id);
        }
        if tag == 0x05 {
            return self.roots.extend(self.statics.values());
        }
        bytes.take(4);
        match tag {
            0x20 => {
                let inherited = self.fields.get(&bytes.number(8)).cloned().unwrap_or_default();
                bytes.take(46);
                for _ in 0..bytes.number(2) {
                    let [name, code, value] = [8, 1, 8].map(|size| bytes.number(size));
                    assert_eq!((code, self.statics.insert(self.names[&name].clone(), value)), (REFERENCE, None));
                }
                let own = (0..bytes.number(2)).map(|_| (self.names[&bytes.number(8)].clone(), bytes.number(1)));
                self.fields.insert(id, own.chain(inherited).collect());
                return;
            }
            0x21 => {
                let (class, size) = (bytes.number(8), bytes.number(4));
                assert_eq!(size, self.fields[&class].iter().map(|&(_, code)| size_of_type(code)).sum());
                object.class.clone_from(&self.names[&class]);
                for (name, code) in &self.fields[&class] {
                    let bits = bytes.number(size_of_type(*code));
                    assert_eq!(object.fields.insert(name.clone(), bits), None);
                    object.references.extend((*code == REFERENCE).then_some(bits));
                }
            }
            0x22 => {
                let length = bytes.number(4);
                object.class.clone_from(&self.names[&bytes.number(8)]);
                object.elements = (0..length).map(|_| bytes.number(8)).collect();
                object.references.clone_from(&object.elements);
            }
            0x23 => {
                let (length, code) = (bytes.number(4), bytes.number(1));
                object.class = format!("[{}", char::from(b"ZCFDBSIJ"[code as usize - 4]));
                object.elements = (0..length).map(|_| bytes.number(size_of_type(code))).collect();
            }
            _ => panic!("unknown entry {tag:#x}"),
        }
        assert!(self.objects.insert(id, object).is_none(), "{id:#x} names two objects");
    }
}

impl Dump {
    pub fn read(path: &Path) -> Self {
        let (file, mut reader) = (std::fs::read(path).unwrap(), Reader::default());
        let mut bytes = Bytes(&file);
        assert!(bytes.take(31).starts_with(b"JAVA PROFILE 1.0.2\0\0\0\0\x08"));
        loop {
            let (tag, _time, length) = (bytes.number(1), bytes.number(4), bytes.number(4));
            let mut body = Bytes(bytes.take(length));
            match tag {
                0x01 => drop(reader.names.insert(body.number(8), String::from_utf8(body.0.to_vec()).unwrap())),
                0x02 => {
                    let [_, class, _, name] = [4, 8, 4, 8].map(|size| body.number(size));
                    reader.names.insert(class, reader.names[&name].clone());
                }
                0x05 => {}
                0x1c => {
                    while !body.0.is_empty() {
                        reader.entry(&mut body);
                    }
                }
                0x2c => break,
                _ => panic!("unknown record {tag:#x}"),
            }
        }
        assert!(bytes.0.is_empty());

        let (mut reached, mut pending) = (HashSet::new(), reader.roots);
        while let Some(id) = pending.pop() {
            if id != 0 && reached.insert(id) {
                pending.extend(&reader.objects.get(&id).expect("a reference dangles").references);
            }
        }
        assert_eq!(reached.len(), reader.objects.len(), "some objects have no path from a root");
        Self { objects: reader.objects, statics: reader.statics }
    }

    /// The objects of the classes whose names start with `prefix`.
    pub fn instances(&self, prefix: &str) -> Vec<&Object> {
        self.objects.values().filter(|object| object.class.starts_with(prefix)).collect()
    }

    pub fn only(&self, prefix: &str) -> &Object {
        let [object] = self.instances(prefix)[..] else { panic!("there is not exactly one {prefix}") };
        object
    }

    pub fn follow(&self, object: &Object, field: &str) -> &Object {
        &self.objects[object.fields.get(field).unwrap_or_else(|| panic!("{object:?} has no {field}"))]
    }
}
