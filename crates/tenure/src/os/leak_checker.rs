//! Telling LeakSanitizer, if the host is built with it, that a heap's objects may point to the host's allocations.

use std::ops::Range;

type Hook = Option<unsafe extern "C" fn(start: usize, bytes: usize)>;

// A weak reference is null unless something defines it. Stable Rust can make one only in assembly.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#[inline(never)]
fn hooks() -> [Hook; 2] {
    mod table {
        std::arch::global_asm!(
            ".weak __lsan_register_root_region, __lsan_unregister_root_region, tenure_lsan_hooks",
            ".hidden tenure_lsan_hooks",
            ".pushsection .data.rel.ro.tenure_lsan_hooks, \"aw\"",
            ".balign 8",
            "tenure_lsan_hooks: .quad __lsan_register_root_region, __lsan_unregister_root_region",
            ".popsection",
        );
    }
    unsafe extern "C" {
        safe static tenure_lsan_hooks: [Hook; 2];
    }
    tenure_lsan_hooks
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn hooks() -> [Hook; 2] {
    [None; 2]
}

/// While it lives, the checker searches whatever is readable of a range.
#[derive(Debug)]
pub struct SearchedRange(Range<usize>);

impl SearchedRange {
    pub fn new(range: Range<usize>) -> Self {
        if let [Some(register), _] = hooks() {
            // SAFETY: the checker reads only what is mapped when it looks.
            unsafe { register(range.start, range.len()) };
        }
        Self(range)
    }
}

impl Drop for SearchedRange {
    fn drop(&mut self) {
        if let [_, Some(unregister)] = hooks() {
            // SAFETY: this very range was registered.
            unsafe { unregister(self.0.start, self.0.len()) };
        }
    }
}
