//! Heap dumps in HPROF, the format that the JVM's heap analysers read.
//!
//! A dump takes two walks. The first finds the types and how many fields each needs (see `class`); the second writes the
//! objects. Besides one buffer it keeps something for each type and each reference in a named root, and nothing for each
//! object.

mod class;
mod records;

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::Path;

use self::class::{Class, Elements, Family, Form};
use self::records::{Basic, ClassEntry, Id, Records};
use super::walk::{ByType, LiveHeap};
use crate::address::{Address, WORD};
use crate::object::{Entry, Kind, Number, ObjectRef, Slot, Visitor};

/// A class has at most 65,535 static fields.
const ROOTS_PER_CLASS: usize = 1 << 15;

/// The object that stands for a variant, by the names of its enum and of itself.
type Constants = BTreeMap<(&'static str, &'static str), Id>;

/// Creates a file that did not exist and has `write` fill it. A failure names the file, and leaves none behind.
pub(crate) fn create(path: &Path, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let mut options = OpenOptions::new();
    // A dump holds whatever the program does, secrets included.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let result = options.write(true).create_new(true).open(path).and_then(|file| {
        let result = write(&file);
        #[allow(clippy::drop_non_drop, reason = "it closes the file, where there are files")]
        drop(file);
        // The write's error matters more than the removal's.
        result.inspect_err(|_| drop(fs::remove_file(path)))
    });
    result.map_err(|error| io::Error::new(error.kind(), format!("cannot dump the heap to {}: {error}", path.display())))
}

pub(crate) fn write(heap: &LiveHeap<'_>, file: &File) -> io::Result<()> {
    let (mut families, mut constants, mut counts) = (ByType::default(), Constants::new(), Vec::new());
    for (object, descriptor, _) in heap.objects() {
        let is_readable = !heap.is_pinned(object);
        // SAFETY: only a pinned object can be written during a pause.
        unsafe {
            let class = families.entry(descriptor, || Family::new(descriptor)).class_of(object, is_readable);
            class.fit(object, &mut counts);
            constants.extend(class.enums.iter().filter(|_| is_readable).map(|field| (field.read(object), Id::NULL)));
        }
    }
    let mut records = Records::new(file);
    let classes = families.values.iter_mut().flat_map(|family| &mut family.classes);
    declare(&mut records, classes, &mut constants, &named_roots(heap));
    heap.pins.iter().for_each(|&pin| records.root(Id::of(pin)));
    for root in heap.roots().filter(|root| root.name().is_none()) {
        root.scan(&mut EachStrongSlot(|slot: Slot| {
            slot.load(heap.encoding()).into_iter().for_each(|it| records.root(Id::of(it)))
        }));
    }
    let mut dump = Dump { heap, records, constants, values: Vec::new(), places: Vec::new() };
    for (object, descriptor, _) in heap.objects() {
        // SAFETY: as above.
        let class = &*unsafe {
            families.entry(descriptor, || Family::new(descriptor)).class_of(object, !heap.is_pinned(object))
        };
        match class.form {
            _ if dump.records.has_failed() => break,
            Form::Instance(elements) => dump.instance(object, class, elements),
            Form::Array(elements) => dump.elements(Id::of(object), class.id, object, class, elements),
        }
    }
    dump.records.finish()
}

/// What the roots of each name refer to.
fn named_roots<'a>(heap: &LiveHeap<'a>) -> Vec<(&'a str, Vec<Id>)> {
    let mut named = BTreeMap::<_, Vec<_>>::new();
    for (root, name) in heap.roots().filter_map(|root| Some((root, root.name()?))) {
        let objects = named.entry(name).or_default();
        root.scan(&mut EachStrongSlot(|slot: Slot| objects.extend(slot.load(heap.encoding()).map(Id::of))));
    }
    named.into_iter().filter(|(_, objects)| !objects.is_empty()).collect()
}

