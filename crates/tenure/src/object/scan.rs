//! Finding the slots of an object.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};

use super::{Descriptor, Entry, Kind, ObjectRef, Part, Slot, SlotKind, SlotMap, TraceFn, Tracer};
use crate::address::{Address, Span};
use crate::small::{IS_SMALL, optional};

/// The visitor as the less common layouts get it. A module is downloaded, so there all visitors share one copy of
/// those scans, at a call for each slot.
#[cfg(target_arch = "wasm32")]
#[inline(always)]
fn shared(visitor: &mut (impl Visitor + ?Sized)) -> &mut dyn Visitor {
    visitor.as_dyn()
}

#[cfg(not(target_arch = "wasm32"))]
#[inline(always)]
fn shared<V: ?Sized>(visitor: &mut V) -> &mut V {
    visitor
}

/// Lets a default method make a trait object of itself.
pub(crate) trait AsDyn {
    fn as_dyn(&mut self) -> &mut dyn Visitor;
}

impl<V: Visitor> AsDyn for V {
    #[inline(always)]
    fn as_dyn(&mut self) -> &mut dyn Visitor {
        self
    }
}

/// Receives what a scan finds. The defaults reduce everything to slots, which is right for a strong trace in a pause.
pub(crate) trait Visitor: AsDyn {
    fn slot(&mut self, slot: Slot);

    /// A slot that keeps nothing alive.
    #[inline]
    fn weak_slot(&mut self, slot: Slot) {
        self.slot(slot);
    }

    /// An element of a weak table.
    #[inline]
    fn entry(&mut self, entry: Entry) {
        entry.scan_strongly(shared(self));
    }

    /// Memory in which any word may be a reference. Only a root has any.
    fn ambiguous(&mut self, _memory: Span) {}

    /// A lock cell. Its slots may lie outside the heap, and move when it is locked.
    fn cell(&mut self, cell: LockedCell<'_>) {
        cell.scan(&mut Flattened(shared(self)));
    }

    /// The elements of a `Vec`, or the like. There may be millions.
    fn values(&mut self, values: Values) {
        values.scan(0..values.count, &mut Flattened(shared(self)));
    }

    /// A value that finds its own slots, such as an enum.
    #[inline]
    fn traced(&mut self, value: Traced) {
        value.scan(self.as_dyn());
    }

    /// A weak or soft object.
    #[inline]
    fn weak(&mut self, object: ObjectRef, descriptor: &Descriptor)
    where
        Self: Sized,
    {
        object.scan_weak_strongly(descriptor, self);
    }

    /// An array whose elements hold references.
    #[inline]
    fn elements(&mut self, array: ObjectRef, descriptor: &Descriptor)
    where
        Self: Sized,
    {
        array.scan_elements(descriptor, 0..array.length(), self);
    }
}

/// A visitor that wants slots and nothing else.
pub(crate) struct EachSlot<F>(pub F);

impl<F: FnMut(Slot)> Visitor for EachSlot<F> {
    #[cfg_attr(not(tenure_small), inline(always))]
    fn slot(&mut self, slot: Slot) {
        self.0(slot);
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        cell.scan(self);
    }

    fn values(&mut self, values: Values) {
        values.scan(0..values.count, self);
    }
}

/// Hands another visitor nothing but slots, strong and weak.
pub(crate) struct Flattened<'a, V: ?Sized>(pub &'a mut V);

impl<V: Visitor + ?Sized> Visitor for Flattened<'_, V> {
    #[cfg_attr(not(tenure_small), inline(always))]
    fn slot(&mut self, slot: Slot) {
        self.0.slot(slot);
    }

    fn weak_slot(&mut self, slot: Slot) {
        self.0.weak_slot(slot);
    }

    fn cell(&mut self, cell: LockedCell<'_>) {
        cell.scan(self);
    }

    fn values(&mut self, values: Values) {
        values.scan(0..values.count, self);
    }
}

/// Values of one type that lie one after another. None of them holds a lock cell.
#[derive(Clone, Copy)]
pub(crate) struct Values {
    start: Address,
    pub count: usize,
    element: &'static Part,
}

impl Values {
    /// # Safety
    /// `count` values that fit `element` lie at `start`, and stay valid while the result is used.
    #[inline(always)]
    pub unsafe fn new(start: Address, count: usize, element: &'static Part) -> Self {
        Self { start, count, element }
    }

    pub fn stride(&self) -> usize {
        self.element.size
    }

    pub fn has_weak_slots(&self) -> bool {
        self.element.has_weak_slots()
    }

    #[inline(always)]
    pub fn scan(self, indices: Range<usize>, visitor: &mut impl Visitor) {
        scan_parts(self.start, self.element, indices, visitor);
    }
}

