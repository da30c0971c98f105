//! Copying and filling ranges of slots, with one barrier for the whole range.
//!
//! 1. If marking runs, every reference about to be overwritten is logged.
//! 2. The slots are written one by one, each load acquiring and each store releasing. A `memmove` could tear a word
//!    under another thread or the marker.
//! 3. Each clean card under the range is dirtied if it now holds a reference that a pause must find. A value that a
//!    racing store has replaced by then is that store's business.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::{Field, Gc, Mutator, Packed, PackedField, Width};
use crate::address::Address;
use crate::memory::{CARD, Label};
use crate::object::{Slot, SlotKind};

mod sealed {
    /// The type is exactly one atomic slot.
    pub trait Sealed<Value> {
        /// Its encoding, if that is not a plain address.
        const IS_PACKED: bool;
        const IS_NARROW: bool;
        fn holding(m: &super::Mutator, value: Value) -> Self;
    }
}

/// A [`Field`], a [`NarrowField`](super::NarrowField) or a [`PackedField`].
pub trait AnyField: sealed::Sealed<Self::Value> {
    /// What it holds.
    type Value;
}

impl<'m, T: ?Sized, W: Width> AnyField for Field<'m, T, W> {
    type Value = Option<Gc<'m, T>>;
}

impl<'m, T: ?Sized, W: Width> sealed::Sealed<Option<Gc<'m, T>>> for Field<'m, T, W> {
    const IS_PACKED: bool = false;
    const IS_NARROW: bool = W::IS_NARROW;

    fn holding(m: &Mutator, value: Option<Gc<'m, T>>) -> Self {
        Self::new(m, value)
    }
}

impl<'m, V> AnyField for PackedField<'m, V> {
    type Value = Packed<'m, V>;
}

impl<'m, V> sealed::Sealed<Packed<'m, V>> for PackedField<'m, V> {
    const IS_PACKED: bool = true;
    const IS_NARROW: bool = false;

    fn holding(_: &Mutator, value: Packed<'m, V>) -> Self {
        Self::new(value)
    }
}

#[inline(always)]
fn slot_of<F: AnyField>(field: &F) -> Slot {
    let kind = match (F::IS_NARROW, F::IS_PACKED) {
        (true, _) => SlotKind::Narrow,
        (_, true) => SlotKind::Packed,
        _ => SlotKind::Wide,
    };
    // SAFETY: a field is a slot of that kind, and callers use the result while they still borrow it.
    unsafe { Slot::new(Address::of(field), kind) }
}

/// Copies one slot's bits, with no barrier.
#[inline(always)]
fn transfer<F: AnyField>(from: &F, to: &F) {
    let (from, to): (*const F, *const F) = (from, to);
    // SAFETY: a field is a transparent wrapper of the atomic of its size. The orderings pair with those of every other
    // load and store of a slot.
    unsafe {
        if size_of::<F>() == 4 {
            (*to.cast::<AtomicU32>()).store((*from.cast::<AtomicU32>()).load(Acquire), Release);
        } else {
            (*to.cast::<AtomicU64>()).store((*from.cast::<AtomicU64>()).load(Acquire), Release);
        }
    }
}

impl Mutator {
    /// Copies `source` to `destination`. They may overlap.
    ///
    /// ```
    /// # use tenure::{Field, Heap};
    /// # let m = &Heap::builder().build()?.attach()?;
    /// let numbers = m.alloc_slice(4, |index| Field::<usize>::new(m, m.alloc(index)));
    /// m.copy_fields(&numbers[..3], &numbers[1..]);
    /// m.fill_fields(&numbers[..1], None);
    /// let read: Vec<_> = numbers.iter().map(|field| field.get(m).map(|number| *number)).collect();
    /// assert_eq!(read, [None, Some(0), Some(1), Some(2)]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Panics
    /// If their lengths differ.
    #[track_caller]
    pub fn copy_fields<F: AnyField>(&self, source: &[F], destination: &[F]) {
        assert!(source.len() == destination.len(), "cannot copy {} fields to {}", source.len(), destination.len());
        let pairs = source.iter().zip(destination);
        self.overwrite(destination, || {
            if destination.as_ptr_range().start < source.as_ptr_range().start {
                pairs.for_each(|(from, to)| transfer(from, to));
            } else {
                pairs.rev().for_each(|(from, to)| transfer(from, to));
            }
        });
    }

    /// Writes `value` to every field.
    pub fn fill_fields<F: AnyField>(&self, fields: &[F], value: F::Value) {
        let pattern = F::holding(self, value);
        self.overwrite(fields, || fields.iter().for_each(|field| transfer(&pattern, field)));
    }

    /// Runs `write` between the barriers for `fields`.
    #[inline(always)]
    fn overwrite<F: AnyField>(&self, fields: &[F], write: impl FnOnce()) {
        let (barrier, local) = (self.barrier(), self.local());
        if barrier.is_marking {
            fields.iter().for_each(|field| local.keep_referent(slot_of(field)));
        }
        write();

        let encoding = &local.world().memory.encoding;
        let must_be_found = |field: &F| {
            slot_of(field).load(encoding).is_some_and(|object| barrier.labels.of(object.address()) != Label::Old)
        };
        let mut rest = fields;
        while let Some(first) = rest.first().map(|field| Address::of(field)) {
            let on_this_card;
            (on_this_card, rest) = rest.split_at(rest.len().min((CARD - first.get() % CARD) / size_of::<F>()));
            if barrier.is_clean(first) && on_this_card.iter().any(must_be_found) {
                local.log_card(first);
            }
        }
    }
}
