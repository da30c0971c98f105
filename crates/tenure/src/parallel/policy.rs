//! The Parallel collector's sizes, and its choice between a young and a full collection. It sees only measurements.
//!
//! Eden is as large as the survivors make worthwhile, so long as they will then fit in what is left. Once the room is
//! what limits it, the policy compares two ways to reach the next full collection, by work for each byte allocated: one
//! more young pause first, or none, with all the room as eden. When most of eden survives, young pauses only copy what
//! the full collection will move again, and the collector becomes a plain mark-compact one until that changes.

use std::time::Duration;

use crate::collect::{HeapSizer, eden_for_work, smallest_eden};
use crate::options::Options;

/// The work of marking and compacting a byte, against copying it. More favours young pauses, and less favours full
/// collections.
const FULL_COST: f64 = 1.3;
/// Room is kept for between these multiples of the predicted survivors. A pause that runs out of it costs a full
/// collection, so the multiple then rises by the first figure, and each that does not takes it this much of the way
/// back. More room, or slower forgetting, makes eden smaller.
const PADDING: (f64, f64) = (1.25, 2.5);
const FORGETTING: f64 = 0.01;

/// The spaces for one interval between pauses.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Sizes {
    pub eden: usize,
    pub survivor: usize,
    /// Room for the old generation to take the next pause's survivors.
    pub promotion: usize,
    pub next_is_full: bool,
}

pub(super) struct Policy {
    heap: HeapSizer,
    young_size: Option<usize>,
    eden_bounds: (usize, usize),
    survivor_ratio: usize,
    /// The latest pause's eden, and the recent peaks of the bytes copied and of the work done; the peaks decay.
    eden: usize,
    survivors: usize,
    work: usize,
    /// What the last full collection found alive, and the young pauses' totals since.
    live: usize,
    allocated_since_full: u64,
    work_since_full: u64,
    /// Whether a small eden, or a full collection, has just shown that new objects are still surviving.
    survival_is_current: bool,
    padding: f64,
    /// The eden and the survivors of a pause that has run out of room, until the full collection that follows.
    failure: Option<(usize, usize)>,
}

impl Policy {
    pub fn new(options: &Options, limit: usize) -> Self {
        Self {
            heap: HeapSizer::new(options.initial_heap, limit).with_soft_limit(options.soft_max_heap),
            young_size: options.young_size,
            eden_bounds: options.eden_bounds,
            survivor_ratio: options.survivor_ratio,
            eden: 0,
            survivors: 0,
            work: 0,
            live: 0,
            allocated_since_full: 0,
            work_since_full: 0,
            survival_is_current: false,
            padding: PADDING.0,
            failure: None,
        }
    }

    pub fn capacity(&self) -> usize {
        self.heap.capacity()
    }

    pub fn note_allocation(&mut self, bytes: usize, time: Duration) {
        self.heap.note_allocation(bytes, time);
    }

    pub fn note_young(&mut self, eden: usize, survivors: usize, work: usize) {
        self.allocated_since_full += eden as u64;
        self.work_since_full += work as u64;
        self.padding -= (self.padding - PADDING.0) * FORGETTING;
        let is_probe = !self.survival_is_current && eden <= self.eden / 4;
        if !is_probe {
            self.note_survival(eden, survivors, work);
            self.survival_is_current = false;
        } else if survivors < eden / 4 {
            (self.eden, self.survivors, self.work) = (eden, survivors, work);
        } else {
            self.survival_is_current = true;
        }
    }

    pub fn note_survival(&mut self, eden: usize, survivors: usize, work: usize) {
        (self.eden, self.survival_is_current) = (eden, true);
        self.survivors = survivors.max(self.survivors / 4 * 3);
        self.work = work.max(self.work / 4 * 3);
    }

    pub fn note_failure(&mut self, eden: usize, survivors: usize) {
        self.padding = (self.padding * PADDING.0).min(PADDING.1);
        self.failure = Some((eden, survivors));
    }

    pub fn note_full(&mut self, live: usize, time: Duration, need: usize) {
        self.heap.resize(live, time, need);
        (self.live, self.allocated_since_full, self.work_since_full) = (live, 0, 0);
        (self.survivors, self.work) = (0, 0);
        self.failure.take().inspect(|&(eden, survivors)| self.note_survival(eden, survivors, survivors));
    }

    /// The survivors of an eden of this size. They are assumed to grow with it, but not to shrink.
    fn survivors_of(&self, eden: f64) -> f64 {
        (self.survivors as f64 * (eden / self.eden.max(1) as f64).max(1.0)).min(eden)
    }

