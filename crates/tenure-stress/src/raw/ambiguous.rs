//! The steps of a program with conservative roots: holding objects by ambiguous words alone, and planting false ones.

use super::access::Store;
use super::binding::{Binding, bits_of, object_at};
use super::graph::Graph;
use super::object::{Object, assert_intact};
use super::registers;
use super::words::Bank;
use crate::tally::Happening;

/// The sizes of cards, of the stretches of young starts, and of regions, as shifts.
const BOUNDARIES: [u32; 7] = [8, 8, 14, 16, 17, 18, 20];
const NUDGES: [i64; 9] = [-16, -9, -8, -1, 0, 0, 1, 7, 8];

impl<B: Binding> Graph<'_, B> {
    pub fn tend_words(&mut self, m: &mut B) {
        // Scrubbing and rebuilding are short, and a pause would seldom fall into one by chance.
        let turning_points = self.stage.tally.turning_points();
        if std::mem::replace(&mut self.words.turning_points, turning_points) != turning_points && self.random.bool() {
            (0..self.words.width()).for_each(|_| self.plant(m));
            m.collect_young();
        }
        if self.random.u16(..2000) == 0 {
            self.hold_in_registers(m);
        }
        if self.random.u32(..self.words.steps_apart) == 0 {
            self.hold(m);
            (0..self.random.usize(..8)).for_each(|_| self.plant(m));
        }
    }

    /// Takes an object out of its place, which may have been its only one.
    fn take_out<'m>(&mut self, m: &'m B) -> Option<Object<'m>> {
        let place = self.some_place(m);
        let object = self.load(m, place)?;
        self.store(m, place, None, Store::WithBarriers);
        Some(object)
    }

    /// Checks an object that has been held, and may give it a place again.
    fn put_back(&mut self, m: &B, anchor: (u32, u64)) {
        let (object, place) = (self.anchored(m, anchor), self.some_place(m));
        // SAFETY: the object is valid, and is the entry's.
        unsafe { assert_intact(object.at, &self.model[object.id]) };
        if self.load(m, place).is_none() {
            self.store(m, place, Some(object), Store::WithBarriers);
        } else {
            self.words.remember(&mut self.random, anchor.1, self.model[object.id].size());
        }
    }

    fn hold(&mut self, m: &B) {
        let Some(object) = self.take_out(m) else { return };
        let cell = self.words.choose(&mut self.random, true);
        self.words.object_in(cell).into_iter().for_each(|anchor| self.put_back(m, anchor));
        let (entry, address) = (&self.model[object.id], bits_of(Some(object.at)));
        let (happening, bits) = match self.random.u8(..6) {
            0 => (Happening::HeldInside, address + self.random.u64(1..entry.size() as u64)),
            1 => (Happening::HeldInside, address + entry.size() as u64 - 1),
            2 | 3 if entry.form.shape.is_array() => {
                (Happening::HeldPastEnd, address + entry.form.element_offset(entry.length) as u64)
            }
            4 => (Happening::HeldTagged, self.stage.tagging.reference(Some(object.at), self.random.u32(..))),
            _ => (Happening::HeldExactly, address),
        };
        self.words.set(cell, bits, Some((object.id, address)));
        self.stage.tally.add(happening, 1);
        self.stage.tally.add_if(Happening::HeldInRange, cell.0 == Bank::Reported);
    }

    fn hold_in_registers(&mut self, m: &mut B) {
        let taken = [(); registers::COUNT].map(|()| self.take_out(m).map(|it| (it.id, !bits_of(Some(it.at)))));
        let is_full = self.random.u8(..16) == 0;
        let complements = taken.map(|it| it.map_or(!0, |(_, complement)| complement));
        registers::holding(complements, &mut || if is_full { m.collect() } else { m.collect_young() });
        for (id, complement) in std::hint::black_box(taken).into_iter().flatten() {
            self.put_back(m, (id, !complement));
            self.stage.tally.add(Happening::HeldInRegister, 1);
        }
    }

    /// For a thread whose mutator is parked.
    pub fn assert_held_are_intact(&self) {
        for (id, address) in self.words.held() {
            // SAFETY: its word keeps it in place.
            unsafe { assert_intact(object_at(address).expect("it is an object's"), &self.model[id]) };
        }
    }

    /// Writes a word that no correct program would use.
    fn plant(&mut self, m: &B) {
        let (heap, buffer) = (m.heap_span(), m.buffer());
        let present = self.some_object(m).map(|object| (bits_of(Some(object.at)), self.model[object.id].size()));
        let random = &mut self.random;
        let (past, size) = self.words.recall(random).unwrap_or((heap.start, 8));
        let (near, length) = present.filter(|_| random.bool()).unwrap_or((past, size));
        let (happening, address) = match random.u8(..16) {
            0..4 => (Happening::StaleWord, past),
            4..7 => (Happening::InteriorWord, past + random.u64(..size as u64)),
            7 => (Happening::InteriorWord, near + random.u64(..length as u64)),
            8 | 9 => (Happening::WordBesideObject, near + length as u64 * random.u64(..2)),
            10 | 11 => {
                let shift = BOUNDARIES[random.usize(..BOUNDARIES.len())];
                (Happening::WordAtBoundary, ((near >> shift) + random.u64(..2)) << shift)
            }
            // What is left of a buffer becomes a filler.
            12 if !buffer.is_empty() => {
                (Happening::WordInBuffer, [buffer.start, buffer.end, random.u64(buffer)][random.usize(..3)])
            }
            13 => (Happening::WordAtHeapEnd, if random.bool() { heap.start } else { heap.end }),
            14 => (Happening::WordAnywhere, near + random.u64(..1 << 16)),
            _ => (Happening::WordAnywhere, random.u64(heap)),
        };
        let is_exact = matches!(happening, Happening::StaleWord | Happening::InteriorWord);
        let address = address.wrapping_add_signed(if is_exact { 0 } else { NUDGES[random.usize(..NUDGES.len())] });
        let tagged = self.stage.tagging.reference(object_at(address), random.u32(..));
        let cell = self.words.choose(random, false);
        self.words.set(cell, if random.u8(..8) == 0 { tagged } else { address }, None);
        self.count_stack();
        self.stage.tally.add(happening, 1);
    }
}
