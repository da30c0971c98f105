//! G1's decisions: eden's size, and how much of a mixed pause goes to old regions. It also follows `pretenuring` and
//! `trigger`, and sees only measurements.

use std::time::Duration;

use super::clean_up::EvacuationCriteria;
use super::heap_state::HeapState;
use super::predictor::{Predictor, Sample};
use super::pretenuring::{Evidence, Pretenuring};
use super::trigger::{Trigger, reserve};
use crate::average::Average;
use crate::collect::{HeapSizer, Tenuring, eden_for_work, smallest_eden};
use crate::events::AgeReport;
use crate::memory::Supply;
use crate::options::Options;
use crate::os::Instant;

/// The share of the goal that a pause is planned to take. More overshoots the goal more often; less makes more pauses.
const AIM: f64 = 0.7;
/// The share of a mixed pause that is planned for the young generation. More leaves time for fewer old regions; less
/// shrinks eden while there are candidates.
const YOUNG_SHARE_OF_MIXED: f64 = 0.3;
/// The bytes that are pretenured between two pauses, for each second of the goal, and at most. Those pauses only take
/// in new roots, finalizers and drops, so this trades their length in the worst case against their number.
const PRETENURED_PER_SECOND: f64 = 8e9;
const MOST_PRETENURED: usize = 32 << 20;
/// The mutators are paced to overdraw the heap's size by a quarter and this, during one cycle. It trades peak memory
/// against their waits.
const OVERDRAFT: usize = 64 << 20;
/// The seconds of work for which a probe wakes the helpers. More lengthens probes; less wakes helpers in vain.
const WORTH_WAKING: f64 = 1e-3;
/// The seconds that a full collection is taken to need for each byte of the old generation. Too high has mutators wait
/// for cycles needlessly; too low breaks the goal.
const FULL_COST: f64 = 1e-9;
/// How long the first remark of a concurrent cycle marks for. A half-filled buffer can lead to the whole heap, as when
/// a mutator has relinked the top of a tree before the marker got there. Longer lengthens that pause; shorter takes
/// more remarks.
const FIRST_REMARK: Duration = Duration::from_micros(500);
/// However short the goal, a pause must get through some marking, or a cycle would never end. More overshoots the
/// shortest goals.
const LEAST_MARKING: Duration = Duration::from_micros(100);

/// How long a pause that has taken `elapsed` may go on to mark for. A remark that can leave the rest to the background
/// thread gives the number of those before it in its cycle.
pub(super) fn marking_time(goal: Duration, elapsed: Duration, earlier_remarks: Option<u32>) -> Duration {
    let by_goal = (goal / 4 * 3).saturating_sub(elapsed).max(goal / 4).max(LEAST_MARKING);
    let first = FIRST_REMARK.min(goal / 8).max(LEAST_MARKING);
    earlier_remarks.map_or(by_goal, |remarks| by_goal.min(first * (1 << remarks.min(16))))
}

/// What the mutators may do until the next young pause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Interval {
    Eden(usize),
    Pretenured(usize),
}

/// The options that the policy goes on reading.
struct Settings {
    pause_goal: Duration,
    young_size: Option<usize>,
    eden_bounds: (usize, usize),
    survivor_ratio: usize,
    mixed_live_threshold_percent: usize,
    workers: usize,
    has_tlabs: bool,
}

pub(super) struct Policy {
    settings: Settings,
    region: usize,
    limit: usize,
    heap: HeapSizer,
    predictor: Predictor,
    tenuring: Tenuring,
    pretenuring: Pretenuring,
    trigger: Trigger,
    /// The recent peak of a young pause's work; it decays.
    work: usize,
    eden: usize,
    /// Whether the goal or the room, rather than the work, set eden's size.
    eden_is_capped: bool,
    /// The old generation's growth for each byte allocated, while there is an eden.
    promotion: Average,
    /// The heap when the interval began.
    planned: HeapState,
    /// How long the mutators have been asked to wait in it.
    waited: Duration,
    wants_marking: bool,
    /// Whether the cycle that is wanted or running is to leave the heap compact.
    is_marking_demanded: bool,
}

