//! Checking a layout, and turning it into the engine's descriptor.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use super::owned::{Owner, trace_owned};
use super::slot_layout::{check_slots, slot_map, specials};
use super::{Layout, LayoutError, Ref, Scanner, SlotKind};
use crate::address::{Address, DOUBLE_WORD, WORD};
use crate::api::Heap;
use crate::object::{
    ARRAY_PAYLOAD, Descriptor, Kind, ObjectRef, Part, Placing, SlotMap, Specials, TraceFn, Tracer, TypeName, WEAK_VALUE,
};
use crate::small::optional;
use crate::sync::{abort_on_panic, lock};

/// The limits on a layout keep the size of any array of under 2^40 elements from overflowing.
const LARGEST_FIXED_PART: usize = 1 << 30;
const LARGEST_ELEMENT: usize = 1 << 20;

/// A checked [`Layout`], which lives as long as its heap. Its address is the header of each new object of the type.
#[repr(C)]
pub struct Type {
    pub(super) descriptor: Descriptor,
    pub(super) layout: Layout,
    /// Those of the head and of an element, which the descriptor points at.
    _specials: [Option<Arc<Specials>>; 2],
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

    /// The [data](Layout::data) that its layout was given, or null.
    #[inline(always)]
    pub fn data(&self) -> *mut c_void {
        Address::new(self.descriptor.data).pointer()
    }

    /// The bytes of an object, in whole words; `usize::MAX` if no heap could hold it. Only an array uses the `length`.
    #[inline(always)]
    pub fn size(&self, length: usize) -> usize {
        if self.descriptor.is_array { self.descriptor.array_size(length) } else { self.descriptor.fixed_size }
    }

    /// The first word of a new object, and of a static one.
    #[inline(always)]
    pub fn header(&self) -> u64 {
        Address::of(self).get() as u64
    }

    /// Whether inline code cannot make its objects, because it has a destructor or is particular about their place.
    #[inline(always)]
    pub fn needs_call(&self) -> bool {
        self.descriptor.needs_call
    }

    /// Whether it is an array whose layout lists its elements' slots, if they have any, and has no callback for them.
    #[doc(hidden)]
    pub fn describes_elements(&self) -> bool {
        self.descriptor.is_array && !self.descriptor.head_traces_elements
    }

    /// Whether its layout is a [weak table](Layout::weak_table).
    #[doc(hidden)]
    pub fn is_weak_table(&self) -> bool {
        self.layout.is_weak_table
    }

    /// The layout of an element.
    ///
    /// # Safety
    /// The result is not used after the heap has gone.
    pub(super) unsafe fn element(&self) -> &'static Part {
        // SAFETY: by the caller.
        unsafe { &*std::ptr::from_ref(&self.descriptor.element) }
    }

    fn new(mut layout: Layout, allows_narrow: bool) -> Result<Self, LayoutError> {
        optional::WEAK.enable();
        let checked = layout.check_fields(allows_narrow).and_then(|()| layout.check_elements());
        checked.map_err(|problem| LayoutError(format!("the layout of `{}` is wrong: {problem}", layout.name)))?;
        let start = layout.fields_offset();
        let specials =
            [specials(&layout.slots, start, false), specials(&layout.element_slots, 0, layout.is_weak_table)];
        let specials = specials.map(|specials| specials.map(Arc::new));
        // SAFETY: neither these nor the text move with the type, which keeps them unchanged beside the descriptor.
        let (name, [in_fields, in_element]) = unsafe {
            let name = TypeName::Given(&*std::ptr::from_ref(layout.name.as_str()));
            (name, specials.each_ref().map(|specials| specials.as_ref().map(|specials| &*Arc::as_ptr(specials))))
        };

        let fields = Part { size: layout.size - start, specials: in_fields, ..Part::NONE };
        let trace: TraceFn = if start == WORD { trace_fields::<WORD> } else { trace_fields::<{ 2 * WORD }> };
        let fields = match slot_map(&layout.slots, start).filter(|_| layout.scan.is_none() && layout.owned.is_none()) {
            Some(map) => Part { map, ..fields },
            None => Part { trace: Some(trace), ..fields },
        };
        let shape = layout.element_size.map_or(Descriptor::fixed(name, layout.kind, start, fields), |size| {
            let map = slot_map(&layout.element_slots, 0).filter(|_| !layout.is_weak_table).unwrap_or(SlotMap::EMPTY);
            let array = Descriptor::array(name, fields, Part { size, map, specials: in_element, ..Part::NONE }, 1);
            Descriptor { head_traces_elements: layout.scan.is_some(), ..array }
        });
        // SAFETY: as for the name.
        let slot_names = unsafe { &*std::ptr::from_ref(layout.slot_names.as_slice()) };
        let mut descriptor = Descriptor { data: layout.data, slot_names, ..shape.aligning(0, layout.alignment) };
        if layout.is_immovable {
            descriptor.placing = Placing::Immovable;
        }
        if descriptor.placing != Placing::Anywhere {
            optional::enable_for_placing();
        }
        descriptor.destroy = layout.destroy.is_some().then_some(destroy);
        descriptor.needs_call = layout.destroy.is_some() || descriptor.placing != Placing::Anywhere;
        descriptor.inline_size = if descriptor.needs_call || descriptor.is_array { 0 } else { descriptor.fixed_size };
        Ok(Self { descriptor, layout, _specials: specials })
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Type").field(&self.layout).finish()
    }
}

