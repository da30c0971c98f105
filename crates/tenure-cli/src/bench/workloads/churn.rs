//! The allocation fast path. Each step makes four small objects of different sizes and keeps them for one lap of a
//! small ring. The ring is itself renewed now and then, so it stays young and the write barrier has little to do.

use tenure::{Cell, Gc, Mutator, NarrowField, OutOfMemory, Trace};

use super::numbers::weighted_sum;
use super::polling::repeat;
use super::{Checksum, Outcome, Scale, SplitMix64, follow, null_array};

const RING_SLOTS: usize = 1024;
const RINGS: usize = 1000;
const LAPS_PER_RING: usize = 64;
/// A group and its parts take at most 168 bytes.
const SLOTS_PER_POLL: usize = 128;

#[derive(Trace)]
struct Small {
    value: u64,
}

#[derive(Trace)]
struct Wide {
    values: [u64; 4],
}

#[derive(Trace)]
struct Group<'m> {
    small: NarrowField<'m, Small>,
    wide: NarrowField<'m, Wide>,
    words: NarrowField<'m, [Cell<u64>]>,
    tag: u64,
}

pub fn run(m: &mut Mutator, mut random: SplitMix64, scale: Scale) -> Result<Outcome, OutOfMemory> {
    let mut checksum = Checksum::default();
    let slots = scale.count(RING_SLOTS);
    let mut ring = m.retry(|m| Ok(m.root(null_array::<Group>(m, slots)?)))?;
    m.safepoint()?;
    repeat(m, &ring, slots, |m, ring, slot| ring[slot].set(m, new_group(m, slot, random.next())))?;

    for _ in 0..RINGS {
        ring = m.retry(|m| {
            let old = ring.get(m);
            Ok(m.root(m.try_alloc_slice(slots, |slot| NarrowField::new(m, old[slot].get(m)))?))
        })?;
        m.safepoint()?;
        for _ in 0..LAPS_PER_RING {
            let mut lap = Checksum::default();
            repeat(m, &ring, slots.div_ceil(SLOTS_PER_POLL), |m, ring, stretch| {
                let first = stretch * SLOTS_PER_POLL;
                for (offset, field) in ring[first..slots.min(first + SLOTS_PER_POLL)].iter().enumerate() {
                    lap.fold(digest(m, follow(m, field)));
                    field.set(m, new_group(m, first + offset, random.next()));
                }
            })?;
            checksum.fold(lap.value());
        }
    }
    Ok(Outcome::new(checksum, None))
}

#[inline(always)]
fn digest<'m>(m: &'m Mutator, group: Gc<'m, Group<'m>>) -> u64 {
    let words = follow(m, &group.words);
    let (small, wide) = (follow(m, &group.small), follow(m, &group.wide));
    weighted_sum([group.tag, small.value, wide.values[3], words[words.len() - 1].get()], [1; 4])
}

/// Array lengths follow a cycle, so that mispredicted branches do not hide allocation.
#[inline(always)]
fn new_group(m: &Mutator, slot: usize, bits: u64) -> Gc<'_, Group<'_>> {
    let last = slot & 7;
    let words = m.alloc_slice(last + 1, |_| Cell::new(0u64));
    words[last].set(bits >> 3);
    let small = m.alloc(Small { value: bits >> 1 });
    let wide = m.alloc(Wide { values: [0, 1, 2, 3].map(|step| bits.wrapping_add(step)) });
    m.alloc(Group {
        small: NarrowField::new(m, small),
        wide: NarrowField::new(m, wide),
        words: NarrowField::new(m, words),
        tag: bits >> 2,
    })
}
