//! Why an object is alive: a search by breadth from the roots, over strong references.
//!
//! It keeps a bit for each word of the heap in use, and two words for each object that it meets. Only the objects of the
//! path that it finds are looked at again, for their fields' names.

use std::collections::HashMap;
use std::fmt;

use super::walk::{LiveHeap, type_name};
use crate::address::{Address, WORD};
use crate::mutator::RootNode;
use crate::object::{
    Descriptor, EachSlot, Encoding, Entry, Kind, LockedCell, Member, ObjectRef, Outline, Slot, Values, Visitor,
};

/// A shortest way from a root to an object, from [`Mutator::path_to`](crate::Mutator::path_to).
///
/// It displays as a line for each step, and one for a run of equal steps.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RootPath {
    /// The root's [name](crate::Root::named). If it has none, the type of its value, or what kind of root it is.
    pub root: String,
    /// The objects on the way. The last is the one that was asked about.
    pub steps: Vec<PathStep>,
}

/// One object of a [`RootPath`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PathStep {
    /// Where the root, or the object before, refers to it: `next`, `body.Call.arguments[2]` or `[7]`, say. A slot
    /// without a name is `+` and its offset. It is empty if the reference is all that its holder is.
    pub field: String,
    /// As in a [histogram](crate::TypeCount::name).
    pub type_name: String,
}

impl fmt::Display for RootPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "root: {}", self.root)?;
        for run in self.steps.chunk_by(PathStep::eq) {
            let PathStep { field, type_name } = &run[0];
            write!(formatter, "\n  {field}{}-> {type_name}", if field.is_empty() { "" } else { " " })?;
            if run.len() > 1 {
                write!(formatter, " ({} times)", run.len())?;
            }
        }
        Ok(())
    }
}

/// What refers to an object.
#[derive(Clone, Copy)]
enum Source {
    Root(RootNode),
    Pin,
    /// A word of a native stack.
    Guess,
    /// By its place in the queue.
    Object(usize),
}

struct Search<'a> {
    heap: &'a LiveHeap<'a>,
    /// For each span of the heap, a bit for each word.
    marks: Vec<Vec<u64>>,
    queue: Vec<(ObjectRef, Source)>,
    /// What ephemerons and weak tables hold for as long as a key that has yet to be met is alive.
    waiting: HashMap<ObjectRef, Vec<(ObjectRef, Source)>>,
}

impl RootPath {
    /// `asker` is the root by which the caller has kept the object, and does not count.
    pub(crate) fn find(heap: &LiveHeap<'_>, asker: RootNode) -> Option<Self> {
        let mut target = None;
        asker.for_each_slot(|slot| target = slot.load(heap.encoding()));
        let marks = heap.spans.iter().map(|span| vec![0; span.len().div_ceil(64 * WORD)]).collect();
        let mut search = Search { heap, marks, queue: Vec::new(), waiting: HashMap::new() };
        for root in heap.roots().filter(|&root| root != asker) {
            root.scan(&mut Strong::new(heap.encoding(), |object, key| search.meet(object, key, Source::Root(root))));
        }
        heap.pins.iter().filter(|&&pin| heap.is_pinned(pin)).for_each(|&pin| search.meet(pin, None, Source::Pin));
        // The caller's own stack is likely to hold the object, so conservative roots come last.
        let found = search.run(0, target?).or_else(|| {
            let next = search.queue.len();
            heap.pins.iter().for_each(|&pin| search.meet(pin, None, Source::Guess));
            search.run(next, target?)
        });
        Some(search.path_to(found?))
    }
}

