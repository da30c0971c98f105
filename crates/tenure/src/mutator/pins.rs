//! The objects that must stay where they are.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Mutex;

use super::Pause;
use crate::object::ObjectRef;
use crate::sync::lock;

/// How often each pinned object is pinned. A count has 64 bits, so forgetting pins cannot make it wrap.
#[derive(Default)]
pub(crate) struct Pins(Mutex<BTreeMap<ObjectRef, u64>>);

impl Pins {
    /// The object holds no references, and the caller is active or has it pinned already.
    pub fn add(&self, object: ObjectRef) {
        *lock(&self.0).entry(object).or_default() += 1;
    }

    /// Any thread may, at any time: a pause works from a copy. Says whether the object was pinned.
    pub fn remove(&self, object: ObjectRef) -> bool {
        let mut pins = lock(&self.0);
        let Entry::Occupied(mut pin) = pins.entry(object) else { return false };
        *pin.get_mut() -= 1;
        if *pin.get() == 0 {
            pin.remove();
        }
        true
    }

    /// In address order.
    pub fn all(&self, _pause: &Pause<'_>) -> Vec<ObjectRef> {
        lock(&self.0).keys().copied().collect()
    }
}
