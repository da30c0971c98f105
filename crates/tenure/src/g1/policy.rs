//! G1's decisions: eden's size, when to promote in place, when to mark, how much of a mixed pause goes to old regions,
//! and when to slow the mutators down. It sees only measurements.

use std::time::{Duration, Instant};

use super::predictor::{Predictor, Sample};
use super::streak::{RegionBytes, Streak};
use crate::average::Average;
use crate::collect::{HeapSizer, Tenuring, eden_for_work, smallest_eden};
use crate::events::AgeReport;
use crate::options::Options;

/// The share of the goal that a pause is planned to take; the rest absorbs what cannot be predicted.
const AIM: f64 = 0.7;
/// The share of a mixed pause that is planned for the young generation.
const YOUNG_SHARE_OF_MIXED: f64 = 0.3;
/// Eden is promoted in place once this share of it survives, though it is as large as it may be. The garbage that goes
/// with it costs only room, so the share is the first in an empty heap, and rises to the second as the heap fills.
const IN_PLACE_SURVIVAL: (f64, f64) = (0.5, 0.8);
/// How long the first remark of a concurrent cycle marks for. A half-filled buffer can lead to the whole heap, as when a
/// mutator has relinked the top of a tree before the marker got there.
const FIRST_REMARK: Duration = Duration::from_millis(1);
/// However short the goal, a pause must get through some marking, or a cycle would never end.
const LEAST_MARKING: Duration = Duration::from_micros(100);

/// How long a pause that has taken `elapsed` may go on to mark for. A remark that can leave the rest to the background
/// thread gives the number of those before it in its cycle.
pub(super) fn marking_time(goal: Duration, elapsed: Duration, earlier_remarks: Option<u32>) -> Duration {
    let by_goal = (goal / 4 * 3).saturating_sub(elapsed).max(goal / 4).max(LEAST_MARKING);
    earlier_remarks.map_or(by_goal, |remarks| by_goal.min(FIRST_REMARK * (1 << remarks.min(16))))
}

/// The heap at the end of a pause.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Situation {
    /// The bytes of the old and humongous regions.
    pub old: usize,
    /// Those of them that promotion has yet to reach.
    pub unfilled: usize,
    pub survivors: usize,
    /// The bytes of the regions that could be taken before the limit.
    pub available: usize,
    pub threads: usize,
    pub is_marking: bool,
    pub has_candidates: bool,
}

/// Marking, or the rebuilding that follows it. Neither frees anything until it ends.
struct Running {
    started: Instant,
    snapshot: usize,
    /// Whether it advances while the mutators wait.
    is_concurrent: bool,
    has_marked: bool,
}

pub(super) struct Policy {
    options: Options,
    region: usize,
    heap: HeapSizer,
    predictor: Predictor,
    tenuring: Tenuring,
    /// The recent peak of a young pause's work; it decays.
    work: usize,
    eden: usize,
    /// Whether the goal or the room, rather than the work, set eden's size.
    eden_is_capped: bool,
    streak: Streak,
    /// The old generation's share of the heap.
    occupancy: f64,
    /// The old generation's growth for each byte allocated.
    promotion: Average,
    /// Seconds of cycle for each byte of snapshot.
    cycle_cost: Average,
    /// What the old generation came down to in the last cycle or full collection.
    old_after_collection: usize,
    running: Option<Running>,
    wants_marking: bool,
}

impl Policy {
    pub fn new(options: &Options, limit: usize, region: usize) -> Self {
        Self {
            options: options.clone(),
            region,
            heap: HeapSizer::new(options.initial_heap, limit).with_soft_limit(options.soft_max_heap),
            predictor: Predictor::default(),
            tenuring: Tenuring::new(options),
            work: 0,
            eden: 0,
            eden_is_capped: false,
            streak: Streak::default(),
            occupancy: 0.0,
            promotion: Average::new(0.0, 0.3),
            cycle_cost: Average::new(1e-9, 0.5),
            old_after_collection: 0,
            running: None,
            wants_marking: false,
        }
    }

    pub fn capacity(&self) -> usize {
        self.heap.capacity()
    }

    pub fn eden(&self) -> usize {
        self.eden
    }

    pub fn wants_marking(&self) -> bool {
        self.wants_marking
    }

