//! Working with the sanitizers that the host may be built with. LeakSanitizer must know that a heap's objects may point
//! to the host's allocations, AddressSanitizer may keep the host's locals off the stack, and ThreadSanitizer forgets a
//! thread before it has quite ended.

use std::ops::Range;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Hooks {
    register_root_region: Option<unsafe extern "C" fn(start: usize, bytes: usize)>,
    unregister_root_region: Option<unsafe extern "C" fn(start: usize, bytes: usize)>,
    current_fake_stack: Option<extern "C" fn() -> usize>,
    find_in_fake_stack: Option<unsafe extern "C" fn(stack: usize, address: usize, &mut usize, &mut usize) -> usize>,
    start_race_detector: Option<unsafe extern "C" fn()>,
}

// A weak reference is null unless something defines it. Stable Rust can make one only in assembly.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64")))]
#[inline(never)]
fn hooks() -> Hooks {
    mod table {
        std::arch::global_asm!(
            ".weak __lsan_register_root_region, __lsan_unregister_root_region",
            ".weak __asan_get_current_fake_stack, __asan_addr_is_in_fake_stack, __tsan_init, tenure_sanitizer_hooks",
            ".hidden tenure_sanitizer_hooks",
            ".pushsection .data.rel.ro.tenure_sanitizer_hooks, \"aw\"",
            ".balign 8",
            "tenure_sanitizer_hooks: .dc.a __lsan_register_root_region, __lsan_unregister_root_region",
            ".dc.a __asan_get_current_fake_stack, __asan_addr_is_in_fake_stack, __tsan_init",
            ".popsection",
        );
    }
    unsafe extern "C" {
        safe static tenure_sanitizer_hooks: Hooks;
    }
    tenure_sanitizer_hooks
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64"))))]
fn hooks() -> Hooks {
    Hooks::default()
}

/// While it lives, the leak checker searches whatever is readable of a range.
#[derive(Debug)]
pub struct SearchedRange(Range<usize>);

impl SearchedRange {
    pub fn new(range: Range<usize>) -> Self {
        if let Some(register) = hooks().register_root_region {
            // SAFETY: the checker reads only what is mapped when it looks.
            unsafe { register(range.start, range.len()) };
        }
        Self(range)
    }
}

impl Drop for SearchedRange {
    fn drop(&mut self) {
        if let Some(unregister) = hooks().unregister_root_region {
            // SAFETY: this very range was registered.
            unsafe { unregister(self.0.start, self.0.len()) };
        }
    }
}

/// Whether the process runs under ThreadSanitizer.
pub fn has_race_detector() -> bool {
    hooks().start_race_detector.is_some()
}

/// This thread's fake stack, or 0.
pub fn current_fake_stack() -> usize {
    hooks().current_fake_stack.map_or(0, |current| current())
}

/// The frame in use that `word` points into, if it points into the fake stack.
///
/// # Safety
/// The stack's thread is alive.
pub unsafe fn fake_frame(stack: usize, word: u64) -> Option<Range<usize>> {
    let mut frame = 0..0;
    // SAFETY: by the caller; the word is only compared.
    (unsafe { hooks().find_in_fake_stack?(stack, word as usize, &mut frame.start, &mut frame.end) } != 0)
        .then_some(frame)
}
