//! Layouts, and the types that are made of them.

use std::ffi::{c_char, c_void};
use std::mem::offset_of;

use tenure::Heap;
use tenure::raw::{self, Ref, Scanner, SlotLayout, Strength, Type};

use crate::binding::without_mutator;
use crate::error::{Error, Result, Status, grown, guard, required, slice, text};
use crate::slots::slot_kind;

type DestroyFunction = Option<unsafe extern "C" fn(*mut c_void, *mut c_void)>;
type ScanFunction = Option<unsafe extern "C" fn(*mut c_void, *mut Scanner<'_>, *mut c_void)>;

#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
enum Shape {
    Fixed = 0,
    Array = 1,
    Weak = 2,
    Soft = 3,
    WeakTable = 4,
}

#[derive(Clone, Copy)]
#[repr(u32)]
enum TypeFlag {
    Immovable = 1,
    ScanInPauses = 2,
}

// C may put any number in an enum, so enums arrive as integers.
#[repr(C)]
struct Slot {
    offset: usize,
    kind: u32,
}

#[repr(C)]
struct Union {
    offset: usize,
    kind: u32,
    tag_offset: usize,
    tag_size: usize,
    tag_mask: u64,
    first_tag: u64,
    last_tag: u64,
}

#[repr(C)]
struct Layout {
    name: *const c_char,
    shape: u32,
    size: usize,
    slots: *const Slot,
    slot_count: usize,
    element_size: usize,
    element_slots: *const Slot,
    element_slot_count: usize,
    scan: ScanFunction,
    scan_data: *mut c_void,
    data: *mut c_void,
    destroy: DestroyFunction,
    unions: *const Union,
    element_unions: *const Union,
    union_count: usize,
    element_union_count: usize,
    scan_owned: ScanFunction,
    owner_offset: usize,
    flags: u32,
    alignment: usize,
    slot_names: *const *const c_char,
}

/// A callback's context, which the header says that any thread may use.
#[derive(Clone, Copy)]
pub struct CallbackData(pub *mut c_void);

// SAFETY: as above.
unsafe impl Send for CallbackData {}
// SAFETY: as above.
unsafe impl Sync for CallbackData {}

impl CallbackData {
    /// Unlike the field, this makes a closure capture the wrapper.
    pub fn get(self) -> *mut c_void {
        self.0
    }
}

impl Slot {
    fn convert(&self) -> Result<SlotLayout> {
        let (kind, is_weak) = slot_kind(self.kind, Status::BadLayout)?;
        let slot = SlotLayout::new(self.offset, kind);
        Ok(if is_weak { slot.weak() } else { slot })
    }
}

impl Union {
    fn convert(&self) -> Result<SlotLayout> {
        let slot = Slot { offset: self.offset, kind: self.kind }.convert()?;
        Ok(slot.when_tag(self.tag_offset, self.tag_size, self.tag_mask, self.first_tag..=self.last_tag))
    }
}

fn convert_slots(slots: &[Slot], unions: &[Union]) -> Result<Vec<SlotLayout>> {
    slots.iter().map(Slot::convert).chain(unions.iter().map(Union::convert)).collect()
}

impl Layout {
    /// # Safety
    /// Its pointers are what the header says.
    unsafe fn convert(&self) -> Result<raw::Layout> {
        // SAFETY: by the caller.
        let (name, slots, element_slots) = unsafe {
            (
                text("name", self.name, Status::BadLayout)?,
                convert_slots(
                    slice("slots", self.slots, self.slot_count)?,
                    slice("unions", self.unions, self.union_count)?,
                )?,
                convert_slots(
                    slice("element_slots", self.element_slots, self.element_slot_count)?,
                    slice("element_unions", self.element_unions, self.element_union_count)?,
                )?,
            )
        };
        let wrong = |problem| Error::new(Status::BadLayout, format_args!("the layout of `{name}` is wrong: {problem}"));
        let layout = self.with_flags(self.shaped(name).map_err(wrong)?).map_err(wrong)?.data(self.data);
        let layout = if self.alignment == 0 { layout } else { layout.alignment(self.alignment) };
        let mut layout = slots.into_iter().fold(layout, raw::Layout::with_slot);
        if !self.slot_names.is_null() {
            // SAFETY: by the caller.
            unsafe {
                let names = slice("slot_names", self.slot_names, self.slot_count)?;
                for (slot, &name) in slice("slots", self.slots, self.slot_count)?.iter().zip(names) {
                    layout = layout.slot_name(slot.offset, text("slot_names[i]", name, Status::BadLayout)?);
                }
            }
        }
        // SAFETY: by the caller.
        Ok(unsafe { self.with_callbacks(element_slots.into_iter().fold(layout, raw::Layout::with_element_slot)) })
    }

    fn shaped(&self, name: &str) -> std::result::Result<raw::Layout, &'static str> {
        let shapes = [Shape::Fixed, Shape::Array, Shape::Weak, Shape::Soft, Shape::WeakTable];
        match shapes.into_iter().find(|&shape| shape as u32 == self.shape) {
            None => Err("its shape must be TENURE_FIXED, TENURE_ARRAY, TENURE_WEAK, TENURE_SOFT or TENURE_WEAK_TABLE"),
            Some(Shape::Array) => Ok(raw::Layout::array(name, self.size, self.element_size)),
            Some(Shape::WeakTable) => Ok(raw::Layout::weak_table(name, self.size, self.element_size)),
            Some(_) if self.element_size != 0 => Err("it has an element size, but is no TENURE_ARRAY"),
            Some(Shape::Fixed) => Ok(raw::Layout::fixed(name, self.size)),
            Some(Shape::Weak) => Ok(raw::Layout::weak(name, self.size, Strength::Weak)),
            Some(Shape::Soft) => Ok(raw::Layout::weak(name, self.size, Strength::Soft)),
        }
    }

    fn with_flags(&self, mut layout: raw::Layout) -> std::result::Result<raw::Layout, &'static str> {
        let mut left = self.flags;
        for flag in [TypeFlag::Immovable, TypeFlag::ScanInPauses] {
            layout = match flag {
                _ if left & flag as u32 == 0 => layout,
                TypeFlag::Immovable => layout.immovable(),
                TypeFlag::ScanInPauses => layout.scan_in_pauses(),
            };
            left &= !(flag as u32);
        }
        if left == 0 { Ok(layout) } else { Err("its flags must be TENURE_IMMOVABLE or TENURE_SCAN_IN_PAUSES") }
    }

    /// # Safety
    /// As for `convert`.
    unsafe fn with_callbacks(&self, mut layout: raw::Layout) -> raw::Layout {
        let (scan_data, data) = (CallbackData(self.scan_data), CallbackData(self.data));
        // SAFETY: by the caller.
        unsafe {
            if let Some(scan) = self.scan {
                layout = layout.scan(move |object, scanner| scan(object.as_ptr(), scanner, scan_data.get()));
            }
            if let Some(scan) = self.scan_owned {
                let scan =
                    move |object: Ref, scanner: &mut Scanner<'_>| scan(object.as_ptr(), scanner, scan_data.get());
                layout = layout.scan_owned(self.owner_offset, scan);
            }
            if let Some(destroy) = self.destroy {
                layout = layout.destroy(move |object| without_mutator(|| destroy(object.as_ptr(), data.get())));
            }
        }
        layout
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_type_new_sized(heap: Option<&Heap>, layout: *const Layout, size: usize) -> *const Type {
    let define = || {
        // SAFETY: the caller vouches for the layout and its pointers.
        let layout = unsafe { grown("tenure_layout", "layout", layout, size, &[offset_of!(Layout, data)])?.convert() }?;
        Ok(std::ptr::from_ref(required("heap", heap)?.define_type(layout)?))
    };
    guard(define).unwrap_or_default()
}
