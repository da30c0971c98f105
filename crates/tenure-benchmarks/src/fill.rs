//! G1 should fill most of its limit with live objects, whatever their size.

use tenure::{Collector, Gc, Heap, Opaque};

use crate::measure::{MIB, Plan, print_grid};

/// An object's header, its length and its link.
const OVERHEAD: usize = 24;

type Variant = fn(usize) -> usize;

/// Sizes from a power of two to the next: those that fit regions best, and those that fit worst.
const VARIANTS: [(&str, Variant); 4] = [
    ("that size", |size| size),
    ("8 bytes more", |size| size + 8),
    ("a third more", |size| (size / 3 * 4).next_multiple_of(8) + 8),
    ("a half more", |size| size / 2 * 3 + 8),
];

/// The share of the limit that a list of such objects has reached when memory runs out.
fn share(limit: usize, size: usize) -> anyhow::Result<f64> {
    let heap = Heap::builder().collector(Collector::G1).max_heap(limit).build()?;
    let m = &mut heap.attach()?;
    let (mut list, mut count) = (m.root(None::<Gc<Opaque>>), 0);
    while m.reserve(size).is_ok() {
        list.set(m, Some(Gc::erase(m.try_alloc_tailed(list.get(m), (size - OVERHEAD) / 8, |_| 0u64)?)));
        count += 1;
    }
    Ok((count * size) as f64 / heap.statistics().max_heap as f64)
}

pub fn run(plan: Plan) -> anyhow::Result<()> {
    let limit = plan.scaled(128 * MIB).next_power_of_two().max(8 * MIB);
    let (mut rows, mut least) = (Vec::new(), (1.0, 0));
    let small = [64, 1 << 10].into_iter();
    for size in small.chain((14..=(limit / 16).ilog2()).map(|power| 1 << power)) {
        let mut row = vec![if size < 1024 { format!("{size} B") } else { format!("{} KiB", size >> 10) }];
        for size in VARIANTS.map(|variant| variant.1(size)).into_iter().filter(|&size| size <= limit / 16) {
            let share = share(limit, size)?;
            least = if share < least.0 { (share, size) } else { least };
            row.push(format!("{:.0}%", 100.0 * share));
        }
        rows.push(row);
    }
    rows.push(vec![format!("the least, at {} bytes", least.1), format!("{:.0}%", 100.0 * least.0)]);
    let title = format!("G1: the share of {} MiB that live objects of one size fill", limit / MIB);
    print_grid(&title, &VARIANTS.map(|variant| variant.0), &rows)
}
