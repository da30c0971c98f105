//! The pieces of a form: slots of every kind, weak or in unions, in random places among plain bytes.

use std::ops::{Range, RangeInclusive};

use fastrand::Rng;
use tenure::raw::SlotKind;

use super::binding::Visit;

pub const KINDS: [SlotKind; 3] = [SlotKind::Wide, SlotKind::Narrow, SlotKind::Tagged];

/// The integer that says whether a union holds a reference. Four of its bits do, and the others are noise.
#[derive(Debug, Clone, Copy)]
pub struct Tag {
    pub offset: usize,
    pub size: usize,
}

impl Tag {
    fn place(self, code: u64) -> u64 {
        code << (8 * self.size - 5)
    }

    pub fn mask(self) -> u64 {
        self.place(15)
    }

    pub fn references(self) -> RangeInclusive<u64> {
        self.place(1)..=self.place(3)
    }

    /// A value that `salt` chooses.
    pub fn spell(self, is_reference: bool, salt: u32) -> u64 {
        let code = if is_reference { [1, 2, 3] } else { [0, 4, 15] }[salt as usize % 3];
        let noise = u64::from(salt).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - 8 * self.size);
        noise & !self.mask() | self.place(code)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Slot {
    pub offset: usize,
    pub kind: SlotKind,
    pub is_weak: bool,
    pub tag: Option<Tag>,
}

impl Slot {
    pub const fn new(kind: SlotKind, is_weak: bool) -> Self {
        Self { offset: 0, kind, is_weak, tag: None }
    }
}

/// A slot, and the start of the part that has it.
#[derive(Clone, Copy)]
pub struct Site {
    pub start: *mut u8,
    pub slot: Slot,
}

impl Site {
    pub fn address(self) -> *mut u8 {
        self.start.wrapping_add(self.slot.offset)
    }

    /// Its union's tag, or 0.
    ///
    /// # Safety
    /// The part is there, and no other thread writes it.
    pub unsafe fn tag(self) -> u64 {
        let mut bytes = [0; 8];
        if let Some(tag) = self.slot.tag {
            // SAFETY: by the caller.
            unsafe { self.start.add(tag.offset).copy_to(bytes.as_mut_ptr(), tag.size) };
        }
        u64::from_le_bytes(bytes)
    }

    /// # Safety
    /// The part is there, and no other thread uses it.
    pub unsafe fn set_tag(self, bits: u64) {
        if let Some(tag) = self.slot.tag {
            // SAFETY: by the caller.
            unsafe { self.start.add(tag.offset).copy_from(bits.to_le_bytes().as_ptr(), tag.size) };
        }
    }

    /// Whether it is a slot at present.
    ///
    /// # Safety
    /// As for [`tag`](Self::tag).
    pub unsafe fn is_present(self) -> bool {
        // SAFETY: by the caller.
        self.slot.tag.is_none_or(|tag| tag.references().contains(&(unsafe { self.tag() } & tag.mask())))
    }

    /// What a callback reports for it.
    ///
    /// # Safety
    /// As for [`tag`](Self::tag).
    pub unsafe fn visit(self) -> Option<Visit> {
        let visit = Visit::Slots { first: self.address(), kind: self.slot.kind, is_weak: self.slot.is_weak, count: 1 };
        // SAFETY: by the caller.
        unsafe { self.is_present() }.then_some(visit)
    }
}

/// What the members of a part may be.
#[derive(Clone, Copy, Default)]
pub struct Mix {
    /// One member in this many is a slot, and with 0 none is.
    pub slots_apart: usize,
    pub has_weak_slots: bool,
    pub has_unions: bool,
}

/// An object's fields, one element, or the memory that an object owns.
#[derive(Debug, Default)]
pub struct Part {
    pub size: usize,
    pub slots: Vec<Slot>,
    /// The bytes that are the program's own.
    pub plain: Vec<Range<usize>>,
}

impl Part {
    /// Lays out `count` members from offset `start`.
    pub fn draw(random: &mut Rng, start: usize, count: usize, mix: Mix) -> Self {
        let mut part = Self { size: start, ..Self::default() };
        for _ in 0..count {
            if mix.slots_apart == 0 || random.usize(..mix.slots_apart) != 0 {
                let offset = part.take(random.usize(1..=12), 1);
                part.plain.push(offset..part.size);
                continue;
            }
            let (kind, is_weak) = (KINDS[random.usize(..KINDS.len())], mix.has_weak_slots && random.u8(..3) == 0);
            let tag_size = (mix.has_unions && random.bool()).then(|| 1 << random.u32(..4));
            let place_tag = |part: &mut Self| tag_size.map(|size| Tag { offset: part.take(size, 1), size });
            let before = if random.bool() { place_tag(&mut part) } else { None };
            let offset = part.take(kind.size(), kind.size());
            let tag = before.or_else(|| place_tag(&mut part));
            part.slots.push(Slot { offset, kind, is_weak, tag });
        }
        part.take(0, 8);
        part
    }

    pub fn of(slot: Slot) -> Self {
        Self { size: slot.kind.size(), slots: vec![slot], plain: Vec::new() }
    }

    /// Adds a member, and returns its offset.
    pub fn take(&mut self, size: usize, alignment: usize) -> usize {
        self.size = self.size.next_multiple_of(alignment) + size;
        self.size - size
    }
}
