//! Thread-locals that last until their thread's very end, for MinGW targets.
//!
//! There the standard library boxes each thread-local, and as a thread exits it resets them one by one, even those
//! without a destructor. A host's destructor would then find a thread that has forgotten its active mutator. These lie
//! in the image's own TLS section instead, which the loader copies for each thread and frees after the last callback.

use std::cell::{Cell, RefCell};
use std::ops::Deref;

/// As `thread_local!`, for a constant `Cell` or `RefCell` that needs no drop.
#[doc(hidden)]
#[macro_export]
macro_rules! __lasting_local {
    ($($(#[$attribute:meta])* static $name:ident: $type:ty = const $value:block;)+) => {$(
        $(#[$attribute])*
        #[unsafe(link_section = ".tls$TENURE")]
        // SAFETY: it is in the section.
        static $name: $crate::__private::lasting::Lasting<$type> = unsafe { $crate::__private::lasting::Lasting::new($value) };
    )+};
}

/// The value that each thread's copy starts from.
#[repr(transparent)]
pub struct Lasting<T>(T);

// SAFETY: a thread reaches only its own copy.
unsafe impl<T> Sync for Lasting<T> {}

impl<T> Lasting<T> {
    /// # Safety
    /// The result is a static in the TLS section of the image that this library is linked into.
    pub const unsafe fn new(value: T) -> Self {
        // The loader aligns the copies no further than its allocator does.
        assert!(!std::mem::needs_drop::<T>() && align_of::<T>() <= 8);
        Self(value)
    }

    #[inline]
    fn own(&self) -> &T {
        // SAFETY: the copy lasts as long as this thread, and a reference to a cell cannot leave the thread.
        unsafe { &*std::ptr::with_exposed_provenance(own_copy(std::ptr::from_ref(self).addr())) }
    }
}

impl<T> Deref for Lasting<Cell<T>> {
    type Target = Cell<T>;

    #[inline]
    fn deref(&self) -> &Cell<T> {
        self.own()
    }
}

impl<T> Lasting<RefCell<T>> {
    /// As `LocalKey::with_borrow`.
    pub fn with_borrow<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.own().borrow())
    }

    /// As `LocalKey::with_borrow_mut`.
    pub fn with_borrow_mut<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        change(&mut self.own().borrow_mut())
    }
}

/// Where this thread's copy of an address in the TLS section is. Inlined into another DLL, it would use that one's.
#[inline(never)]
fn own_copy(template: usize) -> usize {
    unsafe extern "C" {
        /// The image's TLS directory, which starts with the address of the section.
        static _tls_used: usize;
        /// The image's place in each thread's array of copies.
        static _tls_index: u32;
    }
    let copies: *const usize;
    // SAFETY: it reads `ThreadLocalStoragePointer` from the thread's environment block. The loader has set that and the
    // index before any of the image's code runs on the thread.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, gs:[0x58]", out(reg) copies, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "x86")]
        std::arch::asm!("mov {}, fs:[0x2c]", out(reg) copies, options(nostack, readonly, preserves_flags));
        *copies.add(_tls_index as usize) + (template - _tls_used)
    }
}
