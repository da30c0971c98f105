//! `--beside`: what lies in the heap during a run, alive and untouched, to show whether pauses pay for it.

use std::sync::Arc;

use anyhow::ensure;
use tenure::collections::WeakMap;
use tenure::{Field, FinalizationQueue, Gc, GcRoot, Mutator, OutOfMemory, Trace};

/// What one of each kind takes in the heap, with its share of the arrays and of the weak map.
const BYTES_OF_ONE_EACH: usize = 152;

/// Holds a share in a counter, which dropping it gives up.
#[derive(Trace)]
struct Droppable(#[trace(skip)] Arc<()>);

type Array<T> = GcRoot<[Field<'static, T>]>;

/// The same number each of weak entries, objects to finalize, roots and objects with `Drop`. Each but the last holds
/// its own index.
pub struct Bystanders {
    keys: Array<u32>,
    weak_map: GcRoot<WeakMap<'static, u32, u32>>,
    finalizable: Array<u32>,
    queue: FinalizationQueue<u32>,
    roots: Vec<GcRoot<u32>>,
    _droppable: Array<Droppable>,
    undropped: Arc<()>,
}

impl Bystanders {
    /// What `count` of each add to the default heap: three times their size.
    pub fn roomy_heap(count: u32) -> usize {
        (count as usize).saturating_mul(3 * BYTES_OF_ONE_EACH).div_ceil(1 << 20).saturating_mul(1 << 20)
    }

    pub fn new(m: &mut Mutator, count: u32) -> Result<Self, OutOfMemory> {
        let mut numbers = || m.retry(|m| Ok(m.root(m.try_alloc_slice(count as usize, |_| Field::<u32>::null())?)));
        let (keys, finalizable) = (numbers()?, numbers()?);
        let droppable = m.retry(|m| Ok(m.root(m.try_alloc_slice(count as usize, |_| Field::<Droppable>::null())?)))?;
        let (weak_map, queue) = (m.root(m.alloc(WeakMap::<u32, u32>::new())), FinalizationQueue::new(m));
        let (mut roots, undropped) = (Vec::with_capacity(count as usize), Arc::new(()));
        for (index, number) in (0..count).enumerate() {
            m.safepoint()?;
            let object = m.alloc(number);
            queue.register(m, object);
            finalizable.get(m)[index].set(m, object);
            roots.push(m.root(m.alloc(number)));
            droppable.get(m)[index].set(m, m.alloc(Droppable(Arc::clone(&undropped))));
            m.retry(|m| {
                let key = m.try_alloc(number)?;
                keys.get(m)[index].set(m, key);
                weak_map.get(m).insert(m, key, number).map(drop)
            })?;
        }
        Ok(Self { keys, weak_map, finalizable, queue, roots, _droppable: droppable, undropped })
    }

    /// Fails unless all are still there.
    pub fn check(&self, m: &Mutator) -> anyhow::Result<()> {
        let numbers = || (0..self.roots.len() as u32).map(Some);
        let mapped = self.keys.get(m);
        let mapped = mapped.iter().map(|key| self.weak_map.get(m).get(m, key.get(m)?));
        ensure!(mapped.eq(numbers()), "the run lost a weak entry whose key was alive");
        let finalizable = Gc::as_ref(self.finalizable.get(m)).iter().map(|field| field.get(m).map(|number| *number));
        ensure!(finalizable.eq(numbers()) && self.queue.is_empty(), "the run finalized or lost a live object");
        ensure!(self.roots.iter().map(|root| Some(*root.get(m))).eq(numbers()), "the run lost a root's object");
        ensure!(Arc::strong_count(&self.undropped) == self.roots.len() + 1, "the run dropped a live object");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tenure::Heap;

    use super::*;

    #[test]
    fn they_take_what_the_default_heap_allows_for_and_a_loss_is_noticed() {
        const COUNT: u32 = 1_000_000 / 16;
        let m = &mut Heap::builder().max_heap(64 << 20).build().unwrap().attach().unwrap();
        let bystanders = Bystanders::new(m, COUNT).unwrap();
        m.collect();
        bystanders.check(m).unwrap();
        let each = m.heap().statistics().usage.used() / COUNT as usize;
        assert!(each.abs_diff(BYTES_OF_ONE_EACH) < BYTES_OF_ONE_EACH / 8, "one of each takes {each} bytes");

        bystanders.finalizable.get(m)[7].set(m, m.alloc(7));
        m.collect();
        assert!(bystanders.check(m).is_err());
    }
}
