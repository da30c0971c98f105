//! A finished trace, as the stages that follow it see it: they ask what is alive, and bring more to life.

use super::outside::Holder;
use super::tracing::{Driver, Tracing};
use crate::mutator::Chunks;
use crate::object::{Descriptor, Entry, ObjectRef, Slot, Visitor};
use crate::small::optional;

/// A weak slot, with its holder if it is outside the heap and an evacuation has found it.
#[derive(Clone, Copy)]
pub(super) struct WeakSlot(pub Slot, pub Option<Holder>);

/// A key, and references that count only while it is alive.
#[derive(Clone, Copy)]
pub(super) enum Ephemeron {
    Object(ObjectRef),
    Entry(Entry),
}

impl Ephemeron {
    pub fn key(self) -> Option<Slot> {
        match self {
            Self::Object(weak) => Some(weak.key_slot()),
            Self::Entry(entry) => entry.key(),
        }
    }
}

/// Weak references, where they now lie, whose keys were not known to be alive.
#[derive(Default)]
pub(super) struct Undecided {
    /// Weak objects without references in their values. Like the slots, they cannot bring anything to life.
    pub plain: Chunks<ObjectRef>,
    pub slots: Chunks<WeakSlot>,
    pub ephemerons: Chunks<Ephemeron>,
}

impl Undecided {
    #[inline]
    pub fn add(&mut self, weak: ObjectRef, descriptor: &Descriptor) {
        if descriptor.head.has_references() {
            self.ephemerons.push(Ephemeron::Object(weak));
        } else {
            self.plain.push(weak);
        }
    }

    pub fn append(&mut self, other: &mut Self) {
        if !optional::WEAK.is_enabled() {
            return;
        }
        self.plain.append(&mut other.plain);
        self.slots.append(&mut other.slots);
        self.ephemerons.append(&mut other.ephemerons);
    }
}

/// When worker 0 calls the helpers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    Never,
    /// If the trace turns out to be long.
    OnDemand,
    AtOnce,
}

impl Sharing {
    pub fn at_once_if(is_long: bool) -> Self {
        if is_long { Self::AtOnce } else { Self::OnDemand }
    }
}

/// Each worker of a stage runs this, and then traces until none has anything left.
pub(super) type Seed<'s> = &'s (dyn Fn(&mut dyn Extension) + Sync);

pub(super) trait Closure: Sync {
    /// Where a live object is now; `None` if it has not been found alive.
    fn survivor(&self, object: ObjectRef) -> Option<ObjectRef>;

    /// Runs a stage, and returns the weak objects that it has newly met.
    fn extend(&self, sharing: Sharing, seed: Seed<'_>) -> Undecided;
}

/// One worker's part in a stage.
pub(super) trait Extension {
    /// Makes an object alive, and returns where it is now. What it refers to follows at the next drain.
    fn keep(&mut self, object: ObjectRef) -> ObjectRef;

    /// Treats the key and the value of a weak object as strong references.
    fn keep_contents(&mut self, weak: ObjectRef);

    /// Treats a slot as strong. It may be asked more than once, by several workers.
    fn keep_slot(&mut self, slot: WeakSlot);

    fn drain(&mut self);

    fn undecided(&mut self) -> &mut Undecided;

    /// While this is `Some`, a worker that is alone adds each object that it finds alive, by the address it had before.
    fn newly_alive(&mut self) -> &mut Option<Vec<ObjectRef>>;
}

/// What an [`Extension`] needs of an evacuator or a marker.
pub(super) trait Extensible<'q>: Tracing<'q> + Visitor + Sized {
    fn keep(&mut self, object: ObjectRef) -> ObjectRef;

    fn keep_slot(&mut self, slot: WeakSlot);

    fn undecided(&mut self) -> &mut Undecided;

    fn newly_alive(&mut self) -> &mut Option<Vec<ObjectRef>>;

    /// Takes note of whether other workers may be running, ahead of work outside the loop.
    fn set_shared(&mut self, is_shared: bool);

    fn run_stage(&mut self, driver: &mut Driver<'_, '_>, sharing: Sharing, seed: Seed<'_>) {
        match sharing {
            Sharing::Never => driver.stay_alone(),
            Sharing::OnDemand => {}
            Sharing::AtOnce => driver.go_shared(),
        }
        self.set_shared(driver.is_shared());
        seed(&mut (&mut *self, &mut *driver));
        driver.finish(self);
    }
}

impl<'q, T: Extensible<'q>> Extension for (&mut T, &mut Driver<'_, '_>) {
    fn keep(&mut self, object: ObjectRef) -> ObjectRef {
        self.0.keep(object)
    }

    fn keep_contents(&mut self, weak: ObjectRef) {
        weak.scan_weak_strongly(weak.header().descriptor(), self.0);
    }

    fn keep_slot(&mut self, slot: WeakSlot) {
        self.0.keep_slot(slot);
    }

    fn drain(&mut self) {
        self.1.drain(self.0);
        self.0.set_shared(self.1.is_shared());
    }

    fn undecided(&mut self) -> &mut Undecided {
        self.0.undecided()
    }

    fn newly_alive(&mut self) -> &mut Option<Vec<ObjectRef>> {
        self.0.newly_alive()
    }
}