impl Policy {
    #[inline(never)]
    pub fn new(options: &Options, limit: usize, region: usize) -> Self {
        Self {
            settings: Settings {
                pause_goal: options.pause_goal,
                young_size: options.young_size,
                eden_bounds: options.eden_bounds,
                survivor_ratio: options.survivor_ratio,
                mixed_live_threshold_percent: options.mixed_live_threshold_percent,
                workers: options.workers,
                has_tlabs: options.tlab.enabled,
            },
            region,
            limit,
            heap: HeapSizer::new(options.initial_heap, limit).with_soft_limit(options.soft_max_heap),
            predictor: Predictor::default(),
            tenuring: Tenuring::new(options),
            pretenuring: Pretenuring::default(),
            trigger: Trigger::new(options, limit, region),
            work: 0,
            eden: 0,
            eden_is_capped: false,
            promotion: Average::new(0.0, 0.3),
            planned: HeapState::default(),
            waited: Duration::ZERO,
            wants_marking: false,
            is_marking_demanded: false,
        }
    }

    pub fn capacity(&self) -> usize {
        self.heap.capacity()
    }

    pub fn wants_marking(&self) -> bool {
        self.wants_marking
    }

    pub fn demand_marking(&mut self) {
        self.wants_marking |= !self.trigger.is_marking();
        self.is_marking_demanded = true;
    }

    /// The seconds that a pause is planned to take.
    fn aim(&self) -> f64 {
        self.settings.pause_goal.as_secs_f64() * AIM
    }

    /// The dirty cards that ask for a pause: as many as take half of one, and no more than a share of the heap's. A
    /// higher limit lengthens pauses; a lower one makes more of them.
    pub fn card_limit(&self) -> usize {
        ((self.aim() / 2.0 / self.predictor.scanning(1.0)) as usize).clamp(1024, (self.capacity() / 2048).max(1 << 16))
    }

    /// Whether so many cards are dirty that scanning them would take far longer than the goal.
    pub fn lacks_time_for(&self, cards: usize) -> bool {
        cards > 2 * self.card_limit() && self.predictor.scanning(cards as f64) > 2.0 * self.aim()
    }

    /// Whether a full collection of so many bytes would keep the goal.
    pub fn has_time_for_full(&self, bytes: usize) -> bool {
        bytes as f64 * FULL_COST <= self.settings.pause_goal.as_secs_f64()
    }

    /// The tenuring threshold, and the bytes that the survivor regions may take.
    pub fn survivor_plan(&self, eden: usize) -> (u8, usize) {
        (self.tenuring.threshold(), (eden.max(self.eden) / self.settings.survivor_ratio).max(self.region))
    }

