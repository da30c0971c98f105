//! A young pause should cost what survives it, however much is old.

use std::hint::black_box;

use anyhow::ensure;
use tenure::{Collector, Gc, Heap, Trace};

use crate::measure::{COLLECTORS, MIB, Plan, median, print_table, time};

const PAUSES_PER_REPEAT: usize = 101;

/// With its header, it is 1 KiB.
#[derive(Trace)]
struct Link<'m>([u64; 126], Option<Gc<'m, Link<'m>>>);

/// The median young pause, with nothing young alive, beside this much old data.
fn young_pause_beside(plan: Plan, collector: Collector, limit: usize, mebibytes: usize) -> anyhow::Result<f64> {
    let heap = Heap::builder().collector(collector).initial_heap(limit).max_heap(limit).young_size(16 * MIB).build()?;
    let m = &mut heap.attach()?;
    let mut list = m.root(None::<Gc<Link>>);
    for _ in 0..mebibytes << 10 {
        m.safepoint()?;
        list.set(m, Some(m.alloc(Link([0; 126], list.get(m)))));
    }
    m.collect();

    let before = heap.statistics();
    let pauses = plan.repeats() * PAUSES_PER_REPEAT;
    let pause = median((0..pauses).map(|_| {
        for number in 0..1000 {
            black_box(m.alloc(number));
        }
        time(|| m.collect_young())
    }));
    let after = heap.statistics();
    ensure!(
        after.full.count == before.full.count && after.young.count > before.young.count,
        "the pauses were not young"
    );
    Ok(pause)
}

pub fn data(plan: Plan) -> anyhow::Result<()> {
    let sizes = [10, plan.scaled(4096)];
    for collector in COLLECTORS {
        let mut rows = Vec::new();
        for mebibytes in sizes {
            // Both heaps have the same limit, and so the same regions and tables. Neither is full enough to be marked.
            let limit = (64 + 3 * sizes[0].max(sizes[1])) * MIB;
            let pause = young_pause_beside(plan, collector, limit, mebibytes)?;
            rows.push((format!("{mebibytes} MiB"), pause));
        }
        print_table(&format!("{collector:?}: a young pause beside this much old data"), &rows)?;
    }
    Ok(())
}
