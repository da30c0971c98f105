//! Counting the live bytes, in a pause, for a limited time and without changing anything.
//!
//! The count only guides a policy. It errs on the high side: it takes in what soft references and ephemerons' values
//! lead to, whether or not a collection would keep it.

use std::ops::Range;
use std::time::Duration;

use crate::address::WORD;
use crate::collect::Collection;
use crate::memory::{Bitmap, Memory};
use crate::object::{Descriptor, EachSlot, Kind, ObjectRef, Slot, Visitor};
use crate::os::Instant;

/// What the modelled clock charges for an object or a slot.
const STEP: Duration = Duration::from_nanos(10);
/// The steps between two looks at the clock, and the elements of an array that are scanned at a time. More overshoots
/// its time; fewer read the clock more often.
const STRIDE: usize = 1024;

/// The bytes that the roots and pins lead to; `None` if counting them takes longer than `time`.
pub(super) fn survey(collection: &Collection<'_>, time: Duration) -> Option<usize> {
    let (world, started) = (collection.world, Instant::now());
    let reached = Bitmap::new(world.memory.span).ok()?;
    let mut survey = Survey { memory: &world.memory, reached, objects: Vec::new(), arrays: Vec::new(), steps: 0 };
    let mut next_look = STRIDE;
    let mut has_time = |steps: usize| {
        steps < next_look || {
            next_look = steps + STRIDE;
            time > if world.options.deterministic { STEP.mul_f64(steps as f64) } else { started.elapsed() }
        }
    };

    world.pins.all(collection.pause).into_iter().for_each(|pin| survey.reach(pin));
    let (mut roots, mut live) = (world.roots.in_use(collection.pause), 0);
    while has_time(survey.steps) {
        survey.steps += 1;
        if let Some(object) = survey.objects.pop() {
            live += object.span().len();
            object.scan(object.header().descriptor(), &mut survey);
        } else if let Some((array, indices)) = survey.arrays.pop() {
            let end = indices.end.min(indices.start + STRIDE);
            survey.arrays.extend((end < indices.end).then_some((array, end..indices.end)));
            array.scan_elements(array.header().descriptor(), indices.start..end, &mut survey);
        } else if let Some(root) = roots.next() {
            root.for_each_slot(|slot| survey.slot(slot));
        } else {
            return Some(live);
        }
    }
    None
}

struct Survey<'a> {
    memory: &'a Memory,
    /// Its own, since concurrent marking may be using the heap's.
    reached: Bitmap,
    /// What has yet to be scanned.
    objects: Vec<ObjectRef>,
    arrays: Vec<(ObjectRef, Range<usize>)>,
    steps: usize,
}

impl Survey<'_> {
    fn reach(&mut self, object: ObjectRef) {
        if self.reached.mark::<false>(object.address(), WORD) {
            self.objects.push(object);
        }
    }
}

impl Visitor for Survey<'_> {
    fn slot(&mut self, slot: Slot) {
        self.steps += 1;
        if let Some(object) = slot.load(&self.memory.encoding) {
            self.reach(object);
        }
    }

    fn weak_slot(&mut self, _: Slot) {
        self.steps += 1;
    }

    fn weak(&mut self, object: ObjectRef, descriptor: &Descriptor) {
        let is_strong = |slot: Slot| descriptor.kind == Kind::Soft || slot.address() != object.key_slot().address();
        let visit = |slot| {
            if is_strong(slot) {
                self.slot(slot);
            }
        };
        object.scan_weak_strongly(descriptor, &mut EachSlot(visit));
    }

    fn elements(&mut self, array: ObjectRef, _: &Descriptor) {
        self.arrays.push((array, 0..array.length()));
    }
}
