//! Objects with a heavy-tailed lifetime: each class of them is half as common as the one before, and lives twice as
//! long. The classes are allocated intermixed, so old regions decay evenly and none empties by itself. A latency workload.

use tenure::{Gc, Mutator, NarrowField, OutOfMemory, Trace};

use super::bytes::{self, Bytes};
use super::polling::repeat;
use super::{Checksum, Outcome, Scale, SplitMix64, Stalls, follow, null_array};

const CLASSES: usize = 8;
const ITEMS_PER_CLASS: usize = 100_000;
const BATCHES: usize = 100_000;
const ITEMS_PER_BATCH: usize = 128;

#[derive(Trace)]
struct Item<'m> {
    stamp: u64,
    data: NarrowField<'m, Bytes>,
}

/// The items of one class. The oldest is the next to be replaced.
type Ring<'m> = [NarrowField<'m, Item<'m>>];

pub fn run(m: &mut Mutator, mut random: SplitMix64, scale: Scale) -> Result<Outcome, OutOfMemory> {
    let mut checksum = Checksum::default();
    let length = scale.count(ITEMS_PER_CLASS);
    let rings = m.retry(|m| Ok(m.root(null_array::<Ring>(m, CLASSES)?)))?;
    for class in 0..CLASSES {
        m.retry(|m| null_array::<Item>(m, length).map(|ring| rings.get(m)[class].set(m, ring)))?;
    }
    m.safepoint()?;
    repeat(m, &rings, length, |m, rings, slot| {
        rings.iter().for_each(|ring| follow(m, ring)[slot].set(m, Item::alloc(m, random.next())));
    })?;

    let mut stalls = Stalls::start();
    let mut oldest = [0; CLASSES];
    for _ in 0..scale.count(BATCHES) {
        repeat(m, &rings, ITEMS_PER_BATCH, |m, rings, index| {
            let bits = random.next();
            let class = (bits >> 32 | 1 << (CLASSES - 1)).trailing_zeros() as usize;
            let (ring, slot) = (follow(m, &rings[class]), oldest[class]);
            // Reading every dying item would hide the collector behind cache misses.
            if index == 0 {
                checksum.fold(follow(m, &ring[slot]).digest(m));
            }
            ring[slot].set(m, Item::alloc(m, bits));
            oldest[class] = if slot + 1 == length { 0 } else { slot + 1 };
        })?;
        stalls.end_batch();
    }

    for class in 0..CLASSES {
        let ring = m.root(follow(m, &rings.get(m)[class]));
        repeat(m, &ring, length, |m, ring, slot| checksum.fold(follow(m, &ring[slot]).digest(m)))?;
    }
    Ok(Outcome::new(checksum, Some(stalls)))
}

impl<'m> Item<'m> {
    #[inline(always)]
    fn alloc(m: &'m Mutator, bits: u64) -> Gc<'m, Self> {
        let data = bytes::stamped(m, 16 + (bits >> 57) as usize, bits);
        m.alloc(Self { stamp: bits, data: NarrowField::new(m, data) })
    }

    #[inline(always)]
    fn digest(&self, m: &'m Mutator) -> u64 {
        self.stamp.wrapping_add(bytes::digest(&follow(m, &self.data)))
    }
}
