//! Giving memory back: carrying out the tasks that the `reducer` sets.
//!
//! Looking and releasing ride on the end of whatever pause comes next, so a busy heap gets no pause for them. When a
//! task needs a pause of its own, the first of these runs it:
//!
//! - a mutator to which the host has given idle time;
//! - a mutator at its next safepoint, if any is active;
//! - the `timer`'s thread, as a mutator of its own. Listeners and root callbacks then run on that thread. Drops run on
//!   another, which lives for as long as they take, so that one that blocks holds up no other heap.
//!
//! Nobody needs such a pause, so it gives up at once, and silently, on a thread that does not stop.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::Runtime;
use super::reducer::{Reading, Reducer, Task, WORTH_MONITORING};
use super::survey::survey;
use super::timer::{self, HeapPointer};
use crate::collect::{Collection, CycleChange, OldCollection, PausePlan, Phase};
use crate::events::{Cause, PauseKind, Usage};
use crate::mutator::Active;
use crate::options::Options;
use crate::os::{self, Instant};
use crate::sync::lock;

/// Periods pass at least as fast as if allocating this many bytes took a nanosecond. More leaves a fast program's
/// garbage for longer; fewer look at its heap more often.
const BYTES_PER_NANOSECOND: u64 = 2;
/// The longest that such a pause waits for the other threads, and the time between the steps of a task. Longer stalls
/// the threads that have stopped; shorter gives up, and wakes the timer, more often.
const STEP: Duration = Duration::from_millis(20);
/// How often a thread that has time to spare looks whether another has finished. It trades wake-ups against idle time
/// lost.
const NAP: Duration = Duration::from_micros(500);
/// A survey gets at least this long, however little the pause has left. More overshoots a short goal; less lets fewer
/// surveys finish.
const LEAST_SURVEY: Duration = Duration::from_micros(200);
/// The bytes that are given back between two looks at the clock. More overshoots the deadline; less makes more system
/// calls.
const RELEASE_STEP: usize = 2 << 20;
/// Mutators that do not poll are reminded this often at the pace of steps, and then once in a period. It trades the
/// timer's wake-ups against a prompt release.
const MOST_REMINDERS: u32 = 10;
/// The requested collections in one period that give memory back. A program that asks for more is using it. More costs
/// such a program page faults; fewer keep memory that was meant to go.
const RELEASING_REQUESTS: u32 = 4;

/// One heap's part in all this.
pub(super) struct Monitor {
    state: Mutex<State>,
    /// Whether anything may have died since the last reading.
    has_run: AtomicBool,
    /// Whether the next safepoint should take a step.
    is_due: AtomicBool,
    /// Whether the timer should be ticking, and the bytes that have been allocated while no tick was scheduled.
    wants_timer: AtomicBool,
    unmonitored: AtomicUsize,
    /// One more than the fork generation in which a tick is scheduled; 0 for none.
    scheduled_in: AtomicU64,
    was_ever_scheduled: AtomicBool,
    dropper: Mutex<Dropper>,
}

struct State {
    reducer: Reducer,
    /// The two clocks of a reading, and the real time and the count of allocation that they have caught up with.
    now: Duration,
    progress: Duration,
    read_at: Instant,
    allocated: u64,
    fork_generation: u64,
    /// While a mutator uses idle time, when that ends.
    offer: Option<Instant>,
    /// Whether marking has ended, and the old generation's collection has yet to.
    has_marked: bool,
    /// Whether the last collection of the old generation had to keep dead objects for their drops.
    awaits_drops: bool,
    /// After a stop has failed, when to try again.
    blocked_until: Duration,
    /// The ticks in a row at which active mutators had not taken the step that was due.
    ignored_ticks: u32,
    /// When a run of requested collections began, and their number.
    requests: (Duration, u32),
}

/// The thread that runs the drops of the timer's pauses.
#[derive(Default)]
struct Dropper {
    thread: Option<os::Thread>,
    is_forbidden: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    Taken,
    /// The collector is at work on another thread.
    Awaited,
    /// There is nothing to do, or nothing that can be done now.
    None,
}