/// A value and the function that traces it.
#[derive(Clone, Copy)]
pub(crate) struct Traced {
    pub span: Span,
    trace: TraceFn,
}

impl Traced {
    /// # Safety
    /// `trace` fits the value in `span`, which stays valid while the result is used.
    #[inline(always)]
    pub unsafe fn new(span: Span, trace: TraceFn) -> Self {
        Self { span, trace }
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    #[cfg_attr(tenure_small, inline(never))]
    pub fn scan(self, visitor: &mut dyn Visitor) {
        // SAFETY: by `new`.
        unsafe { (self.trace)(self.span.start, &mut Tracer::new(visitor)) }
    }
}

/// A lock cell. Outside a pause, it may be scanned only while its gate is held.
#[derive(Clone, Copy)]
pub(crate) struct LockedCell<'a> {
    /// The lock. It guards the number of the last marking cycle that saw the contents.
    gate: &'a Mutex<u64>,
    /// See [`CellCard`].
    is_clean: &'a AtomicBool,
    contents: Traced,
}

impl<'a> LockedCell<'a> {
    #[inline(always)]
    pub fn new(gate: &'a Mutex<u64>, is_clean: &'a AtomicBool, contents: Traced) -> Self {
        optional::CELLS.enable();
        Self { gate, is_clean, contents }
    }

    #[inline(always)]
    pub fn scan(self, visitor: &mut dyn Visitor) {
        optional::CELLS.assert_enabled();
        self.contents.scan(visitor);
    }

    #[inline(always)]
    pub fn card(&self) -> CellCard {
        optional::CELLS.assert_enabled();
        CellCard(Address::of(self.is_clean))
    }

    /// Takes the gate if it is free. The collector never waits for one: a pause may be waiting for the collector.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, u64>> {
        match self.gate.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

/// What stands for all of a cell's slots: a flag in the cell, and the heap's card under that flag.
///
/// A pause scans the cell only if both are dirty, so a write to a neighbour on the card costs nothing more. The flag is
/// dirty in a new cell, after a write, and for as long as a pause must find one of the cell's references.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CellCard(Address);

impl CellCard {
    #[inline(always)]
    pub fn address(self) -> Address {
        self.0
    }

    #[inline(always)]
    fn flag(&self) -> &AtomicBool {
        // SAFETY: this is a cell's flag, and the engine keeps it only until the cell can next move or die.
        unsafe { AtomicBool::from_ptr(self.0.pointer()) }
    }

    #[inline(always)]
    pub fn is_clean(self) -> bool {
        self.flag().load(Relaxed)
    }

    #[inline(always)]
    pub fn set_clean(self, is_clean: bool) {
        self.flag().store(is_clean, Relaxed);
    }
}

impl ObjectRef {
    /// Hands the object's references to `visitor`.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn scan(self, descriptor: &Descriptor, visitor: &mut impl Visitor) {
        self.scan_regular(descriptor, visitor);
        if descriptor.irregular {
            self.scan_irregular(descriptor, visitor);
        }
    }

    /// As `scan`, for an object that is [direct](Descriptor::is_direct). It makes no call, so that a visitor can live in
    /// registers.
    #[inline(always)]
    pub fn scan_direct(self, descriptor: &Descriptor, visitor: &mut impl Visitor) {
        debug_assert!(descriptor.is_direct());
        self.scan_regular(descriptor, visitor);
        scan_mask(self.address(), descriptor.direct.tagged, SlotKind::Tagged, visitor);
    }

    #[cfg_attr(not(tenure_small), inline(always))]
    fn scan_regular(self, descriptor: &Descriptor, visitor: &mut impl Visitor) {
        let (start, direct) = (self.address(), &descriptor.direct);
        scan_mask(start, direct.narrow, SlotKind::Narrow, visitor);
        scan_mask(start, direct.wide, SlotKind::Wide, visitor);
        scan_mask(start, direct.packed, SlotKind::Packed, visitor);
    }

    #[inline(never)]
    fn scan_irregular(self, descriptor: &Descriptor, visitor: &mut impl Visitor) {
        if descriptor.kind != Kind::Strong {
            optional::WEAK.assert_enabled();
            return visitor.weak(self, descriptor);
        }
        self.scan_head(descriptor, shared(visitor));
        if descriptor.element.has_references() {
            visitor.elements(self, descriptor);
        }
    }

    /// Scans what `scan_regular` leaves of the head.
    #[cfg_attr(not(tenure_small), inline(always))]
    fn scan_head(self, descriptor: &Descriptor, visitor: &mut (impl Visitor + ?Sized)) {
        if descriptor.head_is_direct {
            scan_mask(self.address(), descriptor.direct.tagged, SlotKind::Tagged, visitor);
        } else if descriptor.head_traces_elements {
            let size = descriptor.array_size(self.length()) - descriptor.head_offset;
            scan_part(self.address() + descriptor.head_offset, &Part { size, ..descriptor.head }, visitor);
        } else {
            scan_part(self.address() + descriptor.head_offset, &descriptor.head, visitor);
        }
    }