    /// The sizes for the next interval, when `used` bytes are taken and objects may fill `limit`.
    pub fn sizes(&self, used: usize, limit: usize, threads: usize) -> Sizes {
        let room = self.capacity().min(limit).saturating_sub(used);
        let all_eden = Sizes { eden: room.max(smallest_eden(threads)), survivor: 0, promotion: 0, next_is_full: true };
        let wanted = match self.young_size {
            Some(young) => young / (self.survivor_ratio + 2) * self.survivor_ratio,
            None => eden_for_work(self.work, threads).clamp(self.eden_bounds.0, self.eden_bounds.1),
        };
        let eden = wanted.max(smallest_eden(threads)).min(self.largest_eden(room as f64) as usize);
        let survivors = self.survivors_of(eden as f64);
        if eden < smallest_eden(threads)
            || eden < wanted && self.prefers_full(used, room as f64, eden as f64, survivors)
        {
            // A large eden's survivors may all be from a phase that has ended. A small one finds out cheaply. A larger
            // probe would copy more; a smaller one would give its objects less time to die.
            let probe = eden_for_work(0, threads);
            if !self.survival_is_current && self.young_size.is_none() && probe <= self.eden.min(room) / 5 {
                return Sizes { eden: probe, survivor: 0, promotion: 2 * probe, next_is_full: false };
            }
            return if self.young_size.is_some() {
                Sizes { eden: wanted.min(all_eden.eden), ..all_eden }
            } else {
                all_eden
            };
        }
        Sizes {
            eden,
            survivor: (eden / self.survivor_ratio).min((room - eden) / 2),
            promotion: (survivors * self.padding) as usize,
            next_is_full: false,
        }
    }

    /// The largest eden that leaves room for its survivors, and some for a surprise. More for that makes more pauses;
    /// less risks a full collection.
    fn largest_eden(&self, room: f64) -> f64 {
        let reserve = self.survivors as f64 * self.padding;
        let same_survivors = room - reserve;
        let same_rate = room / (1.0 + reserve / self.eden.max(1) as f64);
        same_survivors.min(same_rate).clamp(room / 2.0, room * 0.85)
    }

    fn prefers_full(&self, used: usize, room: f64, eden: f64, survivors: f64) -> bool {
        // What has been promoted since the last full collection is as likely to be alive as not.
        let live = (self.live.min(used) as f64 + used as f64) / 2.0 + survivors;
        let (work, allocated) = (self.work_since_full as f64 + FULL_COST * live, self.allocated_since_full as f64);
        work / (allocated + room) < (work + survivors) / (allocated + eden + room - survivors)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;
    const HEAP: usize = 1024 * MIB;

    fn policy(flags: &str) -> Policy {
        Policy::new(&Options::from_flags(&format!("-Xms1g -Xmx1g {flags}")), HEAP)
    }

    #[test]
    fn eden_is_small_while_little_survives_and_grows_with_the_survivors() {
        let mut policy = policy("");
        policy.note_young(8 * MIB, 10_000, 10_000);
        assert!(policy.sizes(0, HEAP, 1).eden <= 8 * MIB);
        policy.note_young(8 * MIB, MIB, MIB);
        assert_eq!(policy.sizes(0, HEAP, 1).eden, 64 * MIB);
    }

    #[test]
    fn eden_leaves_room_for_its_survivors() {
        let mut policy = policy("");
        policy.note_young(400 * MIB, 40 * MIB, 40 * MIB);
        let sizes = policy.sizes(500 * MIB, HEAP, 1);
        assert!(
            !sizes.next_is_full && sizes.promotion >= 50 * MIB && sizes.eden + sizes.promotion <= 524 * MIB,
            "{sizes:?}"
        );
    }

    #[test]
    fn young_pauses_are_skipped_while_everything_survives_and_return_when_it_stops() {
        let mut policy = policy("");
        policy.note_young(200 * MIB, 200 * MIB, 200 * MIB);
        let probe = policy.sizes(200 * MIB, HEAP, 1);
        assert!(!probe.next_is_full && probe.eden <= 8 * MIB, "{probe:?}");
        policy.note_young(probe.eden, probe.eden, probe.eden);
        assert_eq!(policy.sizes(200 * MIB, HEAP, 1), Sizes { eden: 824 * MIB, next_is_full: true, ..Sizes::default() });
        policy.note_full(200 * MIB, Duration::from_millis(100), 0);
        policy.note_survival(412 * MIB, MIB, MIB);
        assert!(!policy.sizes(200 * MIB, HEAP, 1).next_is_full);
    }

    #[test]
    fn a_given_young_size_is_divided_by_the_survivor_ratio() {
        let sizes = policy("-Xmn100m").sizes(0, HEAP, 1);
        assert_eq!((sizes.eden, sizes.survivor), (80 * MIB, 10 * MIB));
    }
}
