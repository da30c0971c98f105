//! The objects that must stay where they are, kept by region, so that a pause looks only at those in its way.
//!
//! Marking has to see the pins as they were when it began, and reads them while the mutators run. So a shard that it has
//! yet to read keeps a list of the pins that have gone since.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Pause;
use crate::address::{Address, Span};
use crate::object::ObjectRef;
use crate::small::{OrderedMap, optional, sort::merge_by_key};
use crate::sync::{Padded, lock};

/// Regions take turns at this many locks. Fewer are contended; more give a pause more to visit.
const SHARDS: usize = 16;

#[derive(Clone, Copy)]
enum Reason {
    Asked,
    /// An ambiguous word points into the object.
    Found,
}

/// How often an object is pinned for each reason. A count has 64 bits, so forgetting pins cannot make it wrap.
type Counts = [u64; 2];

#[derive(Default)]
struct Shard {
    pins: Mutex<OrderedMap<Address, Counts>>,
    /// `Some` while marking has yet to read the shard. Its lock comes after that of `pins`.
    gone: Mutex<Option<OrderedMap<Address, ObjectRef>>>,
    /// Spares pauses the lock. Only an active thread can set it, so the safepoint orders that before a pause's look.
    has_pins: AtomicBool,
}

pub(crate) struct Pins {
    shards: [Padded<Shard>; SHARDS],
    region_size: usize,
}

impl Pins {
    pub(super) fn new(region_size: usize) -> Self {
        Self { shards: std::array::from_fn(|_| Padded::default()), region_size }
    }

    fn shard(&self, address: Address) -> &Shard {
        &self.shards[(address.get() >> self.region_size.trailing_zeros()) % SHARDS]
    }

    /// The caller is active, or has the object pinned already.
    pub fn add(&self, object: ObjectRef) {
        self.add_for(Reason::Asked, object);
    }

    /// Any thread may, at any time: a pause works from a copy. Says whether the object was pinned.
    pub fn remove(&self, object: ObjectRef) -> bool {
        self.remove_for(Reason::Asked, object)
    }

    /// Whether the program has pinned the object itself.
    pub fn was_asked_for(&self, object: ObjectRef) -> bool {
        lock(&self.shard(object.address()).pins).get(object.address()).is_some_and(|it| it[Reason::Asked as usize] > 0)
    }

    /// Replaces what is pinned for some ambiguous words, and returns the new objects. Both lists are in address order.
    pub fn replace_found(&self, found: &mut Vec<ObjectRef>, now: Vec<ObjectRef>) -> Vec<ObjectRef> {
        let new: Vec<ObjectRef> = now.iter().copied().filter(|object| found.binary_search(object).is_err()).collect();
        new.iter().for_each(|&object| self.add_for(Reason::Found, object));
        for &object in found.iter().filter(|object| now.binary_search(object).is_err()) {
            self.remove_for(Reason::Found, object);
        }
        *found = now;
        new
    }

    fn add_for(&self, reason: Reason, object: ObjectRef) {
        optional::PINS.enable();
        let shard = self.shard(object.address());
        let mut pins = lock(&shard.pins);
        pins.get_or_insert_with(object.address(), Counts::default)[reason as usize] += 1;
        shard.has_pins.store(true, Relaxed);
    }

    fn remove_for(&self, reason: Reason, object: ObjectRef) -> bool {
        let shard = self.shard(object.address());
        let mut pins = lock(&shard.pins);
        let mut was_pinned = false;
        let count_down = |counts: &mut Counts| {
            was_pinned = counts[reason as usize] > 0;
            counts[reason as usize] -= u64::from(was_pinned);
            *counts == [0; 2]
        };
        if pins.remove_if(object.address(), count_down) {
            lock(&shard.gone).iter_mut().for_each(|gone| _ = gone.insert(object.address(), object));
            shard.has_pins.store(!pins.is_empty(), Relaxed);
        }
        was_pinned
    }

    pub fn take_snapshot(&self, _pause: &Pause<'_>) {
        for shard in self.shards.iter().filter(|shard| optional::PINS.is_enabled() && shard.has_pins.load(Relaxed)) {
            *lock(&shard.gone) = Some(OrderedMap::default());
        }
    }

    /// Some more of the snapshot's objects. Among them may be later ones, which may have moved or died.
    pub fn next_of_snapshot(&self) -> Option<Vec<ObjectRef>> {
        if !optional::PINS.is_enabled() {
            return None;
        }
        self.shards.iter().find_map(|shard| {
            let pins = lock(&shard.pins);
            let gone = lock(&shard.gone).take()?;
            Some(gone.iter().map(|(_, &object)| object).chain(pins.iter().map(object_of)).collect())
        })
    }

    /// The regions under `span` that may hold a pin, each with its shard.
    fn regions(&self, span: Span) -> impl Iterator<Item = (Span, &Shard)> {
        let regions = span.align_outward(self.region_size).pieces(self.region_size);
        regions.map(|region| (region, self.shard(region.start))).filter(|(_, shard)| shard.has_pins.load(Relaxed))
    }

    /// Whether a pinned object starts in a region under `span`. Outside a pause, that is only a hint.
    pub fn any_in(&self, span: Span) -> bool {
        let has_pin =
            |(region, shard): (Span, &Shard)| lock(&shard.pins).range(region.start..region.end).next().is_some();
        optional::PINS.is_enabled() && self.regions(span).any(has_pin)
    }

    /// Those that start in the regions under `spans`.
    pub fn within(&self, _pause: &Pause<'_>, spans: &[Span]) -> Vec<ObjectRef> {
        if !optional::PINS.is_enabled() {
            return Vec::new();
        }
        let mut found = Vec::new();
        for (region, shard) in spans.iter().flat_map(|&span| self.regions(span)) {
            found.extend(lock(&shard.pins).range(region.start..region.end).map(object_of));
        }
        found
    }

    /// In address order.
    pub fn all(&self, _pause: &Pause<'_>) -> Vec<ObjectRef> {
        if !optional::PINS.is_enabled() {
            return Vec::new();
        }
        let mut found = Vec::new();
        for shard in self.shards.iter().filter(|shard| shard.has_pins.load(Relaxed)) {
            found.extend(lock(&shard.pins).iter().map(object_of));
        }
        merge_by_key(&mut found, |&object| object);
        found
    }
}

fn object_of((address, _): (Address, &Counts)) -> ObjectRef {
    // SAFETY: it is pinned, and only a later pause than the caller's could move or free it.
    unsafe { ObjectRef::new(address) }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::time::Duration;

    use crate::Heap;
    use crate::mutator::Stop;

    #[test]
    fn the_snapshot_has_a_pin_that_goes_before_it_is_read() {
        let m = &Heap::builder().build().unwrap().attach().unwrap();
        let (world, [staying, going]) = (m.local().world(), [1, 2].map(|number| m.alloc(number).object()));
        [staying, going].into_iter().for_each(|object| world.pins.add(object));
        let Stop::Stopped(pause) = world.safepoints.stop(m.local().id, Duration::MAX) else { unreachable!() };
        world.pins.take_snapshot(&pause);
        drop(pause);
        world.pins.remove(going);
        assert_eq!(world.pins.next_of_snapshot(), Some(vec![going, staying]));
        assert_eq!(world.pins.next_of_snapshot(), None);
    }
}
