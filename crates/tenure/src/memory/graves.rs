//! The granules that hold dead objects which have yet to be dropped where they lie.
//!
//! To every walk such an object is a filler. Until it is dropped, its granules are not freed, lend no new hole, and
//! have nothing moved into them. Pauses add graves, and whichever thread runs the drops removes them.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::address::{Address, Span};
use crate::sync::lock;

#[derive(Default)]
struct Claims {
    all: usize,
    /// Those for an object that starts in the granule before.
    from_below: usize,
}

pub(crate) struct Graves {
    granules: Mutex<BTreeMap<Address, Claims>>,
    has_any: AtomicBool,
    granule: usize,
}

impl Graves {
    pub(super) fn new(granule: usize) -> Self {
        Self { granules: Mutex::default(), has_any: AtomicBool::new(false), granule }
    }

    /// Claims the granules of each extent, until it is released.
    pub fn claim(&self, extents: &[Span]) {
        self.change(extents, |count| *count += 1);
    }

    pub fn release(&self, extents: &[Span]) {
        self.change(extents, |count| *count -= 1);
    }

    fn change(&self, extents: &[Span], change: fn(&mut usize)) {
        let mut granules = lock(&self.granules);
        for (index, granule) in extents.iter().flat_map(|extent| extent.pieces(self.granule).enumerate()) {
            let claims = granules.entry(granule.start).or_default();
            change(&mut claims.all);
            if index > 0 {
                change(&mut claims.from_below);
            }
            if claims.all == 0 {
                granules.remove(&granule.start);
            }
        }
        // Release pairs with `is_empty`: whoever reuses the memory does so after the drops.
        self.has_any.store(!granules.is_empty(), Release);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_any.load(Acquire)
    }

    /// Whether a granule under `span` has a grave.
    #[inline]
    pub fn any_in(&self, span: Span) -> bool {
        !self.is_empty() && lock(&self.granules).range(span.start.align_down(self.granule)..span.end).next().is_some()
    }

    /// The granules with graves, in address order. Those that an object joins make one extent.
    pub fn extents(&self) -> Vec<Span> {
        let mut extents: Vec<Span> = Vec::new();
        if !self.is_empty() {
            for (&start, claims) in lock(&self.granules).iter() {
                match extents.last_mut().filter(|_| claims.from_below > 0) {
                    Some(extent) => extent.end = start + self.granule,
                    None => extents.push(Span::at(start, self.granule)),
                }
            }
        }
        extents
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbouring_granules_are_one_extent_only_while_an_object_joins_them() {
        let granules = |first: usize, end: usize| Span::new(Address::new(first << 16), Address::new(end << 16));
        let graves = Graves::new(1 << 16);
        graves.claim(&[granules(1, 2), granules(2, 3), granules(3, 4)]);
        graves.claim(&[granules(2, 5)]);
        assert_eq!(graves.extents(), [granules(1, 2), granules(2, 5)]);
        graves.release(&[granules(2, 5)]);
        assert_eq!(graves.extents(), [granules(1, 2), granules(2, 3), granules(3, 4)]);
        assert!(graves.any_in(Span::at(granules(3, 4).end - 8, 16)) && !graves.any_in(granules(4, 9)));
        graves.release(&graves.extents());
        assert!(graves.is_empty());
    }
}