    pub fn demand_marking(&mut self) {
        self.wants_marking |= self.running.as_ref().is_none_or(|running| running.has_marked);
    }

    /// The seconds that a pause is planned to take.
    fn aim(&self) -> f64 {
        self.options.pause_goal.as_secs_f64() * AIM
    }

    /// The dirty cards that ask for a pause: as many as take half of one, and no more than a share of the heap's.
    pub fn card_limit(&self) -> usize {
        ((self.aim() / 2.0 / self.predictor.scanning(1.0)) as usize).clamp(1024, (self.capacity() / 2048).max(1 << 16))
    }

    /// The tenuring threshold, and the bytes that the survivor regions may take.
    pub fn survivor_plan(&self, eden: usize) -> (u8, usize) {
        (self.tenuring.threshold(), (eden.max(self.eden) / self.options.survivor_ratio).max(self.region))
    }

    /// Sizes eden, and decides whether the next pause starts marking.
    pub fn plan_interval(&mut self, now: Situation) {
        let survival = self.predictor.survival();
        let in_cache = eden_for_work(0, now.threads);
        let wanted = match self.options.young_size {
            Some(young) => young.saturating_sub(now.survivors),
            None => eden_for_work(self.work, now.threads).clamp(self.options.eden_bounds.0, self.options.eden_bounds.1),
        };
        // The heap's size is a budget that a pause may overdraw; its limit is not.
        let budget = self.capacity().saturating_sub(now.old + now.survivors).max(in_cache);
        let room = budget.min(now.available.saturating_sub(now.survivors + 2 * self.region).max(now.available / 2));
        let share_of_room = if now.is_marking || now.has_candidates { 0.6 } else { 1.0 };
        let fits = (room as f64 * share_of_room / (1.0 + (survival * 1.25).clamp(0.15, 1.0))) as usize;
        // Eden is small even before the mixed pauses, since references to candidates dirty cards unforeseen.
        let time = self.aim() * if now.has_candidates { YOUNG_SHARE_OF_MIXED } else { 1.0 };
        let in_time = self.predictor.eden_within(time, now.survivors, now.has_candidates).max(self.region / 2);
        let cap = if self.options.young_size.is_some() { fits } else { fits.min(in_time) };
        self.eden_is_capped = cap < wanted;
        self.eden = wanted.min(cap);
        if self.streak.is_running() {
            self.streak.note_possible_eden(cap);
            self.eden = self.eden_in_streak(self.eden, in_cache);
        }
        self.eden = self.eden.max(smallest_eden(now.threads));
        self.running.take_if(|running| running.has_marked && !now.is_marking);
        self.occupancy = now.old as f64 / self.capacity() as f64;
        if !now.is_marking && !now.has_candidates {
            // In a small heap, the first region that gets an old object is a large share.
            let is_nearly_empty = now.old == self.region && now.unfilled > self.region / 2;
            self.wants_marking |= !is_nearly_empty && self.is_time_to_mark(now.old, wanted.min(in_time));
        }
    }

    /// Eden's size while it is promoted in place. Nothing is gained by waiting, and recording the objects' starts is
    /// quicker from the cache.
    fn eden_in_streak(&self, most: usize, in_cache: usize) -> usize {
        if self.streak.probes_next() {
            // A probe copies all of its eden, and a small one tells as much.
            return most.min(in_cache / 4);
        }
        // The unused end of the last region is promoted too, so the pause should come just before it is full.
        let regions = (most.min(in_cache) / self.region).max(1);
        most.min(regions * self.region - self.region / 8)
    }

    /// Whether the old generation will leave eden too little, by the time that a cycle started next would end.
    fn is_time_to_mark(&self, old: usize, wanted_eden: usize) -> bool {
        let (capacity, settled) = (self.capacity(), self.old_after_collection.min(old));
        let free_after_collection = capacity.saturating_sub(settled);
        // A cycle that comes too soon after the last has little to find.
        if old - settled < (free_after_collection / 8).max(self.region) {
            return false;
        }
        if !self.options.adaptive_marking_threshold || self.cycle_cost.samples() == 0 {
            return old >= capacity / 100 * self.options.marking_threshold_percent;
        }
        let allocated = self.heap.allocation_rate() * self.cycle_cost.padded(2.0) * old as f64 * 1.5 + self.eden as f64;
        let young = if self.streak.is_running() { self.eden } else { (2 * wanted_eden).min(free_after_collection / 2) };
        old + (allocated * self.promotion.padded(1.0)) as usize + young + capacity / 10 >= capacity
    }

