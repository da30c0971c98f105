//! Comparing sixteen bytes at once: with SSE2, or else a word at a time.

pub(super) const GROUP: usize = 16;

const LOW_BITS: u64 = u64::from_ne_bytes([0x01; 8]);
const HIGH_BITS: u64 = LOW_BITS << 7;

/// The places of a tag among the eight in a word, from its low byte on, and at times a later one that differs only in its
/// lowest bit. The answer comes sooner than one that goes to the vector registers and back.
#[inline(always)]
pub(super) fn matching_in_word(word: u64, tag: u8) -> impl Iterator<Item = usize> {
    let differences = word ^ (LOW_BITS * u64::from(tag));
    let mut bits = differences.wrapping_sub(LOW_BITS) & !differences & HIGH_BITS;
    std::iter::from_fn(move || {
        let bit = std::num::NonZero::new(bits)?.trailing_zeros();
        bits &= bits - 1;
        Some(bit as usize / 8)
    })
}

#[derive(Clone, Copy)]
pub(super) struct Tags([u8; GROUP]);

/// Places in a group, one bit for each.
pub(super) struct Places(u32);

impl Iterator for Places {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let place = std::num::NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(place as usize)
    }
}

impl Tags {
    #[inline(always)]
    pub fn of(tags: [u8; GROUP]) -> Self {
        Self(tags)
    }

    #[inline(always)]
    pub fn matching(self, tag: u8) -> Places {
        Places(native::matching(self, tag))
    }

    #[inline(always)]
    pub fn has(self, tag: u8) -> bool {
        native::matching(self, tag) != 0
    }

    #[inline(always)]
    pub fn with_high_bit(self) -> Places {
        Places(native::high_bits(self))
    }
}

#[cfg(not(target_arch = "x86_64"))]
use portable as native;

#[cfg(target_arch = "x86_64")]
mod native {
    use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_loadu_si128, _mm_movemask_epi8, _mm_set1_epi8};

    use super::Tags;

    #[inline(always)]
    pub fn matching(tags: Tags, tag: u8) -> u32 {
        // SAFETY: SSE2 is part of x86-64, and the tags are sixteen bytes.
        unsafe {
            let equal = _mm_cmpeq_epi8(_mm_loadu_si128(tags.0.as_ptr().cast()), _mm_set1_epi8(tag as i8));
            _mm_movemask_epi8(equal) as u32
        }
    }

    #[inline(always)]
    pub fn high_bits(tags: Tags) -> u32 {
        // SAFETY: as above.
        unsafe { _mm_movemask_epi8(_mm_loadu_si128(tags.0.as_ptr().cast())) as u32 }
    }
}

#[cfg(any(test, not(target_arch = "x86_64")))]
mod portable {
    use super::{HIGH_BITS, LOW_BITS, Tags};

    /// The high bit of each byte of what `change` makes of the two halves.
    #[inline(always)]
    fn gather(tags: Tags, change: impl Fn(u64) -> u64) -> u32 {
        let half = |word: u64| ((change(word) & HIGH_BITS).wrapping_mul(0x0002_0408_1020_4081) >> 56) as u32;
        let both = u128::from_le_bytes(tags.0);
        half(both as u64) | half((both >> 64) as u64) << 8
    }

    #[inline(always)]
    pub fn matching(tags: Tags, tag: u8) -> u32 {
        gather(tags, |word| {
            let differences = word ^ (LOW_BITS * u64::from(tag));
            !(((differences & !HIGH_BITS) + !HIGH_BITS) | differences)
        })
    }

    #[inline(always)]
    pub fn high_bits(tags: Tags) -> u32 {
        gather(tags, |word| word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_find_exactly_the_places_of_a_tag() {
        const TAGS: [u8; 7] = [0, 1, 0x7f, 0x80, 0x81, 0xfe, 0xff];
        for seed in 0..2000u64 {
            let draws = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let bytes: [u8; GROUP] = std::array::from_fn(|place| TAGS[(draws >> (3 * place)) as usize % TAGS.len()]);
            let tags = Tags::of(bytes);
            for tag in TAGS {
                assert!(tags.matching(tag).eq((0..GROUP).filter(|&place| bytes[place] == tag)));
                assert_eq!(portable::matching(tags, tag), native::matching(tags, tag));

                let found = Vec::from_iter(matching_in_word(u128::from_le_bytes(bytes) as u64, tag));
                assert!((0..8).all(|place| bytes[place] != tag || found.contains(&place)));
                assert!(found.iter().all(|&place| bytes[place] ^ tag <= 1));
            }
            assert!(tags.with_high_bit().eq((0..GROUP).filter(|&place| bytes[place] >= 0x80)));
            assert_eq!(portable::high_bits(tags), native::high_bits(tags));
        }
    }
}
