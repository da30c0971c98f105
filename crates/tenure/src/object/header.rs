//! The word at the start of every object.
//!
//! ```text
//!  63      55  54     53      52   51   48 47            3    2      1        0
//! [   salt   |table|appended|hashed| age  |  descriptor   |filler|retained|forwarded]
//! ```
//!
//! A new object's header is just its descriptor's address. With `forwarded` set, the rest of the word is the address
//! of the object's copy; with `filler` set, it is the size of a gap. `retained` marks an object that an evacuation
//! left in place (forwarded to itself), and keeps the rest of the word readable.

use super::Descriptor;
use crate::address::{ADDRESS_BITS, Address, WORD};

/// The most collections that a header counts.
pub(crate) const MAX_AGE: u8 = 15;

const FORWARDED: u64 = 1;
const RETAINED: u64 = 1 << 1;
const FILLER: u64 = 1 << 2;
const AGE_SHIFT: u32 = 48;
const HASHED: u64 = 1 << 52;
const APPENDED: u64 = 1 << 53;
const IN_TABLE: u64 = 1 << 54;
const SALT_SHIFT: u32 = 55;

/// Where an object's identity hash is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HashState {
    /// Nobody has asked for it.
    Unhashed,
    /// It follows from the address and the salt; the object has not moved since.
    ByAddress,
    /// In a word after the object, which evacuation added.
    Appended,
    /// In the heap's table, because compaction cannot grow an object.
    InTable,
}

/// A header's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Header(pub(super) u64);

impl Header {
    #[inline(always)]
    pub fn new(descriptor: &'static Descriptor) -> Self {
        Self(Address::of(descriptor).get() as u64)
    }

    #[inline(always)]
    pub(super) fn filler(bytes: usize) -> Self {
        Self(bytes as u64 | FILLER)
    }

    #[inline(always)]
    pub fn forwarding(to: Address) -> Self {
        Self(to.get() as u64 | FORWARDED)
    }

    #[inline(always)]
    pub fn filler_size(self) -> Option<usize> {
        (self.0 & FILLER != 0).then_some((self.0 & !FILLER) as usize)
    }

    #[inline(always)]
    pub fn forwardee(self) -> Option<Address> {
        (self.0 & FORWARDED != 0).then_some(Address::new((self.0 & !FORWARDED) as usize))
    }

    #[inline(always)]
    pub fn is_retained(self) -> bool {
        self.0 & RETAINED != 0
    }

    pub fn with_retained(self, retained: bool) -> Self {
        Self(self.0 & !RETAINED | if retained { RETAINED } else { 0 })
    }

    /// Whether evacuation can copy the object as it is: not yet dealt with, and never hashed.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.0 & (FORWARDED | RETAINED | HASHED) == 0
    }

    #[inline(always)]
    pub fn descriptor(self) -> &'static Descriptor {
        debug_assert!(self.0 & (FORWARDED | FILLER) == 0, "{self:x?} is no object's header");
        // SAFETY: these bits come from `Header::new`, and a descriptor outlives every object that names it.
        unsafe { &*Address::new((self.0 & ADDRESS_BITS) as usize).pointer() }
    }

    #[inline(always)]
    pub fn age(self) -> u8 {
        (self.0 >> AGE_SHIFT) as u8 & MAX_AGE
    }

    /// One collection older. The age is below [`MAX_AGE`].
    #[inline(always)]
    pub fn older(self) -> Self {
        debug_assert!(self.age() < MAX_AGE);
        Self(self.0 + (1 << AGE_SHIFT))
    }

    /// The bytes after the payload: a word for an appended hash, else none.
    #[inline(always)]
    pub fn appended_bytes(self) -> usize {
        usize::from(self.0 & APPENDED != 0) * WORD
    }

    #[inline(always)]
    pub fn is_hashed(self) -> bool {
        self.0 & HASHED != 0
    }

    /// Whether moving the object would lose its hash.
    #[inline(always)]
    pub fn has_outside_hash(self) -> bool {
        self.0 & (HASHED | APPENDED) == HASHED
    }

    pub fn hash_state(self) -> HashState {
        match (self.0 & HASHED != 0, self.0 & APPENDED != 0, self.0 & IN_TABLE != 0) {
            (false, ..) => HashState::Unhashed,
            (_, true, _) => HashState::Appended,
            (_, _, true) => HashState::InTable,
            _ => HashState::ByAddress,
        }
    }

    pub fn with_hash_state(self, state: HashState) -> Self {
        let bits = match state {
            HashState::Unhashed => 0,
            HashState::ByAddress => HASHED,
            HashState::Appended => HASHED | APPENDED,
            HashState::InTable => HASHED | IN_TABLE,
        };
        Self(self.0 & !(HASHED | APPENDED | IN_TABLE) | bits)
    }

    pub(super) fn salt(self) -> u64 {
        self.0 >> SALT_SHIFT
    }

    /// Keeps the low bits of `salt`. The header has no salt yet.
    pub(super) fn with_salt(self, salt: u64) -> Self {
        Self(self.0 | salt << SALT_SHIFT)
    }
}
