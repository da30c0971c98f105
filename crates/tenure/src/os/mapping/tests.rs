use super::*;
use crate::os::{HUGE_PAGE, prefetch_read, prefetch_write};

fn fill(range: Range<usize>, byte: u8) {
    // SAFETY: The tests pass committed ranges of their own mappings.
    unsafe { with_exposed_provenance_mut::<u8>(range.start).write_bytes(byte, range.len()) }
}

fn holds(range: Range<usize>, byte: u8) -> bool {
    // SAFETY: As in `fill`.
    let bytes = unsafe { std::slice::from_raw_parts(with_exposed_provenance_mut::<u8>(range.start), range.len()) };
    bytes.iter().all(|&found| found == byte)
}

#[test]
fn a_reservation_is_aligned_and_rounded_up_to_pages() {
    for alignment in [1, page_size(), HUGE_PAGE, 1 << 30] {
        let mapping = Mapping::reserve(page_size() + 1, alignment).unwrap();
        assert!(mapping.start().is_multiple_of(alignment));
        assert_eq!(mapping.len(), 2 * page_size());
    }
}

#[test]
fn an_impossible_reservation_is_an_error() {
    for bytes in [usize::MAX - usize::MAX / 64, usize::MAX - HUGE_PAGE / 2, usize::MAX] {
        assert!(Mapping::reserve(bytes, HUGE_PAGE).is_err());
    }
}

#[test]
fn committing_keeps_contents_and_uncommitting_loses_them() {
    let mapping = Mapping::reserve(4 * page_size(), 1).unwrap();
    let (all, middle) = (mapping.usable.clone(), mapping.start() + 2 * page_size());
    mapping.commit(all.clone()).unwrap();
    fill(all.clone(), 7);
    // SAFETY: Nothing uses the ranges until the next commit.
    unsafe {
        mapping.uncommit(all.start..all.start).unwrap();
        mapping.uncommit(middle..all.end).unwrap();
    }
    mapping.commit(all.clone()).unwrap();
    assert!(holds(all.start..middle, 7) && holds(middle..all.end, 0));
}

#[test]
fn discarding_zeroes_exactly_the_range() {
    let page = page_size();
    let table = Mapping::zeroed(4 * page, 1).unwrap();
    let all = table.usable.clone();
    for (from, to) in [(0, 4 * page), (3, 9), (5, 5), (page - 1, page + 1), (1, 3 * page + 1), (page, 2 * page + 8)] {
        let range = all.start + from..all.start + to;
        fill(all.clone(), 7);
        // SAFETY: The table is accessible and this thread's alone.
        unsafe { table.discard(range.clone()) };
        assert!(holds(all.start..range.start, 7) && holds(range.clone(), 0) && holds(range.end..all.end, 7));
    }
}

#[test]
fn hints_leave_contents_alone() {
    let table = Mapping::zeroed(2 * HUGE_PAGE, HUGE_PAGE).unwrap();
    let all = table.usable.clone();
    fill(all.clone(), 7);
    table.advise_huge_pages(all.clone());
    table.pre_touch(all.clone());
    touch_each_page(all.clone());
    table.place(all.clone(), Placement::Interleaved(&crate::os::numa_nodes()));
    table.place(all.clone(), Placement::Node(u32::MAX));
    for address in [0, all.start, usize::MAX] {
        prefetch_read(address);
        prefetch_write(address);
    }
    assert!(holds(all, 7));
}

#[test]
#[should_panic(expected = "outside the mapping")]
fn a_range_past_the_end_is_refused() {
    let mapping = Mapping::reserve(1, 1).unwrap();
    let _ = mapping.commit(mapping.start()..mapping.start() + 2 * page_size());
}

#[cfg(target_os = "linux")]
#[test]
fn pages_are_resident_only_between_touching_and_giving_back() {
    const PAGES: usize = 1024;
    let table = Mapping::zeroed(PAGES * page_size(), 1).unwrap();
    let all = table.usable.clone();
    let resident = || {
        let mut states = [0u8; PAGES];
        // SAFETY: `states` has a byte for each page of the mapping.
        assert_eq!(unsafe { libc::mincore(with_exposed_provenance_mut(all.start), all.len(), states.as_mut_ptr()) }, 0);
        states.iter().filter(|&state| state & 1 != 0).count()
    };
    assert_eq!(resident(), 0);
    table.pre_touch(all.clone());
    assert_eq!(resident(), PAGES);
    // SAFETY: The table is accessible and this thread's alone.
    unsafe { table.discard(all.start + 1..all.end) };
    assert_eq!(resident(), 1);
    touch_each_page(all.clone());
    assert_eq!(resident(), PAGES);
    // SAFETY: Nothing accesses the table again.
    unsafe { table.uncommit(all.clone()) }.unwrap();
    assert_eq!(resident(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn giving_back_scattered_pages_adds_no_mappings() {
    let mapping = Mapping::reserve(1000 * page_size(), 1).unwrap();
    mapping.commit(mapping.usable.clone()).unwrap();
    for page in mapping.usable.clone().step_by(2 * page_size()) {
        // SAFETY: Nothing uses the page.
        unsafe { mapping.uncommit(page..page + page_size()) }.unwrap();
    }
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let starts = maps.lines().map(|line| usize::from_str_radix(line.split('-').next().unwrap(), 16).unwrap());
    assert!(starts.filter(|start| mapping.usable.contains(start)).count() <= 1);
}
