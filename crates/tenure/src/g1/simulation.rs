//! The policy against programs of many shapes and phases, beside the best that any fixed setting would have done.

use super::heap_state::HeapState;
use super::policy::{Interval, Policy};
use super::predictor::Sample;
use crate::collect::programs::*;
use crate::options::Options;

/// The nanoseconds of marking a byte on another core, and the share of that which the program loses.
const MARK: f64 = 0.3;
const INTERFERENCE: f64 = 0.5;

/// A heap whose cycles free all but the live data of their snapshots.
#[derive(Default)]
struct Model {
    old: usize,
    time: f64,
}

impl Model {
    /// Returns the bytes that were allocated, and those that became old.
    fn run(&mut self, shape: Shape, interval: Interval) -> (usize, usize) {
        let (allocated, promoted, copied) = match interval {
            Interval::Eden(eden) => (eden, survivors(shape, eden), survivors(shape, eden)),
            Interval::Pretenured(bytes) => (bytes, bytes, 0),
        };
        let is_cold = allocated > CACHE || copied == 0;
        self.time +=
            allocated as f64 * (PROGRAM + if is_cold { COLD } else { 0.0 }) + copied as f64 * COPY + FIXED_PAUSE;
        self.old += promoted;
        (allocated, promoted)
    }

    /// Returns how long the cycle takes, and what it will free.
    fn mark(&mut self, shape: Shape) -> (f64, usize) {
        let live = self.old.min(survivors(shape, 1 << 40));
        self.time += live as f64 * MARK * INTERFERENCE;
        (live as f64 * MARK, self.old - live)
    }

    fn heap_state(&self) -> HeapState {
        assert!(self.old < HEAP, "the heap has overflowed");
        HeapState { old: self.old, available: HEAP - self.old, threads: 1, is_all_old: true, ..HeapState::default() }
    }
}

/// The time of the best fixed eden that keeps the goal, or of doing without, with cycles that take no time and so can start at the last
/// moment.
fn best_fixed(shape: Shape, goal: u64) -> f64 {
    let keeps_goal = |&eden: &usize| survivors(shape, eden).max(eden / 2) as f64 * COPY <= goal as f64 * 1e6;
    let edens = (0..10).map(|power| (MIB / 2) << power).filter(keeps_goal).map(Interval::Eden);
    let time = |interval| {
        let (mut model, mut allocated) = (Model::default(), 0);
        let (Interval::Eden(bytes) | Interval::Pretenured(bytes)) = interval;
        while allocated < PHASE {
            allocated += model.run(shape, interval).0;
            if model.old + bytes + survivors(shape, bytes) > HEAP {
                model.old -= model.mark(shape).1;
            }
        }
        model.time
    };
    edens.chain([Interval::Pretenured(CACHE)]).map(time).fold(f64::MAX, f64::min)
}

/// The policy's time in each phase.
fn adaptive(phases: &[Shape], goal: u64) -> Vec<f64> {
    let flags = format!("-Xms{HEAP} -Xmx{HEAP} -XX:MaxGCPauseMillis={goal} -XX:ParallelGCThreads=2");
    let (mut policy, mut model) = (Policy::new(&Options::from_flags(&flags), HEAP, MIB), Model::default());
    // When the running cycle ends, how long it takes, and what it frees.
    let mut cycle: Option<(f64, f64, usize)> = None;
    let run_phase = |&shape: &Shape| {
        let (mut total, start) = (0, model.time);
        while total < PHASE {
            let interval = policy.plan_interval(HeapState { is_marking: cycle.is_some(), ..model.heap_state() });
            let (allocated, promoted) = model.run(shape, interval);
            if let Interval::Eden(eden) = interval {
                let (copied, copy_time) = (promoted, nanos(promoted as f64 * COPY));
                let sample =
                    Sample { eden, eden_survivors: copied, copied, work: copied, copy_time, ..Sample::default() };
                policy.note_evacuation(Sample { fixed_time: nanos(FIXED_PAUSE), ..sample }, [0; 16], copied, 0);
            }
            policy.note_interval(allocated, promoted, nanos(allocated as f64 * PROGRAM), model.heap_state());
            if policy.wants_marking() {
                policy.note_cycle_start(model.heap_state(), true);
                let (time, dead) = model.mark(shape);
                cycle = Some((model.time + time * (1.0 - INTERFERENCE), time, dead));
            }
            if let Some((end, time, dead)) = cycle.take_if(|(end, ..)| model.time >= *end || model.old > HEAP / 8 * 7) {
                (model.time, model.old) = (model.time.max(end), model.old - dead);
                policy.note_cycle_end(model.old, model.old, Some(nanos(time)));
            }
            total += allocated;
        }
        model.time - start
    };
    phases.iter().map(run_phase).collect()
}

#[test]
fn whatever_phase_came_before_the_policy_is_not_far_behind_the_best_fixed_setting() {
    let mut worst: f64 = 0.0;
    for goal in [1, 10, 200] {
        for (second, best) in SHAPES.map(|shape| (shape, best_fixed(shape, goal))) {
            for first in SHAPES {
                let ratio = adaptive(&[first, second], goal)[1] / best;
                println!("{ratio:.2} at {goal} ms for {second:?} after {first:?}");
                worst = worst.max(ratio);
            }
        }
    }
    assert!(worst < 1.35, "{worst}");
}