impl Monitor {
    pub fn new(options: &Options, is_concurrent: bool) -> Self {
        let state = State {
            reducer: Reducer::new(
                options.uncommit_delay.unwrap_or(Options::UNCOMMIT_DELAY),
                options.kept_heap,
                is_concurrent,
            ),
            now: Duration::ZERO,
            progress: Duration::ZERO,
            read_at: Instant::now(),
            allocated: 0,
            fork_generation: os::fork_generation(),
            offer: None,
            has_marked: false,
            awaits_drops: false,
            blocked_until: Duration::ZERO,
            ignored_ticks: 0,
            requests: (Duration::ZERO, 0),
        };
        Self {
            state: Mutex::new(state),
            has_run: AtomicBool::new(false),
            is_due: AtomicBool::new(false),
            wants_timer: AtomicBool::new(false),
            unmonitored: AtomicUsize::new(0),
            scheduled_in: AtomicU64::new(0),
            was_ever_scheduled: AtomicBool::new(false),
            dropper: Mutex::default(),
        }
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.is_due.load(Relaxed)
    }
}

/// What the mutators tell the monitor.
impl Runtime {
    fn gives_back_unasked(&self) -> bool {
        self.world.options.uncommit_delay.is_some() && self.world.options.kept_heap < self.world.max_heap()
    }

    /// Notes that objects may die. The caller has a handle to the heap.
    #[inline]
    pub fn note_activity(&self) {
        let monitor = &self.monitor;
        if !monitor.has_run.load(Relaxed) {
            monitor.has_run.store(true, Relaxed);
        }
        if os::HAS_THREADS
            && monitor.wants_timer.load(Relaxed)
            && monitor.scheduled_in.load(Relaxed) != os::fork_generation() + 1
        {
            self.schedule_tick();
        }
    }

    /// Counts memory that has been handed out, until there is enough for the timer to look after.
    #[inline]
    pub(super) fn note_growth(&self, bytes: usize) {
        let monitor = &self.monitor;
        if os::HAS_THREADS
            && monitor.scheduled_in.load(Relaxed) != os::fork_generation() + 1
            && self.gives_back_unasked()
            && !self.world.options.deterministic
            && monitor.unmonitored.fetch_add(bytes, Relaxed).saturating_add(bytes) >= WORTH_MONITORING
            && !HeapPointer::of(self).is_borrowed_here()
        {
            monitor.wants_timer.store(true, Relaxed);
            self.schedule_tick();
        }
    }

    #[cold]
    fn schedule_tick(&self) {
        let (monitor, generation) = (&self.monitor, os::fork_generation() + 1);
        if let Some(period) = self.world.options.uncommit_delay
            && monitor.scheduled_in.swap(generation, Relaxed) != generation
        {
            monitor.was_ever_scheduled.store(true, Relaxed);
            // SAFETY: only a handle's owner gets here.
            unsafe { timer::schedule(self, period) };
        }
    }

    pub(super) fn was_ever_scheduled(&self) -> bool {
        os::HAS_THREADS && self.monitor.was_ever_scheduled.load(Relaxed)
    }

    /// Brings the clock up to date, and gives the reducer a reading. `usage` is for a pause, which freezes the totals.
    fn take_reading(&self, state: &mut State, usage: Option<Usage>) {
        let (statistics, last_read_at) = (self.statistics(), std::mem::replace(&mut state.read_at, Instant::now()));
        let (usage, allocated) = (usage.unwrap_or(statistics.usage), statistics.allocated.max(state.allocated));
        let modelled = Duration::from_nanos((allocated - state.allocated) / BYTES_PER_NANOSECOND);
        let passed = if self.world.options.deterministic { modelled } else { state.read_at - last_read_at };
        (state.now, state.progress) = (state.now + passed, state.progress + passed.max(modelled));
        state.allocated = allocated;
        let reading = Reading {
            now: state.now,
            progress: state.progress,
            allocated,
            held: usage.used() - usage.eden.used + usage.external,
            external: usage.external,
            committed: self.world.memory.region_table.committed_bytes(),
            has_run: self.monitor.has_run.swap(false, Relaxed),
        };
        if std::mem::replace(&mut state.fork_generation, os::fork_generation()) != state.fork_generation {
            state.reducer.note_fork(reading);
        }
        if state.awaits_drops && self.drops.unfinished().is_none() {
            state.awaits_drops = false;
            state.reducer.note_drops();
        }
        state.reducer.read(reading);
    }
}

