//! Whatever a builder is given, the result is an error that says why, or a heap that works.
//!
//! A failure in a pause ends the process. With `--nocapture`, the last line printed has the settings that caused it.

use std::sync::Mutex;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;

use super::flags::{FLAGS, Setter, usage};
use super::{Collector, HeapBuilder};
use crate::events::Statistics;
use crate::{BuildError, Field, Heap, Mutator, OptionError, Trace};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// The largest heap.
const LARGEST: usize = if usize::BITS > 32 { MIB.wrapping_mul(MIB) } else { 2048 * MIB };

/// The limits that some setting has, and sizes that are a multiple of nothing.
const COUNTS: [usize; 9] = [0, 1, 2, 255, 256, 257, 1 << (usize::BITS / 2), usize::MAX >> 1, usize::MAX];
const SIZES: [usize; 14] = [
    0,
    1,
    65,
    64 * KIB - 1,
    64 * KIB,
    MIB - 1,
    MIB,
    MIB + 1,
    4 * MIB - 1,
    LARGEST - 1,
    LARGEST,
    LARGEST + 1,
    usize::MAX >> 1,
    usize::MAX,
];
const GOALS: [Duration; 5] = [
    Duration::ZERO,
    Duration::from_nanos(1),
    Duration::from_secs(1 << 40),
    Duration::from_secs(1 << 63),
    Duration::MAX,
];

