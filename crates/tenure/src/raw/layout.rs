//! Types that are described at run time.

use std::fmt;
use std::sync::Arc;

use super::{Ref, Scanner, SlotKind};
use crate::address::{Address, WORD};
use crate::api::Heap;
use crate::object::{ARRAY_PAYLOAD, Descriptor, Kind, ObjectRef, Part, SlotMap, TraceFn, Tracer, TypeName, WEAK_VALUE};
use crate::sync::{abort_on_panic, lock};

/// The limits on a layout keep the size of any array of under 2^40 elements from overflowing.
const LARGEST_FIXED_PART: usize = 1 << 30;
const LARGEST_ELEMENT: usize = 1 << 20;

type ScanFn = Box<dyn Fn(Ref, &mut Scanner<'_>) + Send + Sync>;

/// A layout or an encoding of tags that cannot work. The message says why.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LayoutError(pub(super) String);

/// How a [weak](Layout::weak) object holds its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Strength {
    /// Until nothing else keeps the key alive.
    Weak,
    /// Until the heap would otherwise run out of memory.
    Soft,
}

/// Where the objects of a type keep their references; [`Heap::define_type`] checks it.
///
/// Sizes and offsets count from the object's start, as `size_of` and `offset_of!` do for a `repr(C)` struct whose
/// first field is the 8-byte header. Objects are aligned to 8 bytes.
///
/// ```text
/// fixed   [header][fields ...]
/// array   [header][length][fields ...][element][element]...
/// weak    [header][key][fields ...]
/// ```
#[must_use]
pub struct Layout {
    name: String,
    kind: Kind,
    size: usize,
    slots: Vec<(usize, SlotKind)>,
    element_size: Option<usize>,
    element_slots: Vec<(usize, SlotKind)>,
    scan: Option<ScanFn>,
}

impl Layout {
    /// Objects of `size` bytes, up to 1 GiB. The name appears in messages and heap dumps.
    pub fn fixed(name: impl Into<String>, size: usize) -> Self {
        let (slots, element_slots) = Default::default();
        Self { name: name.into(), kind: Kind::Strong, size, slots, element_size: None, element_slots, scan: None }
    }

    /// Objects with a length, whose elements start `elements_offset` bytes in and take up to 1 MiB each. The offset is
    /// 16 for a plain array; a larger one leaves room for fields.
    pub fn array(name: impl Into<String>, elements_offset: usize, element_size: usize) -> Self {
        Self { element_size: Some(element_size), ..Self::fixed(name, elements_offset) }
    }

    /// Objects whose second word is a wide slot, the key, that does not keep its object alive.
    ///
    /// Of 16 bytes, it is a weak reference. With slots it is an ephemeron: they count only for as long as the key
    /// lives, and must not be touched after. The key is set once, by a plain store to the new object, and is read with
    /// [`weak_key`](super::weak_key).
    pub fn weak(name: impl Into<String>, size: usize, strength: Strength) -> Self {
        let kind = match strength {
            Strength::Weak => Kind::Weak,
            Strength::Soft => Kind::Soft,
        };
        Self { kind, ..Self::fixed(name, size) }
    }

    /// Adds a slot among the fields.
    pub fn slot(mut self, offset: usize, kind: SlotKind) -> Self {
        self.slots.push((offset, kind));
        self
    }

    /// Adds a slot to every element, within its first 256 bytes.
    pub fn element_slot(mut self, offset: usize, kind: SlotKind) -> Self {
        self.element_slots.push((offset, kind));
        self
    }