    /// Plans the interval, and decides whether the pause that ends it starts marking.
    pub fn plan_interval(&mut self, now: HeapState) -> Interval {
        self.planned = now;
        if !now.is_marking {
            self.trigger.note_idle();
        }
        let wanted = match self.settings.young_size {
            Some(young) => young.saturating_sub(now.survivors),
            None => {
                eden_for_work(self.work, now.threads).clamp(self.settings.eden_bounds.0, self.settings.eden_bounds.1)
            }
        };
        let (fits, in_time) = (self.eden_that_fits(now), self.eden_in_time(now));
        let cap = if self.settings.young_size.is_some() { fits } else { fits.min(in_time) };
        // A small heap that may grow says nothing of what a larger eden would do.
        let in_cache = eden_for_work(0, now.threads);
        self.eden_is_capped = cap < wanted && (cap >= in_cache || in_time <= fits || now.available / 4 < in_cache);
        self.eden = wanted.min(cap).max(smallest_eden(now.threads));

        let may_mark = !now.is_marking && !now.has_candidates;
        if !self.is_pretenuring(now) {
            self.pretenuring.cancel_probe();
            let promotion = self.promotion.padded(1.0);
            let young = wanted.min(in_time).saturating_mul(2).saturating_add(self.capacity() / 16);
            let young = young.saturating_add((self.eden as f64 * promotion) as usize);
            if may_mark {
                self.plan_cycle(now, self.rate_during_cycle(now, self.eden) * promotion, young, 0);
            }
            return Interval::Eden(self.eden);
        }
        let mut bytes = self.pretenured_between_pauses(now);
        if may_mark {
            // A probe that was planned during the last cycle ends the interval early.
            let (rate, growth) = (self.rate_during_cycle(now, bytes), self.pretenuring.probe().unwrap_or(bytes));
            bytes = bytes.min(self.plan_cycle(now, rate, 0, growth)).max(smallest_eden(now.threads));
        }
        if now.is_all_old && !self.wants_marking && fits >= self.region / 4 {
            // A probe's pause comes with no recent one to predict from.
            let largest = fits.min(in_time / 2).max(smallest_eden(now.threads));
            self.pretenuring.plan_probe(in_cache / 4, largest);
        }
        self.eden = self.pretenuring.probe().unwrap_or(self.eden);
        if now.is_all_old && !self.is_probing() { Interval::Pretenured(bytes) } else { Interval::Eden(self.eden) }
    }

    /// The bytes that are allocated for each second of a cycle, with an `interval` of so many between pauses. A cycle that
    /// has no thread stops the mutators for each of its steps. If they are too short, they double.
    fn rate_during_cycle(&self, now: HeapState, interval: usize) -> f64 {
        let step = marking_time(self.settings.pause_goal, Duration::ZERO, None).as_secs_f64();
        let rate = self.heap.allocation_rate();
        if now.has_timed_steps { rate.min(interval as f64 / step) } else { rate }
    }

    /// Wants a cycle if the old generation may grow by no more than `growth` before one, and returns by how much it may.
    fn plan_cycle(&mut self, now: HeapState, rate: f64, young: usize, growth: usize) -> usize {
        let distance = self.trigger.plan(now, self.capacity(), rate, young);
        self.wants_marking |= distance <= growth;
        distance
    }

    /// The largest eden that leaves room for its survivors. Wider margins make more pauses; narrower ones risk a failed
    /// evacuation.
    fn eden_that_fits(&self, now: HeapState) -> usize {
        // The heap's size is a budget that a pause may overdraw; its limit is not.
        let budget = self.capacity().saturating_sub(now.old + now.survivors).max(eden_for_work(0, now.threads));
        let room = budget.min(now.available.saturating_sub(now.survivors + self.reserve()).max(now.available / 2));
        let room = room as f64 * if now.is_marking || now.has_candidates { 0.6 } else { 1.0 };
        // `clamp` would link the formatting of floats, for its panic.
        let (survival, holes) = ((self.predictor.survival() * 1.25).min(1.0), self.usable_holes(now));
        ((room + holes) / (1.0 + survival.max(0.15))).min(room / 1.15) as usize
    }

    fn usable_holes(&self, now: HeapState) -> f64 {
        now.holes() as f64 * (1.0 - self.trigger.unfitting()) / 2.0
    }

    fn eden_in_time(&self, now: HeapState) -> usize {
        // Eden is small even before the mixed pauses, since references to candidates dirty cards unforeseen.
        let time = self.aim() * if now.has_candidates { YOUNG_SHARE_OF_MIXED } else { 1.0 };
        self.predictor.eden_within(time, now.survivors, now.has_candidates).max(self.region / 4)
    }

    fn pretenured_between_pauses(&self, now: HeapState) -> usize {
        let by_goal = (self.settings.pause_goal.as_secs_f64() * PRETENURED_PER_SECOND) as usize;
        let by_bookkeeping = (self.aim() / self.predictor.bookkeeping(1.0) * 4.0) as usize;
        // A cycle that has no thread needs the pauses.
        let by_room = (now.available + now.holes()) / if self.trigger.runs_inside_pauses() { 16 } else { 2 };
        by_goal.min(MOST_PRETENURED).min(by_bookkeeping).min(by_room).max(smallest_eden(now.threads))
    }

