//! Identity hashes that survive moves.
//!
//! A hash is a function of the object's *origin*, the address at which it was first asked for, and of a salt in its
//! header. The salt counts collections, so that objects born at the same place in a recycled eden differ. Evacuation
//! appends the hash to the copy. Compaction cannot grow an object, so it records the origin in a table by new address.
//! Sliding keeps objects in order, so a compaction reads the old table and writes the new one front to back.

use std::cell::UnsafeCell;

use super::{HashState, Header, ObjectRef};
use crate::address::{Address, WORD};
use crate::small::{optional, sort::sort_by_key};

/// An entry is the object's distance from its page's start, above its origin. Both are in words.
const ORIGIN_BITS: u32 = 45;
const PAGE_REACH: usize = WORD << (u64::BITS - ORIGIN_BITS);
const PAGE_ENTRIES: usize = 1024;

/// The entries of some neighbouring objects, in address order.
struct Page {
    start: Address,
    entries: Vec<u64>,
}

/// The origins of objects that a compaction has moved, by their addresses.
#[derive(Default)]
pub(crate) struct Origins {
    pages: Vec<Page>,
    /// Whether the last page may take the next entry.
    is_open: bool,
}

impl Origins {
    /// Adds an object that lies above the last, with no other entry between them. Otherwise `skip` comes first.
    #[inline]
    pub fn push(&mut self, object: Address, origin: Address) {
        let fits = |page: &Page| page.entries.len() < PAGE_ENTRIES && object - page.start < PAGE_REACH;
        if !(std::mem::replace(&mut self.is_open, true) && self.pages.last().is_some_and(fits)) {
            self.pages.push(Page { start: object, entries: Vec::new() });
        }
        if let Some(page) = self.pages.last_mut() {
            page.entries.push((((object - page.start) / WORD) as u64) << ORIGIN_BITS | (origin.get() / WORD) as u64);
        }
    }

    pub fn skip(&mut self) {
        self.is_open = false;
    }

    pub fn append(&mut self, mut other: Self) {
        if optional::HASHES.is_enabled() {
            self.pages.append(&mut other.pages);
        }
        self.skip();
    }

    /// The entries of a page from that of `object` on.
    fn find(&self, object: Address) -> Option<Reader<'_>> {
        let page = self.pages[..self.pages.partition_point(|page| page.start <= object)].last()?;
        let distance = ((object - page.start) / WORD) as u64;
        let index = page.entries.binary_search_by_key(&distance, |entry| entry >> ORIGIN_BITS).ok()?;
        Some(Reader { start: page.start, entries: &page.entries[index..] })
    }
}

/// A place in the table. Objects that are looked up in address order need no search.
#[derive(Default)]
pub(crate) struct Reader<'a> {
    start: Address,
    entries: &'a [u64],
}

impl Reader<'_> {
    #[inline]
    fn take(&mut self, object: Address) -> Option<Address> {
        let (&entry, rest) = self.entries.split_first()?;
        self.entries = rest;
        (self.start + (entry >> ORIGIN_BITS) as usize * WORD == object)
            .then(|| Address::new((entry & ((1 << ORIGIN_BITS) - 1)) as usize * WORD))
    }
}

/// Pinned objects lie among the others, and so have a table of their own.
#[derive(Default)]
pub(crate) struct IdentityHashes(UnsafeCell<[Origins; 2]>);

// SAFETY: only `replace` writes, and nothing reads meanwhile.
unsafe impl Sync for IdentityHashes {}

impl IdentityHashes {
    /// The object's hash, which it is given now if it has none.
    pub fn assign(&self, object: ObjectRef, salt: u64) -> u64 {
        optional::HASHES.enable();
        let mut header = object.header();
        if !header.is_hashed() {
            let hashed = header.with_hash_state(HashState::ByAddress).with_salt(salt);
            // Between pauses only hashing changes a header, so a loser finds the winner's hash.
            header = object.exchange_header(header, hashed).err().unwrap_or(hashed);
        }
        self.get(object, header)
    }

    /// The hash of an object outside the heap, which never moves, and may be read-only.
    pub fn of_static(address: Address) -> u64 {
        mix(address.get() as u64)
    }

    /// The hash of a hashed object that had this header before it was forwarded.
    pub fn get(&self, object: ObjectRef, header: Header) -> u64 {
        if header.hash_state() == HashState::Appended {
            // SAFETY: the state says that the object's last word is its hash, which never changes.
            return unsafe { (object.address() + (object.size(header) - WORD)).pointer::<u64>().read() };
        }
        mix(self.origin(object, header, &mut Reader::default()).get() as u64 ^ header.salt() << 48)
    }

    /// The origin of a hashed object whose hash is not appended.
    #[inline]
    pub fn origin<'a>(&'a self, object: ObjectRef, header: Header, reader: &mut Reader<'a>) -> Address {
        optional::HASHES.assert_enabled();
        let address = object.address();
        if header.hash_state() != HashState::InTable {
            return address;
        }
        let origin = reader.take(address).or_else(|| {
            // SAFETY: whoever holds an object is active or works for a pause, and so is not beside `replace`.
            *reader = unsafe { &*self.0.get() }.iter().find_map(|table| table.find(address))?;
            reader.take(address)
        });
        origin.expect("the header says that the table has the object")
    }

    /// # Safety
    /// A pause is running, and none of its workers or readers is left.
    pub unsafe fn replace(&self, mut tables: [Origins; 2]) {
        if optional::HASHES.is_enabled() {
            tables.iter_mut().for_each(|table| sort_by_key(&mut table.pages, |page| page.start));
        }
        // SAFETY: by the caller.
        unsafe { *self.0.get() = tables };
    }
}

/// SplitMix64's output function: a bijection in which every bit depends on every other.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    const HIGHEST: u32 = if usize::BITS > 32 { 48 } else { 31 };

    #[test]
    fn origins_are_found_across_full_pages_and_long_gaps_and_only_for_their_objects() {
        let address = |index: usize| Address::new((1 << (HIGHEST - 8)) + index * 16 + index / 3000 * PAGE_REACH);
        let origin = |index: usize| Address::new((1 << HIGHEST) - 8 * (index + 1));
        let mut table = Origins::default();
        (0..10_000).for_each(|index| table.push(address(index), origin(index)));
        for index in 0..10_000 {
            assert_eq!(table.find(address(index)).unwrap().take(address(index)), Some(origin(index)));
            assert!(table.find(address(index) + WORD).is_none());
        }
    }

    #[test]
    fn a_walk_in_address_order_searches_once_a_page() {
        let mut table = Origins::default();
        let addresses = || (1..=10 * PAGE_ENTRIES).map(|index| Address::new(index * 16));
        addresses().for_each(|address| table.push(address, address));
        let (mut reader, mut searches) = (Reader::default(), 0);
        for address in addresses() {
            if reader.take(address).is_none() {
                (reader, searches) = (table.find(address).unwrap(), searches + 1);
                reader.take(address).unwrap();
            }
        }
        assert_eq!(searches, 10);
    }
}
