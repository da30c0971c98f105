//! Linux: giving pages back, huge pages, NUMA and the machine's limits.

use std::ffi::{CStr, c_int, c_ulong, c_void};
use std::ops::Range;
use std::path::Path;
use std::ptr::null_mut;
use std::{fs, io};

use super::{cgroup, check, physical_memory, pointer};

// From <linux/mempolicy.h>.
const MPOL_MF_MOVE: c_ulong = 1 << 1;
const MPOL_F_MEMS_ALLOWED: c_ulong = 1 << 2;

/// The most nodes that a kernel can be built for.
const MAX_NODES: usize = 1024;
/// The size of a `NodeMask` as the system calls want it: they use one bit fewer than they are told.
const NODE_MASK_BITS: usize = MAX_NODES + 1;
type NodeMask = [u64; MAX_NODES / 64];

/// # Safety
/// If the advice changes the pages' contents, they belong to the caller and nothing uses them.
unsafe fn advise(pages: Range<usize>, advice: c_int) -> io::Result<()> {
    // SAFETY: The caller's promise.
    check(unsafe { libc::madvise(pointer(pages.start), pages.len(), advice) }).map(drop)
}

/// # Safety
/// The pages belong to the caller, and nothing uses them.
pub unsafe fn discard(pages: Range<usize>) -> io::Result<()> {
    // SAFETY: The caller's promise.
    unsafe { advise(pages, libc::MADV_DONTNEED) }
}

/// # Safety
/// The pages belong to the caller, and nothing uses them until they are committed again.
pub unsafe fn uncommit(pages: Range<usize>) -> io::Result<()> {
    // Mapping afresh over the pages would forget their placement and their huge-page advice.
    // SAFETY: The caller's promise.
    unsafe {
        discard(pages.clone())?;
        check(libc::mprotect(pointer(pages.start), pages.len(), libc::PROT_NONE)).map(drop)
    }
}

/// Where the kernel uses huge pages unasked, one touched byte of each space and table would cost 2 MiB.
pub(super) fn refuse_huge_pages(pages: Range<usize>) {
    // SAFETY: The advice changes no contents.
    let _ = unsafe { advise(pages, libc::MADV_NOHUGEPAGE) };
}

pub fn advise_huge_pages(pages: Range<usize>) {
    // SAFETY: The advice changes no contents.
    let _ = unsafe { advise(pages, libc::MADV_HUGEPAGE) };
}

/// Backs the pages in one call. Fails before Linux 5.14.
pub fn populate(pages: Range<usize>) -> io::Result<()> {
    // SAFETY: The advice changes no contents.
    unsafe { advise(pages, libc::MADV_POPULATE_WRITE) }
}

pub fn prefer_node(pages: Range<usize>, node: u32) {
    // A strict binding would have the process killed when the node is full.
    set_policy(pages, libc::MPOL_PREFERRED, &[node]);
}

pub fn interleave(pages: Range<usize>, nodes: &[u32]) {
    set_policy(pages, libc::MPOL_INTERLEAVE, nodes);
}

fn set_policy(pages: Range<usize>, mode: c_int, nodes: &[u32]) {
    let mut mask = NodeMask::default();
    for node in nodes.iter().map(|&node| node as usize).filter(|&node| node < MAX_NODES) {
        mask[node / 64] |= 1 << (node % 64);
    }
    let (start, mode) = (pointer(pages.start), mode as c_ulong);
    // SAFETY: The call reads the mask, and changes no contents.
    unsafe { libc::syscall(libc::SYS_mbind, start, pages.len(), mode, mask.as_ptr(), NODE_MASK_BITS, MPOL_MF_MOVE) };
}

/// The nodes whose memory the process may use, in order; `[0]` without NUMA.
pub fn numa_nodes() -> Vec<u32> {
    let mut mask = NodeMask::default();
    let (no_mode, no_address) = (null_mut::<c_int>(), pointer(0));
    // SAFETY: The call writes only to the mask, and not at all if it fails.
    unsafe {
        libc::syscall(libc::SYS_get_mempolicy, no_mode, &raw mut mask, NODE_MASK_BITS, no_address, MPOL_F_MEMS_ALLOWED)
    };
    let nodes: Vec<u32> =
        (0..MAX_NODES as u32).filter(|node| mask[*node as usize / 64] >> (node % 64) & 1 != 0).collect();
    if nodes.is_empty() { vec![0] } else { nodes }
}

/// The node that this thread is running on. One that has no memory for us is not among `numa_nodes`.
pub fn current_node() -> u32 {
    let mut node = 0u32;
    // SAFETY: The call writes only to `node`.
    unsafe { libc::syscall(libc::SYS_getcpu, null_mut::<u32>(), &raw mut node, pointer(0)) };
    node
}

pub fn memory_limit() -> usize {
    physical_memory().min(cgroup::memory_limit(Path::new("/")).unwrap_or(usize::MAX))
}

pub fn last_level_cache() -> Option<usize> {
    let sizes = (0..).map_while(|index| {
        let size = fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size")).ok()?;
        size.trim_end().strip_suffix('K')?.parse::<usize>().ok()
    });
    sizes.max().map(|kibibytes| kibibytes << 10)
}

/// The system's number for this thread.
pub fn thread_id() -> u64 {
    // SAFETY: A query without side effects.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

pub(super) fn name_this_thread(name: &CStr) {
    // SAFETY: The call reads at most 16 bytes of the name.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr(), 0, 0, 0) };
}

/// Some address in the executable.
pub(super) fn address_in_program() -> *const c_void {
    // SAFETY: A query without side effects.
    pointer(unsafe { libc::getauxval(libc::AT_PHDR) } as usize)
}
