//! A young pause should cost what survives it, however much is old.

use std::hint::black_box;

use anyhow::ensure;
use tenure::{Collector, Gc, Heap, Mutator, OutOfMemory, Root, Trace, Weak};

use crate::measure::{COLLECTORS, Plan, median, print_table, time};

const PAUSES_PER_REPEAT: usize = 101;
const MIB: usize = 1 << 20;

/// A cell of a list that keeps old objects alive.
#[derive(Trace)]
struct Link<'m, T> {
    payload: T,
    next: Option<Gc<'m, Link<'m, T>>>,
}

/// Roots a list of `$length` payloads. It is a macro because a payload's type may name the mutator's lifetime.
macro_rules! list {
    ($m:ident, $length:expr, $payload:expr) => {{
        let mut list = $m.root(Some($m.alloc(Link { payload: $payload, next: None })));
        for _ in 1..$length {
            $m.safepoint()?;
            list.set($m, Some($m.alloc(Link { payload: $payload, next: list.get($m) })));
        }
        list
    }};
}

/// The median young pause, with nothing young alive, while what `populate` returns is kept and is old.
fn young_pause_beside<Kept>(
    plan: Plan,
    collector: Collector,
    limit: usize,
    populate: impl FnOnce(&mut Mutator) -> Result<Kept, OutOfMemory>,
) -> anyhow::Result<f64> {
    let heap = Heap::builder().collector(collector).initial_heap(limit).max_heap(limit).young_size(16 * MIB).build()?;
    let m = &mut heap.attach()?;
    let _kept = populate(m)?;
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

pub fn handles(plan: Plan) -> anyhow::Result<()> {
    let count = plan.scaled(1_000_000);
    let limit = 64 * MIB + 256 * count;
    for collector in COLLECTORS {
        let none = young_pause_beside(plan, collector, limit, |_| Ok(()))?;
        let roots = young_pause_beside(plan, collector, limit, |m| {
            (0..count)
                .map(|number| m.safepoint().map(|()| m.root(m.alloc(number))))
                .collect::<Result<Vec<Root<_>>, _>>()
        })?;
        let weak = young_pause_beside(plan, collector, limit, |m| {
            Ok(list!(m, count, {
                let target = m.alloc(0u64);
                (target, Weak::new(m, target))
            }))
        })?;
        let droppable = young_pause_beside(plan, collector, limit, |m| Ok(list!(m, count, String::from("owned"))))?;
        let rows = [
            ("nothing".to_owned(), none),
            (format!("{count} roots"), roots),
            (format!("{count} weak references"), weak),
            (format!("{count} droppable objects"), droppable),
        ];
        print_table(&format!("{collector:?}: a young pause beside these, all old"), &rows)?;
    }
    Ok(())
}

pub fn data(plan: Plan) -> anyhow::Result<()> {
    let sizes = [10, plan.scaled(4096)];
    for collector in COLLECTORS {
        let mut rows = Vec::new();
        for mebibytes in sizes {
            // Both heaps have the same limit, and so the same regions and tables. Neither is full enough to be marked.
            let limit = (64 + 3 * sizes[0].max(sizes[1])) * MIB;
            // With its header and its link, each object is 1 KiB.
            let pause = young_pause_beside(plan, collector, limit, |m| Ok(list!(m, mebibytes << 10, [0u64; 126])))?;
            rows.push((format!("{mebibytes} MiB"), pause));
        }
        print_table(&format!("{collector:?}: a young pause beside this much old data"), &rows)?;
    }
    Ok(())
}