    pub fn reserve(&self) -> usize {
        reserve(self.limit, self.region)
    }

    /// Which regions the running cycle should leave to mixed pauses. Asking for more costs copying; asking for less
    /// leaves free memory in holes, which not every object fits.
    pub fn criteria(&self) -> EvacuationCriteria {
        let dearest = self.region / 100 * self.settings.mixed_live_threshold_percent;
        let (cheap, capacity, free_share) = if self.is_marking_demanded {
            (dearest, self.capacity(), 0.0)
        } else if self.pretenuring.is_on() {
            // Only what fits no hole needs whole regions.
            (0, self.limit, self.trigger.unfitting() / 2.0)
        } else {
            (self.region / 2, self.capacity(), 0.75)
        };
        EvacuationCriteria { cheap, dearest, capacity, free_share, reserve: reserve(capacity, self.region) }
    }

    /// Whether eden should give way to pretenuring, but for probes. Mixed pauses need cards, and so an eden.
    pub fn is_pretenuring(&self, now: HeapState) -> bool {
        self.pretenuring.is_on() && self.settings.has_tlabs && !now.has_candidates
    }

    pub fn is_probing(&self) -> bool {
        self.pretenuring.probe().is_some()
    }

    /// Whether the probe will be over before helpers, which have been asleep since the last, would be of use.
    pub fn is_short_probe(&self) -> bool {
        self.pretenuring.probe().is_some_and(|eden| self.predictor.copying(eden as f64, false) < WORTH_WAKING)
    }

    pub fn start_pretenuring(&mut self) {
        self.pretenuring.start();
    }

    pub fn end_pretenuring(&mut self) {
        self.pretenuring.end();
    }

    pub fn note_promotion_in_place(&mut self) {
        self.tenuring.forget_survivors();
    }

    /// Says, of one candidate after another, whether the pause has time and room for its live bytes and cards.
    pub fn mixed_budget(&self, eden: usize, dirty_cards: usize, now: HeapState) -> impl FnMut(usize, usize) -> bool {
        let predictor = &self.predictor;
        let young = eden as f64 * predictor.survival() + now.survivors as f64;
        let for_young = predictor.copying(young, true)
            + predictor.scanning(dirty_cards as f64)
            + predictor.bookkeeping(eden as f64);
        let mut time = predictor.beside_fixed(self.aim()) - for_young;
        let mut room = now.available as f64 + self.usable_holes(now) - young - self.region as f64;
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
        // Beside candidates, eden is small for their sake.
        if sample.eden >= (self.eden / 4).max(1) && !self.planned.has_candidates {
            let pause = sample.copy_time + sample.card_time + sample.bookkeeping_time;
            let has_spare_core = self.planned.threads < self.settings.workers;
            let evidence = Evidence {
                survival: if sample.failed { 1.0 } else { sample.eden_survivors as f64 / sample.eden as f64 },
                pause_cost: pause.as_secs_f64() / sample.eden as f64,
                marking_cost: self.trigger.marking_cost(self.capacity()) * if has_spare_core { 0.5 } else { 1.0 },
            };
            if self.eden_is_capped || self.settings.young_size.is_none() || self.pretenuring.is_on() {
                self.pretenuring.note_evacuation(evidence, self.eden_is_capped);
            }
        } else if self.is_probing() {
            self.pretenuring.end();
        }
        self.tenuring.adapt(ages, promoted, survivor_capacity)
    }

