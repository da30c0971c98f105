//! The collections' default hasher.
//!
//! Each step multiplies two words and folds the halves of the product together, as wyhash and foldhash do. Every word of
//! input is first mixed with a secret, so which keys collide depends on the seed.

use std::cell::Cell;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};

/// 2⁶⁴ over the golden ratio.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline(always)]
fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

/// Builds fast hashers from a random seed of its own, so that a program's input cannot choose keys that collide.
///
/// It is not cryptographic. Against an attacker who can see hashes, or time single lookups, use [`RandomState`].
#[derive(Clone, Copy)]
pub struct SeededState(u64);

/// The hasher of a [`SeededState`].
#[derive(Clone)]
pub struct SeededHasher {
    state: u64,
    secret: u64,
}

impl Default for SeededState {
    #[inline]
    fn default() -> Self {
        thread_local! {
            /// 0 until the system's randomness has started it.
            static SEQUENCE: Cell<u64> = const { Cell::new(0) };
        }
        let last = Some(SEQUENCE.get()).filter(|&last| last != 0).unwrap_or_else(|| RandomState::new().hash_one(()));
        SEQUENCE.set(last.wrapping_add(GOLDEN));
        Self(fold(last, last ^ GOLDEN))
    }
}

impl BuildHasher for SeededState {
    type Hasher = SeededHasher;

    #[inline(always)]
    fn build_hasher(&self) -> SeededHasher {
        SeededHasher { state: self.0, secret: self.0.wrapping_mul(GOLDEN).swap_bytes() }
    }

    #[inline(always)]
    #[allow(clippy::manual_hash_one, reason = "the provided method is too often left out of line")]
    fn hash_one<T: Hash>(&self, value: T) -> u64 {
        let mut hasher = self.build_hasher();
        value.hash(&mut hasher);
        hasher.finish()
    }
}

impl SeededHasher {
    #[inline(always)]
    fn mix(&mut self, a: u64, b: u64) {
        self.state = fold(a ^ self.state, b ^ self.secret);
    }
}

/// The first and the last `N` bytes, which may overlap.
#[inline(always)]
fn ends<const N: usize>(bytes: &[u8]) -> Option<[[u8; N]; 2]> {
    Some([*bytes.first_chunk()?, *bytes.last_chunk()?])
}

macro_rules! integers {
    ($($method:ident: $type:ty),+) => { $(
        #[inline(always)]
        fn $method(&mut self, value: $type) {
            self.mix(value as u64, 0);
        }
    )+ };
}

impl Hasher for SeededHasher {
    integers!(write_u8: u8, write_u16: u16, write_u32: u32, write_u64: u64, write_usize: usize);

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        // The length goes in through the secret, so that no choice of bytes can cancel it.
        self.state ^= self.secret.wrapping_mul(2 * bytes.len() as u64 + 2);
        let mut rest = bytes;
        while rest.len() > 16 {
            let [a, b] = ends(&rest[..16]).unwrap_or_default().map(u64::from_le_bytes);
            self.mix(a, b);
            rest = &rest[16..];
        }
        let [a, b] = match (ends(rest), ends(rest), rest) {
            (Some(words), ..) => words.map(u64::from_le_bytes),
            (_, Some(halves), _) => halves.map(|half| u32::from_le_bytes(half).into()),
            (.., []) => [0, 0],
            _ => [rest[0].into(), u64::from(rest[rest.len() / 2]) << 8 | u64::from(rest[rest.len() - 1])],
        };
        self.mix(a, b);
    }

    #[inline(always)]
    fn finish(&self) -> u64 {
        fold(self.state, GOLDEN)
    }
}

impl fmt::Debug for SeededState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SeededState").finish_non_exhaustive()
    }
}

impl fmt::Debug for SeededHasher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SeededHasher").finish_non_exhaustive()
    }
}
