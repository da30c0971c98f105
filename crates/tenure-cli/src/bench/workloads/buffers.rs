//! Byte buffers of 4 KiB to 2 MiB, the smaller more often. Each takes a random place in one of three pools, whose sizes
//! and traffic give it a short, a medium or a long life.

use tenure::{Mutator, OutOfMemory, Root};

use super::bytes::{self, Bytes};
use super::polling::repeat;
use super::{Array, Checksum, Outcome, Scale, SplitMix64, follow, null_array};

const BUFFERS: usize = 150_000;
const SHORT_LIVED: usize = 8;
const MEDIUM_LIVED: usize = 256;
const LONG_LIVED: usize = 1200;

type Pool = Root<Array<'static, Bytes>>;

pub fn run(m: &mut Mutator, mut random: SplitMix64, scale: Scale) -> Result<Outcome, OutOfMemory> {
    let mut checksum = Checksum::default();
    let brief = new_pool(m, SHORT_LIVED, &mut random)?;
    let medium = new_pool(m, scale.count(MEDIUM_LIVED), &mut random)?;
    let lasting = new_pool(m, scale.count(LONG_LIVED), &mut random)?;
    for _ in 0..scale.count(BUFFERS) {
        let pool = match random.below(20) {
            0 => &lasting,
            1..6 => &medium,
            _ => &brief,
        };
        let slot = random.below(pool.get(m).len());
        checksum.fold(bytes::digest(&follow(m, &pool.get(m)[slot])));
        put_new_buffer(m, pool, slot, &mut random)?;
    }
    for pool in [&brief, &medium, &lasting] {
        let size = pool.get(m).len();
        repeat(m, pool, size, |m, pool, slot| checksum.fold(bytes::digest(&follow(m, &pool[slot]))))?;
    }
    Ok(Outcome::new(checksum, None))
}

fn new_pool(m: &mut Mutator, size: usize, random: &mut SplitMix64) -> Result<Pool, OutOfMemory> {
    let pool = m.retry(|m| Ok(m.root(null_array::<Bytes>(m, size)?)))?;
    (0..size).try_for_each(|slot| put_new_buffer(m, &pool, slot, random))?;
    Ok(pool)
}

fn put_new_buffer(m: &mut Mutator, pool: &Pool, slot: usize, random: &mut SplitMix64) -> Result<(), OutOfMemory> {
    let least = 4096 << random.below(9).min(random.below(9));
    let (length, stamp) = (least + random.below(least), random.next());
    m.retry(|m| bytes::try_stamped(m, length, stamp).map(|buffer| pool.get(m)[slot].set(m, buffer)))?;
    m.safepoint()
}
