//! A second worker should shorten the collection of a tree, and not lengthen that of a list, which cannot be shared.

use anyhow::ensure;
use tenure::{Collector, Gc, Heap, Mutator, Trace};

use crate::measure::{COLLECTORS, Plan, median, print_table, time};

/// With its header.
const NODE_BYTES: usize = 24;

#[derive(Trace)]
struct Node<'m>(Link<'m>, Link<'m>);

type Link<'m> = Option<Gc<'m, Node<'m>>>;
type Build = for<'m> fn(&'m Mutator, usize) -> Link<'m>;

fn tree(m: &Mutator, nodes: usize) -> Link<'_> {
    let below = nodes.checked_sub(1)?;
    Some(m.alloc(Node(tree(m, below / 2), tree(m, below - below / 2))))
}

fn list(m: &Mutator, nodes: usize) -> Link<'_> {
    (0..nodes).fold(None, |next, _| Some(m.alloc(Node(next, None))))
}

/// A heap whose eden holds the whole structure, and in which no pause takes a page fault.
fn heap(collector: Collector, workers: usize, nodes: usize) -> anyhow::Result<Heap> {
    let young = (2 * nodes * NODE_BYTES).max(16 << 20);
    let builder = Heap::builder().collector(collector).workers(workers).pre_touch(true);
    Ok(builder.young_size(young).initial_heap(3 * young).max_heap(3 * young).build()?)
}

/// The young and the full collection of a new structure.
fn pauses(heap: &Heap, build: Build, nodes: usize) -> anyhow::Result<[f64; 2]> {
    let m = &mut heap.attach()?;
    let structure = m.root(build(m, nodes));
    ensure!(heap.statistics().usage.eden.used >= nodes * NODE_BYTES, "the structure did not fit in eden");
    let pauses = [time(|| m.collect_young()), time(|| m.collect())];
    drop(structure);
    m.collect();
    Ok(pauses)
}

/// What two workers would take if sharing cost nothing, from the speeds of two heaps that share nothing but the machine.
fn side_by_side(
    heaps: [&Heap; 2],
    time: impl Fn(&Heap) -> anyhow::Result<[f64; 2]> + Sync,
) -> anyhow::Result<[f64; 2]> {
    let (own, other) = std::thread::scope(|scope| {
        let other = scope.spawn(|| time(heaps[1]));
        anyhow::Ok((time(heaps[0])?, other.join().expect("a collection does not panic")?))
    })?;
    Ok([0, 1].map(|kind| 1.0 / (1.0 / own[kind] + 1.0 / other[kind])))
}

pub fn run(plan: Plan) -> anyhow::Result<()> {
    let nodes = plan.scaled(2_000_000);
    for collector in COLLECTORS {
        for (shape, build) in [("tree", tree as Build), ("list", list)] {
            let (one, two, twin) = (heap(collector, 1, nodes)?, heap(collector, 2, nodes)?, heap(collector, 1, nodes)?);
            // The heaps take turns, so that a busy moment slows them all. The first round starts the helper's thread.
            let time = |heap: &Heap| pauses(heap, build, nodes);
            let round = || anyhow::Ok([time(&one)?, time(&two)?, side_by_side([&one, &twin], time)?]);
            round()?;
            let rounds = (0..7 * plan.repeats()).map(|_| round()).collect::<anyhow::Result<Vec<_>>>()?;
            for (index, kind) in ["young", "full"].into_iter().enumerate() {
                let [one, two, limit] = [0, 1, 2].map(|row| median(rounds.iter().map(|round| round[row][index])));
                let title = format!("{collector:?}: a {kind} collection of a {shape} of {nodes} nodes");
                print_table(&title, &[("one worker", one), ("two workers", two), ("the limit of two cores", limit)])?;
            }
        }
    }
    Ok(())
}
