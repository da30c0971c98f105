//! Clearing the entries of weak tables while the mutators run.
//!
//! An entry is several slots, which must go together. So whoever first meets its dead key clears all of them under one
//! lock, and the key last. A mutator passes the key to a barrier before it writes the other slots. It then either waits for
//! that lock or finds the key gone, and nothing that it writes afterwards is cleared.

use std::sync::Mutex;

use crate::address::{Address, Span};
use crate::memory::Memory;
use crate::object::{Entry, ObjectRef, Slot, Visitor};
use crate::small::{OrderedMap, optional};
use crate::sync::lock;

/// The tables in which the running cycle has met an unmarked key. They are marked, and so neither move nor die.
#[derive(Default)]
pub(crate) struct WeakTables(Mutex<OrderedMap<Address, ()>>);

impl WeakTables {
    pub fn add(&self, tables: &[ObjectRef]) {
        let mut known = lock(&self.0);
        tables.iter().for_each(|table| _ = known.insert(table.address(), ()));
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    pub fn forget(&self) {
        drop(std::mem::take(&mut *lock(&self.0)));
    }

    /// Clears the entry if its key is dead. The cycle's marks are complete.
    pub fn clear_if_dead(&self, memory: &Memory, entry: Entry) {
        let _alone = lock(&self.0);
        EntryClearer(memory).entry(entry);
    }

    /// The same for the entry that has a slot at this address, if there is one.
    pub(super) fn clear_if_dead_at(&self, memory: &Memory, slot: Address) {
        let tables = lock(&self.0);
        if optional::WEAK.is_enabled()
            && let Some(table) = tables.last_key_up_to(slot)
        {
            // SAFETY: it is marked.
            let table = unsafe { ObjectRef::new(table) };
            let descriptor = table.header().descriptor();
            let indices = table.elements_in(descriptor, Span::at(slot, 1));
            if !indices.is_empty() {
                table.scan_elements(descriptor, indices, &mut EntryClearer(memory));
            }
        }
    }
}

struct EntryClearer<'a>(&'a Memory);

impl Visitor for EntryClearer<'_> {
    fn slot(&mut self, _: Slot) {}

    fn entry(&mut self, entry: Entry) {
        if entry.key().is_some_and(|key| self.0.has_dead_target(key)) {
            entry.clear(&self.0.encoding);
        }
    }
}
