//! The types of a round: layouts of every shape, with every flag and callback.

use std::ops::Range;

use fastrand::Rng;
use tenure::raw::Ref;

use super::binding::Visit;
use super::parts::{KINDS, Mix, Part, Site, Slot};
use super::resources::{Owned, Register, Resources};

/// The offset of an array's length, and of a weak object's key.
pub const SECOND_WORD: usize = 8;

/// The values are those of `tenure_shape`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Fixed,
    Array,
    Weak,
    Soft,
    WeakTable,
}

impl Shape {
    pub fn has_key(self) -> bool {
        matches!(self, Self::Weak | Self::Soft)
    }

    pub fn is_array(self) -> bool {
        matches!(self, Self::Array | Self::WeakTable)
    }

    /// Where an object says which one it is: in its first field.
    pub fn stamp_offset(self) -> usize {
        if self == Self::Fixed { 8 } else { 16 }
    }
}

/// What the forms of a round may use. Each changes how the collectors work, so each is left out of many rounds.
#[derive(Clone, Copy)]
struct Repertoire {
    weak_slots: bool,
    alignment: bool,
    immovables: bool,
    destructors: bool,
    /// These two keep marking inside pauses.
    unions: bool,
    owned_memory: bool,
}

impl Repertoire {
    fn draw(random: &mut Rng) -> Self {
        let marks_in_pauses = random.u8(..3) == 0;
        Self {
            weak_slots: random.u8(..3) != 0,
            alignment: random.bool(),
            immovables: random.u8(..3) == 0,
            destructors: random.bool(),
            unions: marks_in_pauses && random.u8(..4) != 0,
            owned_memory: marks_in_pauses && random.u8(..4) != 0,
        }
    }

    fn mix(self, random: &mut Rng, slots_apart: usize) -> Mix {
        Mix { slots_apart, has_weak_slots: self.weak_slots && random.u8(..3) == 0, has_unions: self.unions }
    }
}

#[derive(Debug)]
pub struct Form {
    pub shape: Shape,
    pub fields: Part,
    pub element: Part,
    /// Whether a callback reports its slots, but for the first, which is listed.
    pub is_scanned: bool,
    pub is_aligned: bool,
    pub is_immovable: bool,
    /// If it has a destructor.
    pub resources: Option<Resources>,
}

impl Form {
    fn new(shape: Shape, fields: Part, element: Part) -> Self {
        Self { shape, fields, element, is_scanned: false, is_aligned: false, is_immovable: false, resources: None }
    }