/// What rides on a pause.
impl Runtime {
    /// For the end of every pause that has succeeded.
    pub(super) fn reduce_in_pause(&self, collection: &mut Collection<'_>, plan: PausePlan) {
        let (kind, cause) = (collection.report.kind, collection.report.cause);
        let is_request = kind == PauseKind::Full && cause == Cause::Requested;
        let state = &mut *lock(&self.monitor.state);
        if !self.gives_back_unasked() && !is_request && state.offer.is_none() {
            return;
        }
        let usage = self.usage();
        self.take_reading(state, Some(usage));
        state.has_marked |= collection.cycle_change == Some(CycleChange::Ended);
        let is_awaited = state.has_marked || matches!(state.reducer.task(), Some(Task::AwaitCollection { .. }));
        if kind == PauseKind::Full || is_awaited && self.collector().old_collection() == OldCollection::Over {
            (state.has_marked, state.awaits_drops) = (false, self.drops.unfinished().is_some());
            state.reducer.note_collection(kind == PauseKind::Full);
        }
        let needed = (usage.used() + usage.eden.capacity + usage.survivor.capacity).saturating_add(collection.need);
        let before = if cause == Cause::Idle { 0 } else { collection.report.before.used() };
        state.reducer.note_pause(needed.max(before), cause == Cause::Idle);

        let has_found_much = collection.has_judged_old || state.reducer.touched() >= WORTH_MONITORING;
        if plan.empties_eden {
            let is_looking = state.reducer.task() == Some(Task::Look);
            if is_looking {
                self.look(state, collection);
            }
            let is_collecting = matches!(state.reducer.task(), Some(Task::Collect { .. }));
            if is_collecting && (is_looking || cause != Cause::Idle) {
                self.monitor.is_due.store(self.gives_back_unasked(), Relaxed);
            }
            if is_request && state.admits_request() {
                self.release(state, collection, self.world.options.kept_heap, None);
            } else if let Some(keep) = state.reducer.release_target() {
                let has_goal = self.collector().is_concurrent() || state.offer.is_some();
                self.release(state, collection, keep, has_goal.then(|| self.deadline(state, collection.started)));
            }
        }
        if has_found_much && !collection.pending_drops.is_empty() {
            state.reducer.note_drops();
        }
    }

    /// When work that nobody needs should end, in a pause that has `started`.
    fn deadline(&self, state: &State, started: Instant) -> Instant {
        state.offer.unwrap_or_else(|| started + self.world.options.pause_goal.min(Duration::from_secs(60)) / 2)
    }

    fn look(&self, state: &mut State, collection: &mut Collection<'_>) {
        let options = &self.world.options;
        let now = if options.deterministic { collection.started } else { Instant::now() };
        let deadline = self.deadline(state, if self.collector().is_concurrent() { collection.started } else { now });
        let left = deadline.saturating_duration_since(now).max(LEAST_SURVEY);
        let live = state.reducer.survey_time().and_then(|time| {
            let live = survey(collection, time.min(left));
            collection.end_phase(Phase::Survey);
            live
        });
        state.reducer.note_look(live, self.collector().old_collection() != OldCollection::Over);
    }

    /// Gives back free memory until `keep` bytes are committed, or what it can by the deadline.
    fn release(&self, state: &mut State, collection: &mut Collection<'_>, keep: usize, deadline: Option<Instant>) {
        let (world, collector, pause) = (&self.world, self.collector(), collection.pause);
        let deadline = deadline.filter(|_| !world.options.deterministic);
        let step = if deadline.is_some() { RELEASE_STEP.max(world.memory.region_size()) } else { usize::MAX };
        let mut target = world.memory.region_table.committed_bytes();
        while target > keep {
            target = target.saturating_sub(step).max(keep);
            collector.give_back(pause, target);
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                break;
            }
        }
        if target == 0 {
            // SAFETY: eden has just been emptied, and no mutator has a buffer.
            unsafe { world.memory.trim_outside(collector.spaces(pause)) };
        }
        if target <= keep {
            state.reducer.note_release(keep);
        }
        collection.end_phase(Phase::GiveBack);
    }
}

