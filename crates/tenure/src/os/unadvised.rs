//! For a system that takes no advice about a heap's pages: neither their size, nor their node, nor when to back them.

use std::io;
use std::ops::Range;

pub fn advise_huge_pages(_: Range<usize>) {}

pub fn refuse_huge_pages(_: Range<usize>) {}

pub fn populate(_: Range<usize>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn prefer_node(_: Range<usize>, _: u32) {}

pub fn interleave(_: Range<usize>, _: &[u32]) {}

/// The only node that a heap sees.
pub fn numa_nodes() -> Vec<u32> {
    vec![0]
}

/// The only node that a heap sees.
pub fn current_node() -> u32 {
    0
}

/// The system decides.
pub fn include_in_core_dumps(_: Range<usize>) {}

/// The system has no limit that a reservation counts toward.
pub fn quota_left() -> Option<usize> {
    None
}

/// As above.
pub fn quotas_leave(_: usize, _: usize) -> Option<bool> {
    None
}

/// Starting one will tell.
pub fn has_room_for_threads(_: usize) -> bool {
    true
}

/// The system does not count them.
pub fn has_room_for_mapping() -> bool {
    true
}

/// The system schedules as it likes.
pub fn work_in_background() {}
