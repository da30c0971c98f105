//! When a cycle should start, and how fast the mutators may allocate while it runs.

use std::time::Duration;

use super::heap_state::HeapState;
use crate::average::Average;
use crate::memory::Supply;
use crate::mutator::CREDIT;
use crate::options::Options;
use crate::os::Instant;

/// A cycle starts early enough to take this many times as long as expected. More makes more cycles; less has the
/// mutators wait for late ones.
const LEEWAY: f64 = 1.25;
/// Short delays add up to this, or to an eighth of the goal, since each assist starts with cold caches. More makes each
/// stall longer.
const WORTH_ASSISTING: Duration = Duration::from_millis(1);

const TIERS: usize = size_of::<Supply>() / size_of::<usize>();
/// The seconds for each byte that allocating in tiny holes takes, over allocating in longer holes. Too high starts
/// cycles sooner than need be; too low slows allocation.
const TINY_HOLE_COST: f64 = 0.3e-9;
/// What scrubbing a byte costs, over marking one. Too high overrates cycles that find little alive, and too low
/// underrates them.
const SCRUBBING: f64 = 0.125;
/// Beside cycles that follow one another, mutators take this many cycles' time to fill the heap once: two, since each
/// keeps what is allocated meanwhile, and a share for the barrier and the caches. More runs more cycles inside pauses;
/// less has the mutators wait beside concurrent ones.
const WAITING: f64 = 2.5;
/// The share of its cores' speed that a pause gets out of them. A first guess, until cycles have been timed: too high
/// breaks the goal, and too low forgoes a cycle inside a pause.
const EFFICIENCY: f64 = 0.85;

/// The free regions that only a cycle's lateness may use up. They are for credits, probes and evacuation. More makes
/// cycles come sooner; fewer risk a full collection.
pub(super) fn reserve(limit: usize, region: usize) -> usize {
    (limit / 32).max(2 * region)
}

/// Marking, or the rebuilding that follows it. Neither frees anything until it ends.
struct Running {
    started: Instant,
    /// The old generation then, and the work that is expected.
    snapshot: HeapState,
    work: f64,
    /// Whether it advances while the mutators wait.
    is_concurrent: bool,
    has_marked: bool,
    /// The old generation's growth meanwhile, which is alive by definition.
    growth: usize,
    /// Whether the snapshot's holes have been withdrawn, and when new ones were first seen to have taken their place.
    has_withdrawn: bool,
    relieved_after: Option<Duration>,
    /// When the mutators were last due to go on, and how long they have helped.
    paced_until: Instant,
    assisted: Duration,
}

impl Running {
    /// How long the marking thread would have taken to get this far alone.
    fn effort(&self, now: Instant) -> Duration {
        now - self.started + self.assisted
    }
}

/// A cycle's seconds for each byte of work.
#[derive(Clone, Copy)]
enum Measured {
    Concurrent(f64),
    InPause(f64),
}

pub(super) struct Trigger {
    goal: Duration,
    /// The occupancy, in per cent, at which to start while a cycle's cost is unknown, and whether that is for ever.
    threshold: usize,
    is_adaptive: bool,
    region: usize,
    reserve: usize,
    /// For each tier of the supply of holes, and then for none, the share of the old generation's growth that takes from
    /// those holes or from free regions, though there are shorter ones.
    draw: [Average; TIERS + 1],
    /// How many times faster a cycle is inside a pause. It is learnt whenever one of each kind follows the other.
    speed_up: Average,
    last_cycle: Option<Measured>,
    /// Whether the next cycle has been put off for running inside a pause. It would now be too late for anything else.
    is_put_off: bool,
    /// The mutators that leave the marking threads no core, and how many those are.
    cores: usize,
    markers: usize,
    /// Seconds for each byte of work: of the whole cycle, and until it first frees memory.
    cycle_cost: Average,
    relief_cost: Average,
    /// What the old generation came down to in the last cycle or full collection.
    settled: usize,
    /// The most bytes of tiny holes that it has had since, filling which adds nothing to that.
    tiny_holes: usize,
    /// What that found alive, and the share of the old generation's growth that has lately added to it.
    live: usize,
    lasting: Average,
    running: Option<Running>,
}