/// Writes the heap's classes, those of Java's that analysers look for, and the objects that only the dump has. A named
/// root is a static field, which is the only kind of root that analysers show a name for.
fn declare<'a>(
    records: &mut Records<'_>,
    classes: impl Iterator<Item = &'a mut Class>,
    constants: &mut Constants,
    roots: &[(&str, Vec<Id>)],
) {
    let mut entries = Vec::new();
    let mut add = |name: &str, parent, instance_size, fields: &[(String, Basic)]| {
        let fields = fields.iter().map(|(name, basic)| (records.string(name), *basic)).collect();
        let id = records.name_class(name);
        entries.push(ClassEntry { id, parent, instance_size, fields, statics: Vec::new() });
        id
    };
    // From a size other than 0 here, VisualVM concludes that every class states its full size. It takes a word less
    // for the size of a reference.
    let object = add("java/lang/Object", Id::NULL, 2 * WORD, &[]);
    add("java/lang/Class", object, WORD, &[]);
    let reference = add("java/lang/ref/Reference", object, 2 * WORD, &[("referent".to_owned(), Basic::Reference)]);
    let [weak, soft, _, _] = ["Weak", "Soft", "Final", "Phantom"]
        .map(|strength| add(&format!("java/lang/ref/{strength}Reference"), reference, 2 * WORD, &[]));
    let [object_array, ..] =
        ["[Ljava/lang/Object;", "[Z", "[F", "[D", "[B", "[S", "[I", "[J"].map(|name| add(name, object, 0, &[]));
    for class in classes {
        class.id = match (class.form, class.descriptor.kind) {
            (Form::Array(Elements::References), _) => add(&class.name(), object, 0, &[]),
            (Form::Array(_), _) => Id::NULL,
            (_, Kind::Strong) => add(&class.name(), object, class.instance_size(), &class.fields()),
            (_, Kind::Weak) => add(&class.name(), weak, class.instance_size(), &class.fields()),
            (_, Kind::Soft) => add(&class.name(), soft, class.instance_size(), &class.fields()),
        };
    }
    let variants: Vec<_> =
        constants.keys().map(|(name, variant)| add(&format!("{name}::{variant}"), object, WORD, &[])).collect();
    let mut arrays = Vec::new();
    for roots in roots.chunks(ROOTS_PER_CLASS) {
        let (id, mut statics) = (records.name_class("tenure/Roots"), Vec::new());
        for (name, objects) in roots {
            let value = if let [only] = objects[..] { only } else { records.new_id() };
            arrays.extend((objects.len() > 1).then_some((value, objects)));
            statics.push((records.string(name), value));
        }
        entries.push(ClassEntry { id, parent: object, instance_size: WORD, fields: Vec::new(), statics });
    }

    entries.iter().for_each(|entry| records.class(entry));
    entries.iter().filter(|entry| !entry.statics.is_empty()).for_each(|entry| records.class_root(entry.id));
    records.object_array_class = object_array;
    for (id, objects) in arrays {
        records.object_array(id, object_array, objects.len(), |add| objects.iter().copied().for_each(add));
    }
    for (id, class) in constants.values_mut().zip(variants) {
        *id = records.new_id();
        records.instance(*id, class, &[]);
    }
}

struct Dump<'a> {
    heap: &'a LiveHeap<'a>,
    records: Records<'a>,
    constants: Constants,
    /// The values of the instance being written.
    values: Vec<(u64, Basic)>,
    /// For each of its groups, the index of the first value and the slots met so far.
    places: Vec<(usize, usize)>,
}

