//! A slot visitor that works in batches, so that finding slots is timed apart from following them.

use std::time::Duration;

use crate::object::Slot;
use crate::os::Instant;

/// Also the prefetch window: the finder prefetches each target, and the first has arrived by the time of the last. More
/// lets targets leave the cache again; fewer read the clock more often.
const CAPACITY: usize = 128;

/// Records slots, each with its origin: the root that it lies in, or the address whose card stands for it.
pub(crate) struct Buffered<'a, Origin, Context, Apply> {
    entries: [Option<(Slot, Origin)>; CAPACITY],
    length: usize,
    apply: Apply,
    applying: Duration,
    pub context: &'a mut Context,
}

/// How the time of a [`Buffered::scope`] divides.
pub(crate) struct Split {
    pub finding: Duration,
    pub applying: Duration,
}

impl<'a, Origin: Copy, Context, Apply: FnMut(&mut Context, &[Option<(Slot, Origin)>])>
    Buffered<'a, Origin, Context, Apply>
{
    /// Runs `find`, and has `apply` called on all that it records. There is no other way to get a buffer, so the last
    /// flush cannot be forgotten.
    pub fn scope(context: &'a mut Context, apply: Apply, find: impl FnOnce(&mut Self)) -> Split {
        let start = Instant::now();
        let mut buffer = Self { entries: [None; CAPACITY], length: 0, apply, applying: Duration::ZERO, context };
        find(&mut buffer);
        buffer.flush();
        Split { finding: start.elapsed().saturating_sub(buffer.applying), applying: buffer.applying }
    }

    #[inline(always)]
    pub fn record(&mut self, slot: Slot, origin: Origin) {
        self.entries[self.length] = Some((slot, origin));
        self.length += 1;
        if self.length == CAPACITY {
            self.flush();
        }
    }

    #[inline(never)]
    pub fn flush(&mut self) {
        if self.length > 0 {
            let start = Instant::now();
            (self.apply)(self.context, &self.entries[..std::mem::take(&mut self.length)]);
            self.applying += start.elapsed();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::Address;
    use crate::object::SlotKind;

    #[test]
    fn every_slot_is_applied_once_in_order_and_only_a_full_buffer_is_applied_early() {
        let word = 0u64;
        let mut batches: Vec<Vec<usize>> = Vec::new();
        Buffered::scope(
            &mut batches,
            |batches, entries| batches.push(entries.iter().flatten().map(|&(_, origin)| origin).collect()),
            |buffer| {
                for origin in 0..CAPACITY + 3 {
                    assert_eq!(buffer.context.len(), origin / CAPACITY);
                    let kind = [SlotKind::Wide, SlotKind::Narrow][origin % 2];
                    // SAFETY: the word is null, and outlives the buffer.
                    buffer.record(unsafe { Slot::new(Address::of(&raw const word), kind) }, origin);
                }
            },
        );
        assert_eq!(batches, [Vec::from_iter(0..CAPACITY), Vec::from_iter(CAPACITY..CAPACITY + 3)]);
    }
}
