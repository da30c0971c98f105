//! One slot of a layout, and the checks on a list of them.

use std::ops::RangeInclusive;

use super::SlotKind;
use crate::object::{SlotMap, SpecialSlot, Specials, Tag};

/// A slot for [`Layout::with_slot`](super::Layout::with_slot), which may be weak, or one arm of a union.
///
/// ```
/// # use tenure::raw::{Layout, SlotKind, SlotLayout};
/// // Each element is eight bytes of value and a byte of tag. Tags with bit 6 set are those of objects.
/// let value = SlotLayout::new(0, SlotKind::Wide).when_tag(8, 1, 0x40, 0x40..=0x40);
/// let values = Layout::array("Values", 16, 16).with_element_slot(value);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct SlotLayout {
    pub(super) offset: usize,
    pub(super) kind: SlotKind,
    pub(super) is_weak: bool,
    pub(super) tag: Option<Tag>,
}

impl SlotLayout {
    /// An ordinary slot.
    pub const fn new(offset: usize, kind: SlotKind) -> Self {
        Self { offset, kind, is_weak: false, tag: None }
    }

    /// Makes it keep nothing alive. When its object dies its address becomes zero, and any tag stays.
    ///
    /// It is written as any other slot, and each read needs [`before_weak_load`](super::before_weak_load).
    pub const fn weak(self) -> Self {
        Self { is_weak: true, ..self }
    }

    /// Makes it count only while `tag & mask` is among `references`. The tag is an unsigned integer of 1, 2, 4 or 8 bytes,
    /// at an offset from the same start as the slot's.
    ///
    /// To write the pair, call [`before_store`](super::before_store) if the old tag is that of a reference, and
    /// [`after_store`](super::after_store) if the new one is. The type is [scanned in pauses](super::Layout::scan_in_pauses).
    pub const fn when_tag(self, offset: usize, size: usize, mask: u64, references: RangeInclusive<u64>) -> Self {
        Self { tag: Some(Tag { offset, size, mask, first: *references.start(), last: *references.end() }), ..self }
    }

    pub(super) fn is_plain(&self) -> bool {
        !self.is_weak && self.tag.is_none()
    }

    fn end(&self) -> usize {
        self.offset.saturating_add(self.kind.size())
    }

    /// Whether no value of the tag makes both count. `later` is the one with the later tags.
    fn excludes(&self, later: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (self.tag, later.tag) else { return false };
        (self.offset, ours.offset, ours.size, ours.mask) == (later.offset, theirs.offset, theirs.size, theirs.mask)
            && ours.last < theirs.first
    }
}

/// Sorts the slots, and checks that they and their tags are aligned, apart, and between `start` and `end`.
pub(super) fn check_slots(what: &str, slots: &mut [SlotLayout], start: usize, end: usize) -> Result<(), String> {
    slots.sort_unstable_by_key(|slot| (slot.offset, slot.tag.map(|tag| tag.first)));
    let mut free_from = start;
    for (index, slot) in slots.iter().enumerate() {
        let (offset, size) = (slot.offset, slot.kind.size());
        let problem = if offset < start || slot.end() > end {
            format!("must lie between offsets {start} and {end}")
        } else if !offset.is_multiple_of(size) {
            format!("must be aligned to {size} bytes")
        } else if offset < free_from && !slots[index - 1].excludes(slot) {
            "overlaps another".into()
        } else if let Some(problem) = slot.tag.and_then(|tag| tag_problem(tag, slots, start, end)) {
            problem
        } else {
            free_from = free_from.max(slot.end());
            continue;
        };
        return Err(format!("the {what} at offset {offset} {problem}"));
    }
    Ok(())
}

fn tag_problem(tag: Tag, slots: &[SlotLayout], start: usize, end: usize) -> Option<String> {
    let tag_end = tag.offset.saturating_add(tag.size);
    let before = &slots[..slots.partition_point(|slot| slot.offset < tag_end)];
    let mut near = before.iter().rev().take_while(|slot| slot.offset.saturating_add(8) > tag.offset);
    Some(if ![1, 2, 4, 8].contains(&tag.size) {
        format!("has a tag of {} bytes, which must be 1, 2, 4 or 8", tag.size)
    } else if tag.offset < start || tag_end > end {
        format!("has a tag at offset {}, which must lie between offsets {start} and {end}", tag.offset)
    } else if near.any(|slot| slot.end() > tag.offset) {
        "has a tag that overlaps a slot; for a tag in the word itself, use a tagged slot".into()
    } else if tag.first > tag.last || (tag.first | tag.last) & !(tag.mask & u64::MAX >> (64 - 8 * tag.size)) != 0 {
        format!(
            "has the tags {:#x} to {:#x}, which must be in order, and within the mask and the size",
            tag.first, tag.last
        )
    } else {
        return None;
    })
}

/// The plain slots as a map from `start`, if one reaches them all.
pub(super) fn slot_map(slots: &[SlotLayout], start: usize) -> Option<SlotMap> {
    let mut plain = slots.iter().filter(|slot| slot.is_plain());
    plain.try_fold(SlotMap::EMPTY, |map, slot| map.join(slot.offset - start, SlotMap::single(slot.kind.in_engine())))
}

/// The other slots, from `start`, if there are any. For an entry, all of them.
pub(super) fn specials(slots: &[SlotLayout], start: usize, is_entry: bool) -> Option<Specials> {
    let special = |slot: &SlotLayout| SpecialSlot {
        offset: slot.offset - start,
        kind: slot.kind.in_engine(),
        is_weak: slot.is_weak,
        tag: slot.tag.map(|tag| Tag { offset: tag.offset - start, ..tag }),
    };
    let mut slots: Vec<SpecialSlot> = slots.iter().filter(|slot| is_entry || !slot.is_plain()).map(special).collect();
    slots.sort_by_key(|slot| !slot.is_weak);
    (!slots.is_empty()).then_some(Specials { slots, is_entry })
}
