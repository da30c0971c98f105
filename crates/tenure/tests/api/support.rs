//! Heaps to test on, a record of their pauses, and a few object types.

use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tenure::events::{Event, PauseKind, PauseReport};
use tenure::{Collector, Field, Gc, GcRoot, Heap, HeapBuilder, Mutator, Trace};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Flags that turn the verifier off, for tests with much data or many pauses.
pub const UNVERIFIED: &str = "-XX:-VerifyBeforeGC -XX:-VerifyAfterGC";

/// Both collectors. Each is named as its turn begins, so that a failure's output says which it was.
pub fn collectors() -> impl Iterator<Item = Collector> {
    [Collector::Parallel, Collector::G1].into_iter().inspect(|collector| println!("under {collector:?}"))
}

/// A verified heap of 16 MiB with two workers, and no pause by the clock, unless `flags`, which white space
/// separates, say otherwise.
pub fn builder(collector: Collector, flags: &str) -> HeapBuilder {
    let defaults = Heap::builder().collector(collector).max_heap(16 << 20).workers(2).verify(true);
    defaults.flag("-XX:UncommitDelay=0").unwrap().flags(flags.split_whitespace()).unwrap()
}

/// The builder, and the record of its heap's pauses.
pub fn recorded(builder: HeapBuilder) -> (HeapBuilder, Pauses) {
    let pauses = Pauses::default();
    let record = pauses.clone();
    let builder = builder.listener(move |event| {
        if let Event::PauseEnded(report) = event {
            record.0.lock().unwrap().push(report.clone());
        }
    });
    (builder, pauses)
}

/// Runs `test` on a heap from [`builder`].
pub fn under(collector: Collector, flags: &str, test: impl FnOnce(&mut Mutator, &Pauses)) {
    let (builder, pauses) = recorded(builder(collector, flags));
    test(&mut builder.build().unwrap().attach().unwrap(), &pauses);
}

/// Runs `test` [`under`] each collector.
pub fn under_both(flags: &str, test: impl Fn(&mut Mutator, &Pauses)) {
    collectors().for_each(|collector| under(collector, flags, &test));
}

/// The pauses of one heap.
#[derive(Clone, Default)]
pub struct Pauses(Arc<Mutex<Vec<PauseReport>>>);

impl Pauses {
    pub fn count(&self, kind: PauseKind) -> usize {
        self.0.lock().unwrap().iter().filter(|pause| pause.kind == kind).count()
    }

    pub fn any(&self, test: impl Fn(&PauseReport) -> bool) -> bool {
        self.0.lock().unwrap().iter().any(test)
    }

    pub fn last(&self) -> PauseReport {
        self.0.lock().unwrap().last().expect("a pause has run").clone()
    }

    /// Returns the pauses so far, and forgets them.
    pub fn take(&self) -> Vec<PauseReport> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// Moves every young object twice, and then compacts the heap.
pub fn shake(m: &mut Mutator) {
    m.collect_young();
    m.collect_young();
    m.collect();
}

#[derive(Trace)]
pub struct Node<'m> {
    pub value: u64,
    pub next: Field<'m, Node<'m>>,
}

pub fn node<'m>(m: &'m Mutator, value: u64, next: Option<Gc<'m, Node<'m>>>) -> Gc<'m, Node<'m>> {
    m.alloc(Node { value, next: Field::new(m, next) })
}

pub type List = GcRoot<Node<'static>>;

/// A list of the values from `length - 1` down to 0, at 24 bytes each.
pub fn list(m: &mut Mutator, length: u64) -> List {
    let mut list = m.root(node(m, 0, None));
    for value in 1..length {
        m.safepoint().unwrap();
        list.set(m, node(m, value, Some(list.get(m))));
    }
    list
}

#[track_caller]
pub fn check_list(m: &Mutator, list: &List, length: u64) {
    let nodes = std::iter::successors(Some(list.get(m)), |node| node.next.get(m));
    assert!(nodes.map(|node| node.value).eq((0..length).rev()), "the list of {length} has changed");
}

/// A graph of scattered edges, most of which a depth-first walk has on its stack at once.
pub struct Tangle {
    first: GcRoot<Knot<'static>>,
    size: usize,
}

#[derive(Trace)]
struct Knot<'m> {
    index: usize,
    edges: [Field<'m, Knot<'m>>; 4],
}

impl Tangle {
    fn neighbours(index: usize, size: usize) -> [usize; 4] {
        [1, 7919, 104_729, 1_299_709].map(|factor| ((index as u64 * factor + 1) % size as u64) as usize)
    }

