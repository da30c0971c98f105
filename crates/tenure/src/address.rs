//! Addresses and ranges of them. Neither says anything about what lies there.

use std::fmt;
use std::ops::{Add, AddAssign, Range, Sub};
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

use crate::small::{Key, sort::sort};

/// The bytes in a word: the size of a header, and the least alignment of an object.
pub(crate) const WORD: usize = 8;
/// The bytes of an address, and of a wide slot. On a 32-bit target that is half a word.
pub(crate) const POINTER: usize = size_of::<usize>();
/// The most alignment that a type can ask for.
pub(crate) const DOUBLE_WORD: usize = 2 * WORD;
/// The bits that the address of an object or a descriptor can have set. Headers and packed words use the others.
pub(crate) const ADDRESS_BITS: u64 = (1 << 48) - 8;

/// `address + bytes`, where on a 32-bit target the sum might pass the end of memory.
#[inline(always)]
const fn offset(address: usize, bytes: usize) -> usize {
    if POINTER < WORD { address.saturating_add(bytes) } else { address + bytes }
}

/// A byte address.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub(crate) struct Address(usize);

impl Address {
    pub const NULL: Self = Self(0);

    #[inline(always)]
    pub const fn new(value: usize) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn of<T: ?Sized>(pointer: *const T) -> Self {
        Self(pointer.cast::<u8>().expose_provenance())
    }

