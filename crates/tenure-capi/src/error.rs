//! Failures, as a status and a message for each thread, and the guard that keeps panics from C.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use tenure::__private::without_cancellation;
use tenure::raw::{HasReferences, LayoutError};
use tenure::{AlreadyActive, BuildError, OptionError, OutOfMemory, SafepointTimedOut};

#[derive(Debug, Clone, Copy)]
#[repr(u32)]
pub enum Status {
    Ok = 0,
    NullPointer = 1,
    BadOption = 2,
    BadLayout = 3,
    BadArgument = 4,
    OutOfMemory = 5,
    WrongThread = 6,
    WrongVersion = 7,
    SystemError = 8,
    Panic = 9,
}

pub struct Error {
    status: Status,
    message: CString,
}

pub type Result<T> = std::result::Result<T, Error>;

tenure::__private::lasting::local! {
    /// `exit` frees it, later than a destructor of its own would.
    static LAST: RefCell<ManuallyDrop<Option<Error>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

impl Error {
    #[cold]
    pub fn new(status: Status, message: impl ToString) -> Self {
        let message = CString::new(message.to_string().replace('\0', "")).expect("the NULs have been removed");
        Self { status, message }
    }

    pub fn already_active() -> Self {
        Self::new(Status::WrongThread, "this thread already has an active mutator; call tenure_park on that first")
    }

    #[cold]
    fn of_panic(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Self::new(Status::Panic, text.unwrap_or("the library panicked"))
    }

    /// Makes this the thread's last failure.
    #[cold]
    fn record(self) -> Status {
        let status = self.status;
        let _ = crate::exit::watch();
        LAST.with_borrow_mut(|last| last.replace(self));
        status
    }
}

macro_rules! statuses {
    ($($error:ty => $status:ident,)+) => {
        $(impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::new(Status::$status, error)
            }
        })+
    };
}

statuses! {
    OptionError => BadOption,
    LayoutError => BadLayout,
    HasReferences => BadArgument,
    OutOfMemory => OutOfMemory,
    SafepointTimedOut => SystemError,
}

impl From<AlreadyActive> for Error {
    fn from(_: AlreadyActive) -> Self {
        Self::already_active()
    }
}

impl From<BuildError> for Error {
    fn from(error: BuildError) -> Self {
        Self::new(if matches!(error, BuildError::Options(_)) { Status::BadOption } else { Status::SystemError }, error)
    }
}

/// Runs the body of an exported function, and records its failure or its panic. It leaves `errno` alone.
#[inline(always)]
pub fn guard<T>(body: impl FnOnce() -> Result<T>) -> std::result::Result<T, Status> {
    let hosts = errno::errno();
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| Err(Error::of_panic(payload)));
    let result = result.map_err(Error::record);
    errno::set_errno(hosts);
    result
}

/// [`guard`] for a function that may sleep or write a file, where `pthread_cancel` would strike half way.
pub fn waiting_guard<T>(body: impl FnOnce() -> Result<T>) -> std::result::Result<T, Status> {
    #[cfg(target_env = "musl")]
    crate::exit::note_cancel_state();
    without_cancellation(|| guard(body))
}

/// [`waiting_guard`] for a function that returns a status.
pub fn waiting_status(body: impl FnOnce() -> Result<()>) -> Status {
    waiting_guard(body).err().unwrap_or(Status::Ok)
}

/// [`guard`] for a function that returns a status.
#[inline(always)]
pub fn status(body: impl FnOnce() -> Result<()>) -> Status {
    guard(body).err().unwrap_or(Status::Ok)
}

/// [`guard`] for a function that returns something for C to own.
pub fn boxed<T>(body: impl FnOnce() -> Result<T>) -> *mut T {
    guard(|| body().map(Box::new).map(Box::into_raw)).unwrap_or_default()
}

/// # Safety
/// The pointer is null, or is from [`boxed`] and is not used again.
pub unsafe fn free<T>(pointer: *mut T) {
    status(|| {
        // SAFETY: by the caller.
        drop(NonNull::new(pointer).map(|pointer| unsafe { Box::from_raw(pointer.as_ptr()) }));
        Ok(())
    });
}

/// An argument that must not be null.
#[inline(always)]
pub fn required<T>(name: &str, argument: Option<T>) -> Result<T> {
    argument.ok_or_else(|| Error::new(Status::NullPointer, format_args!("`{name}` is a null pointer")))
}

/// Refuses a struct from a header that this library does not know.
pub fn known_size<T>(name: &str, size: usize) -> Result<()> {
    if size == size_of::<T>() {
        return Ok(());
    }
    let message = format!(
        "the program's `{name}` has {size} bytes, and the library's has {}; rebuild it with the library's own tenure.h",
        size_of::<T>()
    );
    Err(Error::new(Status::WrongVersion, message))
}

/// Reads a struct that has grown: `earlier` are the sizes that released headers gave it. What those lack is zero.
///
/// # Safety
/// Unless it is null, the pointer is to `size` bytes that start a `T`, for which zeros are valid.
pub unsafe fn grown<T>(name: &str, argument: &str, pointer: *const T, size: usize, earlier: &[usize]) -> Result<T> {
    if !earlier.contains(&size) {
        known_size::<T>(name, size)?;
    }
    let (source, mut whole) = (required(argument, NonNull::new(pointer.cast_mut()))?, MaybeUninit::<T>::zeroed());
    // SAFETY: by the caller.
    unsafe {
        whole.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(source.as_ptr().cast(), size);
        Ok(whole.assume_init())
    }
}

/// An array that may be null only if it is empty.
///
/// # Safety
/// Unless it is null, it has `count` elements, which last for `'a`.
pub unsafe fn slice<'a, T>(name: &str, first: *const T, count: usize) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: by the caller.
    Ok(unsafe { std::slice::from_raw_parts(required(name, NonNull::new(first.cast_mut()))?.as_ptr(), count) })
}

/// A string that must be UTF-8, or else fails with `status`.
///
/// # Safety
/// Unless it is null, it ends in a NUL, and lasts for `'a`.
pub unsafe fn text<'a>(name: &str, start: *const c_char, status: Status) -> Result<&'a str> {
    // SAFETY: by the caller.
    let text = unsafe { CStr::from_ptr(required(name, NonNull::new(start.cast_mut()))?.as_ptr()) };
    text.to_str().map_err(|_| Error::new(status, format_args!("`{name}` is not UTF-8: {text:?}")))
}

fn last<T>(read: impl FnOnce(&Error) -> T) -> Option<T> {
    LAST.with_borrow(|last| last.as_ref().map(read))
}

pub fn forget_last() {
    LAST.with_borrow_mut(|last| last.take());
}

#[unsafe(no_mangle)]
extern "C" fn tenure_error_code() -> Status {
    last(|error| error.status).unwrap_or(Status::Ok)
}

#[unsafe(no_mangle)]
extern "C" fn tenure_error_message() -> *const c_char {
    last(|error| error.message.as_ptr()).unwrap_or(c"no error".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn tenure_error_clear() {
    status(|| {
        forget_last();
        Ok(())
    });
}
