//! The regions that hold dead objects which have yet to be dropped where they lie.
//!
//! To every walk such an object is a filler. Until it is dropped, its regions are not freed, lend no new hole, and
//! have nothing moved into them. Pauses claim the regions, and whichever thread runs the drops releases them.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::address::{Address, Span};
use crate::small::{OrderedMap, optional};
use crate::sync::lock;

#[derive(Default)]
struct Claims {
    all: usize,
    /// Those for an object that starts in the region before.
    from_below: usize,
}

pub(crate) struct UndroppedRegions {
    regions: Mutex<OrderedMap<Address, Claims>>,
    has_any: AtomicBool,
    region_size: usize,
}

impl UndroppedRegions {
    pub(super) fn new(region_size: usize) -> Self {
        Self { regions: Mutex::default(), has_any: AtomicBool::new(false), region_size }
    }

    /// Claims the regions of each extent, until it is released.
    pub fn claim(&self, extents: &[Span]) {
        optional::DROPS.assert_enabled();
        self.change(extents, |count| *count += 1);
    }

    pub fn release(&self, extents: &[Span]) {
        self.change(extents, |count| *count -= 1);
    }

    fn change(&self, extents: &[Span], change: fn(&mut usize)) {
        let mut regions = lock(&self.regions);
        for (index, region) in extents.iter().flat_map(|extent| extent.pieces(self.region_size).enumerate()) {
            let claims = regions.get_or_insert_with(region.start, Claims::default);
            change(&mut claims.all);
            if index > 0 {
                change(&mut claims.from_below);
            }
            if claims.all == 0 {
                regions.remove(region.start);
            }
        }
        // Release pairs with `is_empty`: whoever reuses the memory does so after the drops.
        self.has_any.store(!regions.is_empty(), Release);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !optional::DROPS.is_enabled() || !self.has_any.load(Acquire)
    }

    /// Whether a region under `span` has an undropped object.
    #[inline]
    pub fn any_in(&self, span: Span) -> bool {
        !self.is_empty()
            && lock(&self.regions).range(span.start.align_down(self.region_size)..span.end).next().is_some()
    }

    /// The claimed regions, in address order. Those that an object joins make one extent.
    pub fn extents(&self) -> Vec<Span> {
        let mut extents: Vec<Span> = Vec::new();
        if !self.is_empty() {
            for (start, claims) in lock(&self.regions).iter() {
                match extents.last_mut().filter(|_| claims.from_below > 0) {
                    Some(extent) => extent.end = start + self.region_size,
                    None => extents.push(Span::at(start, self.region_size)),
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
    fn neighbouring_regions_are_one_extent_only_while_an_object_joins_them() {
        let regions = |first: usize, end: usize| Span::new(Address::new(first << 16), Address::new(end << 16));
        let undropped = UndroppedRegions::new(1 << 16);
        undropped.claim(&[regions(1, 2), regions(2, 3), regions(3, 4)]);
        undropped.claim(&[regions(2, 5)]);
        assert_eq!(undropped.extents(), [regions(1, 2), regions(2, 5)]);
        undropped.release(&[regions(2, 5)]);
        assert_eq!(undropped.extents(), [regions(1, 2), regions(2, 3), regions(3, 4)]);
        assert!(undropped.any_in(Span::at(regions(3, 4).end - 8, 16)) && !undropped.any_in(regions(4, 9)));
        undropped.release(&undropped.extents());
        assert!(undropped.is_empty());
    }
}
