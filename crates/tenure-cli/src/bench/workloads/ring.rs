//! A sliding window of messages in one large reference array, each read and overwritten in turn. The oldest object
//! always dies first, the opposite of what a generational collector expects. A latency workload.

use tenure::{Mutator, OutOfMemory};

use super::bytes::{self, Bytes};
use super::polling::repeat;
use super::{Checksum, Outcome, Scale, SplitMix64, Stalls, follow, null_array};

const WINDOW: usize = 200_000;
const MESSAGE_BYTES: usize = 1024;
const BATCHES: usize = 10_000;
const MESSAGES_PER_BATCH: usize = 400;

pub fn run(m: &mut Mutator, mut random: SplitMix64, scale: Scale) -> Result<Outcome, OutOfMemory> {
    let mut checksum = Checksum::default();
    let length = scale.count(WINDOW);
    let window = m.retry(|m| Ok(m.root(null_array::<Bytes>(m, length)?)))?;
    m.safepoint()?;
    repeat(m, &window, length, |m, window, slot| window[slot].set(m, bytes::stamped(m, MESSAGE_BYTES, random.next())))?;

    let mut stalls = Stalls::start();
    let mut oldest = 0;
    for _ in 0..scale.count(BATCHES) {
        repeat(m, &window, MESSAGES_PER_BATCH, |m, window, _| {
            let slot = &window[oldest];
            checksum.fold(bytes::digest(&follow(m, slot)));
            slot.set(m, bytes::stamped(m, MESSAGE_BYTES, random.next()));
            oldest = if oldest + 1 == length { 0 } else { oldest + 1 };
        })?;
        stalls.end_batch();
    }

    repeat(m, &window, length, |m, window, slot| checksum.fold(bytes::digest(&follow(m, &window[slot]))))?;
    Ok(Outcome::new(checksum, Some(stalls)))
}
