//! A heap at rest after a full collection, when every object in it is alive.

use std::any::TypeId;
use std::collections::HashMap;

use crate::address::{Address, Span};
use crate::collect::Collector;
use crate::memory::Memory;
use crate::mutator::{Pause, RootNode, World};
use crate::object::{self, Descriptor, Encoding, Kind, ObjectRef};

/// The stretches of memory that hold objects, each walkable, in address order.
pub(super) fn walkable_spans(memory: &Memory, spaces: Vec<Span>) -> Vec<Span> {
    spaces.into_iter().flat_map(|space| memory.region_table.committed_parts(space)).collect()
}

/// The objects of a stopped heap, and what keeps them alive.
pub(crate) struct LiveHeap<'a> {
    world: &'a World,
    pause: &'a Pause<'a>,
    pub(super) spans: Vec<Span>,
    /// In address order.
    pub(super) pins: Vec<ObjectRef>,
}

impl<'a> LiveHeap<'a> {
    /// A full collection has run in this pause, and nothing has been allocated since.
    pub fn new(world: &'a World, collector: &dyn Collector, pause: &'a Pause<'a>) -> Self {
        let spans = walkable_spans(&world.memory, collector.spaces(pause));
        Self { world, pause, spans, pins: world.pins.all(pause) }
    }

    pub(super) fn encoding(&self) -> &Encoding {
        &self.world.memory.encoding
    }

    /// Each object, with its type and size.
    pub fn objects(&self) -> impl Iterator<Item = (ObjectRef, &'static Descriptor, usize)> {
        // SAFETY: the spans are walkable for as long as the pause lasts.
        let objects = self.spans.iter().flat_map(|&span| unsafe { object::objects(span) });
        objects.map(|(object, header, size)| (object, header.descriptor(), size))
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = RootNode> + use<> {
        self.world.roots.in_use(self.pause)
    }

    /// Whether a thread that has not stopped may be writing the object's payload.
    pub(super) fn is_pinned(&self, object: ObjectRef) -> bool {
        self.pins.binary_search(&object).is_ok() && self.world.pins.was_asked_for(object)
    }
}

/// A value for each type. The compiler may emit a Rust type's descriptor several times, and those share one.
pub(super) struct ByType<T> {
    by_descriptor: HashMap<Address, usize>,
    by_identity: HashMap<(TypeId, TypeId), usize>,
    pub values: Vec<T>,
}

impl<T> Default for ByType<T> {
    fn default() -> Self {
        Self { by_descriptor: HashMap::new(), by_identity: HashMap::new(), values: Vec::new() }
    }
}

impl<T> ByType<T> {
    pub fn entry(&mut self, descriptor: &'static Descriptor, create: impl FnOnce() -> T) -> &mut T {
        let index = *self.by_descriptor.entry(Address::of(descriptor)).or_insert_with(|| {
            let next = self.values.len();
            let index = descriptor.identity.zip(descriptor.contents).map_or(next, |(identity, contents)| {
                *self.by_identity.entry((identity(), (contents.head_identity)())).or_insert(next)
            });
            if index == next {
                self.values.push(create());
            }
            index
        });
        &mut self.values[index]
    }
}

/// A type's name. A trait object's also says what it was made from.
pub(super) fn type_name(descriptor: &Descriptor) -> String {
    let name = descriptor.name();
    let is_one_value = descriptor.kind == Kind::Strong && !descriptor.is_array;
    match descriptor.contents.map(|contents| (contents.head_name)()) {
        Some(concrete) if is_one_value && concrete != name => format!("{concrete} as {name}"),
        _ => name.to_owned(),
    }
}