    /// Learns from an interval in which the mutators allocated, and which added `growth` to the old generation.
    pub fn note_interval(&mut self, allocated: usize, growth: usize, time: Duration, now: HeapState) {
        // Otherwise a late cycle would make the mutators look slow, and so the next one later still.
        self.heap.note_allocation(allocated, time.saturating_sub(std::mem::take(&mut self.waited)).max(time / 8));
        self.pretenuring.note_allocation(allocated);
        if allocated > 0 {
            self.promotion.sample((growth as f64 / allocated as f64).min(1.0));
        }
        self.trigger.note_growth(growth, self.planned, now);
    }

    /// Whether the cycle that is starting was timed to run inside pauses.
    pub fn prefers_pause(&self) -> bool {
        self.trigger.is_put_off()
    }

    pub fn note_cycle_start(&mut self, snapshot: HeapState, is_concurrent: bool) {
        self.trigger.note_start(snapshot, is_concurrent, false);
        self.wants_marking = false;
    }

    pub fn note_assist(&mut self, time: Duration) {
        self.trigger.note_assist(time);
    }

    pub fn note_withdrawal(&mut self) {
        self.trigger.note_withdrawal();
    }

    /// The cycle will bring the old generation down to `occupied`, of which `live` is alive.
    pub fn note_cycle_end(&mut self, occupied: usize, live: usize, modelled_time: Option<Duration>) {
        if let Some((time, judged)) = self.trigger.note_cycle_end(occupied, live, modelled_time) {
            // What the cycle has not judged must not raise the headroom, or a long cycle would make the next one longer.
            self.heap.resize(judged, time, (occupied - judged).min(judged));
        }
        self.is_marking_demanded &= self.wants_marking;
    }

    /// The mixed pauses must wait for a walk of the old generation, which is taken to be as slow as marking it.
    pub fn note_rebuild_start(&mut self, now: HeapState, is_concurrent: bool) {
        self.trigger.note_start(now, is_concurrent, true);
    }

    pub fn note_full(&mut self, now: HeapState, time: Duration, need: usize) {
        self.heap.resize(now.old, time, need);
        self.tenuring.forget_survivors();
        self.trigger.note_full(now.occupied());
        self.pretenuring.end();
        (self.work, self.wants_marking, self.is_marking_demanded) = (0, false, false);
    }

