use tenure::{Field, Heap, Trace};

#[derive(Trace)]
struct Node<'m> {
    value: i64,
    next: Field<'m, Node<'m>>,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let heap = Heap::builder().max_heap(256 << 20).build()?;
    let m = &mut heap.attach()?;

    let tail = m.alloc(Node { value: 1, next: Field::null() });
    let list = m.root(m.alloc(Node { value: 2, next: Field::new(m, tail) }));

    m.safepoint()?; // Objects may move here, so `tail` no longer compiles.
    assert_eq!(list.get(m).next.get(m).unwrap().value, 1);
    Ok(())
}
