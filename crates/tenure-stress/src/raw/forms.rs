//! The types of a round: layouts of every shape, with slots of every kind in random places.

use std::ops::Range;

use fastrand::Rng;
use tenure::raw::SlotKind;

pub const KINDS: [SlotKind; 3] = [SlotKind::Wide, SlotKind::Narrow, SlotKind::Tagged];
/// The offset of an array's length, and of a weak object's key.
pub const SECOND_WORD: usize = 8;

/// The values are those of `tenure_shape`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Fixed,
    Array,
    Weak,
    Soft,
}

impl Shape {
    pub fn has_key(self) -> bool {
        matches!(self, Self::Weak | Self::Soft)
    }

    /// Where an object says which one it is: in its first field.
    pub fn stamp_offset(self) -> usize {
        if self == Self::Fixed { 8 } else { 16 }
    }
}

/// An object's fields, or one element.
#[derive(Debug, Default)]
pub struct Part {
    pub size: usize,
    pub slots: Vec<(usize, SlotKind)>,
    /// The bytes that are the program's own.
    plain: Vec<Range<usize>>,
}

impl Part {
    /// Lays out `count` members from offset `start`. One in `slots_apart` is a slot, and with 0 none is.
    fn draw(random: &mut Rng, start: usize, count: usize, slots_apart: usize) -> Self {
        let mut part = Self { size: start, ..Self::default() };
        for _ in 0..count {
            let kind = random.choice(KINDS).filter(|_| slots_apart > 0 && random.usize(..slots_apart) == 0);
            let offset = part.size.next_multiple_of(kind.map_or(1, SlotKind::size));
            part.size = offset + kind.map_or(random.usize(1..=12), SlotKind::size);
            match kind {
                Some(kind) => part.slots.push((offset, kind)),
                None => part.plain.push(offset..part.size),
            }
        }
        part.size = part.size.next_multiple_of(8);
        part
    }

    fn slot(kind: SlotKind) -> Self {
        Self { size: kind.size(), slots: vec![(0, kind)], plain: Vec::new() }
    }
}

#[derive(Debug)]
pub struct Form {
    pub shape: Shape,
    pub fields: Part,
    pub element: Part,
    /// Whether a callback reports its slots, but for the first, which is listed.
    pub is_scanned: bool,
}

impl Form {
    /// The forms of a round. The first are plain arrays of each of [`KINDS`].
    pub fn draw_all(random: &mut Rng) -> Vec<Self> {
        let form = |random: &mut Rng, shape: Shape, members, slots_apart, element| {
            let fields = Part::draw(random, shape.stamp_offset() + 8, members, slots_apart);
            Self { shape, fields, element, is_scanned: false }
        };
        let mut forms = Vec::from(KINDS.map(|kind| form(random, Shape::Array, 0, 0, Part::slot(kind))));
        for size in [1, 3, 8] {
            forms.push(form(random, Shape::Array, size % 3, 0, Part { size, ..Part::default() }));
        }
        for is_scanned in [false, false, true] {
            let members = random.usize(1..12);
            let element = Part::draw(random, 0, members, 2);
            forms.push(Self { is_scanned, ..form(random, Shape::Array, 3, 2, element) });
        }
        for (members, slots_apart) in [(0, 0), (4, 0), (1, 1), (2, 1), (3, 1), (6, 2), (12, 2), (80, 3)] {
            forms.push(form(random, Shape::Fixed, members, slots_apart, Part::default()));
        }
        forms.push(Self { is_scanned: true, ..form(random, Shape::Fixed, 8, 2, Part::default()) });
        for (shape, members) in
            [(Shape::Weak, 0), (Shape::Weak, 1), (Shape::Weak, 3), (Shape::Soft, 0), (Shape::Soft, 2)]
        {
            forms.push(form(random, shape, members, 1, Part::default()));
        }
        forms
    }

    pub fn size(&self, length: usize) -> usize {
        (self.fields.size + length * self.element.size).next_multiple_of(8)
    }

    pub fn has_references(&self) -> bool {
        self.slot_count(1) > 0 || self.shape.has_key() || self.is_scanned
    }

    pub fn slot_count(&self, length: usize) -> usize {
        self.fields.slots.len() + length * self.element.slots.len()
    }

    /// The offset and kind of a slot. Those among the fields come first.
    pub fn slot(&self, index: usize) -> (usize, SlotKind) {
        let Some(index) = index.checked_sub(self.fields.slots.len()) else { return self.fields.slots[index] };
        let (offset, kind) = self.element.slots[index % self.element.slots.len()];
        (self.fields.size + index / self.element.slots.len() * self.element.size + offset, kind)
    }

    /// The slots that the layout lists, among the fields and in an element.
    pub fn listed(&self) -> [&[(usize, SlotKind)]; 2] {
        let fields = &self.fields.slots[..];
        if self.is_scanned { [&fields[..fields.len().min(1)], &[]] } else { [fields, &self.element.slots] }
    }

    /// The slots that the callback reports.
    ///
    /// # Safety
    /// The object has this form.
    pub unsafe fn unlisted(&self, object: *mut u8) -> impl Iterator<Item = (*mut u8, SlotKind)> {
        // SAFETY: by the caller.
        let read_length = || unsafe { object.add(SECOND_WORD).cast::<usize>().read() };
        let length = if self.shape == Shape::Array { read_length() } else { 0 };
        let slots = (self.listed()[0].len()..self.slot_count(length)).map(|index| self.slot(index));
        slots.map(move |(offset, kind)| (object.wrapping_add(offset), kind))
    }

    /// The offsets of the plain bytes that are worth checking: all of the fields', and a sample of a long array's.
    pub fn plain_bytes(&self, length: usize) -> impl Iterator<Item = usize> {
        let sample =
            (0..length).rev().step_by(1 + length / 32).map(|index| self.fields.size + index * self.element.size);
        let in_element = move |start: usize| {
            let last = self.element.slots.is_empty().then(|| start + self.element.size - 1);
            self.element.plain.iter().map(move |range| start + range.start).chain(last)
        };
        self.fields.plain.iter().cloned().flatten().chain(sample.flat_map(in_element))
    }
}
