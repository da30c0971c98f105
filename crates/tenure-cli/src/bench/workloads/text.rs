//! Strings, as arrays of ASCII bytes copied from a fixed pool.

use tenure::{Gc, Mutator};

use super::SplitMix64;

static POOL: [u8; 8192] = {
    let (mut pool, mut index) = ([0; 8192], 0);
    while index < pool.len() {
        pool[index] = b'a' + ((SplitMix64::mix(index as u64) >> 32) % 26) as u8;
        index += 1;
    }
    pool
};

/// The length is from 1 to 4096.
#[inline(always)]
pub fn of(m: &Mutator, length: usize, bits: u64) -> Gc<'_, [u8]> {
    let text = &POOL[(bits & 4095) as usize..][..length];
    m.alloc_slice(length, |index| text[index])
}

#[inline(always)]
pub fn digest(text: &[u8]) -> u64 {
    (text.len() as u64) << 16 | u64::from(text[0]) << 8 | u64::from(text[text.len() - 1])
}
