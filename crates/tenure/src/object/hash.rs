//! Identity hashes that survive moves.
//!
//! A hash starts as a function of the object's address and of a salt in its header. The salt counts collections, so
//! that objects born at the same place in a recycled eden differ. Evacuation appends the hash to the copy. Compaction
//! cannot grow an object, so it rebuilds a table by new address; between compactions that table is only read.

use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};

use super::{HashState, Header, ObjectRef};
use crate::address::{Address, WORD};

/// The hashes of objects that compaction has moved.
#[derive(Default)]
pub(crate) struct IdentityHashes(RwLock<HashMap<Address, u64>>);

impl IdentityHashes {
    /// The object's hash, which it is given now if it has none.
    pub fn assign(&self, object: ObjectRef, salt: u64) -> u64 {
        let mut header = object.header();
        if !header.is_hashed() {
            let hashed = header.with_hash_state(HashState::ByAddress).with_salt(salt);
            // Between pauses only hashing changes a header, so a loser finds the winner's hash.
            header = object.exchange_header(header, hashed).err().unwrap_or(hashed);
        }
        self.get(object, header)
    }

    /// The hash of a hashed object that had this header before it was forwarded.
    pub fn get(&self, object: ObjectRef, header: Header) -> u64 {
        match header.hash_state() {
            HashState::Unhashed | HashState::ByAddress => mix(object.address().get() as u64 ^ header.salt() << 48),
            // SAFETY: the state says that the object's last word is its hash, which never changes.
            HashState::Appended => unsafe { (object.address() + (object.size(header) - WORD)).pointer::<u64>().read() },
            HashState::InTable => self.0.read().unwrap_or_else(PoisonError::into_inner)[&object.address()],
        }
    }

    pub fn replace(&self, hashes: impl IntoIterator<Item = (Address, u64)>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = hashes.into_iter().collect();
    }
}

/// SplitMix64's output function: a bijection in which every bit depends on every other.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
