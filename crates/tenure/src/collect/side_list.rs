//! Side lists about objects, grouped by the regions that those lie in, so that a pause takes only the entries of what
//! it collects.

use super::Workers;
use crate::address::{Address, Span};
use crate::memory::{Label, Memory};
use crate::mutator::{Chunks, Finalizable};
use crate::object::ObjectRef;
use crate::small::{OrderedMap, optional};

/// Fewer chunks than this are done before a helper could arrive. A higher bar leaves long lists to one thread.
pub(super) const MANY_CHUNKS: usize = 4;

pub(crate) trait Entry: Copy + Send + Sync + 'static {
    /// If not, every list of them is empty.
    fn may_exist() -> bool;

    fn object(&mut self) -> &mut ObjectRef;
}

impl Entry for ObjectRef {
    fn may_exist() -> bool {
        optional::DROPS.is_enabled()
    }

    fn object(&mut self) -> &mut ObjectRef {
        self
    }
}

impl Entry for Finalizable {
    fn may_exist() -> bool {
        optional::FINALIZERS.is_enabled()
    }

    fn object(&mut self) -> &mut ObjectRef {
        &mut self.object
    }
}

/// The part of the heap that a pause collects.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scope<'a> {
    /// The young generation, and whatever is old of these spans.
    Young(&'a [Span]),
    All,
}

/// A heap's list, or what one worker has to add to it.
pub(crate) struct SideList<T> {
    /// Every evacuation takes these. They include new entries, whatever their objects' age.
    pub(super) young: Chunks<T>,
    /// By region.
    old: OrderedMap<Address, Chunks<T>>,
}

impl<T> Default for SideList<T> {
    fn default() -> Self {
        Self { young: Chunks::default(), old: OrderedMap::default() }
    }
}

impl<T: Entry> SideList<T> {
    /// Takes out the entries in `scope`, as work items.
    pub fn take(&mut self, scope: Scope<'_>) -> Vec<Vec<T>> {
        let mut chunks = std::mem::take(&mut self.young).into_chunks();
        match scope {
            Scope::Young(spans) => spans.iter().for_each(|&span| chunks.append(&mut self.take_old(span))),
            Scope::All => {
                chunks.extend(std::mem::take(&mut self.old).into_entries().flat_map(|(_, list)| list.into_chunks()))
            }
        }
        chunks
    }

    /// Takes out the entries of the old regions that start in `span`.
    pub fn take_old(&mut self, span: Span) -> Vec<Vec<T>> {
        self.old.take_range(span.start..span.end).flat_map(|(_, list)| list.into_chunks()).collect()
    }

    /// The first old region that has entries and starts at or after `from`.
    pub fn next_old_region(&self, from: Address) -> Option<Address> {
        self.old.first_key_from(from)
    }

    pub fn put_back(&mut self, region: Address, chunks: Vec<Vec<T>>) {
        let list = self.old.get_or_insert_with(region, Chunks::default);
        chunks.into_iter().for_each(|chunk| list.add(chunk));
    }

    pub fn has_old_in(&self, span: Span) -> bool {
        T::may_exist() && self.old.range(span.start..span.end).next().is_some()
    }

    /// Adds entries whose objects are where they will be after this pause.
    pub fn insert(&mut self, memory: &Memory, chunk: Vec<T>) {
        let region_of = |&(mut entry): &T| {
            let address = entry.object().address();
            (memory.region_table.label_of(address) < Label::Survivor).then(|| address.align_down(memory.region_size()))
        };
        for group in chunk.chunk_by(|a, b| region_of(a) == region_of(b)) {
            let list = match region_of(&group[0]) {
                Some(region) => self.old.get_or_insert_with(region, Chunks::default),
                None => &mut self.young,
            };
            if group.len() == chunk.len() {
                return list.add(chunk);
            }
            list.extend(group);
        }
    }

    pub fn absorb(&mut self, mut other: Self) {
        self.young.append(&mut other.young);
        for (region, mut list) in other.old.into_entries() {
            match self.old.get_mut(region) {
                Some(ours) => ours.append(&mut list),
                None => _ = self.old.insert(region, list),
            }
        }
    }

    /// Inserts the entries in `scope` again, at the addresses that `forward` gives. Returns how many there were.
    pub fn reinsert(
        &mut self,
        workers: &Workers,
        memory: &Memory,
        scope: Scope<'_>,
        forward: impl Fn(ObjectRef) -> ObjectRef + Sync,
    ) -> usize {
        if !T::may_exist() {
            return 0;
        }
        let chunks = self.take(scope);
        let (count, is_long) = (chunks.iter().map(Vec::len).sum(), chunks.len() >= MANY_CHUNKS);
        let lists = workers.consume(chunks, is_long, |list: &mut Self, mut chunk| {
            chunk.iter_mut().map(T::object).for_each(|object| *object = forward(*object));
            list.insert(memory, chunk);
        });
        lists.into_iter().for_each(|list| self.absorb(list));
        count
    }
}
