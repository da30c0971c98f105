//! Keeping words in callee-saved registers across a call, and nowhere else.

pub const COUNT: usize = 4;

/// Runs `work` while the complement of each of `complements` is in a register.
#[cfg(target_arch = "x86_64")]
pub fn holding(complements: [u64; COUNT], mut work: &mut dyn FnMut()) {
    extern "sysv64" fn call(work: &mut &mut dyn FnMut()) {
        work();
    }
    let [a, b, c, d] = complements;
    // SAFETY: the stack is aligned for a call, what that may change is declared, and a panic in it aborts.
    unsafe {
        std::arch::asm!(
            "not r12", "not r13", "not r14", "not r15", "call {call}",
            call = sym call, in("rdi") &raw mut work,
            inout("r12") a => _, inout("r13") b => _, inout("r14") c => _, inout("r15") d => _,
            clobber_abi("sysv64"),
        );
    }
}

/// On other processors, the stack has to do.
#[cfg(not(target_arch = "x86_64"))]
pub fn holding(complements: [u64; COUNT], work: &mut dyn FnMut()) {
    let words = complements.map(|complement| !complement);
    std::hint::black_box(&words);
    work();
    std::hint::black_box(&words);
}
