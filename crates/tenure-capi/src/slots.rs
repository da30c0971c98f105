//! Reporting slots from callbacks, and copying them.

use std::ffi::c_void;
use std::ptr::NonNull;

use tenure::raw::{self, Context, Ref, Scanner, SlotKind, Type};

use crate::binding::with_mutator;
use crate::error::{Error, Result, Status, guard, required, status};

/// What `TENURE_WEAKLY` adds to a kind.
const WEAKLY: u32 = 256;

/// The kind with this number and whether it is weak, or else a failure with `status`.
#[inline(always)]
pub fn slot_kind(number: u32, status: Status) -> Result<(SlotKind, bool)> {
    let mut kinds = [SlotKind::Wide, SlotKind::Narrow, SlotKind::Tagged].into_iter();
    kinds.find(|&kind| kind as u32 == number & !WEAKLY).map(|kind| (kind, number & WEAKLY != 0)).ok_or_else(|| {
        Error::new(status, format_args!("{number} is no kind of slot; use TENURE_WIDE, TENURE_NARROW or TENURE_TAGGED"))
    })
}

/// No range has more items. This many of the largest element cannot overflow a size of 64 bits.
const MOST_ITEMS: usize = if usize::BITS > 32 { usize::MAX / (1 << 22) + 1 } else { 1 << 30 };

/// Refuses a null pointer to more than nothing, and a count such as a negative one.
#[inline(always)]
fn check_range(name: &str, start: *const c_void, count: usize) -> Result<()> {
    match count {
        0 => Ok(()),
        1..=MOST_ITEMS => required(name, NonNull::new(start.cast_mut())).map(drop),
        _ => Err(Error::new(Status::BadArgument, format_args!("`{name}` cannot have a length of {count}"))),
    }
}

fn array_type(array: Option<&Type>) -> Result<&Type> {
    let array = required("type", array)?;
    let refusal = |why| Err(Error::new(Status::BadArgument, format_args!("`{}` {why}", array.name())));
    match (array.describes_elements(), array.size(8) == array.size(0)) {
        (true, _) => Ok(array),
        (false, true) => refusal("is no array"),
        (false, false) => refusal("has a scan callback, so its elements' slots are not known; give them by their kind"),
    }
}

/// Runs `visit` if `check` passes. The collector runs in that, and catching its panic would resume a half-moved heap, so
/// a panic aborts at this boundary.
#[inline(always)]
fn report<T>(
    scanner: Option<&mut Scanner<'_>>,
    check: impl FnOnce() -> Result<T>,
    visit: impl FnOnce(&mut Scanner<'_>, T),
) -> Status {
    match check().and_then(|checked| Ok((checked, required("scanner", scanner)?))) {
        Ok((checked, scanner)) => {
            visit(scanner, checked);
            Status::Ok
        }
        Err(error) => guard::<()>(|| Err(error)).err().unwrap_or(Status::Ok),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_visit(
    scanner: Option<&mut Scanner<'_>>,
    slots: *mut c_void,
    kind: u32,
    count: usize,
) -> Status {
    let check = || check_range("slots", slots, count).and_then(|()| slot_kind(kind, Status::BadArgument));
    // SAFETY: by the caller.
    report(scanner, check, |scanner, (kind, is_weak)| unsafe {
        if is_weak { scanner.visit_weak(slots, kind, count) } else { scanner.visit(slots, kind, count) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_visit_elements(
    scanner: Option<&mut Scanner<'_>>,
    first: *mut c_void,
    array: Option<&Type>,
    count: usize,
) -> Status {
    let check = || match check_range("first", first, count).and_then(|()| array_type(array))? {
        array if array.is_weak_table() => {
            let message = format!("the entries of `{}` can be only in the weak table itself", array.name());
            Err(Error::new(Status::BadArgument, message))
        }
        array => Ok(array),
    };
    // SAFETY: by the caller.
    report(scanner, check, |scanner, array| unsafe { scanner.visit_elements(first, array, count) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_visit_static(scanner: Option<&mut Scanner<'_>>, object: *mut c_void) -> Status {
    let check = || match required("object", Ref::from_ptr(object))? {
        // SAFETY: the caller vouches for a header there.
        object if unsafe { object.as_ptr::<u64>().read() } != 0 => Ok(object),
        _ => Err(Error::new(Status::BadArgument, "the object has no type; call tenure_init_static on it first")),
    };
    // SAFETY: by the caller.
    report(scanner, check, |scanner, object| unsafe { scanner.visit_static(object) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_visit_ambiguous(
    scanner: Option<&mut Scanner<'_>>,
    start: *const c_void,
    bytes: usize,
) -> Status {
    // SAFETY: by the caller.
    report(
        scanner,
        || check_range("start", start, bytes),
        |scanner, ()| unsafe { scanner.visit_ambiguous(start, bytes) },
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_copy(
    m: *mut Context,
    to: *mut c_void,
    from: *const c_void,
    kind: u32,
    count: usize,
) -> Status {
    status(|| {
        check_range("to", to, count).and(check_range("from", from, count))?;
        let (kind, is_weak) = slot_kind(kind, Status::BadArgument)?;
        // SAFETY: by the caller.
        with_mutator(m, |m| unsafe {
            for index in (0..count).take_while(|_| is_weak) {
                raw::before_weak_load(m, from.byte_add(index * kind.size()).cast_mut(), kind);
            }
            raw::copy(m, to, from, kind, count);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_copy_elements(
    m: *mut Context,
    to: *mut c_void,
    from: *const c_void,
    array: Option<&Type>,
    count: usize,
) -> Status {
    status(|| {
        check_range("to", to, count).and(check_range("from", from, count))?;
        // SAFETY: by the caller.
        with_mutator(m, |m| array_type(array).map(|array| unsafe { raw::copy_elements(m, to, from, array, count) }))
    })
}
