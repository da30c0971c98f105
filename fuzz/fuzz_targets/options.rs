//! Each line is a flag. One that is refused is named by its error, and those that are accepted make a working heap.
#![no_main]

use tenure::{BuildError, Field, Gc, Heap, Trace};

/// Flags with these words are only parsed, since a heap that had them would write files.
const OUTPUTS: [&str; 5] = ["-Xlog", "-verbose", "PrintGC", "HeapDump", "PerfData"];
const LENGTH: u64 = 20;

#[derive(Trace)]
struct Node<'m> {
    value: u64,
    next: Field<'m, Node<'m>>,
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (mut parsed, mut applied) = (Heap::builder(), Heap::builder());
    for flag in text.lines() {
        parsed = match parsed.flag(flag) {
            Ok(parsed) => parsed,
            Err(error) => return assert!(error.to_string().starts_with(flag), "{error}"),
        };
        if !OUTPUTS.iter().any(|word| flag.contains(word)) {
            applied = applied.flag(flag).unwrap();
        }
    }
    // Whatever was asked for, one input must not take much memory.
    match applied.flags(["-Xmx16m", "-XX:TaskQueueSize=16"]).unwrap().build() {
        Ok(heap) => keep_a_list(&heap),
        Err(error) => assert!(matches!(error, BuildError::Options(_)), "{error}"),
    }
});

fn keep_a_list(heap: &Heap) {
    let m = &mut heap.attach().unwrap();
    let mut list = m.root(None::<Gc<Node>>);
    for value in 0..LENGTH {
        m.safepoint().unwrap();
        m.alloc([value; 500]);
        list.set(m, Some(m.alloc(Node { value, next: Field::new(m, list.get(m)) })));
        if value == LENGTH / 2 {
            m.collect_young();
        }
    }
    m.collect();
    assert!(std::iter::successors(list.get(m), |node| node.next.get(m)).map(|node| node.value).eq((0..LENGTH).rev()));
}
