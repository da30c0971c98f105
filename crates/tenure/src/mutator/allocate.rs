//! Allocation when the buffer's fast path misses. It never collects.
//!
//! A safepoint promises that the next [`CREDIT`] bytes cannot fail. The promise is kept by owning that much memory
//! beside the buffer, and touching it only when the heap has nothing else. Doing so raises the mutator's own poll
//! flag, so a lowered flag means that the credit is whole, and the safepoint's fast path need not look at it.

use super::Local;
use crate::address::{Address, Span};
use crate::events::Cause;
use crate::faults::Rare;
use crate::object;

/// The bytes that a thread can always allocate after a successful safepoint.
pub(crate) const CREDIT: usize = 32 << 10;

/// Memory from the shared spaces.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Grant {
    pub span: Span,
    /// Whether getting it took the heap's lock, rather than a compare-and-swap.
    pub took_lock: bool,
}

/// The slow path that a collector implements.
pub(crate) trait Allocator {
    /// From `least` to `desired` bytes: young if it can be, else from whatever is free. Asks for a pause when one is
    /// due, which is well before it has to refuse.
    fn allocate(&self, least: usize, desired: usize) -> Option<Grant>;
}

impl Local {
    /// Allocates `size` bytes, in whole words, after the fast path has failed.
    #[inline(always)]
    pub fn allocate_slowly(&self, allocator: &dyn Allocator, size: usize) -> Option<Address> {
        self.tlab.allocate_past_watermark(size).or_else(|| self.allocate_outside_buffer(allocator, size))
    }

    #[inline(never)]
    fn allocate_outside_buffer(&self, allocator: &dyn Allocator, size: usize) -> Option<Address> {
        let _shield = crate::os::Shield::new();
        if size > self.world().max_heap() {
            return None;
        }
        // A reservation was made for an object like this one; passing it over would take the memory twice.
        if size > CREDIT
            && size > self.credit.get().len() / 2
            && let Some(address) = self.spend_credit(size)
        {
            return Some(address);
        }
        let count = |_: &Address| self.world().memory.hooks.count(Rare::CreditSpent);
        self.allocate_shared(allocator, size).or_else(|| self.spend_credit(size).inspect(count))
    }

    fn allocate_shared(&self, allocator: &dyn Allocator, size: usize) -> Option<Address> {
        let (tlab, world) = (&self.tlab, self.world());
        let largest_buffer = world.memory.granule() / 2;
        if !world.options.tlab.enabled || size > largest_buffer / 2 || tlab.sizer.borrow_mut().keeps(tlab.free()) {
            let grant = self.obtain(allocator, size, size)?;
            tlab.counts.borrow_mut().slow_allocations += 1;
            return Some(grant.span.start);
        }
        let desired = (tlab.sizer.borrow().desired_size() + size).min(largest_buffer);
        let grant = self.obtain(allocator, size, desired)?;
        let waste = tlab.retire();
        if grant.took_lock {
            tlab.counts.borrow_mut().slow_waste += waste;
        } else {
            tlab.counts.borrow_mut().fast_waste += waste;
        }
        tlab.fill(grant.span);
        tlab.allocate_past_watermark(size)
    }

    fn obtain(&self, allocator: &dyn Allocator, least: usize, desired: usize) -> Option<Grant> {
        let grant = allocator.allocate(least, desired);
        match grant {
            None => self.world().request_pause(Cause::Allocation),
            Some(Grant { span, .. }) if !self.world().memory.granules.label_of(span.start).is_young() => {
                self.logs.borrow_mut().old_allocations.push(span);
            }
            Some(_) => {}
        }
        grant
    }

    fn spend_credit(&self, size: usize) -> Option<Address> {
        let mut credit = self.credit.get();
        let address = credit.take(size)?;
        self.credit.set(credit);
        if credit.len() < CREDIT {
            self.raise_poll();
        }
        Some(address)
    }

    pub fn has_credit(&self, bytes: usize) -> bool {
        self.credit.get().len() >= bytes
    }

    /// Makes the credit at least `bytes`, in whole words, if the heap has them free.
    pub fn secure_credit(&self, allocator: &dyn Allocator, bytes: usize) -> bool {
        self.has_credit(bytes)
            || self.obtain(allocator, bytes, bytes).is_some_and(|grant| {
                // SAFETY: what is left of the old credit is ours, and holds nothing.
                unsafe { object::fill(self.credit.replace(grant.span)) };
                true
            })
    }

    pub(super) fn retire_buffers(&self) {
        self.tlab.counts.borrow_mut().gc_waste += self.tlab.retire();
        // SAFETY: as in `secure_credit`.
        unsafe { object::fill(self.credit.take()) };
    }
}
