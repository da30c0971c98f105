//! When to give memory back. It sees only measurements, on a clock that its caller keeps.
//!
//! A heap is resized when its old generation is collected, and that happens when the old generation is full. After a
//! phase has ended, it may never be full again. So, like V8's memory reducer, this watches the heap a *period* at a
//! time. It leaves alone one that is growing or collecting by itself, and takes any other through three tasks:
//!
//! 1. **Look.** A young pause *surveys* the heap: it counts what is alive, and gives up after a small share of the time
//!    since the last survey. That is cheap exactly when a collection would gain most.
//! 2. **Collect** the old generation, if the survey has shown that much of it is dead. If the survey gave up, that is
//!    a matter of suspicion. One ground for it is that the heap has just stopped growing, though that is not enough to
//!    stop a busy program. The other is that it has waited many times as long as the collection would take: longer if
//!    it is busy, and longer after each time that it was in vain.
//! 3. **Release** the free memory that the program has not been using, or all of it if the program is quiet.

use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A heap that has allocated less than this since it last gave everything back is not worth watching. A higher bar
/// leaves more memory unreturned; a lower one wakes the timer for tiny heaps.
pub(super) const WORTH_MONITORING: usize = 512 * KIB;
/// Nor is one whose objects take less than this, once it has.
const WORTH_MONITORING_AT_REST: usize = MIB;
/// A program that allocates less than this in a period is quiet. A higher bar takes pages from programs that still use
/// them; a lower one lets a trickle keep them all.
const QUIET: u64 = MIB as u64;
/// One that allocates more bytes than this in a second is busy. A higher bar interrupts more programs at work; a lower
/// one leaves more garbage waiting.
const BUSY: f64 = (256 * MIB) as f64;

/// Surveys take one part in this many of the time. Longer ones cost the program more; shorter ones give up more often.
const SURVEY_SHARE: u32 = 200;
/// Looks that find nothing come ever less often, down to one in this many periods. It trades the cost of looking
/// against how long dead data goes unnoticed.
const MOST_PERIODS: u32 = 8;
/// The wait for a collection on suspicion doubles at most this often. It trades collections in vain against the same
/// delay.
const MOST_DOUBLINGS: u32 = 6;

/// The heap at one moment. Sizes are in bytes.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Reading {
    /// The time that costs are a share of.
    pub now: Duration,
    /// The same, but running ahead while the program allocates very fast. Periods go by this.
    pub progress: Duration,
    /// Since the heap was created.
    pub allocated: u64,
    /// What has survived a pause or was born old, and what objects own outside the heap.
    pub held: usize,
    pub external: usize,
    pub committed: usize,
    /// Whether anything may have died since the last reading.
    pub has_run: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Pace {
    Quiet,
    Light,
    Busy,
}

impl Pace {
    /// How many times its cost to wait before a collection on suspicion. Here and in the gains below, higher figures
    /// keep garbage for longer, and lower ones collect more often.
    fn patience(self) -> u32 {
        match self {
            Self::Quiet => 8,
            Self::Light => 32,
            Self::Busy => 256,
        }
    }

    fn worthwhile_gain(self, live: usize) -> usize {
        self.least_gain().max(live / if self == Self::Quiet { 8 } else { 4 })
    }

