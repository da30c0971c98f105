//! Comparing sixteen bytes at once: with SSE2, or else a word at a time.

pub(super) const GROUP: usize = 16;

/// Sixteen tags, from the low byte of the first word on.
#[derive(Clone, Copy)]
pub(super) struct Tags([u32; GROUP / 4]);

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
    pub fn of(words: [u32; GROUP / 4]) -> Self {
        Self(words)
    }

    #[inline(always)]
    pub fn set(words: &mut [u32; GROUP / 4], place: usize, tag: u8) {
        let (word, shift) = (&mut words[place % GROUP / 4], place % 4 * 8);
        *word = *word & !(0xff << shift) | u32::from(tag) << shift;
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
    pub fn without_high_bit(self) -> Places {
        Places(native::high_bits(self) ^ 0xffff)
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
    use super::Tags;

    const LOW_BITS: u64 = u64::from_ne_bytes([0x01; 8]);
    const HIGH_BITS: u64 = LOW_BITS << 7;

    /// The high bit of each byte of what `change` makes of the two halves.
    #[inline(always)]
    fn gather(Tags([a, b, c, d]): Tags, change: impl Fn(u64) -> u64) -> u32 {
        let half = |low: u32, high: u32| {
            let bits = change(u64::from(low) | u64::from(high) << 32) & HIGH_BITS;
            (bits.wrapping_mul(0x0002_0408_1020_4081) >> 56) as u32
        };
        half(a, b) | half(c, d) << 8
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
            let mut words = [u32::MAX; GROUP / 4];
            bytes.iter().enumerate().for_each(|(place, &tag)| Tags::set(&mut words, place, tag));
            let tags = Tags::of(words);
            for tag in TAGS {
                assert!(tags.matching(tag).eq((0..GROUP).filter(|&place| bytes[place] == tag)));
                assert_eq!(portable::matching(tags, tag), native::matching(tags, tag));
            }
            assert!(tags.without_high_bit().eq((0..GROUP).filter(|&place| bytes[place] < 0x80)));
            assert_eq!(portable::high_bits(tags), native::high_bits(tags));
        }
    }
}