    pub fn new(m: &Mutator, size: usize) -> Self {
        let knots: Vec<_> = (0..size).map(|index| m.alloc(Knot { index, edges: Default::default() })).collect();
        for knot in &knots {
            knot.edges.iter().zip(Self::neighbours(knot.index, size)).for_each(|(edge, to)| edge.set(m, knots[to]));
        }
        Self { first: m.root(knots[0]), size }
    }

    #[track_caller]
    pub fn check(&self, m: &Mutator) {
        let mut knot = self.first.get(m);
        for index in 0..self.size {
            let neighbours = knot.edges.each_ref().map(|edge| edge.get(m).unwrap());
            assert_eq!(neighbours.map(|neighbour| neighbour.index), Self::neighbours(index, self.size));
            knot = neighbours[0];
        }
    }
}

/// An object of `size` bytes, header and length included, in which every word is `fill`.
pub fn block(m: &Mutator, size: usize, fill: u64) -> Result<Gc<'_, [u64]>, tenure::OutOfMemory> {
    m.try_alloc_slice(size / 8 - 2, |_| fill)
}

/// A rooted [`block`], for which the heap collects if it must.
pub fn rooted_block(m: &mut Mutator, size: usize, fill: u64) -> GcRoot<[u64]> {
    m.retry(|m| Ok(m.root(block(m, size, fill)?))).unwrap()
}

/// Allocates about `bytes` of garbage, and polls.
pub fn churn(m: &mut Mutator, bytes: usize) {
    for _ in 0..bytes / (4 * KIB) {
        m.safepoint().unwrap();
        m.alloc([u64::MAX; 511]);
    }
}

pub fn address<T: ?Sized>(object: Gc<'_, T>) -> usize {
    std::ptr::from_ref(Gc::as_ref(Gc::erase(object))).addr()
}

/// The message of the panic that `work` must end in.
#[track_caller]
pub fn panic_message<R>(work: impl FnOnce() -> R) -> String {
    if cfg!(panic = "abort") {
        panic!("this test needs unwinding");
    }
    let payload = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).err().expect("it should have panicked");
    payload.downcast::<String>().map_or_else(|other| other.downcast_ref::<&str>().unwrap().to_string(), |text| *text)
}

/// Counts the drops of its tokens.
#[derive(Default)]
pub struct Drops(Arc<AtomicUsize>);

#[derive(Trace)]
pub struct Token(Arc<AtomicUsize>);

impl Drops {
    pub fn token(&self) -> Token {
        Token(Arc::clone(&self.0))
    }

    pub fn count(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// The command that starts the current test again, through the emulator that `TENURE_TEST_RUNNER` names, if any.
pub fn this_test_again() -> Command {
    let program = std::env::current_exe().unwrap();
    let runner = std::env::var_os("TENURE_TEST_RUNNER");
    let mut command = Command::new(runner.as_deref().unwrap_or(program.as_os_str()));
    if runner.is_some() {
        command.arg(program);
    }
    command.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    command
}

/// Runs `test` for each collector in a process of its own, by starting the current test again, and judges each outcome.
pub fn in_child_processes(test: impl FnOnce(Collector), judge: impl Fn(Output)) {
    const VARIABLE: &str = "TENURE_TEST_CHILD";
    if cfg!(target_arch = "wasm32") {
        panic!("this test needs a process of its own");
    }
    if let Ok(name) = std::env::var(VARIABLE) {
        return test(if name == "G1" { Collector::G1 } else { Collector::Parallel });
    }
    for collector in collectors() {
        judge(this_test_again().env(VARIABLE, format!("{collector:?}")).output().unwrap());
    }
}

/// Runs `test` [`in_child_processes`], where it must pass.
#[cfg_attr(not(unix), allow(dead_code, reason = "most of its users measure a Unix process"))]
pub fn alone(test: impl FnOnce(Collector)) {
    in_child_processes(test, |Output { status, stdout, stderr }| {
        let has_passed = String::from_utf8_lossy(&stdout).contains("1 passed");
        assert!(status.success() && has_passed, "{status}: {}", String::from_utf8_lossy(&stderr));
    });
}

/// The standard library knows no temporary directory under WASI. The runner lends this one.
#[cfg(target_os = "wasi")]
#[used]
#[unsafe(link_section = ".init_array")]
static NAME_TEMPORARY_DIRECTORY: extern "C" fn() = {
    extern "C" fn name() {
        let _ = tempfile::env::override_temp_dir("/tmp".as_ref());
    }
    name
};
