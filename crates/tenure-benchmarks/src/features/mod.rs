//! What each feature of a runtime costs a pause: while it lies untouched, and when all of it dies at once.

pub mod dying;
pub mod untouched;

use std::any::Any;
use std::hint::black_box;

use clap::ValueEnum;
use tenure::{Ephemeron, Field, FinalizationQueue, Gc, GcRoot, Lock, Mutator, Opaque, Pinned, Trace};

use crate::measure::{MIB, Plan, time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Feature {
    Drops,
    Finalizers,
    Roots,
    WeakReferences,
    Ephemerons,
    Locks,
    Pins,
    Hashes,
    ParkedMutators,
}

impl Feature {
    /// The one that was asked for, or all.
    pub fn chosen(only: Option<Self>) -> Vec<Self> {
        only.map_or_else(|| Self::value_variants().to_vec(), |feature| vec![feature])
    }

    pub fn name(self) -> String {
        self.to_possible_value().expect("none is skipped").get_name().to_owned()
    }

    pub fn count(self, plan: Plan) -> usize {
        plan.scaled(if matches!(self, Self::Pins | Self::ParkedMutators) { 50_000 } else { 1_000_000 })
    }

    /// The heap that one instance takes: its target, its holder, and their places in the tables.
    pub fn bytes_each(self) -> usize {
        let holder = match self {
            Self::WeakReferences => 16,
            Self::Ephemerons => 24,
            Self::Locks => 8 + size_of::<Cell>(),
            _ => 0,
        };
        8 + size_of::<Payload>() + holder + 16
    }

    /// What one instance may take outside the heap: in the side tables that docs/memory.md names, and as the
    /// program's own handle.
    pub fn outside_bytes_each(self) -> usize {
        match self {
            Self::Drops | Self::WeakReferences => 8,
            Self::Finalizers | Self::Ephemerons | Self::Hashes => 16,
            Self::Roots => 56 + size_of::<GcRoot<Payload>>(),
            Self::Locks => 0,
            Self::Pins => 106 + size_of::<Pinned<Payload>>(),
            Self::ParkedMutators => 1700,
        }
    }
}

type Payload = [u64; 7];
type Cell<'m> = Lock<Gc<'m, Payload>>;
type Table = GcRoot<[Field<'static, Opaque>]>;
/// A way to collect. One that takes several pauses goes on until fewer bytes than this are in use.
type Collect<'a> = &'a dyn Fn(&mut Mutator, usize);

/// A payload with a `Drop` that does next to nothing, so that what is timed is the collector's.
#[derive(Trace)]
pub struct Droppable(pub Payload);

impl Drop for Droppable {
    fn drop(&mut self) {
        black_box(self.0[0]);
    }
}

/// Whether a population uses its feature.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    With,
    /// It has plain objects of the same sizes, with the same references.
    Without,
}

/// Many instances of a feature. Each is a target, and perhaps a holder that refers to it.
pub struct Population {
    feature: Feature,
    targets: Table,
    holders: Table,
    /// The roots, pins or mutators.
    handles: Box<dyn Any>,
    queue: FinalizationQueue<Payload>,
}

impl Population {
    pub fn new(m: &mut Mutator, feature: Feature, side: Side, count: usize) -> anyhow::Result<Self> {
        let mut table = || m.retry(|m| Ok(m.root(m.try_alloc_slice(count, |_| Field::<Opaque>::null())?)));
        let (targets, holders, queue) = (table()?, table()?, FinalizationQueue::<Payload>::new(m));
        let (mut roots, mut pins, mut mutators) = (Vec::new(), Vec::new(), Vec::new());
        for index in 0..count {
            if (feature, side) == (Feature::ParkedMutators, Side::With) {
                let mut parked = m.heap().parked();
                let work = |m: &mut Mutator| {
                    m.safepoint().map(|()| targets.get(m)[index].set(m, Gc::erase(m.alloc(Payload::default()))))
                };
                m.blocking(|| parked.enter(work))??;
                mutators.push(parked);
                continue;
            }
            m.safepoint()?;
            if (feature, side) == (Feature::Drops, Side::With) {
                targets.get(m)[index].set(m, Gc::erase(m.alloc(Droppable(Payload::default()))));
                continue;
            }
            let target = m.alloc(Payload::default());
            targets.get(m)[index].set(m, Gc::erase(target));
            let hold = |holder| holders.get(m)[index].set(m, Some(holder));
            match (feature, side) {
                (Feature::Finalizers, Side::With) => queue.register(m, target),
                (Feature::Roots, Side::With) => roots.push(m.root(target)),
                (Feature::Pins, Side::With) => pins.push(m.pin(target)),
                (Feature::Hashes, Side::With) => _ = black_box(m.identity_hash(target)),
                // A `Weak` is a reference to an ephemeron with no value.
                (Feature::WeakReferences, Side::With) => hold(Gc::erase(Ephemeron::new(m, target, ()))),
                (Feature::WeakReferences, Side::Without) => hold(Gc::erase(m.alloc(target))),
                (Feature::Ephemerons, Side::With) => hold(Gc::erase(Ephemeron::new(m, target, target))),
                (Feature::Ephemerons, Side::Without) => hold(Gc::erase(m.alloc((target, target)))),
                (Feature::Locks, Side::With) => hold(Gc::erase(m.alloc(Cell::new(target)))),
                (Feature::Locks, Side::Without) => hold(Gc::erase(m.alloc((target, [0u8; size_of::<Cell>() - 8])))),
                _ => {}
            }
        }
        Ok(Self { feature, targets, holders, handles: Box::new((roots, pins, mutators)), queue })
    }

    /// Lets every target die, and returns the seconds that it takes until they have gone. Weak holders stay, to be cleared.
    /// The clock starts after `prepare`. What is revived for its finalizer dies in `collect_old`.
    pub fn reclaim(
        self,
        m: &mut Mutator,
        [collect, collect_old]: [Collect<'_>; 2],
        prepare: impl FnOnce(),
    ) -> anyhow::Result<f64> {
        let Self { feature, targets, holders, handles, queue } = self;
        let count = targets.get(m).len();
        // A table that is too large to be young would keep its young objects alive, even when it is dead.
        let clear = |table: &Table| table.get(m).iter().for_each(|slot| slot.set(m, None));
        clear(&targets);
        if !matches!(feature, Feature::WeakReferences | Feature::Ephemerons) {
            clear(&holders);
        }
        let (mut finalized, most_used) = (0, count * (feature.bytes_each() - size_of::<Payload>()) + MIB);
        prepare();
        let seconds = time(|| {
            drop(handles);
            if feature == Feature::Finalizers {
                collect(m, usize::MAX);
                finalized = std::iter::from_fn(|| queue.pop(m)).count();
                collect_old(m, most_used);
            } else {
                collect(m, most_used);
            }
        });
        anyhow::ensure!(feature != Feature::Finalizers || finalized == count, "{finalized} of {count} were finalized");
        // What was dropped where it lay counts as used until the next pause.
        collect(m, most_used);
        let used = m.heap().statistics().usage.used();
        anyhow::ensure!(used < most_used, "{used} bytes are still in use");
        Ok(seconds)
    }
}