impl Trigger {
    pub fn new(options: &Options, limit: usize, region: usize) -> Self {
        let markers = options.concurrent_workers.max(1);
        Self {
            goal: options.pause_goal,
            threshold: options.marking_threshold_percent,
            is_adaptive: options.adaptive_marking_threshold,
            region,
            reserve: reserve(limit, region),
            // Each guess lasts until the first sample. Cycles are few, so their samples weigh more than a pause's.
            draw: [Average::new(0.0, 0.3); _],
            speed_up: Average::new((EFFICIENCY * options.workers as f64 / markers as f64).max(1.0), 0.5),
            last_cycle: None,
            is_put_off: false,
            cores: options.workers,
            markers,
            cycle_cost: Average::new(0.25e-9, 0.5),
            relief_cost: Average::new(0.25e-9, 0.5),
            settled: 0,
            tiny_holes: 0,
            live: 0,
            lasting: Average::new(1.0, 0.75),
            running: None,
        }
    }

    pub fn is_marking(&self) -> bool {
        self.running.as_ref().is_some_and(|running| !running.has_marked)
    }

    pub fn is_put_off(&self) -> bool {
        self.is_put_off
    }

    pub fn runs_inside_pauses(&self) -> bool {
        self.running.as_ref().is_some_and(|running| !running.is_concurrent)
    }

    /// The share of the old generation's growth that fits no hole.
    pub fn unfitting(&self) -> f64 {
        self.draw[TIERS].mean()
    }

    /// The bytes that a cycle would find alive among so many, and what else it would have to do. Going by the snapshot's
    /// size instead, a cycle that started early would look dear, and have the next start earlier still.
    fn work(&self, occupied: usize) -> f64 {
        let live = self.live.min(occupied) as f64;
        live + (occupied as f64 - live) * self.lasting.mean().min(1.0) + occupied as f64 * SCRUBBING
    }

    /// The seconds that a cycle over a heap of this size will take, once that is full.
    fn cycle_time(&self, capacity: usize) -> f64 {
        self.cycle_cost.mean() * self.work(capacity)
    }

    /// What a cycle can reclaim at best. What the last one did would be less for having been late, or for its tiny
    /// holes.
    fn room(&self, capacity: usize) -> f64 {
        capacity.saturating_sub(self.live + self.live / 8 + self.reserve.min(capacity / 32)).max(self.region) as f64
    }

    /// The seconds of cycle for each byte that cycles reclaim.
    pub fn marking_cost(&self, capacity: usize) -> f64 {
        self.cycle_time(capacity) / self.room(capacity)
    }

    /// By how much the old generation can grow before it lacks a hole that is long enough, and needs the reserve.
    fn spare(&self, free: usize, supply: Supply) -> usize {
        let free = free.saturating_sub(self.reserve);
        let tiers = supply.into_iter().chain([0]).zip(self.draw).skip(1);
        let lasts = tiers.map(|(holes, draw)| ((free + holes + self.region / 2) as f64 / draw.mean()) as usize);
        lasts.fold(free + supply[0], usize::min).max(supply[0] / 8)
    }

    /// Whether the next cycle had better run inside one pause. That keeps the goal, takes all the cores, and reclaims what
    /// would be allocated beside a concurrent one. So it wins if the mutators would lose a core, or wait for long, or
    /// if there is no thread to run it on.
    fn prefers_pause(&self, now: HeapState, capacity: usize, rate: f64) -> bool {
        let beside = self.cycle_time(capacity);
        let (inside, filling) = (beside / self.speed_up.mean(), self.room(capacity) / rate);
        let is_in_time = self.is_adaptive && self.cycle_cost.samples() > 0 && inside < self.goal.as_secs_f64() / 2.0;
        let would_wait = self.lasting.samples() > 1 && filling + inside < WAITING * beside;
        is_in_time && (self.is_put_off || now.has_timed_steps || now.threads >= self.cores || would_wait)
    }

