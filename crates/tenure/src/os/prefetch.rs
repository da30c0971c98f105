//! Hints that bring a cache line closer. Any address will do: a prefetch never faults.

/// Where there are no such hints, it is not worth finding addresses for them.
pub const CAN_PREFETCH: bool = cfg!(not(target_arch = "wasm32"));

/// The bytes that one prefetch brings in, at least.
pub const CACHE_LINE: usize = 64;

/// Asks for the line that holds `address`, to be read soon.
#[inline(always)]
pub fn prefetch_read(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and the instruction accesses nothing.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address));
    }
    #[cfg(all(target_arch = "x86", target_feature = "sse"))]
    // SAFETY: The build has SSE, and the instruction accesses nothing.
    unsafe {
        use std::arch::x86::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: The instruction accesses nothing.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// Asks for the line that holds `address`, to be written soon.
#[inline(always)]
pub fn prefetch_write(address: usize) {
    // The intrinsic becomes a read prefetch unless the build enables `prfchw`.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: The instruction accesses nothing, and processors without the feature run it as a no-op.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: The instruction accesses nothing.
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
