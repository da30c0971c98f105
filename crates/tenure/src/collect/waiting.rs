//! The ephemerons that a cycle has met before their keys, so that it needs no pause to follow a chain of them.
//!
//! While any wait, each worker reports the objects that it marks. A key is marked before that report, and an ephemeron
//! is indexed only if its key is unmarked, both under one lock. So either the look finds the mark, or the report finds
//! the ephemeron. A mutator may change the key of a weak table's entry meanwhile, but it then logs the key that it
//! replaces.

use super::closure::Ephemeron;
use crate::address::Address;
use crate::memory::Memory;
use crate::object::{Entry, ObjectRef, Specials};
use crate::small::OrderedMap;

/// The entries that a worker deals with for one lock. More keep the others waiting; fewer take more locks.
const BATCH: usize = 256;

#[derive(Default)]
pub(super) struct Waiting {
    /// Those that have not been looked at again since the marker met them.
    unseen: Vec<Vec<Ephemeron>>,
    /// The key, the ephemeron, and its layout if it is an entry. Unlike a hash table, a tree never grows all at once.
    by_key: OrderedMap<(Address, Address), Option<&'static Specials>>,
    newly_marked: Vec<ObjectRef>,
}

impl Waiting {
    pub fn is_empty(&self) -> bool {
        self.unseen.is_empty() && self.by_key.is_empty()
    }

    /// No worker is running.
    pub fn add(&mut self, ephemerons: Vec<Ephemeron>) {
        self.unseen.push(ephemerons);
    }

    pub fn report(&mut self, newly_marked: &mut Vec<ObjectRef>) {
        // Those that are unseen will find the marks for themselves.
        if self.by_key.is_empty() { newly_marked.clear() } else { self.newly_marked.append(newly_marked) }
    }

    /// Does a little, and returns the ephemerons whose keys have turned out to be alive; `None` if nothing is left to do.
    pub fn step(&mut self, memory: &Memory) -> Option<Vec<Ephemeron>> {
        let mut ready = Vec::new();
        if !self.newly_marked.is_empty() {
            for key in self.newly_marked.drain(self.newly_marked.len().saturating_sub(BATCH)..).map(ObjectRef::address)
            {
                let entries = self.by_key.take_range((key, Address::NULL)..(key + 1, Address::NULL));
                ready.extend(entries.map(ephemeron_of));
            }
            return Some(ready);
        }
        let chunk = self.unseen.last_mut()?;
        for weak in chunk.drain(chunk.len().saturating_sub(BATCH)..) {
            let key = weak.key().and_then(|key| key.target(&memory.encoding));
            match (key.filter(|&key| memory.is_unmarked_in_snapshot(key)), weak) {
                (Some(key), Ephemeron::Object(weak)) => _ = self.by_key.insert((key, weak.address()), None),
                (Some(key), Ephemeron::Entry(entry)) => _ = self.by_key.insert((key, entry.start), Some(entry.layout)),
                (None, _) => ready.push(weak),
            }
        }
        self.unseen.pop_if(|chunk| chunk.is_empty());
        Some(ready)
    }

    /// Once no step is left, one of those whose keys are dead.
    pub fn pop(&mut self) -> Option<Ephemeron> {
        self.by_key.pop_first().map(ephemeron_of)
    }
}

fn ephemeron_of(((_, start), layout): ((Address, Address), Option<&'static Specials>)) -> Ephemeron {
    match layout {
        Some(layout) => Ephemeron::Entry(Entry { start, layout }),
        // SAFETY: it is marked, and nothing that is moves or dies during the cycle.
        None => Ephemeron::Object(unsafe { ObjectRef::new(start) }),
    }
}
