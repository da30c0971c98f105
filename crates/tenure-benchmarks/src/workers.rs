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

/// The median young and full collection of a new structure.
fn pauses(plan: Plan, collector: Collector, workers: usize, build: Build, nodes: usize) -> anyhow::Result<[f64; 2]> {
    // Eden holds the whole structure, and no pause takes a page fault.
    let young = (2 * nodes * NODE_BYTES).max(16 << 20);
    let builder = Heap::builder().collector(collector).workers(workers).pre_touch(true);
    let heap = builder.young_size(young).initial_heap(3 * young).max_heap(3 * young).build()?;
    let m = &mut heap.attach()?;
    let mut round = || {
        let (structure, before) = (m.root(build(m, nodes)), heap.statistics());
        ensure!(before.usage.eden.used >= nodes * NODE_BYTES, "the structure did not fit in eden");
        let pauses = [time(|| m.collect_young()), time(|| m.collect())];
        drop(structure);
        m.collect();
        Ok(pauses)
    };
    // The first round starts the workers' threads.
    round()?;
    let rounds = (0..plan.repeats()).map(|_| round()).collect::<anyhow::Result<Vec<_>>>()?;
    Ok([0, 1].map(|kind| median(rounds.iter().map(|pauses| pauses[kind]))))
}

pub fn run(plan: Plan) -> anyhow::Result<()> {
    let nodes = plan.scaled(2_000_000);
    for collector in COLLECTORS {
        for (shape, build) in [("tree", tree as Build), ("list", list)] {
            let (one, two) = (pauses(plan, collector, 1, build, nodes)?, pauses(plan, collector, 2, build, nodes)?);
            for (index, kind) in ["young", "full"].into_iter().enumerate() {
                let title = format!("{collector:?}: a {kind} collection of a {shape} of {nodes} nodes");
                print_table(&title, &[("one worker", one[index]), ("two workers", two[index])])?;
            }
        }
    }
    Ok(())
}
