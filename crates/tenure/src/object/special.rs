//! Slots that a map cannot describe: those that share their place with other data, and those that are weak.

use std::sync::atomic::{Ordering::Release, fence};

use super::{Encoding, Slot, SlotKind, Visitor};
use crate::address::Address;
use crate::small::optional;

/// An unsigned integer beside a slot, which says whether the slot's place holds a reference at present.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tag {
    pub offset: usize,
    /// 1, 2, 4 or 8 bytes.
    pub size: usize,
    pub mask: u64,
    pub first: u64,
    pub last: u64,
}

impl Tag {
    /// # Safety
    /// The tag is readable at its offset from `start`, and no other thread is writing it.
    #[inline(always)]
    unsafe fn says_reference(&self, start: Address) -> bool {
        let tag = start + self.offset;
        // SAFETY: by the caller.
        let bits = unsafe {
            match self.size {
                1 => tag.pointer::<u8>().read().into(),
                2 => tag.pointer::<u16>().read_unaligned().into(),
                4 => tag.pointer::<u32>().read_unaligned().into(),
                _ => tag.pointer::<u64>().read_unaligned(),
            }
        };
        (self.first..=self.last).contains(&(bits & self.mask))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct SpecialSlot {
    pub offset: usize,
    pub kind: SlotKind,
    pub is_weak: bool,
    pub tag: Option<Tag>,
}

impl SpecialSlot {
    /// The slot, if the part at `start` has it at present.
    #[cfg_attr(not(tenure_small), inline(always))]
    fn at(&self, start: Address) -> Option<Slot> {
        // SAFETY: the descriptor says that such a part lies here. A heap that has tags scans only in pauses, or in the
        // mutator that is about to write the part.
        unsafe {
            let is_present = self.tag.as_ref().is_none_or(|tag| tag.says_reference(start));
            is_present.then(|| Slot::new(start + self.offset, self.kind))
        }
    }
}

/// The special slots of a head or an element, at offsets from its start.
#[derive(Debug)]
pub(crate) struct Specials {
    pub slots: Vec<SpecialSlot>,
    /// Whether the part is an [`Entry`]. These are then all its slots, and the key is the first.
    pub is_entry: bool,
}

impl Specials {
    pub fn has_weak(&self) -> bool {
        self.slots.iter().any(|slot| slot.is_weak)
    }

    #[inline(always)]
    pub(super) fn scan(&'static self, start: Address, visitor: &mut (impl Visitor + ?Sized)) {
        if self.is_entry {
            return visitor.entry(Entry { start, layout: self });
        }
        for special in &self.slots {
            match special.at(start) {
                Some(slot) if special.is_weak => visitor.weak_slot(slot),
                Some(slot) => visitor.slot(slot),
                None => {}
            }
        }
    }
}

/// An element of a weak table. Its key keeps nothing alive, and its other slots do so only while the key is alive.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry {
    pub start: Address,
    pub layout: &'static Specials,
}

impl Entry {
    #[inline]
    pub fn key(self) -> Option<Slot> {
        optional::WEAK.assert_enabled();
        self.layout.slots[0].at(self.start)
    }

    /// The key among them.
    #[inline]
    pub fn slots(self) -> impl Iterator<Item = Slot> {
        optional::WEAK.assert_enabled();
        self.layout.slots.iter().filter_map(move |special| special.at(self.start))
    }

    /// Hands `visitor` all its slots as strong ones.
    #[inline]
    pub fn scan_strongly(self, visitor: &mut (impl Visitor + ?Sized)) {
        self.slots().for_each(|slot| visitor.slot(slot));
    }

    /// Makes its references null. No other thread is writing it.
    pub fn clear(self, encoding: &Encoding) {
        let (key, others) = (self.key(), self.layout.slots[1..].iter());
        others.filter_map(|special| special.at(self.start)).for_each(|slot| slot.clear(encoding));
        // Pairs with the acquiring load of a mutator that finds the key gone, and then writes the others.
        fence(Release);
        key.inspect(|key| key.clear(encoding));
    }
}