    /// Decides how the next cycle should run, if the old generation grows at `rate` bytes a second, and the young one
    /// needs `young` bytes. Returns by how much the old one may grow first.
    pub fn plan(&mut self, now: HeapState, capacity: usize, rate: f64, young: usize) -> usize {
        let (occupied, growth) = (
            now.occupied(),
            now.occupied().saturating_sub(self.settled) + self.tiny_holes.saturating_sub(now.tiny_holes),
        );
        // The heap's size is a budget, and the reserve may lie beyond it.
        let free = (capacity + self.reserve).saturating_sub(now.old).min(now.available) + now.unfilled;
        let (mut supply, prefers_pause) = (now.supply, self.prefers_pause(now, capacity, rate));
        self.is_put_off = prefers_pause;
        let stops_mutators = prefers_pause || now.has_timed_steps;
        if stops_mutators && self.cycle_time(capacity) > TINY_HOLE_COST * (growth + self.spare(free, supply)) as f64 {
            // The last of them fit few objects, and the others would eat into the reserve.
            supply[0] += now.tiny_holes.saturating_sub(self.tiny_holes / 3);
        }
        let spare = self.spare(free, supply);
        // A cycle that comes too soon after the last has little to find. Waiting longer risks being late.
        let least_growth = ((growth + spare) / 8).max(self.region).max(self.reserve.min(capacity / 32) / 4);
        let by_room = if !self.is_adaptive || self.cycle_cost.samples() == 0 {
            (capacity / 100 * self.threshold).saturating_sub(occupied).min(spare)
        } else {
            let rate = if prefers_pause { 0.0 } else { rate };
            let during_cycle = rate * self.relief_cost.padded(1.0) * self.work(occupied + spare / 2) * LEEWAY;
            spare.saturating_sub((during_cycle as usize).saturating_add(young.min((growth + spare) / 2)))
        };
        by_room.max(least_growth.saturating_sub(growth))
    }

    /// Learns from an interval in which the old generation has grown by `growth`.
    pub fn note_growth(&mut self, growth: usize, before: HeapState, after: HeapState) {
        self.tiny_holes = self.tiny_holes.max(before.tiny_holes);
        self.running.iter_mut().for_each(|running| running.growth = running.growth.saturating_add(growth));
        if self.running.as_ref().is_some_and(|running| running.has_withdrawn) {
            return;
        }
        let holes = |now: HeapState, tier: usize| now.supply.get(tier).copied().unwrap_or(0);
        let drawn = |tier| (after.filled() + holes(before, tier)).saturating_sub(before.filled() + holes(after, tier));
        // A credit is taken after each pause, and comes back in the next.
        let credits = 2 * CREDIT * after.threads.max(1);
        for (tier, draw) in self.draw.iter_mut().enumerate() {
            if drawn(0) / 8 >= credits && after.holes() - holes(after, tier) > self.reserve / 2 {
                draw.sample((drawn(tier).saturating_sub(credits) as f64 / drawn(0) as f64).min(1.0));
            }
        }
    }

    pub fn note_start(&mut self, snapshot: HeapState, is_concurrent: bool, has_marked: bool) {
        let (started, work) = (Instant::now(), self.work(snapshot.occupied()));
        self.is_put_off = false;
        self.running = Some(Running {
            started,
            snapshot,
            work,
            is_concurrent,
            has_marked,
            growth: 0,
            has_withdrawn: false,
            relieved_after: None,
            paced_until: started,
            assisted: Duration::ZERO,
        });
    }

    pub fn note_withdrawal(&mut self) {
        self.running.iter_mut().for_each(|running| running.has_withdrawn = true);
    }

    pub fn note_assist(&mut self, time: Duration) {
        self.running.iter_mut().for_each(|running| running.assisted += time / self.markers as u32);
    }

    pub fn note_idle(&mut self) {
        self.running = None;
    }

    /// The old generation will come down to `occupied`, of which `marked` is not known to be dead. Returns how long the
    /// cycle took, and what it has found alive.
    pub fn note_cycle_end(
        &mut self,
        occupied: usize,
        marked: usize,
        modelled_time: Option<Duration>,
    ) -> Option<(Duration, usize)> {
        (self.settled, self.tiny_holes) = (occupied, 0);
        // Once the short holes are gone, nothing else would correct these.
        self.draw.iter_mut().filter(|draw| draw.samples() > 0).for_each(|draw| draw.sample(draw.mean() / 2.0));
        let running = self.running.take()?;
        let time = modelled_time.unwrap_or_else(|| running.effort(Instant::now()));
        let (live, snapshot) = (marked.saturating_sub(running.growth).max(marked / 2), running.snapshot.occupied());
        self.lasting.sample(live.saturating_sub(self.live) as f64 / snapshot.saturating_sub(self.live).max(1) as f64);
        self.live = live;
        let work = (live as f64 + snapshot as f64 * SCRUBBING).max(self.region as f64);
        let is_concurrent = running.is_concurrent || modelled_time.is_some();
        self.compare(if is_concurrent { Measured::Concurrent } else { Measured::InPause }(time.as_secs_f64() / work));
        let speed_up = if is_concurrent { 1.0 } else { self.speed_up.mean() };
        let cost = |time: Duration| speed_up * time.as_secs_f64() / work;
        self.cycle_cost.sample(cost(time));
        self.relief_cost.sample(cost(running.relieved_after.unwrap_or(time)));
        Some((time, live))
    }

