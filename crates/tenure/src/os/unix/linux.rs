//! Linux: giving pages back, huge pages, core dumps, NUMA and threads.

use std::ffi::{CStr, c_int, c_ulong, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::{fs, io};

use super::limits::is_overcommit_strict;
pub use super::limits::{has_room_for_mapping, has_room_for_threads, memory_limit, quota_left, quotas_leave};
use super::{ANONYMOUS, check, map, pointer};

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
    // SAFETY: The caller's promise.
    unsafe {
        discard(pages.clone())?;
        // Only mapping afresh returns the charge, but that forgets the pages' placement. If the process has no mapping
        // to spare, they stay accessible.
        let closed = if is_overcommit_strict() {
            map(pages.start, pages.len(), libc::PROT_NONE, ANONYMOUS | libc::MAP_FIXED, -1)
                .map(|_| advise_unused(pages))
        } else {
            check(libc::mprotect(pointer(pages.start), pages.len(), libc::PROT_NONE))
                .and_then(|_| advise(pages, libc::MADV_DONTDUMP))
        };
        drop(closed);
    }
    Ok(())
}

/// Where the kernel uses huge pages unasked, one touched byte of each space and table would cost 2 MiB.
pub(super) fn advise_unused(pages: Range<usize>) {
    for advice in [libc::MADV_NOHUGEPAGE, libc::MADV_DONTDUMP] {
        // SAFETY: The advice changes no contents.
        let _ = unsafe { advise(pages.clone(), advice) };
    }
}

pub fn include_in_core_dumps(pages: Range<usize>) {
    // SAFETY: The advice changes no contents.
    let _ = unsafe { advise(pages, libc::MADV_DODUMP) };
}

pub fn refuse_huge_pages(pages: Range<usize>) {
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

/// Keeps this thread, and those that it starts, from taking the processor of whoever wakes them. Their share of the
/// processors stays the same.
pub fn work_in_background() {
    if scheduling_policy() == libc::SCHED_OTHER {
        let priority: libc::c_int = 0;
        // SAFETY: The call concerns only this thread, and reads only the priority, which is all of its parameters.
        unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_BATCH, &raw const priority) };
    }
}

/// musl's wrappers of this call and of the one above always fail.
fn scheduling_policy() -> libc::c_int {
    // SAFETY: A query without side effects.
    unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) as libc::c_int }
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

pub(super) fn is_main_thread() -> bool {
    thread_id() == u64::from(std::process::id())
}

/// For the main thread, the C library reads this from `/proc`.
pub fn own_stack() -> Option<Range<usize>> {
    let (mut start, mut size) = (null_mut(), 0);
    // SAFETY: The calls write only to these locals.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
    }
    let stack = start.addr()..start.addr() + size;
    Some(if cfg!(target_env = "musl") { with_room_to_grow(stack) } else { stack })
}

/// Of the main thread's stack, musl reports only what has been used so far.
fn with_room_to_grow(stack: Range<usize>) -> Range<usize> {
    /// What stands for no limit.
    const MOST: usize = 1 << 30;
    // SAFETY: The calls write only to `limit`, which is plain integers.
    let (top_of_main_stack, limit) = unsafe {
        let mut limit: libc::rlimit = std::mem::zeroed();
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        (libc::getauxval(libc::AT_RANDOM) as usize, limit.rlim_cur)
    };
    if top_of_main_stack.abs_diff(stack.end) > super::page_size() {
        return stack;
    }
    // The limit also counts the arguments and the environment, and the kernel maps nothing near what it allows.
    let limit = usize::try_from(limit).ok().filter(|_| limit != libc::RLIM_INFINITY).unwrap_or(MOST);
    stack.start.min(stack.end.saturating_sub(limit))..stack.end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_works_in_the_background_leaves_only_the_default_policy() {
        let usual = scheduling_policy();
        let background = std::thread::spawn(|| {
            work_in_background();
            scheduling_policy()
        });
        let expected = if usual == libc::SCHED_OTHER { libc::SCHED_BATCH } else { usual };
        assert!(usual >= 0);
        assert_eq!((background.join().unwrap(), scheduling_policy()), (expected, usual));
    }
}