    /// The fewest dead bytes that are ever worth a collection.
    fn least_gain(self) -> usize {
        if self == Self::Quiet { 256 * KIB } else { 4 * MIB }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Task {
    Look,
    /// With what the survey found alive, if it got to the end.
    Collect {
        live: Option<usize>,
    },
    /// The collector is at it, concurrently.
    AwaitCollection {
        live: Option<usize>,
    },

    Release,
}

pub(super) struct Reducer {
    period: Duration,
    /// The bytes that stay committed whatever happens.
    floor: usize,
    /// Whether the old generation can be collected while the program runs.
    is_concurrent: bool,
    task: Option<Task>,
    latest: Reading,

    /// The reading that this period began with, and the pace of the one before.
    start: Reading,
    pace: Pace,
    /// Whether this period has seen a pause, and a collection of the old generation.
    has_paused: bool,
    has_collected: bool,
    /// Whether the period before had no pause.
    lacks_pauses: bool,
    /// How much the heap grew in the period before, and in any one since it was last reduced.
    growth: usize,
    fastest_growth: usize,
    /// The most memory that the program needed in the period before, and in this one.
    peaks: [usize; 2],

    last_look: Reading,
    periods_between_looks: u32,
    /// When it was last known what is alive, and whether the program has run since.
    known_at: Duration,
    is_stale: bool,
    /// What was held after the last collection that was not for want of room, and after the last of any kind.
    reduced: usize,
    collected: usize,
    /// What is held without being found by a survey: external bytes, and waste that a collection leaves.
    overhead: usize,
    /// Collections on suspicion that were in vain, in a row.
    in_vain: u32,
    /// The count of allocated bytes when everything was last given back.
    released_at: u64,
    /// Whether dead objects were still waiting for their drops then.
    has_dropped: bool,
}

impl Reducer {
    pub fn new(period: Duration, floor: usize, is_concurrent: bool) -> Self {
        Self {
            period,
            floor,
            is_concurrent,
            task: None,
            latest: Reading::default(),
            start: Reading::default(),
            pace: Pace::Busy,
            has_paused: false,
            has_collected: false,
            lacks_pauses: false,
            growth: 0,
            fastest_growth: 0,
            peaks: [0; 2],
            last_look: Reading::default(),
            periods_between_looks: 1,
            known_at: Duration::ZERO,
            is_stale: false,
            reduced: 0,
            collected: 0,
            overhead: 0,
            in_vain: 0,
            released_at: 0,
            has_dropped: false,
        }
    }

    pub fn period(&self) -> Duration {
        self.period
    }

    pub fn task(&self) -> Option<Task> {
        self.task
    }

    /// Whether the task is worth a pause of its own, rather than a share of the next one.
    pub fn wants_pause(&self) -> bool {
        match (self.task, self.pace) {
            (None, _) => false,
            (Some(Task::Collect { .. }), _) | (_, Pace::Quiet) | (Some(Task::AwaitCollection { .. }), Pace::Light) => {
                true
            }
            (_, Pace::Light) => self.lacks_pauses,
            (_, Pace::Busy) => false,
        }
    }

    /// How long it can do without a reading; `None` for as long as the program allocates next to nothing.
    pub fn next_reading(&self) -> Option<Duration> {
        if self.task.is_some() || self.is_unsettled() {
            Some(self.period)
        } else {
            // Its data can die without any allocation, and even without any mutator.
            let periods = if self.is_stale { 1 } else { MOST_PERIODS / 2 };
            (self.latest.held > self.floor.max(WORTH_MONITORING_AT_REST)).then(|| self.period * periods)
        }
    }

    /// The bytes that have been allocated since everything was last given back.
    pub fn touched(&self) -> usize {
        usize::try_from(self.latest.allocated - self.released_at).unwrap_or(usize::MAX)
    }

    /// Whether a quiet period would give memory back.
    pub fn is_unsettled(&self) -> bool {
        let has_touched = self.has_dropped || self.touched() >= WORTH_MONITORING.max(self.latest.held / 16);
        has_touched && self.latest.committed > self.floor || self.has_grown()
    }

    fn has_grown(&self) -> bool {
        self.latest.held > self.floor.max(self.reduced + (self.reduced / 8).max(WORTH_MONITORING))
    }

    /// Whether it has grown, and not at a steady rate that will bring a collection on by itself.
    fn has_stopped_growing(&self) -> bool {
        let growth = self.growth + self.latest.held.saturating_sub(self.start.held);
        self.has_grown() && (self.pace == Pace::Quiet || growth < self.fastest_growth / 16)
    }

    /// Takes a reading, and with it perhaps the end of a period.
    pub fn read(&mut self, reading: Reading) {
        self.latest = reading;
        self.is_stale |= reading.has_run;
        let (elapsed, allocated) = (reading.now - self.start.now, reading.allocated - self.start.allocated);
        if reading.progress - self.start.progress >= self.period {
            self.end_period(match allocated {
                ..QUIET => Pace::Quiet,
                _ if allocated as f64 > BUSY * elapsed.as_secs_f64() => Pace::Busy,
                _ => Pace::Light,
            });
        }
    }

    /// The host says that the program will be quiet for a period or more.
    pub fn expect_quiet(&mut self) {
        self.end_period(Pace::Quiet);
    }

    fn end_period(&mut self, pace: Pace) {
        let (now, start) = (self.latest, std::mem::replace(&mut self.start, self.latest));
        self.growth = now.held.saturating_sub(start.held);
        self.fastest_growth = self.fastest_growth.max(self.growth);
        let is_in_flux = std::mem::take(&mut self.has_collected) || self.growth > start.held / 16;
        (self.pace, self.lacks_pauses) = (pace, !std::mem::take(&mut self.has_paused));
        self.peaks = [self.peaks[1].max(if self.lacks_pauses { self.peaks[0] } else { 0 }), 0];
        if is_in_flux {
            self.periods_between_looks = 1;
        }
        let is_time = now.progress - self.last_look.progress >= self.period * self.periods_between_looks;
        let wants_look = if pace == Pace::Quiet {
            self.is_unsettled() || self.may_hide_garbage() && (is_time || self.is_overdue())
        } else {
            !is_in_flux
                && (is_time || self.has_stopped_growing())
                && (self.may_hide_garbage() || now.committed > (self.working_set() / 4).saturating_mul(5))
        };
        self.task = self.task.or(wants_look.then_some(Task::Look));
    }

    fn may_hide_garbage(&self) -> bool {
        self.is_stale && self.latest.held > self.floor.saturating_add(self.pace.least_gain())
    }

    /// Whether the heap has waited long enough for a collection on suspicion.
    fn is_overdue(&self) -> bool {
        let cost = Duration::from_nanos((self.latest.held - self.latest.external) as u64);
        let wait = (cost * self.pace_of_collection().patience()).max(self.period * MOST_PERIODS) * (1 << self.in_vain);
        self.latest.now - self.known_at >= wait
    }

    fn is_suspicious(&self) -> bool {
        self.may_hide_garbage()
            && (self.is_overdue() || self.pace_of_collection() != Pace::Busy && self.has_stopped_growing())
    }

    /// How much the program would mind a collection.
    fn pace_of_collection(&self) -> Pace {
        if self.is_concurrent && self.pace == Pace::Busy { Pace::Light } else { self.pace }
    }

    /// The committed bytes that the program can be expected to go on using. A wider margin keeps idle memory; a
    /// narrower one costs page faults.
    fn working_set(&self) -> usize {
        let peak = self.peaks[0].max(self.peaks[1]);
        self.floor.max(if self.pace == Pace::Quiet { 0 } else { peak.saturating_add(peak / 8 + 16 * MIB) })
    }

    /// Learns from a pause before which, or after which, the program needed `bytes`. The reading has been taken.
    pub fn note_pause(&mut self, bytes: usize, is_own: bool) {
        self.peaks[1] = self.peaks[1].max(bytes);
        self.has_paused |= !is_own;
    }

    /// How long this pause's survey may take, if the pause has time; `None` if no survey is needed.
    pub fn survey_time(&self) -> Option<Duration> {
        let waited = (self.latest.now - self.last_look.now).min(self.period * MOST_PERIODS);
        // Growing has cost more than any survey can.
        let time = if self.has_stopped_growing() || self.is_overdue() { Duration::MAX } else { waited / SURVEY_SHARE };
        self.may_hide_garbage().then_some(time)
    }

    /// Ends the look. `live` is what the survey found, if there was one and it got to the end.
    pub fn note_look(&mut self, live: Option<usize>, is_collecting: bool) {
        // A survey does not tell whether the owners of external bytes are alive.
        let is_blind = live.is_none() || self.latest.external > self.pace.least_gain();
        let is_mostly_dead =
            |live| self.latest.held.saturating_sub(live + self.overhead) >= self.pace.worthwhile_gain(live);
        let is_worth_collecting = live.is_some_and(is_mostly_dead) || is_blind && self.is_suspicious();
        if !is_blind {
            (self.known_at, self.is_stale) = (self.latest.now, false);
        }
        self.last_look = self.latest;
        self.periods_between_looks = (2 * self.periods_between_looks).min(MOST_PERIODS);
        if !is_worth_collecting && self.has_stopped_growing() {
            self.note_reduction();
        }
        self.task = Some(if is_worth_collecting {
            Task::Collect { live }
        } else if is_collecting && self.pace == Pace::Quiet {
            // The program will not bring on the pauses that it needs.
            Task::AwaitCollection { live: None }
        } else {
            Task::Release
        });
    }

    /// About how long a full collection would take. Too high an estimate passes up one that had time; too low breaks
    /// the goal.
    pub fn full_collection_time(&self, live: Option<usize>) -> Duration {
        let objects = self.latest.held - self.latest.external;
        Duration::from_nanos(4 * live.unwrap_or(objects) as u64 + objects as u64 / 2)
    }

    /// The collector has been asked to collect the old generation concurrently.
    pub fn note_collection_start(&mut self, live: Option<usize>) {
        (self.task, self.is_stale) = (Some(Task::AwaitCollection { live }), false);
    }

    /// The old generation has been collected, by a full collection if `is_exact`. The reading has been taken.
    pub fn note_collection(&mut self, is_exact: bool) {
        let Reading { now, held, external, .. } = self.latest;
        let before = std::mem::replace(&mut self.collected, held);
        if held.abs_diff(before) > before / 4 {
            (self.in_vain, self.periods_between_looks) = (0, 1);
        }
        (self.known_at, self.overhead) = (now, external);
        self.is_stale &= !is_exact;
        // A concurrent collection that was under way already may have begun before anything died.
        if let (Some(Task::Collect { live }), true) | (Some(Task::AwaitCollection { live }), _) = (self.task, is_exact)
        {
            self.overhead = live.map_or(external, |live| held.saturating_sub(live));
            if held > self.last_look.held / 4 * 3 {
                self.in_vain = (self.in_vain + 1).min(MOST_DOUBLINGS);
            }
            // The peaks were those of a heap that is gone.
            self.peaks = [0; 2];
            self.note_reduction();
            self.task = Some(Task::Release);
        } else {
            self.has_collected = true;
        }
    }

    /// What is held now is as little as looking or collecting will make it.
    pub fn note_reduction(&mut self) {
        (self.reduced, self.last_look, self.fastest_growth) = (self.latest.held, self.latest, 0);
    }

    /// The committed bytes that this pause should come down to, if any. It has been noted.
    pub fn release_target(&self) -> Option<usize> {
        (self.task == Some(Task::Release)).then(|| self.working_set())
    }

    /// Memory has been given back, down to `keep` bytes or as near as can be.
    pub fn note_release(&mut self, keep: usize) {
        if keep <= self.floor {
            (self.released_at, self.has_dropped) = (self.latest.allocated, false);
        }
        self.task = self.task.filter(|&task| task != Task::Release);
    }

    /// Drops are about to run, or have run, and so a collection may free more.
    pub fn note_drops(&mut self) {
        (self.has_dropped, self.is_stale) = (true, true);
        self.overhead = self.overhead.min(self.latest.external);
    }

    /// The heap is a forked child's. A collection would cost it the pages that it shares, so only proof will do.
    pub fn note_fork(&mut self, reading: Reading) {
        (self.reduced, self.known_at, self.in_vain) = (reading.held, reading.now, MOST_DOUBLINGS);
        self.task = self.task.filter(|task| *task != Task::Collect { live: None });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const EDEN: usize = 8 * MIB;

    /// A heap whose surveys count a byte in a nanosecond.
    struct Model {
        reducer: Reducer,
        heap: Reading,
        live: usize,
        surveying: Duration,
        collections: u32,
    }

    impl Model {
        /// One that has just taken two seconds to grow.
        fn grown_to(live: usize) -> Self {
            Self::with_collector(live, false)
        }

        fn with_collector(live: usize, is_concurrent: bool) -> Self {
            let reducer = Reducer::new(SECOND, 0, is_concurrent);
            let mut model = Self { reducer, heap: Reading::default(), live, surveying: Duration::ZERO, collections: 0 };
            for half in 1..=2 {
                (model.heap.held, model.heap.committed) = (live / 2 * half, live * half);
                model.run(1, Some(live / 2));
            }
            model
        }

        /// Allocates `rate` bytes in each second; with `None`, no mutator runs.
        fn run(&mut self, seconds: u32, rate: Option<usize>) {
            for _ in 0..seconds {
                self.heap.now += SECOND;
                self.heap.progress = self.heap.now;
                self.heap.allocated += rate.unwrap_or(0) as u64;
                self.reducer.read(Reading { has_run: rate.is_some(), ..self.heap });
                if rate >= Some(EDEN) {
                    self.pause(false);
                }
                while self.reducer.wants_pause() {
                    self.pause(true);
                }
            }
        }

        fn pause(&mut self, is_own: bool) {
            let Self { reducer, heap, live, .. } = self;
            if is_own && matches!(reducer.task(), Some(Task::Collect { .. })) {
                (heap.held, self.collections) = (*live, self.collections + 1);
                reducer.read(*heap);
                reducer.note_collection(true);
            }
            reducer.note_pause(heap.held + EDEN, is_own);
            if reducer.task() == Some(Task::Look) {
                let (time, needed) = (reducer.survey_time(), Duration::from_nanos(*live as u64));
                let time = time.map(|time| time.min(SECOND / 10));
                self.surveying += time.unwrap_or_default().min(needed);
                reducer.note_look((time >= Some(needed)).then_some(*live), false);
            }
            if let Some(keep) = reducer.release_target() {
                heap.committed = heap.committed.min(keep).max(heap.held);
                reducer.note_release(keep);
            }
        }

        fn seconds_to_shrink(&mut self, live: usize, rate: Option<usize>) -> u32 {
            self.live = live;
            self.reducer.read(Reading { has_run: true, ..self.heap });
            let has_shrunk = |_: &u32| {
                self.run(1, rate);
                self.heap.committed <= live / 8 * 9 + 32 * MIB
            };
            (1..10_000).find(has_shrunk).unwrap()
        }
    }

    const RATES: [Option<usize>; 4] = [None, Some(0), Some(100 * MIB), Some(2048 * MIB)];

    #[test]
    fn the_end_of_a_phase_is_seen_in_a_period_at_any_pace() {
        assert_eq!(RATES.map(|rate| Model::grown_to(450 * MIB).seconds_to_shrink(20 * MIB, rate)), [1; 4]);
    }

    #[test]
    fn data_that_dies_after_an_hour_is_seen_within_eight_periods() {
        for rate in RATES {
            let mut model = Model::grown_to(450 * MIB);
            model.run(3600, rate);
            assert!(model.seconds_to_shrink(20 * MIB, rate) <= 8, "at {rate:?}");
        }
    }

    #[test]
    fn too_much_to_survey_is_collected_on_suspicion_and_later_the_busier_the_program() {
        let seconds = RATES.map(|rate| Model::grown_to(450 * MIB).seconds_to_shrink(200 * MIB, rate));
        assert!(seconds[..3] == [1; 3] && (100..130).contains(&seconds[3]), "{seconds:?}");
        assert_eq!(Model::with_collector(450 * MIB, true).seconds_to_shrink(200 * MIB, RATES[3]), 1);
    }

    #[test]
    fn a_busy_heap_whose_data_lives_pays_half_a_percent_and_gives_back_what_it_does_not_use() {
        for (live, most_collections) in [(MIB, 0), (80 * MIB, 0), (450 * MIB, 5)] {
            let mut model = Model::grown_to(live);
            model.run(60, Some(2048 * MIB));
            assert!(model.collections == 0 && model.heap.committed <= live / 8 * 9 + 32 * MIB);
            model.run(3540, Some(2048 * MIB));
            assert!(model.collections <= most_collections && model.surveying < 3600 * SECOND / 120);
        }
    }

    #[test]
    fn a_heap_that_grows_or_collects_by_itself_is_left_alone() {
        let mut model = Model::grown_to(100 * MIB);
        for second in 0..100 {
            model.heap.held = if second % 10 == 9 { 100 * MIB } else { model.heap.held + 20 * MIB };
            if second % 10 == 9 {
                model.reducer.note_collection(true);
            }
            model.run(1, Some(100 * MIB));
        }
        assert_eq!((model.collections, model.surveying, model.heap.committed), (0, Duration::ZERO, 200 * MIB));
    }

    #[test]
    fn slow_steady_promotion_brings_no_collection_forward_under_a_busy_program() {
        let mut model = Model::with_collector(450 * MIB, true);
        model.run(1, Some(2048 * MIB));
        let before = model.collections;
        for _ in 0..25 {
            model.heap.held += 10 * MIB;
            model.run(1, Some(2048 * MIB));
        }
        assert_eq!(model.collections, before);
    }

    #[test]
    fn a_quiet_program_that_wakes_often_is_seldom_surveyed() {
        let mut model = Model::grown_to(30 * MIB);
        model.run(800, Some(0));
        assert!(model.collections == 0 && model.surveying < 800 * SECOND / 200, "{:?}", model.surveying);
    }

    #[test]
    fn a_parked_heap_is_collected_once_and_a_small_one_is_then_forgotten() {
        let mut model = Model::grown_to(450 * MIB);
        model.run(3600, None);
        assert_eq!((model.collections, model.reducer.next_reading()), (1, Some(4 * SECOND)));
        model.seconds_to_shrink(96 * KIB, None);
        assert_eq!((model.collections, model.reducer.next_reading()), (2, None));
    }

    #[test]
    fn a_forked_child_collects_only_what_it_knows_to_be_dead() {
        let mut model = Model::grown_to(450 * MIB);
        model.reducer.note_fork(model.heap);
        model.run(200, Some(0));
        assert_eq!(model.collections, 0);
        assert!(model.seconds_to_shrink(MIB, None) <= 8);
    }
}