    fn compare(&mut self, cycle: Measured) {
        use Measured::{Concurrent, InPause};
        if let (Some(Concurrent(beside)), InPause(inside)) | (Some(InPause(inside)), Concurrent(beside)) =
            (self.last_cycle.replace(cycle), cycle)
        {
            // Beside the mutators, marking also loses its caches and has their logs to read.
            let most = (2 * self.cores).div_ceil(self.markers).max(1) as f64;
            self.speed_up.sample((beside / inside).max(1.0).min(most));
        }
    }

    pub fn note_full(&mut self, occupied: usize) {
        (self.settled, self.tiny_holes, self.live, self.running) = (occupied, 0, occupied, None);
        self.is_put_off = false;
    }

    /// How long the mutators should take to add `growth` to the old generation, so that the `free` regions and the `holes`
    /// last until the cycle frees more.
    fn time_for(&mut self, growth: f64, free: usize, holes: Supply, now: Instant) -> Option<f64> {
        let spare = self.spare(free, holes);
        let running = self.running.as_mut().filter(|running| running.is_concurrent)?;
        let elapsed = running.effort(now);
        if running.has_withdrawn && holes[0] >= self.region {
            running.relieved_after.get_or_insert(elapsed);
            return None;
        }
        let cost =
            if running.has_marked || running.relieved_after.is_some() { self.cycle_cost } else { self.relief_cost };
        let left = cost.padded(1.0) * running.work - elapsed.as_secs_f64();
        // A cycle that is overdue is assumed to have some way to go yet.
        Some(left.max((now - running.started).as_secs_f64() / 4.0) * growth / (spare as f64 + growth).max(1.0))
    }

