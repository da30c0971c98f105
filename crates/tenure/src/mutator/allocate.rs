//! Allocation when the buffer's fast path misses. It never collects.
//!
//! A safepoint promises that the next [`CREDIT`] bytes cannot fail. The promise is kept by owning that much memory
//! beside the buffer, and touching it only when the heap has nothing else. Doing so raises the mutator's own poll
//! flag, so a lowered flag means that the credit is whole, and the safepoint's fast path need not look at it.
//!
//! Pins can leave much free, but no piece that long. The credit is then *scattered* over the longest holes that there
//! are, so long as each would hold the largest object that the mutator has lately allocated.

use std::sync::atomic::Ordering::Relaxed;

use super::Local;
use crate::address::{Address, Span, WORD};
use crate::events::Cause;
use crate::faults::Rare;
use crate::object;
use crate::small::optional;

/// The bytes that a thread can always allocate after a successful safepoint. More sets more memory aside for each
/// thread; less has programs poll more often.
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
    ///
    /// The memory is committed, labelled and among the collector's spaces; a [`Space`](crate::memory::Space) does the
    /// first two. It need not be zeroed. The call must not wait for a pause, since the caller holds references.
    fn allocate(&self, least: usize, desired: usize) -> Option<Grant>;

    /// For a collector that pretenures: a long hole or fresh old memory, which the mutator counts as it fills it.
    fn old_buffer(&self, _least: usize, _desired: usize, _may_use_reserve: bool) -> Option<Span> {
        None
    }

    /// A mutator has filled `bytes` of such buffers, and of holes. Returns the most that it should fill before it says so
    /// again.
    fn note_pretenured(&self, _bytes: usize) -> usize {
        usize::MAX
    }
}

impl Local {
    /// Allocates `size` bytes, in whole words, after the fast path has failed.
    #[inline(always)]
    pub fn allocate_slowly(&self, allocator: &dyn Allocator, size: usize) -> Option<Address> {
        if self.sampler.is_on() {
            self.allocate_and_sample(allocator, size)
        } else {
            self.allocate_unsampled(allocator, size)
        }
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    pub(super) fn allocate_unsampled(&self, allocator: &dyn Allocator, size: usize) -> Option<Address> {
        if self.world().pretenuring.is_on() {
            return self.allocate_pretenured(allocator, size).or_else(|| self.allocate_outside_buffer(allocator, size));
        }
        let address = self.tlab.allocate_past_watermark(size).or_else(|| self.allocate_outside_buffer(allocator, size));
        address.inspect(|&address| self.world().memory.note_allocation(address))
    }

    #[inline(never)]
    fn allocate_outside_buffer(&self, allocator: &dyn Allocator, size: usize) -> Option<Address> {
        let _shield = crate::os::Shield::new();
        if size > self.world().max_heap() {
            return None;
        }
        // A reservation was made for an object like this one; passing it over would take the memory twice.
        let is_reserved = size > CREDIT && size > self.credit.get().len() / 2;
        let count = |_: &Address| self.world().memory.hooks.count(Rare::CreditSpent);
        let address = (is_reserved.then(|| self.spend_credit(size)).flatten())
            .or_else(|| self.allocate_shared(allocator, size))
            .or_else(|| self.spend_credit(size).inspect(count))?;
        if size > CREDIT {
            self.note_large_object(Span::at(address, size));
        }
        let [before, since] = self.largest_objects.get();
        self.largest_objects.set([before, if size <= CREDIT { since.max(size) } else { since }]);
        Some(address)
    }

    fn allocate_shared(&self, allocator: &dyn Allocator, size: usize) -> Option<Address> {
        let (tlab, world) = (&self.tlab, self.world());
        let largest_buffer = world.memory.region_size() / 2;
        let has_young_buffers = world.options.tlab.enabled && !world.pretenuring.is_on();
        if !has_young_buffers || size > largest_buffer / 2 || tlab.sizer.borrow_mut().keeps(tlab.free()) {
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
            Some(Grant { span, .. }) if !self.world().memory.region_table.label_of(span.start).is_young() => {
                self.logs.borrow_mut().old_allocations.push(span);
            }
            Some(_) => {}
        }
        grant
    }

    fn spend_credit(&self, size: usize) -> Option<Address> {
        let mut credit = self.credit.get();
        let address = credit
            .take(size)
            .or_else(|| self.scattered_credit.borrow_mut().iter_mut().find_map(|piece| piece.take(size)))?;
        self.credit.set(credit);
        self.has_scattered_credit.set(false);
        if credit.len() < CREDIT {
            self.raise_poll();
        }
        Some(address)
    }

    /// Whether it owns `bytes` in one piece.
    pub fn has_reserved(&self, bytes: usize) -> bool {
        self.credit.get().len() >= bytes
    }

    /// As `has_reserved`, but the ordinary credit may be scattered.
    pub fn has_credit(&self, bytes: usize) -> bool {
        self.has_reserved(bytes) || bytes == CREDIT && self.has_scattered_credit.get()
    }

    /// Makes the credit at least `bytes`, in whole words, if the heap has them free.
    pub fn secure_credit(&self, allocator: &dyn Allocator, bytes: usize) -> bool {
        self.has_credit(bytes)
            || self.obtain(allocator, bytes, bytes).map(|grant| self.replace_credit(grant.span)).is_some()
            || bytes == CREDIT && self.world().is_fragmented.load(Relaxed) && self.scatter_credit(allocator)
    }

    /// Takes twice the credit, since objects may leave half of each piece unused.
    #[cold]
    fn scatter_credit(&self, allocator: &dyn Allocator) -> bool {
        optional::PINS.assert_enabled();
        let (memory, [before, since]) = (&self.world().memory, self.largest_objects.get());
        let largest = before.max(since).max(WORD);
        let take_longest = || {
            let longest = memory.young_holes.longest().max(memory.old_holes.longest()).min(CREDIT);
            // A hole may have to keep its header.
            (longest >= largest)
                .then(|| self.obtain(allocator, (longest - WORD).max(largest), longest))?
                .map(|grant| grant.span)
        };
        let Some(longest) = take_longest() else { return false };
        self.replace_credit(longest);
        let mut total = longest.len();
        while let Some(piece) = (total < 2 * CREDIT).then(take_longest).flatten() {
            total += piece.len();
            self.scattered_credit.borrow_mut().push(piece);
        }
        memory.hooks.count(Rare::CreditScattered);
        self.has_scattered_credit.set(total >= 2 * CREDIT);
        self.has_scattered_credit.get()
    }

    pub(super) fn replace_credit(&self, credit: Span) {
        self.has_scattered_credit.set(false);
        for unused in self.scattered_credit.take().into_iter().chain([self.credit.replace(credit)]) {
            // SAFETY: what is left of the old credit is ours, and holds nothing.
            unsafe { object::fill(unused) };
        }
    }

    pub(super) fn retire_buffers(&self) {
        self.retire_old_buffers();
        self.tlab.counts.borrow_mut().gc_waste += self.tlab.retire();
        self.replace_credit(Span::EMPTY);
        self.largest_objects.update(|[before, since]| [if since > 0 { since } else { before }, 0]);
    }
}
