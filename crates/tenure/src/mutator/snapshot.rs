//! The mutators' half of snapshot-at-the-beginning marking (Yuasa, 1990).
//!
//! Marking keeps whatever was reachable when it began. Mutators log each reference that they overwrite, and each that
//! they read from a weak object, since that makes it strongly held behind the marker's back. Full buffers are handed to
//! the marker under a lock; the remark pause takes the rest.
//!
//! Only objects below their region's mark limit are logged. Those do not move while marking runs, so no young pause has
//! to update a buffer. Whether they are marked already is left to the marker, which has the marks in its cache.
//!
//! Once the marks are complete, the barrier stays on while weak references are being *cleared*. Only a weak slot can then
//! hold an unmarked object, and the barrier clears the slot before the mutator reads it (see also `weak_tables`).

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Local, WeakTables};
use crate::events::Cause;
use crate::faults::{Fault, Rare};
use crate::object::{EachSlot, LockedCell, ObjectRef, Slot};
use crate::sync::modelled::{IS_MODEL, Mutex, lock};

/// Marking inside pauses goes on only with them, and writes alone bring none on. So this many full buffers ask for one.
/// It trades their memory against pauses.
const BACKLOG: usize = 512;
const CLEARING: u64 = u64::MAX;
/// The entries in a buffer, as in HotSpot's G1. More leave more for the remark; fewer take more locks.
const BUFFER: usize = if IS_MODEL { 2 } else { 1024 };

#[derive(Default)]
pub(crate) struct Snapshot {
    /// The number of the cycle that is marking, `CLEARING`, or 0. Written in pauses.
    state: AtomicU64,
    full_buffers: Mutex<Vec<Vec<ObjectRef>>>,
    pub weak_tables: WeakTables,
}

impl Snapshot {
    pub fn cycle(&self) -> Option<u64> {
        Some(self.state.load(Relaxed)).filter(|state| (1..CLEARING).contains(state))
    }

    /// Turns the logging on, with a number that no earlier cycle had, or off.
    pub fn set_cycle(&self, cycle: Option<u64>) {
        self.state.store(cycle.unwrap_or(0), Relaxed);
    }

    /// Turns the logging off, and the clearing on until the next `set_cycle`.
    pub fn start_clearing(&self) {
        self.state.store(CLEARING, Relaxed);
    }

    pub fn needs_barrier(&self) -> bool {
        self.state.load(Relaxed) != 0
    }

    pub fn put(&self, buffer: Vec<ObjectRef>) {
        if !buffer.is_empty() {
            lock(&self.full_buffers).push(buffer);
        }
    }

    pub fn take(&self) -> Option<Vec<ObjectRef>> {
        lock(&self.full_buffers).pop()
    }
}

impl Local {
    /// Makes sure that the running cycle marks `object`.
    #[cold]
    #[inline(never)]
    pub fn keep_for_marking(&self, object: ObjectRef) {
        let (world, address) = (self.world(), object.address());
        if address < world.memory.mark_limits.at(address).get() && world.snapshot.cycle().is_some() {
            let buffer = &mut self.logs.borrow_mut().overwritten;
            buffer.push(object);
            if buffer.len() >= BUFFER {
                world.memory.hooks.count(Rare::BufferHandedOver);
                world.memory.hooks.delay(Fault::BufferDelay);
                world.snapshot.put(std::mem::replace(buffer, Vec::with_capacity(BUFFER)));
                if !IS_MODEL && lock(&world.snapshot.full_buffers).len() % BACKLOG == BACKLOG - 1 {
                    world.request_pause(Cause::DirtyCards);
                }
            }
        }
    }

    /// The barrier before a store to `slot`, or a read of a weak one.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn keep_referent(&self, slot: Slot) {
        let world = self.world();
        if world.snapshot.state.load(Relaxed) == CLEARING {
            if world.memory.has_dead_target(slot) {
                self.clear_dead(slot);
            }
        } else if let Some(object) = slot.load(&world.memory.encoding) {
            self.keep_for_marking(object);
        }
    }

    #[cold]
    fn clear_dead(&self, slot: Slot) {
        let world = self.world();
        world.memory.hooks.count(Rare::ClearedByReader);
        world.snapshot.weak_tables.clear_if_dead_at(&world.memory, slot.address());
        world.memory.clear_if_dead(slot);
    }

    #[cold]
    #[inline(never)]
    pub fn before_weak_read(&self, slot: Slot) {
        self.keep_referent(slot);
    }

    /// Logs everything in a lock cell that this thread has just locked, unless this cycle has seen it already.
    ///
    /// A cell on the stack is no part of the snapshot, and is left alone: it may end up in another heap, which would
    /// take this cycle's number for its own.
    #[cold]
    pub fn keep_contents(&self, cell: LockedCell<'_>, last_seen: &mut u64) {
        let world = self.world();
        world.memory.hooks.delay(Fault::CellDelay);
        if let Some(cycle) = world.snapshot.cycle().filter(|cycle| cycle != last_seen)
            && world.memory.contains(cell.card().address())
        {
            *last_seen = cycle;
            cell.scan(&mut EachSlot(|slot| self.keep_referent(slot)));
        }
    }
}