    /// Scans a weak object's key and value. Once the key is cleared the value is stale, and is never looked at again.
    #[inline(never)]
    pub fn scan_weak_strongly(self, descriptor: &Descriptor, visitor: &mut impl Visitor) {
        let key = self.key_slot();
        if !key.is_null() {
            visitor.slot(key);
            scan_part(self.address() + descriptor.head_offset, &descriptor.head, shared(visitor));
        }
    }

    /// Scans some of an array's elements.
    #[inline(always)]
    pub fn scan_elements(self, descriptor: &Descriptor, indices: Range<usize>, visitor: &mut impl Visitor) {
        scan_parts(self.address() + descriptor.fixed_size, &descriptor.element, indices, visitor);
    }

    /// The indices of the array's elements that overlap `span`.
    #[inline]
    pub fn elements_in(self, descriptor: &Descriptor, span: Span) -> Range<usize> {
        let first = self.address() + descriptor.fixed_size;
        span.start.above(first) / descriptor.stride
            ..span.end.above(first).div_ceil(descriptor.stride).min(self.length())
    }
}

#[inline(always)]
fn addresses(first: Address, stride: usize, indices: Range<usize>) -> impl Iterator<Item = Address> {
    indices.map(move |index| first + index * stride)
}

#[cfg_attr(not(tenure_small), inline(always))]
fn scan_parts(first: Address, element: &Part, indices: Range<usize>, visitor: &mut impl Visitor) {
    let addresses = addresses(first, element.size, indices);
    // Bare slots are the common case, and get loops of their own.
    let map = &element.map;
    if IS_SMALL || element.specials.is_some() || map.all() != 1 {
        scan_compound_parts(addresses, element, shared(visitor));
    } else if map.narrow != 0 {
        addresses.for_each(|address| scan_mask(address, 1, SlotKind::Narrow, visitor));
    } else if map.wide != 0 {
        addresses.for_each(|address| scan_mask(address, 1, SlotKind::Wide, visitor));
    } else if map.packed != 0 {
        addresses.for_each(|address| scan_mask(address, 1, SlotKind::Packed, visitor));
    } else {
        addresses.for_each(|address| scan_mask(address, 1, SlotKind::Tagged, visitor));
    }
}

#[inline(never)]
fn scan_compound_parts(addresses: impl Iterator<Item = Address>, part: &Part, visitor: &mut (impl Visitor + ?Sized)) {
    if part.specials.is_some() || part.trace.is_some() {
        return addresses.for_each(|address| scan_part(address, part, visitor));
    }
    let map = part.map;
    // A table's entries mostly have slots of one kind.
    if !IS_SMALL && map.all() == map.wide {
        addresses.for_each(|address| scan_mask(address, map.wide, SlotKind::Wide, visitor));
    } else if !IS_SMALL && map.all() == map.tagged {
        addresses.for_each(|address| scan_mask(address, map.tagged, SlotKind::Tagged, visitor));
    } else {
        addresses.for_each(|address| scan_map(address, map, visitor));
    }
}

#[inline(never)]
fn scan_part(start: Address, part: &Part, visitor: &mut (impl Visitor + ?Sized)) {
    if let Some(specials) = part.specials {
        optional::WEAK.assert_enabled();
        specials.scan(start, visitor);
    }
    if let Some(trace) = part.trace {
        // SAFETY: the descriptor says that a value of the function's type lies here.
        return visitor.traced(unsafe { Traced::new(Span::at(start, part.size), trace) });
    }
    scan_map(start, part.map, visitor);
}

#[cfg_attr(not(tenure_small), inline(always))]
fn scan_map(start: Address, map: SlotMap, visitor: &mut (impl Visitor + ?Sized)) {
    scan_mask(start, map.narrow, SlotKind::Narrow, visitor);
    scan_mask(start, map.wide, SlotKind::Wide, visitor);
    scan_mask(start, map.packed, SlotKind::Packed, visitor);
    scan_mask(start, map.tagged, SlotKind::Tagged, visitor);
}

#[inline(always)]
fn scan_mask(start: Address, mut mask: u64, kind: SlotKind, visitor: &mut (impl Visitor + ?Sized)) {
    while mask != 0 {
        // SAFETY: the descriptor of a live object says that a slot of this kind lies here.
        visitor.slot(unsafe { Slot::new(start + 4 * mask.trailing_zeros() as usize, kind) });
        mask &= mask - 1;
    }
}
