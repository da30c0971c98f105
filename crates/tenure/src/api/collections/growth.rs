//! How an array of places grows without failing on garbage.
//!
//! Growth cannot collect, so a large array keeps some places spare. It tries to grow when it reaches them. If the heap
//! has no room, it asks the next safepoint to make some, and goes on in the spare places until then.

use crate::api::Mutator;
use crate::error::OutOfMemory;

const LEAST_CAPACITY: usize = 4;
/// An array with fewer places has no spare ones.
const SPARING_PLACES: usize = 256;

/// How many of an array's places are spare.
#[inline(always)]
pub(crate) fn spare(places: usize) -> usize {
    (places / SPARING_PLACES * 32).min(Mutator::CREDIT / 8)
}

/// The places of an array with room for `length` elements before its spare ones.
#[inline]
pub(crate) fn places_for(length: usize) -> usize {
    // Most arrays are short, and need not wait for the division.
    if length < SPARING_PLACES / 2 { length } else { length.saturating_add(spare(length.saturating_add(length / 7))) }
}

/// The places of the array that follows one of `places`, and holds at least `length` elements.
#[inline]
pub(crate) fn doubled(places: usize, length: usize) -> usize {
    places_for(length.max((places - spare(places)).saturating_mul(2)).max(LEAST_CAPACITY))
}

/// Calls `grow` for an array whose first `length` places reach into the spare ones; `None` if those must do for now.
#[inline]
pub(crate) fn attempt<R>(
    m: &Mutator,
    places: usize,
    length: usize,
    grow: impl FnOnce() -> Result<R, OutOfMemory>,
) -> Result<Option<R>, OutOfMemory> {
    let left = places.saturating_sub(length);
    if left > 0 && !m.should_try_growth(left + 1) {
        return Ok(None);
    }
    match grow().inspect_err(|error| m.wish_for(error)) {
        Err(_) if length <= places => Ok(None),
        result => result.map(Some),
    }
}