    #[inline(always)]
    pub const fn get(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn pointer<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    /// `alignment` is a power of two.
    #[inline(always)]
    pub const fn align_down(self, alignment: usize) -> Self {
        Self(self.0 & !(alignment - 1))
    }

    /// `alignment` is a power of two.
    #[inline(always)]
    pub const fn align_up(self, alignment: usize) -> Self {
        Self(self.0 + (alignment - 1)).align_down(alignment)
    }

    /// As `+`, but the result is only compared: on a 32-bit target it stops at the last address.
    #[inline(always)]
    pub const fn beyond(self, bytes: usize) -> Self {
        Self(offset(self.0, bytes))
    }

    /// The bytes from `earlier` to here, or 0 if it lies later.
    #[inline(always)]
    pub const fn above(self, earlier: Self) -> usize {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<usize> for Address {
    type Output = Self;

    #[inline(always)]
    fn add(self, bytes: usize) -> Self {
        Self(self.0 + bytes)
    }
}

impl AddAssign<usize> for Address {
    #[inline(always)]
    fn add_assign(&mut self, bytes: usize) {
        self.0 += bytes;
    }
}

impl Sub<usize> for Address {
    type Output = Self;

    #[inline(always)]
    fn sub(self, bytes: usize) -> Self {
        Self(self.0 - bytes)
    }
}

impl Sub for Address {
    type Output = usize;

    #[inline(always)]
    fn sub(self, earlier: Self) -> usize {
        self.0 - earlier.0
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// An address that threads share.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct AtomicAddress(AtomicUsize);

impl AtomicAddress {
    #[inline(always)]
    pub fn load(&self, order: Ordering) -> Address {
        Address(self.0.load(order))
    }

    #[inline(always)]
    pub fn store(&self, address: Address, order: Ordering) {
        self.0.store(address.0, order);
    }

    #[inline(always)]
    pub fn get(&self) -> Address {
        self.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub fn set(&self, address: Address) {
        self.store(address, Ordering::Relaxed);
    }

    /// Replaces `expected` with `new`, and says whether it did.
    #[inline(always)]
    pub fn exchange(&self, expected: Address, new: Address, order: Ordering) -> bool {
        self.0.compare_exchange(expected.0, new.0, order, Ordering::Relaxed).is_ok()
    }
}

/// The addresses from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub start: Address,
    pub end: Address,
}

impl Span {
    pub const EMPTY: Self = Self { start: Address::NULL, end: Address::NULL };

    #[inline(always)]
    pub fn new(start: Address, end: Address) -> Self {
        debug_assert!(start <= end, "{start:?} lies after {end:?}");
        Self { start, end }
    }

    #[inline(always)]
    pub fn at(start: Address, bytes: usize) -> Self {
        Self { start, end: start + bytes }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.end - self.start
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    #[inline(always)]
    pub fn contains(self, address: Address) -> bool {
        self.start <= address && address < self.end
    }

    #[inline(always)]
    pub fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The part that lies in `other`, which it overlaps.
    pub fn within(self, other: Self) -> Self {
        Self::new(self.start.max(other.start), self.end.min(other.end))
    }

    /// The smallest span around this one whose ends are aligned; an empty span stays empty.
    pub fn align_outward(self, alignment: usize) -> Self {
        let start = self.start.align_down(alignment);
        Self { start, end: if self.is_empty() { start } else { self.end.align_up(alignment) } }
    }

    /// Cuts `bytes` off the front, if there are that many.
    #[inline(always)]
    pub fn take(&mut self, bytes: usize) -> Option<Address> {
        let start = self.start;
        (bytes <= self.len()).then(|| {
            self.start = start + bytes;
            start
        })
    }

    /// Consecutive pieces of `bytes` each; the last may be shorter.
    pub fn pieces(self, bytes: usize) -> impl Iterator<Item = Self> {
        self.range()
            .step_by(bytes)
            .map(move |start| Self::new(Address(start), self.end.min(Address(offset(start, bytes)))))
    }

    /// What is left of it without `others`, which are in address order and do not overlap. No piece is empty.
    pub fn without(self, others: &[Self]) -> impl Iterator<Item = Self> {
        let others = others[others.partition_point(|other| other.end <= self.start)..].iter().copied();
        let others = others.take_while(move |other| other.start < self.end).chain([Self::at(self.end, 0)]);
        let before_each = others.scan(self.start, |start, other| {
            let start = std::mem::replace(start, other.end);
            Some((start < other.start).then_some(Self { start, end: other.start }))
        });
        before_each.flatten()
    }

    pub fn range(self) -> Range<usize> {
        self.start.0..self.end.0
    }

    /// The one that holds `address`, of spans that are in address order and do not overlap.
    #[inline]
    pub fn holder(spans: &[Self], address: Address) -> Option<Self> {
        spans.get(spans.partition_point(|span| span.end <= address)).copied().filter(|span| span.start <= address)
    }

    /// Whether it overlaps one of `spans`, which are in address order and do not overlap.
    pub fn overlaps_any(self, spans: &[Self]) -> bool {
        spans.get(spans.partition_point(|span| span.end <= self.start)).is_some_and(|span| span.start < self.end)
    }

    /// Sorts the spans, drops the empty ones and joins those that touch.
    pub fn coalesce(spans: &mut Vec<Self>) {
        spans.retain(|span| !span.is_empty());
        sort(spans);
        spans.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}..{:?}", self.start, self.end)
    }
}

impl Key for Address {
    fn to_bits(self) -> u64 {
        self.get() as u64
    }

    fn from_bits(bits: u64) -> Self {
        Self::new(bits as usize)
    }
}

impl Key for (Address, Address) {
    fn to_bits(self) -> u64 {
        self.0.to_bits() << 32 | self.1.to_bits()
    }

    fn from_bits(bits: u64) -> Self {
        (Address::from_bits(bits >> 32), Address::from_bits(bits))
    }
}

impl Key for Span {
    fn to_bits(self) -> u64 {
        (self.start, self.end).to_bits()
    }

    fn from_bits(bits: u64) -> Self {
        let (start, end) = Key::from_bits(bits);
        Self { start, end }
    }
}

/// Tells whether an address is one of a heap's, in two plain words that the fast paths can keep in registers.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub(crate) struct HeapBounds {
    /// The heap's first address and its size. Where it lies among other things: the address of its table of committed
    /// regions, and the logarithm of their size.
    pub start: usize,
    pub size: usize,
}

impl HeapBounds {
    /// The heap is still alive.
    #[inline(always)]
    pub fn contains(self, address: Address) -> bool {
        if crate::os::SHARES_ADDRESS_SPACE {
            let entry = Address(self.start + address.0.wrapping_shr(self.size as u32));
            // SAFETY: the table has an entry for every address.
            unsafe { AtomicU8::from_ptr(entry.pointer()) }.load(Ordering::Relaxed) != 0
        } else {
            address.0.wrapping_sub(self.start) < self.size
        }
    }
}

/// For a heap that is in one piece.
impl From<Span> for HeapBounds {
    fn from(span: Span) -> Self {
        Self { start: span.start.get(), size: span.len() }
    }
}