impl Search<'_> {
    /// `None` for a static object.
    fn mark_of(&mut self, object: ObjectRef) -> Option<(&mut u64, u64)> {
        let (spans, address) = (&self.heap.spans, object.address());
        let index = spans.partition_point(|span| span.end <= address);
        let word = (address - spans.get(index).filter(|span| span.contains(address))?.start) / WORD;
        Some((&mut self.marks[index][word / 64], 1 << (word % 64)))
    }

    /// The reference counts only once its `key`, if it has one, has been met.
    fn meet(&mut self, object: ObjectRef, key: Option<ObjectRef>, source: Source) {
        if let Some(key) = key.filter(|&key| self.mark_of(key).is_some_and(|(marks, bit)| *marks & bit == 0)) {
            self.waiting.entry(key).or_default().push((object, source));
        } else if let Some((marks, bit)) = self.mark_of(object).filter(|(marks, bit)| **marks & bit == 0) {
            *marks |= bit;
            self.queue.push((object, source));
        }
    }

    /// Goes on from a place in the queue, up to the target's.
    fn run(&mut self, mut next: usize, target: ObjectRef) -> Option<usize> {
        let encoding = self.heap.encoding();
        loop {
            let &(object, _) = self.queue.get(next)?;
            if object == target {
                return Some(next);
            }
            if !self.waiting.is_empty() {
                self.waiting.remove(&object).into_iter().flatten().for_each(|(held, by)| self.meet(held, None, by));
            }
            let visitor = &mut Strong::new(encoding, |object, key| self.meet(object, key, Source::Object(next)));
            object.scan(object.header().descriptor(), visitor);
            next += 1;
        }
    }

    fn path_to(&self, mut place: usize) -> RootPath {
        let (mut steps, encoding) = (Vec::new(), self.heap.encoding());
        let root = loop {
            let (object, source) = self.queue[place];
            let mut step = |field| steps.push(PathStep { field, type_name: type_name(object.header().descriptor()) });
            let naming = Naming { encoding, target: object };
            match source {
                Source::Object(holder) => {
                    step(naming.in_object(self.queue[holder].0));
                    place = holder;
                }
                Source::Root(root) => {
                    let (outline, value) = root.outline();
                    step(naming.in_value(outline, value, &|visitor| root.scan(visitor)).unwrap_or_default());
                    break root.name().unwrap_or_else(|| root.description());
                }
                Source::Pin | Source::Guess => {
                    step(String::new());
                    break if matches!(source, Source::Pin) { "a pin" } else { "a native stack" };
                }
            }
        };
        steps.reverse();
        RootPath { root: root.to_owned(), steps }
    }
}

/// Reports each object that is kept alive, with the key that this depends on, if any.
struct Strong<'a, F> {
    encoding: &'a Encoding,
    key: Option<ObjectRef>,
    visit: F,
}

impl<'a, F: FnMut(ObjectRef, Option<ObjectRef>)> Strong<'a, F> {
    fn new(encoding: &'a Encoding, visit: F) -> Self {
        Self { encoding, key: None, visit }
    }
}

impl<F: FnMut(ObjectRef, Option<ObjectRef>)> Visitor for Strong<'_, F> {
    fn slot(&mut self, slot: Slot) {
        if let Some(object) = slot.load(self.encoding) {
            (self.visit)(object, self.key);
        }
    }

    fn weak_slot(&mut self, _: Slot) {}

    fn entry(&mut self, entry: Entry) {
        self.key = entry.key().and_then(|key| key.load(self.encoding));
        entry.slots().for_each(|slot| self.slot(slot));
        self.key = None;
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        cell.scan(self);
    }

    fn values(&mut self, values: Values) {
        values.scan(0..values.count, self);
    }

    /// The key's own slot waits for the key too, and so keeps nothing.
    fn weak(&mut self, object: ObjectRef, descriptor: &Descriptor) {
        self.key = object.key_slot().load(self.encoding).filter(|_| descriptor.kind == Kind::Weak);
        object.scan_weak_strongly(descriptor, self);
        self.key = None;
    }
}

/// Finds the name of a place that refers to the target.
struct Naming<'a> {
    encoding: &'a Encoding,
    target: ObjectRef,
}