    /// How long the mutators should wait for having allocated `bytes`, so that the `free` regions and the `holes` last the
    /// cycle, and after how many more they should ask again, so that their waits stay short.
    pub fn delay_for(&mut self, bytes: usize, is_old: bool, free: usize, holes: Supply) -> Option<(Duration, usize)> {
        let growth = bytes as f64 * if is_old { 1.0 } else { self.promotion.mean().max(0.1) };
        // Otherwise mutators that outrun the marker would take all of a high limit, however little is alive.
        let beyond_budget = self.limit.saturating_sub(self.capacity() / 4 * 5 + OVERDRAFT);
        let free = free
            .saturating_sub(beyond_budget.saturating_sub(self.reserve()))
            .max(free.min(self.reserve() + OVERDRAFT / 4));
        let (delay, due) = self.trigger.delay_for(growth, free, holes, Instant::now())?;
        self.waited = self.waited.saturating_add(delay);
        Some((delay, (bytes as f64 * self.settings.pause_goal.as_secs_f64() / 8.0 / due) as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        assert_eq!([0, 1, 3, 4, u32::MAX].map(|remarks| millis(0, Some(remarks))), [0, 1, 4, 8, 15]);
        assert_eq!(marking_time(Duration::from_nanos(1), Duration::from_millis(1), Some(0)), LEAST_MARKING);
    }

    fn with_old(old: usize) -> HeapState {
        HeapState { old, available: HEAP - old, threads: 1, is_all_old: true, ..HeapState::default() }
    }

    /// Runs an interval. If it has an eden, its pause copies `survival` of that at 1 ns a byte.
    fn run(policy: &mut Policy, old: usize, survival: f64) -> Interval {
        let interval = policy.plan_interval(with_old(old));
        let (Interval::Eden(eden) | Interval::Pretenured(eden)) = interval;
        let copied = (eden as f64 * survival) as usize;
        if interval == Interval::Eden(eden) {
            let copy_time = Duration::from_nanos(copied as u64);
            let sample = Sample { eden, eden_survivors: copied, copied, work: copied, copy_time, ..Sample::default() };
            policy.note_evacuation(sample, [0; 16], copied, 0);
        }
        policy.note_interval(eden, copied, Duration::from_nanos(eden as u64), with_old(old));
        interval
    }

    #[test]
    fn eden_is_as_large_as_the_goal_allows() {
        let mut policy = policy("-XX:MaxGCPauseMillis=10");
        let last = (0..30).map(|_| run(&mut policy, 0, 0.15)).last();
        assert!(matches!(last, Some(Interval::Eden(13_900_000..=14_100_000))), "{last:?}");
    }

    #[test]
    fn pretenuring_is_interrupted_by_small_probes_and_ends_when_objects_die() {
        let mut policy = policy("-XX:MaxGCPauseMillis=1");
        let mut edens = |survival| {
            let intervals = (0..200).map(|_| run(&mut policy, 0, survival));
            Vec::from_iter(intervals.filter_map(|it| if let Interval::Eden(eden) = it { Some(eden) } else { None }))
        };
        let probes = edens(1.0);
        assert!((20..50).contains(&probes.len()) && probes[1..].iter().all(|&eden| eden < 400_000), "{probes:?}");
        assert!(edens(0.01).len() > 190);
    }

    #[test]
    #[cfg(target_pointer_width = "64")]
    fn mutators_that_outrun_the_marker_are_paced_by_the_heaps_size_and_not_by_its_limit() {
        let bytes_between_waits = |old: usize| {
            let mut policy = Policy::new(&Options::from_flags("-Xms256m -Xmx8g"), 8 << 30, 4 * MIB);
            policy.note_cycle_start(HeapState { old: 1 << 40, ..HeapState::default() }, true);
            policy.delay_for(8 * MIB, true, (8 << 30) - old, Supply::default()).unwrap().1
        };
        assert!(bytes_between_waits(100 * MIB) > 8 * bytes_between_waits(400 * MIB));
    }

    /// One that pretenures, and whose first cycle is finding all of `live` alive.
    fn building(live: usize) -> Policy {
        let mut policy = Policy::new(&Options::from_flags("-Xms8m -Xmx1g"), HEAP, MIB);
        policy.start_pretenuring();
        policy.note_interval(live, live, Duration::from_nanos(live as u64), with_old(live));
        policy.note_cycle_start(with_old(live), false);
        policy
    }

    /// Ends that cycle, which has taken 2 ns a byte, and returns what is allocated before the next.
    fn until_next_cycle(mut policy: Policy, now: HeapState) -> usize {
        policy.note_cycle_end(now.old, now.old, Some(Duration::from_nanos(2 * now.old as u64)));
        let mut grown = 0;
        while !policy.wants_marking() {
            let now = HeapState { has_timed_steps: now.has_timed_steps, ..with_old(now.old + grown) };
            let (Interval::Eden(bytes) | Interval::Pretenured(bytes)) = policy.plan_interval(now);
            policy.pretenuring.cancel_probe();
            grown += bytes;
        }
        grown
    }

    #[test]
    fn a_probe_that_is_pending_when_a_cycle_ends_does_not_start_the_next() {
        let mut policy = building(64 * MIB);
        policy.plan_interval(HeapState { is_marking: true, ..with_old(64 * MIB) });
        assert!(policy.is_probing());
        let grown = until_next_cycle(policy, with_old(64 * MIB));
        assert!(grown > 16 * MIB, "{grown}");
    }

    #[test]
    fn a_cycle_without_a_thread_starts_later_since_its_steps_stop_the_mutators() {
        let [with, without] = [false, true].map(|has_timed_steps| {
            until_next_cycle(building(64 * MIB), HeapState { has_timed_steps, ..with_old(64 * MIB) })
        });
        assert!(without > 2 * with, "{with} and {without}");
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
}
