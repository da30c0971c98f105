//! One heap and one program, both chosen by a seed.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tenure::{BuildError, Heap};

use crate::program::{IS_WASM, Program};
use crate::raw::{self, RustMutator, Tagging};
use crate::tally::{Happening, Tally};
use crate::watchdog::{Progress, watch};
use crate::{local, safe};

const MOST_THREADS: usize = 8;
/// A program is sized for its heap, up to these. The safe one's model takes more memory and time.
const LARGEST_SAFE_HEAP: usize = 64 << 20;
const LARGEST_RAW_HEAP: usize = 1 << 30;
/// A program with no step and no pause for this long has hung.
const PATIENCE: Duration = Duration::from_secs(120);

/// Settings that could contradict each other. A flag of the user's that names one stops the round choosing any.
const SIZES: &[&str] = &["-Xm", "HeapSize", "MaxRAMPercentage", "G1HeapRegionSize"];
const COLLECTOR: &[&str] = &["UseG1GC", "UseParallelGC"];
const WORKERS: &[&str] = &["ParallelGCThreads", "ConcGCThreads"];
const TENURING: &[&str] = &["TenuringThreshold"];
const BUFFERS: &[&str] = &["TLAB"];
const CONSERVATIVE: &str = "UseConservativeRoots";
const CHECKED: &str = "CheckRootsAndBarriers";

/// What a round that aims at mixed pauses puts after its drawn flags. An ambiguous word keeps its region from being
/// evacuated, so the regions are many. A small, fixed eden rules out pretenuring, which leaves next to no candidates. The
/// goal spreads rebuilding and evacuation over several pauses.
const FOR_MIXED: [(&[&str], &str); 3] = [
    (SIZES, "-XX:G1HeapRegionSize=64k -Xmn512k"),
    (TENURING, "-XX:MaxTenuringThreshold=0"),
    (&[], "-XX:MaxGCPauseMillis=1 -XX:InitiatingHeapOccupancyPercent=10 -XX:-G1UseAdaptiveIHOP"),
];

/// What a program is written against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Api {
    /// `tenure`.
    Safe,
    /// `tenure::raw`.
    Raw,
    /// `tenure.h`.
    C,
    /// `tenure::local`, on one thread.
    Local,
}

impl Api {
    /// Each with its name on the command line.
    pub const ALL: [(&str, Api); 4] = [("safe", Api::Safe), ("raw", Api::Raw), ("c", Api::C), ("local", Api::Local)];
}

/// One heap, and one program on it.
#[derive(Debug)]
pub struct Round {
    api: Api,
    seed: u64,
    threads: usize,
    flags: Vec<String>,
    is_repeatable: bool,
    is_conservative: bool,
    is_checked: bool,
    aims_at_mixed: bool,
}

/// What a round that found no fault came to.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// How often each thing happened. Every round lists the same names in the same order.
    pub counts: Vec<(&'static str, u64)>,
    /// A hash of the heap's events, if the round had one thread, one worker and precise roots, and so repeats exactly.
    pub digest: Option<u64>,
}

impl Round {
    /// The round of this seed: G1 for an even one, Parallel for an odd one. The seed chooses every setting that `threads`
    /// and `user_flags` leave open. Of each eight seeds, two are for the raw API and two for the C API; two of each sixteen
    /// are for a local heap, unless more than one thread is asked for. One round in seven runs in the debugging mode.
    /// Conservative roots are on in two of five over the raw and the C API, and in one of fifteen of the others. Under
    /// G1, another of those five has them too, with several threads and settings that lead to mixed pauses.
    pub fn new(seed: u64, threads: Option<usize>, user_flags: &[String]) -> Self {
        let is_local = seed / 2 % 8 == 6 && threads.is_none_or(|threads| threads == 1);
        let api = if is_local { Api::Local } else { [Api::Safe, Api::Raw, Api::Safe, Api::C][(seed / 2 % 4) as usize] };
        Self::over(api, seed, threads, user_flags)
    }

