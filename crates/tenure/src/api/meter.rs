//! Seeing how a mutable borrow changes the memory that a cell's value owns.

use super::Mutator;
use crate::address::Address;
use crate::object::Trace;

/// Reports the change when it is dropped. It names no type, so that a guard can narrow to a part of the value.
pub(super) struct Meter<'a> {
    mutator: &'a Mutator,
    value: Address,
    measure: unsafe fn(Address) -> usize,
    before: usize,
}

impl<'a> Meter<'a> {
    /// `None` unless the cell `is_metered`, and its value could own something.
    ///
    /// # Safety
    /// `value` is valid until the result is dropped, and is not borrowed mutably now or then.
    #[inline(always)]
    pub unsafe fn start<'m, T: Trace<'m>>(mutator: &'a Mutator, is_metered: bool, value: *const T) -> Option<Self> {
        // SAFETY: by the caller.
        let (value, measure) = (Address::of(value), |value: Address| T::owned_bytes(unsafe { &*value.pointer() }));
        (std::mem::needs_drop::<T>() && is_metered).then(|| Self { mutator, value, measure, before: measure(value) })
    }
}

impl Drop for Meter<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: by `start`.
        let after = unsafe { (self.measure)(self.value) };
        if after != self.before {
            self.mutator.local().note_owned(after.wrapping_sub(self.before).cast_signed());
        }
    }
}
