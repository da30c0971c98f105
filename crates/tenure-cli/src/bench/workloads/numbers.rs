//! The arithmetic that the workloads share with their Java twins. All of it wraps at 64 bits.

/// The only source of randomness in the workloads.
pub struct SplitMix64(u64);

impl SplitMix64 {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    #[inline(always)]
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        Self::mix(self.0)
    }

    /// A value below `bound`, from the high 32 bits of one draw.
    #[inline(always)]
    pub fn below(&mut self, bound: usize) -> usize {
        Self::reduce(self.next(), bound)
    }

    /// Maps the high 32 bits onto the numbers below `bound`.
    #[inline(always)]
    pub fn reduce(bits: u64, bound: usize) -> usize {
        ((bits >> 32).wrapping_mul(bound as u64) >> 32) as usize
    }

    /// The generator's output function, also used as a hash.
    #[inline(always)]
    pub const fn mix(z: u64) -> u64 {
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }
}

/// A digest of a sequence of values.
#[derive(Clone, Copy, Default)]
pub struct Checksum(u64);

impl Checksum {
    /// The multiplier is odd, so a change in any one value always changes the result.
    #[inline(always)]
    pub fn fold(&mut self, value: u64) {
        self.0 = self.0.wrapping_mul(0x100_0000_01b3).wrapping_add(value);
    }

    pub fn value(self) -> u64 {
        self.0
    }
}

/// The sum of each value times its weight.
#[inline(always)]
pub fn weighted_sum<const N: usize>(values: [u64; N], weights: [u64; N]) -> u64 {
    (0..N).fold(0, |sum, index| values[index].wrapping_mul(weights[index]).wrapping_add(sum))
}

/// The size of a run, relative to the standard one.
#[derive(Clone, Copy)]
pub struct Scale(pub f64);

impl Scale {
    /// A count times the scale, rounded to the nearest whole number, and at least 1.
    pub fn count(self, count: usize) -> usize {
        ((count as f64 * self.0).round() as usize).max(1)
    }

    /// The tree depth whose node count is nearest to the scaled one, and at least 4.
    pub fn depth(self, depth: u32) -> u32 {
        (f64::from(depth) + self.0.log2()).round().max(4.0) as u32
    }
}