impl Layout {
    fn fields_offset(&self) -> usize {
        match (self.element_size, self.kind) {
            (Some(_), _) => ARRAY_PAYLOAD,
            (None, Kind::Strong) => WORD,
            (None, Kind::Weak | Kind::Soft) => WEAK_VALUE,
        }
    }

    fn check_fields(&mut self, allows_narrow: bool) -> Result<(), String> {
        let (start, size) = (self.fields_offset(), self.size);
        if !(start..=LARGEST_FIXED_PART).contains(&size) {
            return Err(format!("its size is {size} bytes, and must be from {start} to {LARGEST_FIXED_PART}"));
        }
        if ![WORD, DOUBLE_WORD].contains(&self.alignment) {
            return Err(format!("its alignment is {} bytes, and must be {WORD} or {DOUBLE_WORD}", self.alignment));
        }
        if !allows_narrow && self.slots.iter().chain(&self.element_slots).any(|slot| slot.kind == SlotKind::Narrow) {
            return Err("narrow slots reach 32 GiB; use wide ones, or lower the heap's limit (-Xmx)".into());
        }
        check_slots("slot", &mut self.slots, start, size)?;
        let Some((offset, _)) = self.owned else { return Ok(()) };
        let end = offset.saturating_add(size_of::<Owner>());
        if offset < start || end > size {
            Err(format!("its owner at offset {offset} must lie between offsets {start} and {size}"))
        } else if self.slots.iter().any(|slot| slot.offset < end && offset < slot.offset + slot.kind.size()) {
            Err(format!("its owner at offset {offset} overlaps a slot"))
        } else if self.kind != Kind::Strong {
            Err("a weak object cannot own memory with slots; give it a slot for an object that does".into())
        } else {
            Ok(())
        }
    }

    fn check_elements(&mut self) -> Result<(), String> {
        let Some(size) = self.element_size else {
            return self.element_slots.is_empty().then_some(()).ok_or("it has element slots, but is no array".into());
        };
        if !(1..=LARGEST_ELEMENT).contains(&size) {
            return Err(format!("an element's size is {size} bytes, and must be from 1 to {LARGEST_ELEMENT}"));
        }
        check_slots("element slot", &mut self.element_slots, 0, size)?;
        let alignment = self.element_slots.iter().map(|slot| slot.kind.size()).max().unwrap_or(1);
        let keys = self.element_slots.iter().filter(|slot| slot.is_weak).count();
        if !(self.size | size).is_multiple_of(alignment) {
            Err(format!(
                "elements of {size} bytes from offset {} would misalign their slots; pad both to a multiple of \
                 {alignment}",
                self.size
            ))
        } else if self.is_weak_table && keys != 1 {
            Err(format!("an element of a weak table must have one weak slot, its key, and has {keys}"))
        } else if slot_map(&self.element_slots, 0).is_none() {
            Err("an element's slots must start in its first 256 bytes; move them, or use a scan callback".into())
        } else {
            Ok(())
        }
    }

    fn needs_pauses(&self) -> bool {
        self.is_scanned_in_pauses || self.slots.iter().chain(&self.element_slots).any(|slot| slot.tag.is_some())
    }
}

/// Scans the plain slots of a type that has a callback or slots beyond the reach of a map, and runs the callbacks.
///
/// # Safety
/// `fields` is `OFFSET` bytes into an object of a [`Type`].
unsafe fn trace_fields<const OFFSET: usize>(fields: Address, tracer: &mut Tracer<'_>) {
    // SAFETY: by the caller.
    let object = Ref::of(unsafe { ObjectRef::new(fields - OFFSET) });
    // SAFETY: as above; a type outlives its objects.
    let layout = unsafe { &(*Type::of(object)).layout };
    for slot in layout.slots.iter().filter(|slot| slot.is_plain()) {
        // SAFETY: the layout has been checked.
        unsafe { tracer.slot(object.field::<u8>(slot.offset), slot.kind.in_engine()) };
    }
    if let Some(scan) = &layout.scan {
        abort_on_panic(|| scan(object, Scanner::wrap(tracer)));
    }
    if let Some((offset, _)) = layout.owned {
        // SAFETY: as above.
        unsafe { trace_owned(object, offset, tracer) };
    }
}

/// # Safety
/// The descriptor is that of a [`Type`], and the object is one of its dead.
unsafe fn destroy(descriptor: &Descriptor, object: ObjectRef) {
    // SAFETY: by the caller. `define_type` has exposed the whole type.
    let layout = unsafe { &(*Address::of(descriptor).pointer::<Type>()).layout };
    layout.destroy.iter().for_each(|destroy| destroy(Ref::of(object)));
}

impl Heap {
    /// Makes a type for this heap's objects. Any thread may, at any time.
    ///
    /// # Errors
    /// If a size or the alignment is out of range, or a slot is misaligned, out of bounds, listed twice, or too narrow
    /// for the heap.
    pub fn define_type(&self, layout: Layout) -> Result<&Type, LayoutError> {
        let world = &self.0.world;
        let defined = Arc::new(Type::new(layout, world.memory.allows_narrow())?);
        if defined.layout.needs_pauses() {
            self.0.scan_only_in_pauses();
        }
        let address = Address::of(Arc::as_ptr(&defined));
        lock(&world.types).push(defined);
        // SAFETY: the world keeps it, and this handle keeps the world.
        Ok(unsafe { &*address.pointer() })
    }
}