    pub fn is_promoting_in_place(&self) -> bool {
        self.streak.is_running()
    }

    /// Whether to promote this eden in place.
    pub fn take_promotion_in_place(&mut self, eden: usize) -> bool {
        self.streak.take(eden)
    }

    pub fn note_promotion_in_place(&mut self, used: impl Iterator<Item = RegionBytes>) {
        self.streak.note_promoted(used);
        self.tenuring.forget_survivors();
    }

    fn is_worth_promoting(&self, eden: usize, survivors: usize) -> bool {
        survivors as f64 >= eden as f64 * (IN_PLACE_SURVIVAL.0 + self.occupancy / 2.0).min(IN_PLACE_SURVIVAL.1)
    }

    /// Says, of one candidate after another, whether the pause has time and room for its live bytes and cards.
    pub fn mixed_budget(&self, eden: usize, dirty_cards: usize, now: Situation) -> impl FnMut(usize, usize) -> bool {
        let predictor = &self.predictor;
        let young = eden as f64 * predictor.survival() + now.survivors as f64;
        let for_young = predictor.copying(young, true)
            + predictor.scanning(dirty_cards as f64)
            + predictor.bookkeeping(eden as f64);
        let mut time = predictor.beside_fixed(self.aim()) - for_young;
        let mut room = now.available as f64 - young - self.region as f64;
        let mut is_first = true;
        move |live, cards| {
            time -= predictor.copying(live as f64, true) + predictor.scanning(cards as f64);
            room -= live as f64 * 1.05;
            // Taking one whatever it costs makes sure that the candidates run out.
            std::mem::take(&mut is_first) || time > 0.0 && room > 0.0
        }
    }

    pub fn note_evacuation(
        &mut self,
        sample: Sample,
        ages: [usize; 16],
        promoted: usize,
        survivor_capacity: usize,
    ) -> AgeReport {
        self.predictor.learn(&sample);
        self.work = sample.work.max(self.work / 4 * 3);
        let survives = sample.failed || self.is_worth_promoting(sample.eden, sample.eden_survivors);
        if sample.eden >= self.eden / 2 {
            if !survives {
                self.streak.end();
            } else if !self.streak.is_running() && self.eden_is_capped && !sample.is_mixed && sample.eden >= self.region
            {
                // Only an eden that cannot grow shows that its objects will not die young.
                self.streak.renew(sample.eden);
            }
        }
        self.tenuring.adapt(ages, promoted, survivor_capacity)
    }

    /// Learns from an interval in which the mutators allocated, and the old generation grew by `promoted`.
    pub fn note_interval(&mut self, allocated: usize, promoted: usize, time: Duration) {
        self.heap.note_allocation(allocated, time);
        if allocated > 0 {
            self.promotion.sample((promoted as f64 / allocated as f64).min(1.0));
        }
    }

    pub fn note_cycle_start(&mut self, snapshot: usize, is_concurrent: bool) {
        self.running = Some(Running { started: Instant::now(), snapshot, is_concurrent, has_marked: false });
        self.wants_marking = false;
        self.streak.note_snapshot();
    }

    /// Learns from the dead bytes that marking has found in each region.
    pub fn note_dead(&mut self, dead: &[RegionBytes]) {
        // A trial that fails ends nothing: an evacuation might have copied more, since dead old objects are its roots.
        if let Some((eden, survivors)) = self.streak.finish_trial(dead)
            && self.is_worth_promoting(eden, survivors)
        {
            self.streak.renew(eden);
        }
    }

    /// The cycle will bring the old generation down to `old`, of which `live` is alive.
    pub fn note_cycle_end(&mut self, old: usize, live: usize, modelled_time: Option<Duration>) {
        if let Some(running) = self.running.take() {
            let time = modelled_time.unwrap_or_else(|| running.started.elapsed());
            self.cycle_cost.sample(time.as_secs_f64() / running.snapshot.max(self.region) as f64);
            self.heap.resize(live, time, old - live);
        }
        self.old_after_collection = old;
    }

