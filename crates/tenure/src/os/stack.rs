//! A thread's stack and registers, as memory for a conservative scan.

use std::ops::Range;

use super::sanitizers;

pub const CAN_SPILL_REGISTERS: bool = cfg!(any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64"));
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

#[cfg(target_arch = "x86")]
#[inline(always)]
fn spill(registers: &mut [usize; 32]) -> usize {
    let stack_pointer;
    // SAFETY: it writes only to the array.
    unsafe {
        std::arch::asm!(
            "mov [eax], ebx", "mov [eax + 4], ebp", "mov [eax + 8], esi", "mov [eax + 12], edi",
            "mov ecx, esp",
            in("eax") registers.as_mut_ptr(), out("ecx") stack_pointer, options(preserves_flags),
        );
    }
    stack_pointer
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64")))]
fn spill(_: &mut [usize; 32]) -> usize {
    unreachable!("the options refuse conservative roots on this processor")
}

/// Reads a pointer's worth of bytes that may be uninitialised, a sanitizer's red zone, or in use by another thread. The language has no
/// load that may.
///
/// # Safety
/// The address is aligned and mapped.
#[inline(always)]
pub unsafe fn read_any_word(address: usize) -> u64 {
    let word: usize;
    // SAFETY: by the caller.
    unsafe {
        #[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
        std::arch::asm!("mov {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("ldr {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(not(any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64")))]
        {
            word = std::ptr::with_exposed_provenance::<usize>(address).read_volatile();
        }
    }
    word as u64
}

/// Returns `address`, and keeps the compiler from working it out again later from parts that a scan would not know.
#[inline(always)]
#[cfg_attr(target_arch = "wasm32", expect(unused_mut, reason = "it has no conservative roots"))]
pub fn materialize(mut address: usize) -> usize {
    #[cfg(any(target_arch = "x86_64", target_arch = "x86", target_arch = "aarch64"))]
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

/// Under a collection the library's own frames happen to save most registers, so only a direct call shows a lost spill.
#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64"), unix, not(miri)))]
mod tests {
    use super::*;

    /// The registers get this, plus their positions.
    const FIRST: u64 = 0x7e57_5eed_0000_0000;
    const CALLEE_SAVED: usize = if cfg!(target_arch = "x86_64") { 6 } else { 19 };

    /// Returns a bit for each register whose value lies between the spill and `top`.
    extern "C" fn find_registers(top: usize) -> u64 {
        with_registers_spilled(move |lowest| {
            // SAFETY: these are the frames of its callers.
            let positions = unsafe { any_words(lowest..top) }.map(|word| word.wrapping_sub(FIRST));
            positions.filter(|&position| position < 64).fold(0, |found, position| found | 1 << position)
        })
    }

    #[test]
    fn a_value_that_is_only_in_a_callee_saved_register_is_found() {
        let found: u64;
        // SAFETY: it calls a C function on an aligned stack, and restores or declares each register that it changes.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!(
                "push rbx", "push rbp",
                "mov rbx, rax", "lea rbp, [rax + 1]", "lea r12, [rax + 2]",
                "lea r13, [rax + 3]", "lea r14, [rax + 4]", "lea r15, [rax + 5]",
                "xor eax, eax", "mov rdi, rsp", "call {find}",
                "pop rbp", "pop rbx",
                find = sym find_registers, inout("rax") FIRST => found,
                out("r12") _, out("r13") _, out("r14") _, out("r15") _, clobber_abi("C"),
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!(
                "stp x19, x29, [sp, -16]!",
                ".irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29", "mov x\\n, x0", "add x0, x0, 1", ".endr",
                ".irp n, 8, 9, 10, 11, 12, 13, 14, 15", "fmov d\\n, x0", "add x0, x0, 1", ".endr",
                "mov x0, sp", "bl {find}",
                "ldp x19, x29, [sp], 16",
                find = sym find_registers, inout("x0") FIRST => found,
                out("x20") _, out("x21") _, out("x22") _, out("x23") _, out("x24") _,
                out("x25") _, out("x26") _, out("x27") _, out("x28") _, clobber_abi("C"),
            );
        }
        assert_eq!(found, (1 << CALLEE_SAVED) - 1);
    }
}