    /// The forms of a round. The first are plain arrays of each of [`KINDS`].
    pub fn draw_all(random: &mut Rng, register: &'static Register) -> Vec<Self> {
        let repertoire = Repertoire::draw(random);
        let form = |random: &mut Rng, shape: Shape, members, slots_apart, element| {
            let mix = repertoire.mix(random, slots_apart);
            Self::new(shape, Part::draw(random, shape.stamp_offset() + 8, members, mix), element)
        };
        let mut forms = Vec::from(KINDS.map(|kind| form(random, Shape::Array, 0, 0, Part::of(Slot::new(kind, false)))));
        for size in [1, 3, 8] {
            forms.push(form(random, Shape::Array, size % 3, 0, Part { size, ..Part::default() }));
        }
        for is_scanned in [false, false, true] {
            let (members, mix) = (random.usize(1..12), repertoire.mix(random, 2));
            let element = Part::draw(random, 0, members, mix);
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
        if repertoire.weak_slots {
            let weak = Slot::new(KINDS[random.usize(..KINDS.len())], true);
            forms.push(form(random, Shape::Array, 0, 0, Part::of(weak)));
            for members in [random.usize(1..=2), random.usize(2..=4)] {
                let mix = Mix { has_weak_slots: false, ..repertoire.mix(random, 1) };
                let mut entry = Part::draw(random, 0, members, mix);
                entry.slots[random.usize(..members)].is_weak = true;
                forms.push(form(random, Shape::WeakTable, 2, 2, entry));
            }
        }
        forms[KINDS.len()..].iter_mut().for_each(|form| form.adorn(random, repertoire, register));
        forms
    }

    fn adorn(&mut self, random: &mut Rng, repertoire: Repertoire, register: &'static Register) {
        self.is_aligned = repertoire.alignment && random.u8(..4) == 0;
        self.is_immovable = repertoire.immovables && random.u8(..8) == 0;
        let owned = (repertoire.owned_memory && !self.shape.has_key() && random.u8(..4) == 0).then(|| {
            let (members, mix) = (random.usize(1..24), repertoire.mix(random, 1));
            let contents = Part::draw(random, 0, members, mix);
            Owned { owner_offset: self.fields.take(8, 8), pointer_offset: self.fields.take(8, 8), contents }
        });
        if owned.is_some() || repertoire.destructors && random.u8(..4) == 0 {
            self.resources = Some(Resources { register, ticket_offset: self.fields.take(8, 8), owned });
        }
    }

    pub fn size(&self, length: usize) -> usize {
        (self.fields.size + length * self.element.size).next_multiple_of(8)
    }

    /// What an object takes of a reservation.
    pub fn room(&self, length: usize) -> usize {
        self.size(length) + 8 * usize::from(self.is_aligned)
    }

    pub fn has_references(&self) -> bool {
        self.slot_count(1) > 0 || self.shape.has_key() || self.is_scanned
    }

    /// Whether its callback decides by tags.
    pub fn is_scanned_in_pauses(&self) -> bool {
        self.is_scanned && self.fields.slots.iter().chain(&self.element.slots).any(|slot| slot.tag.is_some())
    }

    pub fn owned(&self) -> Option<&Owned> {
        self.resources.as_ref()?.owned.as_ref()
    }

    /// The numbers of an object's slots go to its fields, then to the memory that it owns, and then to its elements.
    pub fn owned_slots(&self) -> Range<usize> {
        let start = self.fields.slots.len();
        start..start + self.owned().map_or(0, |owned| owned.contents.slots.len())
    }

    pub fn slot_count(&self, length: usize) -> usize {
        self.owned_slots().end + length * self.element.slots.len()
    }

    pub fn element_offset(&self, element: usize) -> usize {
        self.fields.size + element * self.element.size
    }

    /// A slot, and the offset of its part in the object; `None` for the memory that it owns.
    fn slot(&self, index: usize) -> (Slot, Option<usize>) {
        let (owned, each) = (self.owned_slots(), self.element.slots.len());
        match (index.checked_sub(owned.end), self.owned()) {
            (Some(index), _) => (self.element.slots[index % each], Some(self.element_offset(index / each))),
            (None, Some(memory)) if index >= owned.start => (memory.contents.slots[index - owned.start], None),
            _ => (self.fields.slots[index], Some(0)),
        }
    }

    /// # Safety
    /// The object has this form.
    pub unsafe fn site(&self, object: Ref, index: usize) -> Site {
        let (slot, offset) = self.slot(index);
        // SAFETY: by the caller.
        let in_owned = || unsafe { self.owned().expect("it has a slot there").memory(object) };
        Site { start: offset.map_or_else(in_owned, |offset| object.field(offset)), slot }
    }

    /// If a collection may clear the slot: the weak slot whose target decides that, and all that are cleared with it.
    pub fn frailty(&self, index: usize) -> Option<(usize, Range<usize>)> {
        match index.checked_sub(self.owned_slots().end).filter(|_| self.shape == Shape::WeakTable) {
            Some(in_elements) => {
                let (slots, first) = (&self.element.slots, index - in_elements % self.element.slots.len());
                Some((first + slots.iter().position(|slot| slot.is_weak)?, first..first + slots.len()))
            }
            None => self.slot(index).0.is_weak.then_some((index, index..index + 1)),
        }
    }

    /// The slots that the layout lists, among the fields and in an element.
    pub fn listed(&self) -> [&[Slot]; 2] {
        let fields = &self.fields.slots[..];
        if self.is_scanned { [&fields[..fields.len().min(1)], &[]] } else { [fields, &self.element.slots] }
    }

    /// What the callback reports.
    ///
    /// # Safety
    /// The object has this form, and no other thread writes its tags.
    pub unsafe fn unlisted(&self, object: Ref) -> impl Iterator<Item = Visit> {
        // SAFETY: by the caller.
        let length = if self.shape.is_array() { unsafe { object.field::<usize>(SECOND_WORD).read() } } else { 0 };
        let owned = self.owned_slots();
        let indices = (self.listed()[0].len()..owned.start).chain(owned.end..self.slot_count(length));
        // SAFETY: by the caller.
        indices.filter_map(move |index| unsafe { self.site(object, index).visit() })
    }

    /// The offsets of the plain bytes that are worth checking: all of the fields', and a sample of a long array's.
    /// Each comes once, since a byte is tested for zero as it is written.
    pub fn plain_bytes(&self, length: usize) -> impl Iterator<Item = usize> {
        let sample = (0..length).rev().step_by(1 + length / 32).map(|index| self.element_offset(index));
        let in_element = move |start: usize| {
            let last = self.element.slots.is_empty().then(|| start + self.element.size - 1);
            let firsts = self.element.plain.iter().map(move |range| start + range.start);
            firsts.filter(move |&first| Some(first) != last).chain(last)
        };
        self.fields.plain.iter().cloned().flatten().chain(sample.flat_map(in_element))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;

    #[test]
    fn no_byte_that_is_checked_has_another_use() {
        static REGISTER: LazyLock<Register> = LazyLock::new(Register::new);
        for form in (0..20_000).flat_map(|seed| Form::draw_all(&mut Rng::with_seed(seed), &REGISTER)) {
            let length = if form.shape.is_array() { 3 } else { 0 };
            let mut is_used = vec![false; form.size(length)];
            let mut claim = |offset: usize, size: usize| {
                assert!(!is_used[offset..offset + size].contains(&true), "byte {offset} is used twice: {form:?}");
                is_used[offset..offset + size].fill(true);
            };
            claim(0, form.shape.stamp_offset() + 8);
            for index in 0..form.slot_count(length) {
                let (slot, Some(start)) = form.slot(index) else { continue };
                claim(start + slot.offset, slot.kind.size());
                slot.tag.iter().for_each(|tag| claim(start + tag.offset, tag.size));
            }
            form.resources.iter().for_each(|resources| claim(resources.ticket_offset, 8));
            for offset in form.owned().iter().flat_map(|owned| [owned.owner_offset, owned.pointer_offset]) {
                claim(offset, 8);
            }
            form.plain_bytes(length).for_each(|offset| claim(offset, 1));
        }
    }
}
