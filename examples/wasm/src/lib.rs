//! The least that an embedding does: it makes a heap, allocates, collects, and reads back. As a module for
//! `wasm32-unknown-unknown` it imports nothing. `check.mjs` runs it.

use tenure::{Field, Heap, Trace};

#[derive(Trace)]
struct Node<'m> {
    value: u32,
    next: Field<'m, Node<'m>>,
}

/// Builds a list of `length` numbers, and adds them up. It gives 0 if memory runs out.
#[unsafe(no_mangle)]
pub extern "C" fn sum_of_list(length: u32) -> u32 {
    let Some(mut mutator) = Heap::builder().build().ok().and_then(|heap| heap.attach().ok()) else { return 0 };
    let m = &mut mutator;
    let mut list = m.root(m.alloc(Node { value: 0, next: Field::null() }));
    for value in 1..=length {
        if m.safepoint().is_err() {
            return 0;
        }
        list.set(m, m.alloc(Node { value, next: Field::new(m, list.get(m)) }));
    }
    std::iter::successors(Some(list.get(m)), |node| node.next.get(m)).fold(0, |sum, node| sum.wrapping_add(node.value))
}
