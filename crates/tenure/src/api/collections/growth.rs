//! How an array of places grows without failing on garbage.
//!
//! Growth cannot collect, so a large array keeps some places spare. It tries to grow when it reaches them. If the heap
//! has no room, it asks the next safepoint to make some, and goes on in the spare places until then.

use std::ops::Range;

use crate::api::Mutator;
use crate::error::{OutOfMemory, Reason};
use crate::events::Cause;

/// More than an array takes beside its elements.
pub(crate) const SLACK: usize = 48;
/// More wastes memory in tiny collections; less has them grow more often.
const LEAST_CAPACITY: usize = 4;
/// An array with fewer places has no spare ones.
const SPARING_PLACES: usize = 256;
/// The bytes of a few pieces. Allocations of no more in all are simply tried. More may fill the heap before failing;
/// less checks the room more often.
const FEW_PIECES: usize = 16 * Mutator::CREDIT;

/// How many of an array's places are spare.
#[inline(always)]
pub(crate) fn spare(places: usize) -> usize {
    places / SPARING_PLACES * 32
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

/// Calls `grow` for an array whose length is about to go over `lengths`, into its spare places; `None` if those must do
/// for now. It tries each time that half of them have gone.
#[inline]
pub(crate) fn attempt<R>(
    m: &Mutator,
    places: usize,
    lengths: Range<usize>,
    grow: impl FnOnce() -> Result<R, OutOfMemory>,
) -> Result<Option<R>, OutOfMemory> {
    let [before, left] = [lengths.start, lengths.end].map(|length| places.saturating_sub(length));
    if left > 0 && before.leading_zeros() == left.leading_zeros() && !m.should_try_growth(left + 1) {
        return Ok(None);
    }
    attempt_now(m, places, lengths, grow)
}

/// As [`attempt`], but it always tries.
#[inline]
pub(crate) fn attempt_now<R>(
    m: &Mutator,
    places: usize,
    lengths: Range<usize>,
    grow: impl FnOnce() -> Result<R, OutOfMemory>,
) -> Result<Option<R>, OutOfMemory> {
    match grow().inspect_err(|error| m.wish_for(error)) {
        Err(_) if lengths.end <= places => Ok(None),
        result => result.map(Some),
    }
}

/// Makes several allocations, of at most `bytes` in all. An error asks for the whole, since a part would be of no use.
#[inline]
pub(crate) fn in_all<R>(
    m: &Mutator,
    bytes: usize,
    allocate: impl FnOnce() -> Result<R, OutOfMemory>,
) -> Result<R, OutOfMemory> {
    if bytes > m.local().world().max_heap() {
        return Err(too_large(m, bytes));
    }
    if bytes > FEW_PIECES {
        check_room(m, bytes)?;
    }
    allocate().map_err(|error| {
        let rest = bytes.saturating_sub(error.requested());
        error.plus(rest)
    })
}

/// Fails as one allocation of `bytes` would, where pieces would first fill the heap with garbage.
#[inline(never)]
fn check_room(m: &Mutator, bytes: usize) -> Result<(), OutOfMemory> {
    let world = m.local().world();
    if m.local().has_reserved(bytes.saturating_sub(m.runtime().available())) {
        return Ok(());
    }
    world.request_pause(Cause::Allocation);
    Err(OutOfMemory::new(bytes, world.max_heap(), Reason::NotCollected))
}

/// The error of a request that no collection can help.
#[cold]
pub(crate) fn too_large(m: &Mutator, bytes: usize) -> OutOfMemory {
    OutOfMemory::new(bytes, m.local().world().max_heap(), Reason::TooLarge)
}
