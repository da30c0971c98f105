//! What the programs over every API share: their size, their threads, and their phases.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use fastrand::Rng;

use crate::mood::Mood;
use crate::tally::{Happening, Tally};

/// There are no threads there, and no page can be protected.
pub const IS_WASM: bool = cfg!(target_arch = "wasm32");

/// A round ends after this many steps or pauses, whichever comes first.
const STEPS: u64 = 120_000;
const PAUSES: u64 = 600;
const PHASES: u64 = 16;

pub struct Program<'r> {
    pub tally: &'r Tally,
    pub threads: usize,
    /// The heap that it is sized for.
    pub heap: usize,
    /// Whether the heap may run out of memory whatever is alive.
    pub may_refuse_memory: bool,
    /// Whether its pauses must be the same in every run.
    pub is_repeatable: bool,
    /// Whether it has conservative roots, so that any word may keep a dead object alive.
    pub is_conservative: bool,
    /// Whether it runs under `-XX:+CheckRootsAndBarriers`.
    pub is_checked: bool,
    /// Whether it should leave most regions without a pin, so that mixed pauses can take them.
    pub aims_at_mixed: bool,
    pub deadline: Option<Instant>,
}

pub struct Schedule<'r> {
    program: &'r Program<'r>,
    phases: Vec<Phase>,
    has_failed: AtomicBool,
}

pub struct Phase {
    mood: Mood,
    has_run_out: AtomicBool,
}

impl Phase {
    pub fn mood(&self) -> Mood {
        if self.has_run_out.load(Relaxed) { Mood::Churn } else { self.mood }
    }

    pub fn note_shortage(&self) {
        self.has_run_out.store(true, Relaxed);
    }
}

impl<'r> Schedule<'r> {
    pub fn draw(program: &'r Program<'r>, random: &mut Rng) -> Self {
        let phases = (0..PHASES).map(|_| Phase { mood: Mood::draw(random), has_run_out: AtomicBool::new(false) });
        Self { program, phases: phases.collect(), has_failed: AtomicBool::new(false) }
    }

    /// How many phases are over.
    fn progress(&self) -> u64 {
        let tally = self.program.tally;
        (tally.get(Happening::Step) * PHASES / STEPS).max(tally.get(Happening::Pause) * PHASES / PAUSES)
    }

    pub fn phase(&self) -> &Phase {
        &self.phases[self.progress().min(PHASES - 1) as usize]
    }

    #[cfg(unix)]
    pub fn is_half_over(&self) -> bool {
        self.progress() >= PHASES / 2
    }

    pub fn is_over(&self) -> bool {
        self.progress() >= PHASES
            || self.program.deadline.is_some_and(|deadline| Instant::now() >= deadline)
            || self.has_failed.load(Relaxed)
    }

    /// Runs `play` on each of the program's threads, and waits for them.
    pub fn on_each_thread(&self, random: &mut Rng, play: impl Fn(&mut Rng) + Sync) {
        if IS_WASM {
            return play(&mut random.fork());
        }
        thread::scope(|scope| {
            for index in 0..self.program.threads {
                let (mut random, play) = (random.fork(), &play);
                let play = move || {
                    let _alarm = Alarm(&self.has_failed);
                    play(&mut random);
                };
                let thread = thread::Builder::new().name(format!("mutator-{index}"));
                thread.spawn_scoped(scope, play).expect("a thread starts");
            }
        });
    }
}

/// Runs `work` on a new thread, if there can be one, and waits for it. This thread has no active mutator.
pub fn elsewhere<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    if IS_WASM {
        return work();
    }
    thread::scope(|scope| scope.spawn(work).join()).expect("the other thread finds no fault")
}

/// Tells the other threads to stop, if this one panics.
struct Alarm<'a>(&'a AtomicBool);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.0.fetch_or(thread::panicking(), Relaxed);
    }
}