    /// The mixed pauses must wait for a walk of `bytes`, which is taken to be as slow as marking them.
    pub fn note_rebuild_start(&mut self, bytes: usize, is_concurrent: bool) {
        self.running = Some(Running { started: Instant::now(), snapshot: bytes, is_concurrent, has_marked: true });
    }

    pub fn note_full(&mut self, old: usize, time: Duration, need: usize) {
        self.heap.resize(old, time, need);
        self.tenuring.forget_survivors();
        (self.old_after_collection, self.running, self.wants_marking) = (old, None, false);
        self.streak.end();
        self.work = 0;
    }

    /// How long the mutators should wait for having taken `bytes`, so that what is `available` lasts the cycle.
    pub fn delay_for(&self, bytes: usize, available: usize) -> Option<Duration> {
        let running = self.running.as_ref().filter(|running| running.is_concurrent)?;
        let (predicted, elapsed) =
            (self.cycle_cost.mean() * running.snapshot as f64, running.started.elapsed().as_secs_f64());
        // A cycle that is overdue is assumed to have some way to go yet.
        self.delay_within((predicted - elapsed).max(elapsed / 4.0), bytes, available)
    }

    fn delay_within(&self, time_left: f64, bytes: usize, available: usize) -> Option<Duration> {
        let spare = available.saturating_sub(4 * self.region + self.capacity() / 32).max(1) as f64;
        let due = time_left * self.promotion.mean().max(0.1) * bytes as f64 / spare;
        let delay = due - bytes as f64 / self.heap.allocation_rate();
        (delay > 50e-6).then(|| Duration::from_secs_f64(delay.min(self.options.pause_goal.as_secs_f64() / 4.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::RegionIndex;

    const MIB: usize = 1 << 20;
    const HEAP: usize = 1024 * MIB;

    fn policy(flags: &str) -> Policy {
        Policy::new(&Options::from_flags(&format!("-Xms1g -Xmx1g {flags}")), HEAP, MIB)
    }

    #[test]
    fn marking_gets_what_the_goal_leaves_and_each_remark_twice_the_time_of_the_last() {
        let millis = |elapsed, remarks| {
            marking_time(Duration::from_millis(20), Duration::from_millis(elapsed), remarks).as_millis()
        };
        assert_eq!([0, 4, 50].map(|elapsed| millis(elapsed, None)), [15, 11, 5]);
        assert_eq!([0, 1, 3, 4, u32::MAX].map(|remarks| millis(0, Some(remarks))), [1, 2, 8, 15, 15]);
        assert_eq!(marking_time(Duration::from_nanos(1), Duration::from_millis(1), Some(0)), LEAST_MARKING);
    }

    fn with_old(old: usize) -> Situation {
        Situation { old, available: HEAP - old, threads: 1, ..Situation::default() }
    }

    fn evacuate(policy: &mut Policy, survival: f64) {
        evacuate_beside(policy, 0, survival);
    }

    /// Runs an interval whose pause copies `survival` of eden at 1 ns a byte.
    fn evacuate_beside(policy: &mut Policy, old: usize, survival: f64) {
        policy.plan_interval(with_old(old));
        let (eden, copied) = (policy.eden(), (policy.eden() as f64 * survival) as usize);
        let copy_time = Duration::from_nanos(copied as u64);
        let sample = Sample { eden, eden_survivors: copied, copied, work: copied, copy_time, ..Sample::default() };
        policy.note_evacuation(sample, [0; 16], copied, 0);
        policy.note_interval(eden, copied, Duration::from_nanos(eden as u64));
    }

    #[test]
    fn eden_is_as_large_as_the_goal_allows() {
        let mut policy = policy("-XX:MaxGCPauseMillis=10");
        (0..3).for_each(|_| evacuate_beside(&mut policy, HEAP / 2, 0.7));
        assert!((9_000_000..=10_100_000).contains(&policy.eden()), "{}", policy.eden());
    }

    #[test]
    fn the_fuller_the_heap_the_less_garbage_is_promoted_in_place() {
        let is_promoted = |old, survival| {
            let mut policy = policy("-XX:MaxGCPauseMillis=5");
            evacuate_beside(&mut policy, old, survival);
            policy.take_promotion_in_place(policy.eden())
        };
        assert!(is_promoted(0, 0.6) && !is_promoted(0, 0.4));
        assert!(is_promoted(HEAP / 4 * 3, 0.9) && !is_promoted(HEAP / 4 * 3, 0.7));
    }

    #[test]
    fn promotion_in_place_comes_in_growing_streaks_and_ends_when_objects_die() {
        let mut policy = policy("-XX:MaxGCPauseMillis=1");
        policy.region = 64 << 10;
        let streaks = [1.0, 1.0, 1.0, 0.1].map(|survival| {
            evacuate(&mut policy, survival);
            (0..).take_while(|_| policy.take_promotion_in_place(policy.eden())).count()
        });
        // The second streak has the bytes of 16 edens, which make 17 of its own, and is interrupted by a probe.
        assert_eq!(streaks, [4, 9, 8, 0]);
    }

    #[test]
    fn marking_prolongs_a_streak_if_it_finds_the_newest_regions_alive() {
        let edens_after = |dead| {
            let mut policy = policy("-XX:MaxGCPauseMillis=10");
            evacuate(&mut policy, 1.0);
            policy.plan_interval(with_old(0));
            policy.note_promotion_in_place([(RegionIndex(0), 8 * MIB)].into_iter());
            policy.note_cycle_start(8 * MIB, true);
            policy.note_dead(&[(RegionIndex(0), dead)]);
            (0..100).filter(|_| policy.take_promotion_in_place(8 * MIB)).count()
        };
        assert_eq!([0, 7 * MIB].map(edens_after), [16, 4]);
    }

    #[test]
    fn an_eden_that_is_promoted_in_place_nearly_fills_its_last_region() {
        let mut policy = policy("");
        assert_eq!([8 * MIB, 5 * MIB / 2].map(|most| policy.eden_in_streak(most, 8 * MIB) >> 10), [8064, 1920]);
        policy.region = 32 * MIB;
        assert_eq!(policy.eden_in_streak(100 * MIB, 8 * MIB), 28 * MIB);
    }

    #[test]
    fn marking_starts_at_the_given_occupancy_and_then_as_late_as_its_cost_allows() {
        let threshold = |cycle_time: Option<Duration>| {
            let mut policy = policy("-XX:MaxGCPauseMillis=10");
            evacuate(&mut policy, 0.5);
            if cycle_time.is_some() {
                policy.note_cycle_start(100 * MIB, true);
                policy.note_cycle_end(100 * MIB, 100 * MIB, cycle_time);
            }
            (0..1024).find(|&old| policy.is_time_to_mark(old * MIB, 10 * MIB)).unwrap()
        };
        assert_eq!(threshold(None), 461);
        assert!(threshold(Some(Duration::from_millis(1))) > 850);
        assert!(threshold(Some(Duration::from_millis(500))) < 300);
    }

    #[test]
    fn a_few_old_objects_start_no_cycle_in_a_heap_of_two_regions() {
        let marks = |unfilled| {
            let mut policy = Policy::new(&Options::from_flags("-Xms8m -Xmx8g"), 8 << 30, 4 * MIB);
            policy.plan_interval(Situation { unfilled, ..with_old(4 * MIB) });
            policy.wants_marking()
        };
        assert_eq!([3 * MIB, MIB].map(marks), [false, true]);
    }

    #[test]
    fn a_mixed_pause_takes_what_fits_the_goal_but_always_one() {
        let policy = policy("-XX:MaxGCPauseMillis=10");
        let taken = |live: usize| {
            let mut fits = policy.mixed_budget(0, 0, with_old(0));
            (0..).take_while(|_| fits(live, 0)).count()
        };
        assert_eq!((taken(500_000), taken(100_000_000)), (9, 1));
    }

    #[test]
    fn mutators_wait_only_when_the_cycle_would_be_too_late_and_never_for_long() {
        let mut policy = policy("-XX:MaxGCPauseMillis=10");
        evacuate(&mut policy, 1.0);
        assert_eq!(policy.delay_within(0.1, MIB, 500 * MIB), None);
        assert!(policy.delay_within(0.1, MIB, 100 * MIB).is_some_and(|delay| delay < Duration::from_millis(1)));
        assert_eq!(policy.delay_within(0.1, MIB, 0), Some(Duration::from_micros(2500)));
    }
}