impl Dump<'_> {
    fn instance(&mut self, object: ObjectRef, class: &Class, elements: Option<Elements>) {
        let heap = self.heap;
        let is_readable = !heap.is_pinned(object);
        self.values.clear();
        for field in &class.numbers {
            // SAFETY: the outline puts a number there, and only a pinned object can be written during a pause.
            let bits = if is_readable { unsafe { read(object.address() + field.offset, field.number) } } else { 0 };
            self.values.push((bits, Basic::of_field(field.number)));
        }
        for field in &class.enums {
            // SAFETY: as above.
            let constant = if is_readable { self.constants[&unsafe { field.read(object) }] } else { Id::NULL };
            self.values.push((constant.0, Basic::Reference));
        }
        self.add_groups(object, class);
        if let Some(elements) = elements {
            let id = self.records.new_id();
            self.elements(id, self.records.object_array_class, object, class, elements);
            self.values.extend([(object.length() as u64, Basic::Long), (id.0, Basic::Reference)]);
        }
        if class.descriptor.kind != Kind::Strong {
            // An inherited field follows the class's own.
            self.values.push((target(heap, object.key_slot()).0, Basic::Reference));
        }
        self.records.instance(Id::of(object), class.id, &self.values);
    }

    fn add_groups(&mut self, object: ObjectRef, class: &Class) {
        let heap = self.heap;
        self.places.clear();
        for group in &class.groups {
            self.places.push((self.values.len(), 0));
            self.values.resize(self.values.len() + group.field_count(), (Id::NULL.0, Basic::Reference));
        }
        class.scan_head(object, |group, slot| {
            let (first, count) = &mut self.places[group];
            if !class.groups[group].is_array() {
                self.values[*first + *count].0 = slot.map_or(Id::NULL, |slot| target(heap, slot)).0;
            }
            *count += 1;
        });
        for wanted in (0..class.groups.len()).filter(|&group| class.groups[group].is_array()) {
            let ((first, count), id) = (self.places[wanted], self.records.new_id());
            self.values[first].0 = id.0;
            self.records.object_array(id, self.records.object_array_class, count, |add| {
                class.scan_head(object, |group, slot| {
                    if group == wanted {
                        add(slot.map_or(Id::NULL, |slot| target(heap, slot)));
                    }
                });
            });
        }
    }

    fn elements(&mut self, id: Id, array_class: Id, array: ObjectRef, class: &Class, elements: Elements) {
        let (heap, descriptor, length) = (self.heap, class.descriptor, array.length());
        match elements {
            Elements::References => {
                // An element without slots, such as an enum's integer, is a null: the others keep their indices.
                let list = |add: &mut dyn FnMut(Id)| {
                    for index in 0..length {
                        let mut has_slots = false;
                        let each = |slot| {
                            has_slots = true;
                            add(target(heap, slot));
                        };
                        array.scan_elements(descriptor, index..index + 1, &mut EachStrongSlot(each));
                        if !has_slots {
                            add(Id::NULL);
                        }
                    }
                };
                let mut count = 0;
                list(&mut |_| count += 1);
                self.records.object_array(id, array_class, count, list);
            }
            Elements::Numbers(number) => {
                let (first, is_readable) = (array.address() + descriptor.fixed_size, !heap.is_pinned(array));
                let element = |index| {
                    // SAFETY: as in `instance`, and the index is below the length.
                    if is_readable { unsafe { read(first + index * number.size(), number) } } else { 0 }
                };
                self.records.primitive_array(id, Basic::of_element(number), (0..length).map(element));
            }
            Elements::Opaque => {
                let bytes = length * descriptor.stride;
                self.records.primitive_array(id, Basic::Byte, std::iter::repeat_n(0, bytes));
            }
        }
    }
}

/// Leaves weak slots out, since an analyser takes every root and every element of an array for strong.
struct EachStrongSlot<F>(F);

impl<F: FnMut(Slot)> Visitor for EachStrongSlot<F> {
    fn slot(&mut self, slot: Slot) {
        self.0(slot);
    }

    fn weak_slot(&mut self, _: Slot) {}

    fn entry(&mut self, entry: Entry) {
        let key = entry.key().map(Slot::address);
        entry.slots().filter(|slot| Some(slot.address()) != key).for_each(&mut self.0);
    }
}

fn target(heap: &LiveHeap<'_>, slot: Slot) -> Id {
    slot.load(heap.encoding()).map_or(Id::NULL, Id::of)
}

/// A number's bits, extended with zeros.
///
/// # Safety
/// Such a number lies at `address`, and no thread is writing it.
unsafe fn read(address: Address, number: Number) -> u64 {
    // SAFETY: by the caller.
    unsafe {
        match number.size() {
            1 => address.pointer::<u8>().read().into(),
            2 => address.pointer::<u16>().read().into(),
            4 => address.pointer::<u32>().read().into(),
            _ => address.pointer::<u64>().read(),
        }
    }
}