    /// How long they should wait for having done that, and how long it should take them in all.
    pub fn delay_for(&mut self, growth: f64, free: usize, holes: Supply, now: Instant) -> Option<(Duration, f64)> {
        let due = self.time_for(growth, free, holes, now)?;
        let paced_until = &mut self.running.as_mut()?.paced_until;
        let lead = (*paced_until + Duration::from_secs_f64(due)).saturating_duration_since(now);
        // The cycle goes faster while they help.
        let delay = lead.mul_f64(self.markers as f64 / self.cores.clamp(self.markers, self.markers + 1) as f64);
        let delay = Some(delay.min(self.goal / 4)).filter(|&delay| delay >= WORTH_ASSISTING.min(self.goal / 8));
        *paced_until = now + delay.unwrap_or(lead);
        Some((delay?, due))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;
    const HEAP: usize = 1024 * MIB;

    /// One that has seen a cycle over 100 MiB, if it is given the time of that.
    fn trigger(cycle_millis: Option<u64>) -> Trigger {
        let mut trigger = Trigger::new(&Options::from_flags("-XX:MaxGCPauseMillis=10"), HEAP, MIB);
        if let Some(millis) = cycle_millis {
            trigger.note_start(beside(0), true, false);
            trigger.note_cycle_end(100 * MIB, 100 * MIB, Some(Duration::from_millis(millis)));
        }
        trigger
    }

    /// A heap with 100 MiB alive, and with short holes.
    fn beside(holes: usize) -> HeapState {
        let (mut supply, old) = (Supply::default(), 100 * MIB + holes);
        supply[0] = holes;
        HeapState { old, supply, available: HEAP - old, ..Default::default() }
    }

    fn threshold(trigger: &mut Trigger, holes: usize) -> usize {
        100 + trigger.plan(beside(holes), HEAP, 1e9, 0) / MIB
    }

    #[test]
    fn marking_starts_at_the_given_occupancy_and_then_as_late_as_its_cost_allows() {
        assert_eq!(threshold(&mut trigger(None), 0), 460);
        assert!(threshold(&mut trigger(Some(1)), 0) > 950);
        assert!(threshold(&mut trigger(Some(500)), 0) < 300);
    }

    #[test]
    fn holes_count_as_room_unless_the_objects_do_not_fit_them() {
        let mut trigger = trigger(Some(1));
        assert!(threshold(&mut trigger, 800 * MIB) > 950);
        trigger.note_growth(MIB, beside(800 * MIB), HeapState { old: 901 * MIB, ..beside(800 * MIB) });
        assert!(threshold(&mut trigger, 800 * MIB) < 250);
    }

    #[test]
    #[cfg_attr(target_arch = "wasm32", ignore = "it needs threads")]
    fn a_cycle_runs_inside_a_pause_only_within_the_goal_and_if_the_mutators_would_lose_more_beside_it() {
        let prefers_pause = |goal: u64, threads, rate| {
            let flags = format!("-XX:MaxGCPauseMillis={goal} -XX:ParallelGCThreads=4 -XX:ConcGCThreads=1");
            let mut trigger = Trigger::new(&Options::from_flags(&flags), HEAP, MIB);
            for _ in 0..2 {
                trigger.note_start(HeapState { old: HEAP, ..beside(0) }, true, false);
                trigger.note_cycle_end(HEAP / 2, HEAP / 2, Some(Duration::from_millis(200)));
            }
            trigger.prefers_pause(HeapState { threads, ..beside(0) }, HEAP, rate)
        };
        assert!(prefers_pause(200, 4, 1e8) && prefers_pause(200, 1, 2e10));
        assert!(!prefers_pause(200, 1, 1e8) && !prefers_pause(50, 4, 5e9));
    }

    #[test]
    #[cfg_attr(target_arch = "wasm32", ignore = "it needs threads")]
    fn a_cycle_that_was_put_off_for_a_pause_gets_one_and_the_next_is_judged_anew_by_what_both_kinds_cost() {
        let flags = "-XX:MaxGCPauseMillis=200 -XX:ParallelGCThreads=4 -XX:ConcGCThreads=1";
        let mut trigger = Trigger::new(&Options::from_flags(flags), HEAP, MIB);
        let full = HeapState { old: HEAP, ..beside(0) };
        for _ in 0..2 {
            trigger.note_start(full, true, false);
            trigger.note_cycle_end(HEAP / 2, HEAP / 2, Some(Duration::from_millis(200)));
        }
        let is_in_pause = |trigger: &mut Trigger, rate| {
            trigger.plan(beside(0), HEAP, rate, 0);
            trigger.is_put_off()
        };
        assert_eq!([1e8, 2e10, 1e8].map(|rate| is_in_pause(&mut trigger, rate)), [false, true, true]);
        trigger.note_start(full, false, false);
        assert!(!is_in_pause(&mut trigger, 1e8));
        trigger.last_cycle = Some(Measured::Concurrent(6.0));
        trigger.compare(Measured::InPause(1.0));
        assert_eq!(trigger.speed_up.mean(), 6.0);
    }

    #[test]
    fn a_cycle_without_a_thread_is_put_off_for_one_pause_if_it_fits_and_for_the_tiny_holes_in_any_case() {
        let plan = |cycle_millis, tiny_holes| {
            let mut trigger = trigger(Some(cycle_millis));
            (trigger.goal, trigger.cores, trigger.speed_up) = (Duration::from_millis(2000), 2, Average::new(1.0, 0.5));
            let now = HeapState { old: HEAP - 40 * MIB, available: 40 * MIB, tiny_holes, ..beside(0) };
            (trigger.plan(HeapState { has_timed_steps: true, ..now }, HEAP, 1e3, 0) / MIB, trigger.is_put_off())
        };
        for (cycle_millis, fits) in [(80, true), (400, false)] {
            let [(without, _), (with, is_put_off)] = [0, 200 * MIB].map(|tiny_holes| plan(cycle_millis, tiny_holes));
            assert!(with > without + 150 && is_put_off == fits, "{cycle_millis}: {without}, {with}, {is_put_off}");
        }
    }

    #[test]
    fn a_few_old_objects_start_no_cycle_in_a_heap_of_two_regions() {
        let mut trigger = Trigger::new(&Options::default(), 2000 * MIB, 4 * MIB);
        let now = HeapState { old: 4 * MIB, unfilled: 3 * MIB, available: 2000 * MIB, ..Default::default() };
        assert_eq!(trigger.plan(now, 8 * MIB, 1e9, 0), 3 * MIB);
    }

    #[test]
    fn mutators_wait_only_when_the_cycle_would_be_too_late_and_never_for_long() {
        let delay = |spare| {
            let mut trigger = trigger(Some(100));
            (trigger.markers, trigger.cores) = (1, 2);
            trigger.note_start(beside(0), true, false);
            let started = trigger.running.as_ref().unwrap().started;
            trigger
                .delay_for(MIB as f64, spare, Supply::default(), started + Duration::from_millis(1))
                .map(|(delay, _)| delay)
        };
        assert_eq!(delay(500 * MIB), None);
        assert!(delay(55 * MIB).is_some_and(|delay| delay < Duration::from_micros(2500)));
        assert_eq!(delay(0), Some(Duration::from_micros(2500)));
    }
}
