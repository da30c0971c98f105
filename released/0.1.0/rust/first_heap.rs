//! A first heap: a ring of objects stays whole while it is moved, and is freed although it is a cycle.

use std::error::Error;

use tenure::{Field, Gc, Heap, Mutator, Trace, Weak};

#[derive(Trace)]
struct Player<'m> {
    name: Gc<'m, str>,
    next: Field<'m, Player<'m>>,
}

/// It takes `&Mutator`, so nothing can move while it runs, and it needs no root.
fn seat<'m>(m: &'m Mutator, names: [&str; 3]) -> Gc<'m, Player<'m>> {
    let [first, second, third] = names.map(|name| m.alloc(Player { name: m.alloc_str(name), next: Field::null() }));
    first.next.set(m, second);
    second.next.set(m, third);
    third.next.set(m, first);
    first
}

fn main() -> Result<(), Box<dyn Error>> {
    let heap = Heap::builder().max_heap(8 << 20).build()?;
    let m = &mut heap.attach()?;

    let first = seat(m, ["north", "east", "west"]);
    let (ring, watcher) = (m.root(first), m.root(Weak::new(m, first)));

    // Far more garbage than the heap can hold. Objects move at safepoints, so only roots last across one.
    for _ in 0..500_000 {
        seat(m, ["a", "passing", "crowd"]);
        m.safepoint()?;
    }

    let turns = std::iter::successors(Some(ring.get(m)), |player| player.next.get(m));
    let names: Vec<&str> = turns.take(4).map(|player| Gc::as_ref(player.name)).collect();
    assert_eq!(names, ["north", "east", "west", "north"]);
    println!("{names:?} after {} young collections", heap.statistics().young.count);

    drop(ring);
    m.collect();
    assert!(watcher.get(m).get(m).is_none());
    Ok(())
}
