//! Heaps to test on, a record of their pauses, and a few object types.

use std::sync::{Arc, Mutex};

use tenure::events::{Event, PauseKind, PauseReport};
use tenure::{Collector, Field, Gc, Heap, HeapBuilder, Mutator, Trace};

/// Both collectors. Each is named as its turn begins, so that a failure's output says which it was.
pub fn collectors() -> impl Iterator<Item = Collector> {
    [Collector::Parallel, Collector::G1].into_iter().inspect(|collector| println!("under {collector:?}"))
}

/// A verified heap of 16 MiB with two workers, unless `flags`, which white space separates, say otherwise.
pub fn builder(collector: Collector, flags: &str) -> HeapBuilder {
    let defaults = Heap::builder().collector(collector).max_heap(16 << 20).workers(2).verify(true);
    defaults.flags(flags.split_whitespace()).unwrap()
}

/// Runs `test` on a heap from [`builder`].
pub fn under(collector: Collector, flags: &str, test: impl FnOnce(&mut Mutator, &Pauses)) {
    let pauses = Pauses::default();
    let record = pauses.clone();
    let heap = builder(collector, flags).listener(move |event| {
        if let Event::PauseEnded(report) = event {
            record.0.lock().unwrap().push(report.clone());
        }
    });
    test(&mut heap.build().unwrap().attach().unwrap(), &pauses);
}

/// Runs `test` [`under`] each collector.
pub fn under_both(flags: &str, test: impl Fn(&mut Mutator, &Pauses)) {
    collectors().for_each(|collector| under(collector, flags, &test));
}

/// The pauses of one heap.
#[derive(Clone, Default)]
pub struct Pauses(Arc<Mutex<Vec<PauseReport>>>);

impl Pauses {
    pub fn count(&self, kind: PauseKind) -> usize {
        self.0.lock().unwrap().iter().filter(|pause| pause.kind == kind).count()
    }
}

/// Moves every young object twice, and then compacts the heap.
pub fn shake(m: &mut Mutator) {
    m.collect_young();
    m.collect_young();
    m.collect();
}

#[derive(Trace)]
pub struct Node<'m> {
    pub value: u64,
    pub next: Field<'m, Node<'m>>,
}

pub fn node<'m>(m: &'m Mutator, value: u64, next: Option<Gc<'m, Node<'m>>>) -> Gc<'m, Node<'m>> {
    m.alloc(Node { value, next: Field::new(m, next) })
}
