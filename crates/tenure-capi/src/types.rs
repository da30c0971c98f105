//! Layouts, and the callbacks that report slots.

use std::ffi::{c_char, c_void};
use std::ptr::NonNull;

use tenure::Heap;
use tenure::raw::{self, Scanner, SlotKind, Strength, Type};

use crate::error::{Error, Result, Status, guard, known_size, required, slice, text};

type ScanFunction = Option<unsafe extern "C" fn(*mut c_void, *mut Scanner<'_>, *mut c_void)>;

#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
enum Shape {
    Fixed = 0,
    Array = 1,
    Weak = 2,
    Soft = 3,
}

// C may put any number in an enum, so enums arrive as integers.
#[repr(C)]
struct Slot {
    offset: usize,
    kind: u32,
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

/// The kind with this number, or else a failure with `status`.
#[inline(always)]
pub fn slot_kind(number: u32, status: Status) -> Result<SlotKind> {
    let kind = [SlotKind::Wide, SlotKind::Narrow, SlotKind::Tagged].into_iter().find(|&kind| kind as u32 == number);
    kind.ok_or_else(|| {
        Error::new(status, format_args!("{number} is no kind of slot; use TENURE_WIDE, TENURE_NARROW or TENURE_TAGGED"))
    })
}

impl Layout {
    /// # Safety
    /// Its pointers are what the header says.
    unsafe fn convert(&self) -> Result<raw::Layout> {
        // SAFETY: by the caller.
        let (name, slots, element_slots) = unsafe {
            (
                text("name", self.name, Status::BadLayout)?,
                slice("slots", self.slots, self.slot_count)?,
                slice("element_slots", self.element_slots, self.element_slot_count)?,
            )
        };
        let wrong = |problem| Error::new(Status::BadLayout, format_args!("the layout of `{name}` is wrong: {problem}"));
        let shapes = [Shape::Fixed, Shape::Array, Shape::Weak, Shape::Soft];
        let mut layout = match shapes.into_iter().find(|&shape| shape as u32 == self.shape) {
            None => return Err(wrong("its shape must be TENURE_FIXED, TENURE_ARRAY, TENURE_WEAK or TENURE_SOFT")),
            Some(Shape::Array) => raw::Layout::array(name, self.size, self.element_size),
            Some(_) if self.element_size != 0 => return Err(wrong("it has an element size, but is no TENURE_ARRAY")),
            Some(Shape::Fixed) => raw::Layout::fixed(name, self.size),
            Some(Shape::Weak) => raw::Layout::weak(name, self.size, Strength::Weak),
            Some(Shape::Soft) => raw::Layout::weak(name, self.size, Strength::Soft),
        };
        for slot in slots {
            layout = layout.slot(slot.offset, slot_kind(slot.kind, Status::BadLayout)?);
        }
        for slot in element_slots {
            layout = layout.element_slot(slot.offset, slot_kind(slot.kind, Status::BadLayout)?);
        }
        if let Some(scan) = self.scan {
            let data = CallbackData(self.scan_data);
            // SAFETY: by the caller.
            layout = unsafe { layout.scan(move |object, scanner| scan(object.as_ptr(), scanner, data.get())) };
        }
        Ok(layout)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_type_new_sized(heap: Option<&Heap>, layout: *const Layout, size: usize) -> *const Type {
    let define = || {
        known_size::<Layout>("tenure_layout", size)?;
        // SAFETY: the sizes agree, and the caller vouches for the pointers.
        let layout = unsafe { required("layout", layout.as_ref())?.convert() }?;
        Ok(std::ptr::from_ref(required("heap", heap)?.define_type(layout)?))
    };
    guard(define).unwrap_or_default()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_visit(
    scanner: Option<&mut Scanner<'_>>,
    slots: *mut c_void,
    kind: u32,
    count: usize,
) -> Status {
    let checked = guard(|| {
        if count > 0 {
            required("slots", NonNull::new(slots))?;
        }
        Ok((required("scanner", scanner)?, slot_kind(kind, Status::BadArgument)?))
    });
    // The collector runs in here. Catching its panic would resume a half-moved heap, so that aborts at this boundary.
    // SAFETY: by the caller.
    checked.map(|(scanner, kind)| unsafe { scanner.visit(slots, kind, count) }).err().unwrap_or(Status::Ok)
}