impl State {
    fn admits_request(&mut self) -> bool {
        if self.now - self.requests.0 > self.reducer.period() {
            self.requests = (self.now, 0);
        }
        self.requests.1 = self.requests.1.saturating_add(1);
        self.reducer.note_reduction();
        self.requests.1 <= RELEASING_REQUESTS
    }
}

/// Pauses of its own.
impl Runtime {
    /// For a safepoint.
    pub(super) fn reduce_if_due(&self, active: &mut Active) {
        if self.monitor.is_due() && self.monitor.is_due.swap(false, Relaxed) {
            self.take_step(active, true);
        }
    }

    /// Runs the pause that the task needs next.
    fn take_step(&self, active: &mut Active, may_drop: bool) -> Step {
        let (collector, goal) = (self.collector(), self.world.options.pause_goal);
        let mut state = lock(&self.monitor.state);
        let Some(task) = state.reducer.task() else { return Step::None };
        let limit = state.offer.map_or(goal, |end| end.saturating_duration_since(Instant::now()));
        let is_full = match (task, collector.old_collection()) {
            (Task::Collect { live }, _) if state.reducer.full_collection_time(live) <= limit => true,
            (Task::Collect { .. } | Task::AwaitCollection { .. }, OldCollection::Concurrent) => return Step::Awaited,
            (Task::Collect { live }, OldCollection::Over) if collector.schedule_old_collection() => {
                state.reducer.note_collection_start(live);
                false
            }
            (Task::Collect { .. }, OldCollection::Over) if state.offer.is_some() => return Step::None,
            (Task::Collect { .. }, OldCollection::Over) => true,
            _ => false,
        };
        drop(state);
        let is_for_marking = !is_full && self.world.requested_pause() == Some(Cause::Marking);
        let cause = if is_for_marking { Cause::Marking } else { Cause::Idle };
        if self.pause_if_easy(active, is_full, cause, STEP.min(limit / 2), may_drop) {
            return Step::Taken;
        }
        let state = &mut *lock(&self.monitor.state);
        state.blocked_until = state.now + state.reducer.period();
        Step::None
    }

    /// Uses about `time` for work that would otherwise interrupt the program. Says whether more time would be used.
    pub(super) fn use_idle_time(&self, active: &mut Active, time: Duration) -> bool {
        let time = time.min(Duration::from_secs(24 * 60 * 60));
        let end = Instant::now() + time;
        let mut state = lock(&self.monitor.state);
        // The host need not really wait for as long as it has offered.
        (state.offer, state.now, state.progress) = (Some(end), state.now + time, state.progress + time);
        self.monitor.has_run.store(true, Relaxed);
        self.take_reading(&mut state, None);
        if time >= state.reducer.period() {
            state.reducer.expect_quiet();
        }
        drop(state);

        let (mut step, mut has_used_some) = (Step::Taken, false);
        while step != Step::None && Instant::now() < end {
            step = self.take_step(active, true);
            has_used_some |= step != Step::None;
            if step != Step::None && self.collector().old_collection() != OldCollection::Over {
                active.blocking(|| os::sleep(NAP.min(end.saturating_duration_since(Instant::now()))));
            }
        }
        if step == Step::None && self.has_time_for_young_pause(end) {
            self.pause_if_easy(active, false, Cause::Idle, STEP.min(time / 2), true);
        }
        let state = &mut *lock(&self.monitor.state);
        state.offer = None;
        let would_use_next = match state.reducer.task() {
            None => state.reducer.is_unsettled(),
            // The earlier steps have left it too little of this time.
            Some(Task::Collect { live }) => has_used_some && state.reducer.full_collection_time(live) <= time,
            Some(_) => false,
        };
        !time.is_zero() && (step != Step::None || would_use_next && state.now >= state.blocked_until)
    }

    /// Whether a young pause is near, and would be over by `end`.
    fn has_time_for_young_pause(&self, end: Instant) -> bool {
        let statistics = self.statistics();
        let (eden, young) = (statistics.usage.eden, statistics.young);
        let usual = young.total.div_f64(young.count.max(1) as f64);
        eden.used > eden.capacity / 4 * 3 && Instant::now() + 2 * usual < end
    }
}

