//! The ephemerons that a cycle has met before their keys, so that it needs no pause to follow a chain of them.
//!
//! While any wait, each worker reports the objects that it marks. A key is marked before that report, and an ephemeron is
//! filed only if its key is unmarked, both under one lock. So either the look finds the mark, or the report finds the
//! ephemeron.

use std::collections::BTreeSet;

use crate::address::Address;
use crate::memory::Memory;
use crate::object::ObjectRef;

/// The entries that a worker deals with for one lock.
const BATCH: usize = 256;

#[derive(Default)]
pub(super) struct Waiting {
    /// Those that have not been looked at again since the marker met them.
    unseen: Vec<Vec<ObjectRef>>,
    /// The key and the ephemeron. Unlike a hash table, a tree never grows all at once.
    by_key: BTreeSet<(Address, Address)>,
    newly_marked: Vec<ObjectRef>,
}

impl Waiting {
    pub fn is_empty(&self) -> bool {
        self.unseen.is_empty() && self.by_key.is_empty()
    }

    /// No worker is running.
    pub fn add(&mut self, ephemerons: Vec<ObjectRef>) {
        self.unseen.push(ephemerons);
    }

    pub fn report(&mut self, newly_marked: &mut Vec<ObjectRef>) {
        // Those that are unseen will find the marks for themselves.
        if self.by_key.is_empty() { newly_marked.clear() } else { self.newly_marked.append(newly_marked) }
    }

    /// Does a little, and returns the ephemerons whose keys have turned out to be alive; `None` if nothing is left to do.
    pub fn step(&mut self, memory: &Memory) -> Option<Vec<ObjectRef>> {
        let mut ready = Vec::new();
        if !self.newly_marked.is_empty() {
            for key in self.newly_marked.drain(self.newly_marked.len().saturating_sub(BATCH)..).map(ObjectRef::address)
            {
                let entries = self.by_key.extract_if((key, Address::NULL)..(key + 1, Address::NULL), |_| true);
                ready.extend(entries.map(ephemeron_of));
            }
            return Some(ready);
        }
        let chunk = self.unseen.last_mut()?;
        for weak in chunk.drain(chunk.len().saturating_sub(BATCH)..) {
            match weak.key_slot().target(&memory.encoding).filter(|&key| memory.is_unmarked_in_snapshot(key)) {
                Some(key) => _ = self.by_key.insert((key, weak.address())),
                None => ready.push(weak),
            }
        }
        self.unseen.pop_if(|chunk| chunk.is_empty());
        Some(ready)
    }

    /// Once no step is left, one of those whose keys are dead.
    pub fn pop(&mut self) -> Option<ObjectRef> {
        self.by_key.pop_first().map(ephemeron_of)
    }
}

fn ephemeron_of((_, ephemeron): (Address, Address)) -> ObjectRef {
    // SAFETY: it is marked, and nothing that is moves or dies during the cycle.
    unsafe { ObjectRef::new(ephemeron) }
}
