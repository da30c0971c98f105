//! Placement and limits on a machine with two NUMA nodes, in a control group of 256 MiB. `.ci/guest` boots one.
//!
//! Processors 0 and 1 are on node 0, and processors 2 and 3 on node 1. The machine has 1 GiB.
#![cfg(target_os = "linux")]

use std::ptr::null;

use tenure::{Collector, Gc, Heap, HeapBuilder, Mutator};

const MIB: usize = 1 << 20;
const COLLECTORS: [Collector; 2] = [Collector::Parallel, Collector::G1];

type Page = [u64; 511];

fn move_to_node(node: usize) {
    // SAFETY: the set is plain integers, and the call only reads it.
    unsafe {
        let mut processors: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(2 * node, &mut processors);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&processors), &processors), 0, "this is not the guest");
    }
}

/// The node that the kernel has put an object on.
fn node_of(page: Gc<'_, Page>) -> usize {
    let (pages, mut node) = ([page.as_ptr()], -1);
    // SAFETY: without target nodes the call moves nothing, and writes one status.
    let result = unsafe { libc::syscall(libc::SYS_move_pages, 0, 1usize, &pages, null::<i32>(), &raw mut node, 0) };
    assert_eq!(result, 0);
    usize::try_from(node).expect("the page is resident")
}

/// A heap whose every page was first touched from node 0, so that only placement can put one on node 1.
fn touched_from_node_0(collector: Collector, flags: &str) -> Heap {
    move_to_node(0);
    let builder = Heap::builder().collector(collector).workers(1);
    builder.flags(["-Xms64m", "-Xmx64m", "-Xmn16m", "-XX:+AlwaysPreTouch", flags]).unwrap().build().unwrap()
}

/// Allocates 1 MiB from each node in turn, and says how many of those 256 objects are on that node.
fn local_objects(m: &mut Mutator) -> [usize; 2] {
    [0, 1].map(|node| {
        move_to_node(node);
        // A pause takes away the buffer that was filled on the other node.
        m.collect_young();
        (0..256).filter(|_| node_of(m.alloc([1; 511])) == node).count()
    })
}

#[test]
fn a_thread_allocates_on_its_own_node_only_with_the_flag() {
    for collector in COLLECTORS {
        for (flag, expected) in [("-XX:+UseNUMA", [256, 256]), ("-XX:-UseNUMA", [256, 0])] {
            let m = &mut touched_from_node_0(collector, flag).attach().unwrap();
            for round in 0..3 {
                assert_eq!(local_objects(m), expected, "{collector} {flag}, round {round}");
            }
        }
    }
}

#[test]
fn the_old_generation_is_spread_over_both_nodes() {
    for collector in COLLECTORS {
        let m = &mut touched_from_node_0(collector, "-XX:+UseNUMA").attach().unwrap();
        let pages: Vec<_> =
            (0..4096u64).map(|fill| m.retry(|m| Ok(m.root(m.try_alloc([fill; 511])?))).unwrap()).collect();
        m.collect();
        assert!(pages.iter().zip(0..).all(|(page, fill)| *page.get(m) == [fill; 511]));
        let remote = pages.iter().filter(|page| node_of(page.get(m)) == 1).count();
        assert!((1536..=2560).contains(&remote), "{collector}: {remote} of 4096");
    }
}

#[test]
fn an_object_may_be_larger_than_a_nodes_share_of_the_heap() {
    for collector in COLLECTORS {
        let m = &mut touched_from_node_0(collector, "-XX:+UseNUMA").attach().unwrap();
        for fill in 0..3u8 {
            m.reserve(52 * MIB).unwrap();
            assert_eq!(m.alloc_slice(51 * MIB, |_| fill).last(), Some(&fill));
        }
    }
}

/// The bytes that a heap holds when it first says that it is out of memory.
fn fill(builder: HeapBuilder) -> usize {
    let m = &mut builder.build().unwrap().attach().unwrap();
    let mut blocks = Vec::new();
    while let Ok(block) = m.retry(|m| Ok(m.root(m.try_alloc_slice(32 * 1024 / 8 - 2, |_| 1u64)?))) {
        blocks.push(block);
    }
    blocks.len() * 32 * 1024
}

#[test]
fn the_default_limit_is_a_quarter_of_the_control_groups() {
    for collector in COLLECTORS {
        let held = fill(Heap::builder().collector(collector));
        assert!((56 * MIB..=64 * MIB).contains(&held), "{collector}: {held}");
    }
}

#[test]
fn a_heap_of_most_of_the_control_group_runs_out_before_the_kernel_kills_it() {
    for collector in COLLECTORS {
        let held = fill(Heap::builder().collector(collector).flag("-XX:MaxRAMPercentage=75").unwrap());
        assert!((176 * MIB..=192 * MIB).contains(&held), "{collector}: {held}");
    }
}
