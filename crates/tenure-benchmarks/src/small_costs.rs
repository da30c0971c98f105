//! Heaps and roots should be cheap enough to make without thinking.

use std::hint::black_box;
use std::rc::Rc;
use std::thread;

use tenure::Heap;

use crate::measure::{COLLECTORS, Plan, median, print_table, time};

/// The median, over the repeats, of the mean time of `count` calls.
fn time_each(plan: Plan, count: usize, mut work: impl FnMut() -> anyhow::Result<()>) -> anyhow::Result<f64> {
    let count = plan.scaled(count);
    let mut means = Vec::new();
    for _ in 0..plan.repeats() {
        let mut result = Ok(());
        means.push(time(|| result = (0..count).try_for_each(|_| work())) / count as f64);
        result?;
    }
    Ok(median(means))
}

pub fn heaps(plan: Plan) -> anyhow::Result<()> {
    const COUNT: usize = 1000;
    let spawn = time_each(plan, COUNT, || thread::spawn(|| Ok(())).join().expect("it does nothing"))?;
    let mut rows = vec![("a thread, for comparison".to_owned(), spawn)];
    for collector in COLLECTORS {
        let seconds = time_each(plan, COUNT, || {
            let mut m = Heap::builder().collector(collector).max_heap(8 << 20).build()?.attach()?;
            m.safepoint()?;
            black_box(m.alloc(0u64));
            Ok(())
        })?;
        rows.push((format!("{collector:?}"), seconds));
    }
    print_table("Creating a heap limited to 8 MiB, allocating in it and dropping it", &rows)
}

pub fn roots(plan: Plan) -> anyhow::Result<()> {
    fn make_and_drop<T>(plan: Plan, make: impl Fn() -> T) -> anyhow::Result<f64> {
        time_each(plan, 20_000_000, || {
            black_box(make());
            Ok(())
        })
    }
    let m = &Heap::builder().build()?.attach()?;
    let (object, counted) = (m.alloc(0u64), Rc::new(0u64));
    let rows = [
        ("a Box, for comparison", make_and_drop(plan, || Box::new(black_box(object)))?),
        ("a clone of an Rc", make_and_drop(plan, || Rc::clone(black_box(&counted)))?),
        ("a root", make_and_drop(plan, || m.root(black_box(object)))?),
    ];
    print_table("Making and dropping", &rows)
}