/// One call of a builder's method.
#[derive(Debug, Clone)]
enum Call {
    Count(&'static str, fn(HeapBuilder, usize) -> HeapBuilder, usize),
    Switch(&'static str, fn(HeapBuilder, bool) -> HeapBuilder, bool),
    PauseGoal(Duration),
    Flag(String),
}

impl Call {
    fn method(&self) -> &'static str {
        match self {
            Call::Count(name, ..) | Call::Switch(name, ..) => name,
            Call::PauseGoal(_) => "pause_goal",
            Call::Flag(_) => "flag",
        }
    }

    fn apply(&self, builder: HeapBuilder) -> Result<HeapBuilder, OptionError> {
        match *self {
            Call::Count(_, method, count) => Ok(method(builder, count)),
            Call::Switch(_, method, on) => Ok(method(builder, on)),
            Call::PauseGoal(goal) => Ok(builder.pause_goal(goal)),
            Call::Flag(ref flag) => builder.flag(flag),
        }
    }
}

/// For each method and each flag, its calls with extreme values. Any file that they make is in `directory`.
fn extremes(directory: &str) -> Vec<Vec<Call>> {
    macro_rules! calls {
        ($kind:ident, $values:expr, $($method:ident),+) => {
            [$($values.map(|value| Call::$kind(stringify!($method), HeapBuilder::$method, value)).to_vec()),+]
        };
    }
    let mut all = vec![GOALS.map(Call::PauseGoal).to_vec()];
    all.extend(calls!(Count, SIZES, max_heap, default_max_heap, initial_heap, young_size));
    all.extend(calls!(Count, COUNTS, workers, tagged_offset));
    all.extend(calls!(
        Switch,
        [false, true],
        pre_touch,
        huge_pages,
        numa,
        verify,
        profile_allocations,
        conservative_roots,
        check_roots_and_barriers
    ));
    all.extend(FLAGS.iter().map(|entry| extreme_flags(entry, directory).into_iter().map(Call::Flag).collect()));
    all
}

fn extreme_flags(entry: &(&str, Setter), directory: &str) -> Vec<String> {
    let flag = usage(entry);
    let with = |placeholder: &str, value: &str| format!("{}{value}", flag.strip_suffix(placeholder).unwrap());
    let numbers = |placeholder, least: usize, most: usize, others: &[usize]| {
        let mut numbers = vec![least.wrapping_sub(1), least, most, most.wrapping_add(1)];
        numbers.extend(others.iter().filter(|number| (least..most).contains(number)));
        numbers.sort_unstable();
        numbers.dedup();
        numbers.iter().map(|number| with(placeholder, &number.to_string())).collect()
    };
    let long = "x".repeat(5000);
    let texts: Vec<String> = match entry.1 {
        // It would fill the test's output, and is short for a flag that is tried.
        Setter::Bare(_) => return vec![format!("{flag}x")],
        Setter::Switch(_) if flag.contains("PrintGC") => return vec![flag.replace('+', "-")],
        Setter::Switch(_) => return vec![flag.replace('+', "-"), flag],
        Setter::Number(least, most, _) => return numbers("N", least, most, &COUNTS),
        Setter::Size(least, most, _) => return numbers("SIZE", least, most, &SIZES),
        Setter::Text("PERCENT", _) => ["", "0", "5e-324", "100", "100.1", "inf", "NaN"].map(String::from).into(),
        Setter::Text("PATH", _) => ["", "a\0b", "missing/a", &long].map(|name| format!("{directory}/{name}")).into(),
        Setter::Text("FILE", _) => ["old.log", "a\0b", "missing/a"].map(|name| format!("{directory}/{name}")).into(),
        Setter::Text(":SELECTORS", _) => {
            let most = usize::MAX;
            let rotations = [(most, most), (most, 100 * KIB), (1, 1), (0, 0)];
            let rotating = rotations.map(|(files, bytes)| format!("log\":t,hn:filecount={files},filesize={bytes}"));
            let odd = ["", "a\0b", "%p%t%", &long].map(|name| format!("{name}\""));
            rotating.iter().chain(&odd).map(|rest| format!(":all=trace:file=\"{directory}/{rest}")).collect()
        }
        Setter::Text(other, _) => panic!("no values are listed for {other}"),
    };
    let Setter::Text(placeholder, _) = entry.1 else { unreachable!() };
    texts.iter().map(|text| with(placeholder, text)).collect()
}

#[derive(Trace)]
struct Node<'m>(usize, Field<'m, Node<'m>>);

/// Keeps 200 KB alive and changing through pauses of every kind, with enough at once for workers to share.
fn exercise(m: &mut Mutator) {
    const SLOTS: usize = 4000;
    m.reserve(16 + 8 * SLOTS).unwrap();
    let table = m.root(m.alloc_slice(SLOTS, |_| Field::<Node>::null()));
    let large = m.heap().statistics().max_heap.min(4 * MIB) / 6;
    for round in 0..4 {
        // Under G1 it is old at once, which brings on marking.
        let _large = m.retry(|m| Ok(m.root(m.try_alloc_slice(large / 8, |_| 0u64)?))).unwrap();
        for batch in (0..SLOTS).step_by(500) {
            m.safepoint().unwrap();
            for index in (batch..batch + 500).filter(|index| index % (round + 1) == 0) {
                let inner = m.alloc(Node(index, Field::null()));
                table.get(m)[index].set(m, m.alloc(Node(index, Field::new(m, inner))));
            }
        }
        for _ in 0..64 {
            m.safepoint().unwrap();
            m.alloc([0u64; 2000]);
        }
        if round == 1 { m.collect() } else { (0..2).for_each(|_| m.collect_young()) }
    }
    m.collect();
    assert!(table.get(m).iter().map(|slot| slot.get(m).unwrap().1.get(m).unwrap().0).eq(0..SLOTS));
}

fn builder(collector: Collector, base: &str, calls: &[Call]) -> Result<HeapBuilder, OptionError> {
    // From the start, G1 marks whenever it can.
    let always = ["-XX:InitiatingHeapOccupancyPercent=0", "-XX:-G1UseAdaptiveIHOP"];
    let builder = Heap::builder().collector(collector).default_max_heap(4 * MIB).flags(always).unwrap();
    let builder = builder.flags(base.split_whitespace()).unwrap();
    calls.iter().try_fold(builder, |builder, call| call.apply(builder))
}

/// Returns the heap's totals, if the calls made one.
fn refuses_or_works(collector: Collector, base: &str, calls: &[Call]) -> Option<Statistics> {
    // With 32 bits, two of the largest heaps would leave no addresses for the other tests.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = (usize::BITS == 32).then(|| TURN.lock());
    println!("{collector} {base} {calls:?}");
    match builder(collector, base, calls).map_err(BuildError::from).and_then(HeapBuilder::build) {
        Ok(heap) => {
            exercise(&mut heap.attach().unwrap());
            Some(heap.statistics())
        }
        Err(error) => {
            assert!(
                ["-X", "-verbose", "log file", "offset of tagged"]
                    .iter()
                    .any(|cause| error.to_string().contains(cause)),
                "{error}"
            );
            None
        }
    }
}

/// A heap may be told to pre-touch all of the machine's memory, and the system then kills the process.
fn pre_touches_much(calls: &[Call]) -> bool {
    let options = builder(Collector::G1, "", calls).and_then(HeapBuilder::resolve);
    options.is_ok_and(|options| options.pre_touch && options.initial_heap > 64 * MIB)
}

#[test]
fn only_large_pre_touched_heaps_are_left_untried() {
    let calls = ["-XX:MaxRAMFraction=1", "-XX:InitialRAMPercentage=100", "-XX:+AlwaysPreTouch"];
    let calls = calls.map(|flag| Call::Flag(flag.into()));
    assert!(pre_touches_much(&calls));
    assert!(!pre_touches_much(&calls[..2]) && !pre_touches_much(&calls[1..]));
}

#[test]
fn the_exercise_reaches_marking() {
    let totals = refuses_or_works(Collector::G1, "-XX:ConcGCThreads=0", &[]).unwrap();
    assert!(totals.marking_cycles > 0 && totals.young.count > 0 && totals.full.count > 0, "{totals:?}");
}

#[test]
fn each_extreme_value_alone_is_refused_or_works() {
    let directory = tempfile::tempdir().unwrap();
    for calls in extremes(directory.path().to_str().unwrap()) {
        let mut heaps = 0;
        for call in calls.chunks(1) {
            heaps += usize::from(refuses_or_works(Collector::Parallel, "", call).is_some());
            // Some settings count only where marking happens inside pauses, and others only where it does not.
            for base in ["", "-XX:ConcGCThreads=0"] {
                heaps += usize::from(refuses_or_works(Collector::G1, base, call).is_some());
            }
        }
        assert!(heaps > 0 || format!("{calls:?}").contains("-verbose"), "no heap was tried with {calls:?}");
    }
}

#[test]
fn extreme_values_together_are_refused_or_work() {
    let directory = tempfile::tempdir().unwrap();
    let mut extremes = extremes(directory.path().to_str().unwrap());
    // A value that is refused alone would hide all the others.
    let is_accepted = |call: &Call| call.apply(HeapBuilder::default()).and_then(HeapBuilder::resolve).is_ok();
    extremes.iter_mut().for_each(|calls| calls.retain(is_accepted));
    extremes.retain(|calls| !calls.is_empty());
    let calls = proptest::collection::vec(select(extremes).prop_flat_map(select), 2..12);
    let calls = calls.prop_filter("it would pre-touch much of the machine", |calls| !pre_touches_much(calls));
    proptest!(|(collector in select(&[Collector::G1, Collector::Parallel][..]), calls in calls)| {
        refuses_or_works(collector, "", &calls);
    });
}

#[test]
fn every_method_that_takes_a_value_is_tried() {
    let tried: Vec<_> = extremes("").iter().map(|calls| calls[0].method()).collect();
    let methods = include_str!("builder.rs").lines().filter_map(|line| line.trim().strip_prefix("pub fn "));
    for (name, _) in methods.filter_map(|signature| signature.split_once("(mut self, ")) {
        assert!(
            tried.contains(&name) || ["collector", "listener", "stack_callback", "probe"].contains(&name),
            "`{name}` is not tried"
        );
    }
}
