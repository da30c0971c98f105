//! One heap and one program, both chosen by a seed.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tenure::{BuildError, Heap};

use crate::tally::{Happening, Tally};
use crate::threads::Program;
use crate::tokens::Mint;
use crate::watchdog::watch;

const MOST_THREADS: usize = 8;
/// The program is sized for its heap, up to this.
const LARGEST_HEAP: usize = 64 << 20;
/// A program that takes no step for this long has hung.
const PATIENCE: Duration = Duration::from_secs(120);

/// Settings that could contradict each other. A flag of the user's that names one stops the round choosing any.
const SIZES: &[&str] = &["-Xm", "HeapSize", "MaxRAMPercentage", "G1HeapRegionSize"];
const COLLECTOR: &[&str] = &["UseG1GC", "UseParallelGC"];
const WORKERS: &[&str] = &["ParallelGCThreads", "ConcGCThreads"];
const TENURING: &[&str] = &["TenuringThreshold"];
const BUFFERS: &[&str] = &["TLAB"];

/// One heap, and one program on it.
#[derive(Debug)]
pub struct Round {
    seed: u64,
    threads: usize,
    flags: Vec<String>,
    is_repeatable: bool,
}

/// What a round that found no fault came to.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How often each thing happened. Every round lists the same names in the same order.
    pub counts: Vec<(&'static str, u64)>,
    /// A hash of the heap's events, if the round had one thread and one worker and so repeats exactly.
    pub digest: Option<u64>,
}

impl Round {
    /// The round of this seed: G1 for an even one, Parallel for an odd one. The seed chooses every setting that `threads`
    /// and `user_flags` leave open.
    pub fn new(seed: u64, threads: Option<usize>, user_flags: &[String]) -> Self {
        let random = &mut Rng::with_seed(seed);
        let drawn_threads = if random.u8(..3) == 0 { 1 } else { random.usize(1..=MOST_THREADS) };
        let threads = threads.unwrap_or(drawn_threads);
        let is_named = |names: &[&str]| user_flags.iter().any(|flag| names.iter().any(|name| flag.contains(name)));
        let open = draw_flags(random, seed, threads).into_iter().filter(|(names, _)| !is_named(names));
        let mut flags: Vec<String> = open.flat_map(|(_, flags)| flags).chain(user_flags.iter().cloned()).collect();
        let workers = flags.iter().rev().find_map(|flag| flag.strip_prefix("-XX:ParallelGCThreads="));
        let is_repeatable = threads == 1 && workers == Some("1") && !is_named(&["-UseModelledClock"]);
        if is_repeatable {
            flags.push("-XX:+UseModelledClock".into());
        }
        Self { seed, threads, flags, is_repeatable }
    }

    /// How many mutators it runs.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Its heap's flags, the user's included.
    pub fn flags(&self) -> &[String] {
        &self.flags
    }

    /// Runs the program to its end, or to the deadline, and then the final checks.
    ///
    /// # Errors
    /// If the heap cannot be built.
    ///
    /// # Panics
    /// If heap and model differ; and on another thread, if the program hangs. A damaged heap may also crash the process,
    /// so give each round one of its own, with a panic hook that ends it.
    pub fn run(&self, deadline: Option<Instant>) -> Result<Outcome, BuildError> {
        let ring = self.flags.iter().rev().find_map(|flag| flag.strip_prefix("-XX:TaskQueueSize=")?.parse().ok());
        let (tally, mint) = (Arc::new(Tally::new(ring.expect("every round draws one"))), Mint::default());
        let random = Rng::with_seed(!self.seed);
        let listener = Arc::clone(&tally);
        let builder = Heap::builder().flags(&self.flags)?.listener(move |event| listener.record(event));
        #[cfg(feature = "fault-injection")]
        let (probe, may_refuse_memory) = crate::faults::draw(&mut Rng::with_seed(self.seed.rotate_left(32)));
        #[cfg(feature = "fault-injection")]
        let builder = builder.probe(Arc::clone(&probe));
        #[cfg(not(feature = "fault-injection"))]
        let may_refuse_memory = false;
        let heap = builder.build()?;
        let limit = heap.statistics().max_heap;
        let program = Program {
            tally: &tally,
            mint: &mint,
            threads: self.threads,
            heap: limit.min(LARGEST_HEAP),
            may_refuse_memory,
            deadline,
        };
        watch(PATIENCE, || tally.get(Happening::Step), || program.run(heap, random));
        tally.add(Happening::Dropped, mint.assert_all_dropped());
        let counts = tally.counts();
        #[cfg(feature = "fault-injection")]
        let counts = [counts, probe.counts()].concat();
        Ok(Outcome { counts, digest: self.is_repeatable.then(|| tally.digest()) })
    }
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--threads {}", self.threads)?;
        let is_chief =
            |flag: &&String| ["-Xmx", COLLECTOR[0], COLLECTOR[1], WORKERS[0]].iter().any(|name| flag.contains(name));
        self.flags.iter().filter(is_chief).try_for_each(|flag| write!(f, " {flag}"))
    }
}