    /// As [`new`](Self::new), over this API. On wasm32 a round has one thread, precise roots and no debugging mode, and
    /// the raw API stands in for C's.
    pub fn over(api: Api, seed: u64, threads: Option<usize>, user_flags: &[String]) -> Self {
        let (random, api) = (&mut Rng::with_seed(seed), if IS_WASM && api == Api::C { Api::Raw } else { api });
        let (is_raw, pair) = (matches!(api, Api::Raw | Api::C), seed / 2);
        let aims_at_mixed = !IS_WASM && is_raw && seed.is_multiple_of(2) && pair % 5 == 1;
        let drawn_threads = if random.u8(..3) == 0 { 1 } else { random.usize(1..=MOST_THREADS) };
        let drawn_threads = if aims_at_mixed { drawn_threads.clamp(3, 4) } else { drawn_threads };
        let threads = if api == Api::Local || IS_WASM { 1 } else { threads.unwrap_or(drawn_threads) };
        let is_named = |names: &[&str]| user_flags.iter().any(|flag| names.iter().any(|name| flag.contains(name)));
        let switch = |name| user_flags.iter().rev().find(|flag| flag.ends_with(name)).map(|flag| flag.contains('+'));
        let is_conservative = switch(CONSERVATIVE)
            .unwrap_or(aims_at_mixed || !IS_WASM && if is_raw { [0, 3].contains(&(pair % 5)) } else { pair % 15 == 8 });
        let is_checked = switch(CHECKED).unwrap_or(!IS_WASM && pair % 7 == 2);
        let mebibytes: &[usize] = match is_raw && !is_named(SIZES) && random.u8(..5) == 0 {
            _ if is_checked => &[2, 3, 4, 6, 8],
            _ if aims_at_mixed => &[16, 24, 32],
            true => &[200, 300, 400, 600],
            false => &[2, 3, 4, 6, 8, 12, 16, 24, 24, 32, 48],
        };
        let mut groups = draw_flags(random, seed, threads, mebibytes);
        if aims_at_mixed && !is_checked {
            groups.extend(FOR_MIXED.map(|(names, flags)| (names, flags.split(' ').map(str::to_owned).collect())));
        }
        groups.extend(is_conservative.then(|| (&[CONSERVATIVE][..], vec![format!("-XX:+{CONSERVATIVE}")])));
        if is_checked {
            groups.push((&[CHECKED], vec![format!("-XX:+{CHECKED}")]));
            groups.push((&[], vec![format!("-XX:CheckInterval={}", [1, 10, 50, 300][random.usize(..4)])]));
        }
        let open = groups.into_iter().filter(|(names, _)| !is_named(names));
        let mut flags: Vec<String> = open.flat_map(|(_, flags)| flags).chain(user_flags.iter().cloned()).collect();
        let workers = flags.iter().rev().find_map(|flag| flag.strip_prefix("-XX:ParallelGCThreads="));
        let is_repeatable = threads == 1 && workers == Some("1") && !is_named(&["-UseModelledClock"]);
        if is_repeatable {
            flags.push("-XX:+UseModelledClock".into());
        }
        // What else lies on a stack differs from run to run.
        Self {
            api,
            seed,
            threads,
            flags,
            is_repeatable: is_repeatable && !is_conservative,
            is_conservative,
            is_checked,
            aims_at_mixed,
        }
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
        let tally = Arc::new(Tally::new(ring.expect("every round draws one"), self.is_checked));
        let mut random = Rng::with_seed(!self.seed);
        let listener = Arc::clone(&tally);
        let builder = Heap::builder().flags(&self.flags)?.listener(move |event| listener.record(event));
        #[cfg(feature = "fault-injection")]
        let (probe, may_refuse_memory) =
            crate::faults::draw(&mut Rng::with_seed(self.seed.rotate_left(32)), self.aims_at_mixed);
        #[cfg(feature = "fault-injection")]
        let builder = builder.probe(Arc::clone(&probe));
        #[cfg(not(feature = "fault-injection"))]
        let may_refuse_memory = false;
        let tagging = Tagging::draw(&mut random);
        let (heap, largest) = match self.api {
            Api::Safe => (builder.build()?, LARGEST_SAFE_HEAP),
            Api::Local => (builder.build_local()?, LARGEST_SAFE_HEAP),
            Api::Raw | Api::C => {
                (builder.tagged_offset(tagging.offset).build_with_tags(tagging.tags())?, LARGEST_RAW_HEAP)
            }
        };
        let size = heap.statistics().max_heap.min(largest);
        let program = &Program {
            tally: &tally,
            threads: self.threads,
            heap: size,
            may_refuse_memory,
            is_repeatable: self.is_repeatable,
            is_conservative: self.is_conservative,
            is_checked: self.is_checked,
            aims_at_mixed: self.aims_at_mixed,
            deadline,
        };
        let run = || match self.api {
            Api::Safe => safe::run(program, heap, random),
            Api::Local => local::run(program, heap, random),
            Api::Raw => raw::run::<RustMutator>(program, heap, tagging, random),
            #[cfg(not(target_arch = "wasm32"))]
            Api::C => raw::run::<raw::CMutator>(program, heap, tagging, random),
            #[cfg(target_arch = "wasm32")]
            Api::C => unreachable!("`over` has chosen the raw API instead"),
        };
        if IS_WASM {
            run()
        } else {
            watch(PATIENCE, || Progress { steps: tally.get(Happening::Step), pauses: tally.get(Happening::Pause) }, run)
        }
        tally.add(
            [Happening::SafeRound, Happening::RawRound, Happening::CRound, Happening::LocalRound][self.api as usize],
            1,
        );
        let is_raw = matches!(self.api, Api::Raw | Api::C);
        tally.add_if(if is_raw { Happening::CheckedRawRound } else { Happening::CheckedSafeRound }, self.is_checked);
        tally.add_if(Happening::ConservativeRound, self.is_conservative);
        let counts = tally.counts();
        #[cfg(feature = "fault-injection")]
        let counts = [counts, probe.counts()].concat();
        Ok(Outcome { counts, digest: self.is_repeatable.then(|| tally.digest()) })
    }
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--threads {}", self.threads)?;
        let is_chief = |flag: &&String| {
            ["-Xmx", COLLECTOR[0], COLLECTOR[1], WORKERS[0], CONSERVATIVE, CHECKED]
                .iter()
                .any(|name| flag.contains(name))
        };
        self.flags.iter().filter(is_chief).try_for_each(|flag| write!(f, " {flag}"))?;
        write!(f, " --api {}", Api::ALL[self.api as usize].0)
    }
}