impl Naming<'_> {
    fn is_held_by(&self, scan: impl FnOnce(&mut Strong<'_, &mut dyn FnMut(ObjectRef, Option<ObjectRef>)>)) -> bool {
        let mut is_held = false;
        scan(&mut Strong::new(self.encoding, &mut |object, _| is_held |= object == self.target));
        is_held
    }

    fn in_object(&self, holder: ObjectRef) -> String {
        let descriptor = holder.header().descriptor();
        let is_in_element =
            |&index: &usize| self.is_held_by(|visitor| holder.scan_elements(descriptor, index..index + 1, visitor));
        if descriptor.element.has_references()
            && let Some(index) = (0..holder.length()).find(is_in_element)
        {
            return format!("[{index}]");
        }
        if descriptor.kind == Kind::Soft && holder.key_slot().load(self.encoding) == Some(self.target) {
            return "(soft)".into();
        }
        let Some(contents) = descriptor.contents else { return self.in_raw_object(holder, descriptor) };
        let scan = |visitor: &mut dyn Visitor| holder.scan(descriptor, &mut HeadOnly(visitor));
        let name = self.in_value(contents.head, holder.address() + descriptor.head_offset, &scan).unwrap_or_default();
        match descriptor.kind {
            Kind::Strong if descriptor.is_array => joined("head", &name),
            Kind::Strong => name,
            Kind::Weak | Kind::Soft => joined("value", &name),
        }
    }

    fn in_raw_object(&self, holder: ObjectRef, descriptor: &Descriptor) -> String {
        let mut place = None;
        let mut look =
            |slot: Slot| place = place.or((slot.load(self.encoding) == Some(self.target)).then(|| slot.address()));
        holder.scan(descriptor, &mut EachSlot(&mut look));
        let Some(offset) = place.filter(|&place| holder.span().contains(place)).map(|place| place - holder.address())
        else {
            return "(owned)".into();
        };
        let name = descriptor.slot_names.iter().find(|(named, _)| *named == offset);
        name.map_or_else(|| format!("+{offset}"), |(_, name)| name.clone())
    }

    /// `None` if the value at `start`, which `scan` covers, does not refer to the target.
    fn in_value(&self, outline: Outline, start: Address, scan: &dyn Fn(&mut dyn Visitor)) -> Option<String> {
        let in_member = |member: &Member| {
            // SAFETY: the outline is the value's, and a pause keeps it still.
            let scan = |visitor: &mut dyn Visitor| unsafe { member.scan(start, visitor) };
            member
                .has_references
                .then(|| self.in_value(member.outline, start + member.offset, &scan))?
                .map(|rest| joined(member.name, &rest))
        };
        match outline {
            Outline::Struct(members) => members.iter().find_map(in_member),
            Outline::Enum { variant, .. } => {
                let mut found = None;
                // SAFETY: as above. It has references, so no thread that has not stopped may write it.
                let name = unsafe {
                    variant(start.pointer(), &mut |member| found = found.take().or_else(|| in_member(&member)))
                };
                found.map(|rest| joined(name, &rest))
            }
            Outline::Opaque | Outline::Number(_) => {
                let (mut count, mut index) = (0, None);
                scan(&mut EachSlot(|slot: Slot| {
                    index = index.or((slot.load(self.encoding) == Some(self.target)).then_some(count));
                    count += 1;
                }));
                index.map(|index| if count > 1 { format!("[{index}]") } else { String::new() })
            }
        }
    }
}

fn joined(name: &str, rest: &str) -> String {
    format!("{name}{}{rest}", if rest.is_empty() || rest.starts_with('[') { "" } else { "." })
}

/// Passes on the slots of a head, but for a weak object's key.
struct HeadOnly<'a>(&'a mut dyn Visitor);

impl Visitor for HeadOnly<'_> {
    fn slot(&mut self, slot: Slot) {
        self.0.slot(slot);
    }

    fn weak(&mut self, object: ObjectRef, descriptor: &Descriptor) {
        let key = object.key_slot().address();
        let pass = |slot: Slot| {
            if slot.address() != key {
                self.0.slot(slot);
            }
        };
        object.scan_weak_strongly(descriptor, &mut EachSlot(pass));
    }

    fn elements(&mut self, _: ObjectRef, _: &Descriptor) {}
}
