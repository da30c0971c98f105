//! Several threads rewire one graph while any of them may collect it.

use std::error::Error;
use std::thread;

use tenure::{Cell, Field, Gc, GcRoot, Heap, Lock, Trace};

const CITIES: usize = 100;
const THREADS: usize = 4;
const TRIPS: usize = 100_000;

#[derive(Trace, Default)]
struct City<'m> {
    /// A field is atomic: threads may race on it, and always read a whole road.
    newest_road: Field<'m, Road<'m>>,
    /// A lock makes several steps one.
    visits: Lock<usize>,
}

#[derive(Trace)]
struct Road<'m> {
    to: Gc<'m, City<'m>>,
    is_travelled: Cell<bool>,
}

type Map = GcRoot<[Gc<'static, City<'static>>]>;

fn travel(heap: &Heap, map: &Map, stride: usize) -> Result<(), Box<dyn Error + Send + Sync>> {
    let m = &mut heap.attach()?;
    for trip in 0..TRIPS {
        let cities = map.get(m);
        let (from, to) = (cities[trip % CITIES], cities[trip * stride % CITIES]);
        from.newest_road.set(m, m.alloc(Road { to, is_travelled: Cell::new(false) }));

        // This may be another thread's road by now.
        let road = from.newest_road.get(m).ok_or("a road has gone missing")?;
        road.is_travelled.set(true);
        *road.to.visits.lock(m) += 1;
        m.safepoint()?;
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let heap = &Heap::builder().max_heap(4 << 20).build()?;
    let m = &mut heap.attach()?;
    let map = &m.root(m.alloc_slice(CITIES, |_| m.alloc(City::default())));

    // A thread that waits must step aside, or it would hold up the others' collections.
    m.blocking(|| {
        thread::scope(|scope| {
            let travellers: Vec<_> =
                (1..=THREADS).map(|stride| scope.spawn(move || travel(heap, map, stride))).collect();
            travellers.into_iter().try_for_each(|traveller| traveller.join().expect("a traveller panicked"))
        })
    })?;

    let visits: usize = map.get(m).iter().map(|city| *city.visits.lock(m)).sum();
    assert_eq!(visits, THREADS * TRIPS);
    assert!(map.get(m).iter().all(|city| city.newest_road.get(m).is_some_and(|road| road.is_travelled.get())));
    println!("{visits} visits, and {} young collections", heap.statistics().young.count);
    Ok(())
}
