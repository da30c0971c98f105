//! A thread's stack and registers, as memory for a conservative scan.

use std::ops::Range;

use super::sanitizers;

pub const CAN_SPILL_REGISTERS: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
const WORD: usize = size_of::<usize>();

/// Runs `work` while every value of its callers lies at or above the address that it is given.
///
/// A call preserves only the callee-saved registers. Each of those is either still as the callers left it, and is
/// stored here, or has been saved in a frame above.
#[inline(never)]
pub fn with_registers_spilled<R>(work: impl FnOnce(usize) -> R) -> R {
    /// Keeps the locals of `work` out of the scanned frame.
    #[inline(never)]
    fn call<R>(work: impl FnOnce(usize) -> R, lowest: usize) -> R {
        work(lowest)
    }
    let mut registers = [0usize; 32];
    let result = call(work, spill(&mut registers));
    std::hint::black_box(&registers);
    result
}

/// Returns the stack pointer.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn spill(registers: &mut [usize; 32]) -> usize {
    let stack_pointer;
    // SAFETY: it writes only to the array.
    unsafe {
        std::arch::asm!(
            "mov [rax], rbx", "mov [rax + 8], rbp", "mov [rax + 16], r12",
            "mov [rax + 24], r13", "mov [rax + 32], r14", "mov [rax + 40], r15",
            "mov rcx, rsp",
            in("rax") registers.as_mut_ptr(), out("rcx") stack_pointer, options(preserves_flags),
        );
        #[cfg(windows)]
        std::arch::asm!(
            "mov [rax + 48], rdi", "mov [rax + 56], rsi",
            "movups [rax + 64], xmm6", "movups [rax + 80], xmm7", "movups [rax + 96], xmm8",
            "movups [rax + 112], xmm9", "movups [rax + 128], xmm10", "movups [rax + 144], xmm11",
            "movups [rax + 160], xmm12", "movups [rax + 176], xmm13", "movups [rax + 192], xmm14",
            "movups [rax + 208], xmm15",
            in("rax") registers.as_mut_ptr(), options(preserves_flags),
        );
    }
    stack_pointer
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn spill(registers: &mut [usize; 32]) -> usize {
    let stack_pointer;
    // SAFETY: it writes only to the array.
    unsafe {
        std::arch::asm!(
            "stp x19, x20, [x0]", "stp x21, x22, [x0, 16]", "stp x23, x24, [x0, 32]",
            "stp x25, x26, [x0, 48]", "stp x27, x28, [x0, 64]", "str x29, [x0, 80]",
            "stp d8, d9, [x0, 96]", "stp d10, d11, [x0, 112]", "stp d12, d13, [x0, 128]", "stp d14, d15, [x0, 144]",
            "mov x1, sp",
            in("x0") registers.as_mut_ptr(), out("x1") stack_pointer, options(preserves_flags),
        );
    }
    stack_pointer
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn spill(_: &mut [usize; 32]) -> usize {
    unreachable!("the options refuse conservative roots on this processor")
}

/// Reads a word that may be uninitialised, a sanitizer's red zone, or in use by another thread. The language has no
/// load that may.
///
/// # Safety
/// The address is aligned and mapped.
#[inline(always)]
pub unsafe fn read_any_word(address: usize) -> u64 {
    let word;
    // SAFETY: by the caller.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("ldr {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        {
            word = std::ptr::with_exposed_provenance::<u64>(address).read_volatile();
        }
    }
    word
}

/// Returns `address`, and keeps the compiler from working it out again later from parts that a scan would not know.
#[inline(always)]
pub fn materialize(mut address: usize) -> usize {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: it is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) address, options(nostack, preserves_flags));
    }
    address
}

/// The aligned words in `range`.
///
/// # Safety
/// The range stays mapped while the result is used.
#[inline(always)]
pub unsafe fn any_words(range: Range<usize>) -> impl Iterator<Item = u64> {
    // SAFETY: by the caller.
    (range.start.div_ceil(WORD)..range.end / WORD).map(|index| unsafe { read_any_word(index * WORD) })
}

/// The frames that a thread had when it stopped.
#[derive(Debug, Clone, Copy)]
pub struct Frames {
    start: usize,
    end: usize,
    /// Where AddressSanitizer keeps the thread's locals instead, or 0.
    fake_stack: usize,
}

impl Frames {
    /// This thread's, in `range` of the stack that it runs on.
    pub fn here(range: Range<usize>) -> Self {
        Self { start: range.start, end: range.end, fake_stack: sanitizers::current_fake_stack() }
    }

    /// Calls `visit` on each of their words, and returns how many there were.
    ///
    /// # Safety
    /// None of the frames has returned.
    #[inline]
    pub unsafe fn for_each_word(self, mut visit: impl FnMut(u64)) -> usize {
        // SAFETY: by the caller. A fake frame is in use for as long as its real one, which points at it.
        unsafe {
            any_words(self.start..self.end).for_each(&mut visit);
            if self.fake_stack != 0 {
                let fake =
                    any_words(self.start..self.end).filter_map(|word| sanitizers::fake_frame(self.fake_stack, word));
                fake.flat_map(|frame| any_words(frame)).for_each(visit);
            }
        }
        (self.end - self.start) / WORD
    }
}