    /// Sets a function that reports an object's slots, other than those that are listed.
    ///
    /// If it panics, the process aborts. An array with a callback is scanned whole whenever any of it has been
    /// written, so list the slots of long ones.
    ///
    /// # Safety
    /// It runs on any thread, on several at once, beside the mutators, and on dead objects. So it follows no
    /// reference, uses nothing of this library but the scanner, and decides by words that are no slots and that change
    /// only when a plain store may.
    pub unsafe fn scan(mut self, scan: impl Fn(Ref, &mut Scanner<'_>) + Send + Sync + 'static) -> Self {
        self.scan = Some(Box::new(scan));
        self
    }

    fn fields_offset(&self) -> usize {
        match (self.element_size, self.kind) {
            (Some(_), _) => ARRAY_PAYLOAD,
            (None, Kind::Strong) => WORD,
            (None, Kind::Weak | Kind::Soft) => WEAK_VALUE,
        }
    }

    /// Checks everything, and leaves the engine's view of the fields and of an element.
    fn describe(&mut self, allows_narrow: bool) -> Result<Descriptor, String> {
        let (start, size) = (self.fields_offset(), self.size);
        if !(start..=LARGEST_FIXED_PART).contains(&size) {
            return Err(format!("its size is {size} bytes, and must be from {start} to {LARGEST_FIXED_PART}"));
        }
        if !allows_narrow && self.slots.iter().chain(&self.element_slots).any(|slot| slot.1 == SlotKind::Narrow) {
            return Err("narrow slots reach 32 GiB; use wide ones, or lower the heap's limit (-Xmx)".into());
        }
        check_slots("slot", &mut self.slots, start, size)?;
        let trace: TraceFn = if start == WORD { trace_fields::<WORD> } else { trace_fields::<{ 2 * WORD }> };
        let fields = match slot_map(&self.slots, start).filter(|_| self.scan.is_none()) {
            Some(map) => Part { size: size - start, map, ..Part::NONE },
            None => Part { size: size - start, trace: Some(trace), ..Part::NONE },
        };

        // SAFETY: the text does not move with the layout, which the type keeps unchanged beside the descriptor.
        let name = TypeName::Given(unsafe { &*std::ptr::from_ref(self.name.as_str()) });
        Ok(match self.describe_element()? {
            None => Descriptor::fixed(name, self.kind, start, fields),
            Some(element) => {
                Descriptor { head_traces_elements: self.scan.is_some(), ..Descriptor::array(name, fields, element, 1) }
            }
        })
    }

    fn describe_element(&mut self) -> Result<Option<Part>, String> {
        let Some(size) = self.element_size else {
            let is_consistent = self.element_slots.is_empty();
            return is_consistent.then_some(None).ok_or("it has element slots, but is no array".into());
        };
        if !(1..=LARGEST_ELEMENT).contains(&size) {
            return Err(format!("an element's size is {size} bytes, and must be from 1 to {LARGEST_ELEMENT}"));
        }
        check_slots("element slot", &mut self.element_slots, 0, size)?;
        let alignment = self.element_slots.iter().map(|slot| slot.1.size()).max().unwrap_or(1);
        if !(self.size | size).is_multiple_of(alignment) {
            return Err(format!(
                "elements of {size} bytes from offset {} would misalign their slots; pad both to a multiple of \
                 {alignment}",
                self.size
            ));
        }
        let map = slot_map(&self.element_slots, 0)
            .ok_or("an element's slots must start in its first 256 bytes; move them, or use a scan callback")?;
        Ok(Some(Part { size, map, ..Part::NONE }))
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layout").field("name", &self.name).field("size", &self.size).finish_non_exhaustive()
    }
}

/// Sorts the slots, and checks that they are aligned, apart, and between `start` and `end`.
fn check_slots(what: &str, slots: &mut [(usize, SlotKind)], start: usize, end: usize) -> Result<(), String> {
    slots.sort_unstable_by_key(|slot| slot.0);
    let mut free_from = start;
    for &mut (offset, kind) in slots {
        let size = kind.size();
        if offset < start || offset.saturating_add(size) > end {
            return Err(format!("the {what} at offset {offset} must lie between offsets {start} and {end}"));
        } else if !offset.is_multiple_of(size) {
            return Err(format!("the {what} at offset {offset} must be aligned to {size} bytes"));
        } else if offset < free_from {
            return Err(format!("the {what} at offset {offset} overlaps another"));
        }
        free_from = offset + size;
    }
    Ok(())
}

/// The slots as a map from `start`, if one reaches them all.
fn slot_map(slots: &[(usize, SlotKind)], start: usize) -> Option<SlotMap> {
    slots.iter().try_fold(SlotMap::EMPTY, |map, slot| map.join(slot.0 - start, SlotMap::single(slot.1.in_engine())))
}

/// Scans the fields of a type that has a callback, or slots beyond the reach of a map.
///
/// # Safety
/// `fields` is `OFFSET` bytes into an object of a [`Type`].
unsafe fn trace_fields<const OFFSET: usize>(fields: Address, tracer: &mut Tracer<'_>) {
    let scanner = Scanner::wrap(tracer);
    // SAFETY: by the caller.
    let object = Ref::of(unsafe { ObjectRef::new(fields - OFFSET) });
    // SAFETY: as above; a type outlives its objects.
    let layout = unsafe { &(*Type::of(object)).layout };
    for &(offset, kind) in &layout.slots {
        // SAFETY: the layout has been checked.
        unsafe { scanner.visit(object.field::<u8>(offset), kind, 1) };
    }
    if let Some(scan) = &layout.scan {
        abort_on_panic(|| scan(object, scanner));
    }
}

/// A checked [`Layout`], which lives as long as its heap. Its address is the header of each new object of the type.
#[repr(C)]
pub struct Type {
    pub(super) descriptor: Descriptor,
    layout: Layout,
}

impl Type {
    /// An object's type.
    ///
    /// # Safety
    /// The reference is valid. The result points at a `Type` unless the safe API allocated the object.
    #[inline(always)]
    pub unsafe fn of(object: Ref) -> *const Self {
        // SAFETY: by the caller.
        Address::of(unsafe { object.object() }.header().descriptor()).pointer()
    }

    /// The name that its layout was given.
    pub fn name(&self) -> &str {
        &self.layout.name
    }

    /// The bytes of an object, in whole words; `usize::MAX` if no heap could hold it. Only an array uses the `length`.
    #[inline(always)]
    pub fn size(&self, length: usize) -> usize {
        if self.descriptor.is_array { self.descriptor.array_size(length) } else { self.descriptor.fixed_size }
    }

    /// The first word of a new object.
    #[inline(always)]
    pub fn header(&self) -> u64 {
        Address::of(self).get() as u64
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Type").field(&self.layout).finish()
    }
}

impl Heap {
    /// Makes a type for this heap's objects. Any thread may, at any time.
    ///
    /// # Errors
    /// If a size is out of range, or a slot is misaligned, out of bounds, listed twice, or too narrow for the heap.
    pub fn define_type(&self, mut layout: Layout) -> Result<&Type, LayoutError> {
        let world = &self.0.world;
        let descriptor = layout
            .describe(world.memory.allows_narrow())
            .map_err(|problem| LayoutError(format!("the layout of `{}` is wrong: {problem}", layout.name)))?;
        let defined = Arc::new(Type { descriptor, layout });
        let address = Arc::as_ptr(&defined);
        lock(&world.types).push(defined);
        // SAFETY: the world keeps it, and this handle keeps the world.
        Ok(unsafe { &*address })
    }
}