/// The library's own threads.
impl Runtime {
    /// Does what is due, and says when to come again.
    pub(super) fn tick(&self) -> Option<Duration> {
        let (world, monitor) = (&self.world, &self.monitor);
        // What is allocated after the reading must be counted by the mutators, in case this tick is the last.
        monitor.scheduled_in.store(0, Relaxed);
        monitor.unmonitored.store(0, Relaxed);
        let is_in_use = AtomicBool::new(false);
        world.safepoints.for_each_running(|_| is_in_use.store(true, Relaxed));
        let step = if is_in_use.into_inner() { self.nudge_mutators() } else { self.stand_in_for_mutators() };

        let state = lock(&monitor.state);
        let next = match (step, state.reducer.task()) {
            (Step::Taken, Some(Task::Collect { live: Some(_) })) => Some(Duration::from_millis(1)),
            (Step::Taken | Step::Awaited, Some(_)) => Some(STEP.min(world.options.pause_goal)),
            _ if self.drops.are_due() => Some(state.reducer.period()),
            _ => state.reducer.next_reading(),
        };
        monitor.wants_timer.store(next.is_some(), Relaxed);
        if next.is_some() {
            monitor.scheduled_in.store(os::fork_generation() + 1, Relaxed);
        } else {
            monitor.unmonitored.fetch_add(state.reducer.touched().min(WORTH_MONITORING), Relaxed);
        }
        next
    }

    fn read_for_timer(&self) -> bool {
        let state = &mut *lock(&self.monitor.state);
        self.take_reading(state, None);
        state.reducer.wants_pause() && state.now >= state.blocked_until && state.offer.is_none()
    }

    fn nudge_mutators(&self) -> Step {
        self.monitor.has_run.store(true, Relaxed);
        if !self.read_for_timer() {
            return Step::None;
        }
        let was_ignored = self.monitor.is_due.swap(true, Relaxed);
        self.world.safepoints.raise_polls();
        let ignored = &mut lock(&self.monitor.state).ignored_ticks;
        *ignored = if was_ignored { ignored.saturating_add(1) } else { 0 };
        if *ignored > MOST_REMINDERS { Step::None } else { Step::Awaited }
    }

    fn stand_in_for_mutators(&self) -> Step {
        let local = self.register();
        // SAFETY: the state is ours until it is unregistered, and the heap outlives the tick.
        let step = unsafe { Active::enter(&local) }.map_or(Step::None, |mut active| {
            if self.admit_orphans(&active) {
                self.monitor.has_run.store(true, Relaxed);
            }
            if !self.read_for_timer() {
                return Step::None;
            }
            self.monitor.is_due.store(false, Relaxed);
            lock(&self.monitor.state).ignored_ticks = 0;
            self.take_step(&mut active, false)
        });
        self.unregister(&local);
        if self.drops.are_due() {
            self.start_dropper();
        }
        step
    }

    /// Starts the thread, unless it is still at work, and gives it a moment, so that many heaps do not have one each.
    fn start_dropper(&self) {
        let (heap, mut dropper) = (HeapPointer::of(self), lock(&self.monitor.dropper));
        if dropper.is_forbidden || dropper.thread.as_ref().is_some_and(|thread| !thread.is_finished()) {
            return;
        }
        // SAFETY: the end of the lease joins this thread.
        let run = move || drop(unsafe { heap.borrow(Runtime::run_waiting_drops) });
        let finished = std::mem::replace(&mut dropper.thread, os::spawn(c"tenure-dropper", run).ok());
        drop(dropper);
        finished.into_iter().for_each(os::Thread::join);
        let started = Instant::now();
        while self.is_dropper_at_work() && started.elapsed() < 5 * STEP {
            os::sleep(NAP.min(started.elapsed()));
        }
        // Until it is joined, a thread keeps its stack.
        let finished = lock(&self.monitor.dropper).thread.take_if(|thread| thread.is_finished());
        finished.into_iter().for_each(os::Thread::join);
    }

    /// Whether the thread is running drops.
    pub(super) fn is_dropper_at_work(&self) -> bool {
        lock(&self.monitor.dropper).thread.as_ref().is_some_and(|thread| !thread.is_finished())
    }

    pub(super) fn join_dropper(&self) {
        let dropper =
            std::mem::replace(&mut *lock(&self.monitor.dropper), Dropper { thread: None, is_forbidden: true });
        dropper.thread.into_iter().for_each(os::Thread::join);
    }
}