/// The flags of a round, in groups, each with the names by which a user takes it over.
fn draw_flags(
    random: &mut Rng,
    seed: u64,
    threads: usize,
    mebibytes: &[usize],
) -> Vec<(&'static [&'static str], Vec<String>)> {
    let mut pick = |choices: &[usize]| choices[random.usize(..choices.len())];
    let is_large = mebibytes[0] >= 100;
    let heap = (pick(mebibytes) << 10).max(threads * 512);
    let region = pick(&[64, 64, 64, 128, 256, 1024]).min(1 << (heap / 16).ilog2());
    let (uncommit_delay, initial) = ([1000, 1, 1000, 10][(seed / 8 % 4) as usize], heap / pick(&[1, 2, 64]));
    // Only a heap without a chosen initial size gives everything back.
    let mut sizes = vec![format!("-Xmx{heap}k"), format!("-Xms{}k", if uncommit_delay == 1 { 0 } else { initial })];
    sizes.push(format!("-XX:G1HeapRegionSize={region}k"));
    sizes.extend(heap.checked_div(pick(&[0, 0, 0, 2, 4, 8, 16, 32])).map(|young| format!("-Xmn{young}k")));

    let workers = pick(&[1, 1, 2, 2, 3, 4, 8, 16]);
    let marking_workers = pick(&[0, 1, 1, 2, 4]).min(workers);
    let mut others = vec![
        format!("-XX:TaskQueueSize={}", pick(&[2, 4, 64, 4096])),
        format!("-XX:MaxGCPauseMillis={}", pick(&[1, 1, 2, 10, 200])),
        format!("-XX:UncommitDelay={uncommit_delay}"),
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
        let is_too_slow = is_large && (flag.contains("Verify") || flag.contains("GCALot"));
        others.extend((pick(&Vec::from_iter(0..one_in)) == 0 && !is_too_slow).then(|| flag.to_owned()));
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
