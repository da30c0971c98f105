//! The policy against programs of many shapes and phases, beside the best that any fixed setting would have done.

use super::policy::Policy;
use crate::collect::programs::*;
use crate::options::Options;

/// What a full collection costs for each live byte, over copying it.
const COMPACT: f64 = 1.3;
/// What a pause copies, over what the shape leads one to expect, by turns.
const SCATTER: [f64; 7] = [1.0, 0.8, 1.1, 0.7, 0.9, 1.4, 1.0];

/// A heap that promotes all survivors.
#[derive(Default)]
struct Model {
    old: usize,
    allocated: usize,
    time: f64,
    pauses: usize,
}

impl Model {
    /// Fills an eden, and returns its survivors.
    fn allocate(&mut self, shape: Shape, eden: usize) -> usize {
        self.time += eden as f64 * (PROGRAM + if eden > CACHE { COLD } else { 0.0 }) + FIXED_PAUSE;
        (self.allocated, self.pauses) = (self.allocated + eden, self.pauses + 1);
        ((survivors(shape, eden) as f64 * SCATTER[self.pauses % SCATTER.len()]) as usize).min(eden)
    }

    /// Says whether there was room.
    fn evacuate(&mut self, eden: usize, survivors: usize) -> bool {
        self.time += survivors as f64 * COPY;
        self.old += survivors;
        self.old + eden <= HEAP
    }

    /// Returns how long it takes.
    fn compact(&mut self, shape: Shape, young: usize) -> f64 {
        self.old = (self.old + young).min(survivors(shape, 1 << 40));
        let time = self.old as f64 * COPY * COMPACT;
        self.time += time;
        time
    }
}

/// The time of the best fixed eden, with a full collection in place of each young pause that would lack room.
fn best_fixed(shape: Shape) -> f64 {
    let time = |wanted: usize| {
        let mut model = Model::default();
        while model.allocated < PHASE {
            let eden = wanted.min(HEAP - model.old);
            let survivors = model.allocate(shape, eden);
            if model.old + eden + survivors > HEAP || eden < wanted {
                model.compact(shape, survivors);
            } else {
                model.evacuate(eden, survivors);
            }
        }
        model.time / model.allocated as f64
    };
    (0..=10).map(|power| time((MIB / 2) << power)).fold(f64::MAX, f64::min)
}

/// The policy's time for each byte of the last phase, and the share of its pauses that ran out of room.
fn adaptive(phases: [Shape; 2]) -> (f64, f64) {
    let mut policy = Policy::new(&Options::from_flags(&format!("-Xms{HEAP} -Xmx{HEAP}")), HEAP);
    let (mut model, mut failures) = (Model::default(), 0);
    for shape in phases {
        (model, failures) = (Model { old: model.old, ..Model::default() }, 0);
        while model.allocated < PHASE {
            let sizes = policy.sizes(model.old, HEAP, 1);
            let young = model.allocate(shape, sizes.eden);
            if sizes.next_is_full {
                let time = model.compact(shape, young);
                policy.note_full(model.old, nanos(time), 0);
                let newer = survivors(shape, sizes.eden / 2);
                policy.note_survival(sizes.eden / 2, newer, newer);
            } else if model.evacuate(sizes.eden, young) {
                policy.note_young(sizes.eden, young, young);
            } else {
                failures += 1;
                policy.note_failure(sizes.eden, young);
                let time = model.compact(shape, 0);
                policy.note_full(model.old, nanos(time), 0);
            }
        }
    }
    (model.time / model.allocated as f64, f64::from(failures) / model.pauses as f64)
}

#[test]
fn whatever_phase_came_before_the_policy_is_not_far_behind_the_best_fixed_setting_and_seldom_runs_out_of_room() {
    let (mut worst, mut most_failures): (f64, f64) = (0.0, 0.0);
    for (second, best) in SHAPES.map(|shape| (shape, best_fixed(shape))) {
        for first in SHAPES {
            let (time, failures) = adaptive([first, second]);
            println!("{:.2}, with {failures:.2} failing, for {second:?} after {first:?}", time / best);
            (worst, most_failures) = (worst.max(time / best), most_failures.max(failures));
        }
    }
    assert!(worst < 1.15 && most_failures < 0.05, "{worst} and {most_failures}");
}