/// The flags of a round, in groups, each with the names by which a user takes it over.
fn draw_flags(random: &mut Rng, seed: u64, threads: usize) -> Vec<(&'static [&'static str], Vec<String>)> {
    let mut pick = |choices: &[usize]| choices[random.usize(..choices.len())];
    let heap = (pick(&[2, 3, 4, 6, 8, 12, 16, 24, 24, 32, 48]) << 10).max(threads * 512);
    let region = pick(&[64, 64, 64, 128, 256, 1024]).min(1 << (heap / 16).ilog2());
    let mut sizes = vec![format!("-Xmx{heap}k"), format!("-Xms{}k", heap / pick(&[1, 2, 64]))];
    sizes.push(format!("-XX:G1HeapRegionSize={region}k"));
    sizes.extend(heap.checked_div(pick(&[0, 0, 0, 2, 4, 8, 16, 32])).map(|young| format!("-Xmn{young}k")));

    let workers = pick(&[1, 1, 2, 2, 3, 4, 8, 16]);
    let marking_workers = pick(&[0, 1, 1, 2, 4]).min(workers);
    let mut others = vec![
        format!("-XX:TaskQueueSize={}", pick(&[2, 4, 64, 4096])),
        format!("-XX:MaxGCPauseMillis={}", pick(&[1, 1, 2, 10, 200])),
        format!("-XX:SurvivorRatio={}", pick(&[1, 4, 8, 64])),
        format!("-XX:InitiatingHeapOccupancyPercent={}", pick(&[0, 10, 45])),
        format!("-XX:G1MixedGCLiveThresholdPercent={}", pick(&[50, 85, 100])),
    ];
    for (flag, one_in) in [
        ("-XX:-G1UseAdaptiveIHOP", 2),
        ("-XX:+VerifyBeforeGC", 6),
        ("-XX:+VerifyAfterGC", 4),
        ("-XX:-UseGCOverheadLimit", 8),
        ("-XX:+UseNUMA", 16),
        ("-XX:+AlwaysPreTouch", 16),
        ("-XX:+GCALot", 32),
    ] {
        others.extend((pick(&Vec::from_iter(0..one_in)) == 0).then(|| flag.to_owned()));
    }
    if pick(&[0, 0, 0, 0, 0, 0, 0, 1]) == 1 && threads > 1 {
        others.extend(["-XX:SafepointTimeoutDelay=2".into(), "-Xlog:disable".into()]);
    }
    let buffers = ["", "", "", "", "-XX:-UseTLAB", "-XX:MinTLABSize=64", "-XX:TLABSize=1m -XX:-ResizeTLAB"];
    let buffers = buffers[pick(&Vec::from_iter(0..buffers.len()))];
    vec![
        (COLLECTOR, vec![if seed.is_multiple_of(2) { "-XX:+UseG1GC" } else { "-XX:+UseParallelGC" }.into()]),
        (SIZES, sizes),
        (WORKERS, vec![format!("-XX:ParallelGCThreads={workers}"), format!("-XX:ConcGCThreads={marking_workers}")]),
        (TENURING, vec![format!("-XX:MaxTenuringThreshold={}", pick(&[0, 1, 2, 15, 15]))]),
        (BUFFERS, buffers.split_whitespace().map(str::to_owned).collect()),
        (&[], others),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_drawn_flag_contradicts_another_or_one_of_the_users() {
        for user in ["", "-Xmx1m", "-Xms70m", "-XX:ParallelGCThreads=1", "-XX:InitialTenuringThreshold=9"] {
            let user: Vec<String> = user.split_whitespace().map(str::to_owned).collect();
            for round in (0..60).map(|seed| Round::new(seed, None, &user)) {
                let builder = Heap::builder().flags(round.flags()).unwrap().pre_touch(false);
                assert!(builder.build().is_ok(), "{round:?}");
            }
        }
    }
}
