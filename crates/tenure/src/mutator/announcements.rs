//! For the checking collector: the slots that barriers have been run for since the last pause.
//!
//! Inline code cannot be changed. But it is told that marking runs and that every card is clean, so each barrier takes its
//! slow path, and that ends here.

use std::collections::{HashMap, HashSet};

use super::Local;
use crate::address::{Address, POINTER};
use crate::object::Slot;
use crate::os;
use crate::sync::lock;

#[derive(Default)]
pub(crate) struct Announcements {
    before: HashSet<Address>,
    /// With what each slot held at the time.
    after: HashMap<Address, u32>,
}

impl Announcements {
    pub(super) fn note_store(&mut self, slot: Address) {
        self.after.insert(slot, first_half_word(slot));
    }

    pub fn had_barrier_before(&self, slot: Address) -> bool {
        self.before.contains(&slot)
    }

    /// Whether the last store to the slot, and not just some store, had the barrier.
    pub fn had_barrier_after(&self, slot: Address) -> bool {
        self.after.get(&slot) == Some(&first_half_word(slot))
    }
}

/// Four bytes that tell two references apart in a slot of any kind, without the neighbour of a narrow one.
fn first_half_word(slot: Address) -> u32 {
    // SAFETY: the slot is in a live object.
    let word = unsafe { os::read_any_word(slot.align_down(POINTER).get()) };
    (word >> (slot.get() % POINTER * 8)) as u32
}

impl Local {
    /// The slow path of the raw barrier before a store.
    #[inline]
    pub fn keep_overwritten(&self, slot: Slot) {
        match &self.world().announcements {
            Some(announcements) => _ = lock(announcements).before.insert(slot.address()),
            None => self.keep_referent(slot),
        }
    }
}
