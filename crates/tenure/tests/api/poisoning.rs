//! Under AddressSanitizer, a read of memory that a collection has freed is reported. `.ci/sanitize address` runs these.

use std::hint::black_box;

use tenure::Mutator;
use tenure::events::PauseKind;

use crate::support::{KIB, MIB, Pauses, address, churn, in_child_processes, node, rooted_block, under};

/// Reads the second word of the object that `free` has freed or moved, which must end the process with a report.
fn assert_reported(flags: &str, free: impl FnOnce(&mut Mutator, &Pauses) -> usize) {
    let read_stale = |collector| {
        under(collector, flags, |m, pauses| {
            // The start of eden is handed out again as soon as a pause ends.
            churn(m, 256 * KIB);
            let stale = std::ptr::with_exposed_provenance::<u64>(free(m, pauses) + 8);
            eprintln!("reading {stale:p}");
            // SAFETY: the memory is still mapped. That no object lies there is what the sanitizer must notice.
            black_box(unsafe { stale.read_volatile() });
        });
    };
    in_child_processes(read_stale, |output| {
        let errors = String::from_utf8_lossy(&output.stderr);
        let stale = errors.lines().find_map(|line| line.strip_prefix("reading ")).expect(&errors);
        assert!(errors.contains(&format!("use-after-poison on address {stale}")), "{errors}");
    });
}

#[test]
fn the_place_that_a_young_object_moved_from_is_poisoned() {
    assert_reported("", |m, _| {
        let root = m.root(node(m, 1, None));
        let before = address(root.get(m));
        m.collect_young();
        assert_eq!(root.get(m).value, 1);
        before
    });
}

#[test]
fn what_compaction_frees_is_poisoned() {
    assert_reported("-Xms16m", |m, _| {
        let root = m.root(node(m, 1, None));
        m.collect();
        let old = address(root.get(m));
        drop(root);
        m.collect();
        old
    });
}

#[test]
fn a_dead_large_object_is_poisoned() {
    assert_reported("-Xms16m", |m, _| {
        let large = address(rooted_block(m, MIB, 1).get(m));
        m.collect_young();
        large
    });
}

#[test]
fn an_old_object_that_marking_finds_dead_is_poisoned_among_live_ones() {
    let flags = "-Xms16m -XX:+UseG1GC -XX:InitiatingHeapOccupancyPercent=0 -XX:G1MixedGCLiveThresholdPercent=0";
    assert_reported(flags, |m, pauses| {
        let mut blocks: Vec<_> = (0..64).map(|_| rooted_block(m, 4 * KIB, 1)).collect();
        m.collect();
        let dead = address(blocks.remove(32).get(m));
        pauses.take();
        while pauses.count(PauseKind::Cleanup) == 0 {
            blocks.push(rooted_block(m, 64 * KIB, 1));
            churn(m, MIB);
        }
        assert_eq!(pauses.count(PauseKind::Full), 0);
        dead
    });
}
