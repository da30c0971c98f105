//! Advice is given where there is trouble, and only there.

use crate::{fixture, page_of};

/// The titles of the page's findings.
fn findings(log: &str) -> Vec<String> {
    let page = page_of(log);
    let titles = page.split("<p class=\"advice\"><strong>").skip(1);
    titles.map(|rest| rest.split_once(".</strong>").unwrap().0.into()).collect()
}

/// Ten young pauses a second apart, each after 10 MiB of allocation, that promote `kib` each.
fn young_pauses(kib: u32) -> String {
    let pause = |id: u32| {
        let (prefix, old) = (format!("[{}.0s] GC({id})", id + 1), id * kib);
        format!(
            "{prefix} PSYoungGen: 10240K(12288K)->0K(12288K)\n{prefix} ParOldGen: {old}K(99999K)->{}K(99999K)\n\
             {prefix} Pause Young (Allocation Failure) 10M->0M(110M) 1.000ms\n",
            old + kib
        )
    };
    String::from("[0.0s] Using Parallel\n") + &(0..10).map(pause).collect::<String>()
}

/// A full collection that empties the old generation.
fn full_pause(id: u32, cause: &str, millis: f64) -> String {
    format!(
        "[11.0s] GC({id}) ParOldGen: 1K(9K)->0K(9K)\n[11.0s] GC({id}) Pause Full ({cause}) 0M->0M(110M) {millis}ms\n"
    )
}

#[test]
fn a_calm_log_gets_no_advice() {
    let log = young_pauses(10) + &full_pause(10, "System.gc()", 50.0);
    assert!(findings(&log).is_empty());
    assert!(page_of(&log).contains("no sign of trouble"));
}

#[test]
fn promotion_is_early_only_if_the_objects_die() {
    assert!(findings(&young_pauses(5000)).is_empty());
    assert_eq!(findings(&(young_pauses(5000) + &full_pause(10, "System.gc()", 1.0))), ["Early promotion"]);
}

#[test]
fn a_full_collection_of_the_parallel_collector_matters_only_if_it_is_costly() {
    assert!(findings(&(young_pauses(10) + &full_pause(10, "Ergonomics", 0.5))).is_empty());
    assert_eq!(findings(&(young_pauses(10) + &full_pause(10, "Ergonomics", 50.0))), ["Full collections"]);
}

#[test]
fn repeated_requests_are_told_from_a_full_heap() {
    let log = young_pauses(10) + &full_pause(10, "System.gc()", 50.0) + &full_pause(11, "System.gc()", 50.0);
    assert_eq!(findings(&log), ["Collections on request"]);
}

#[test]
fn a_heap_too_small_for_g1_shows_every_sign_of_it_and_gets_a_size() {
    let log = fixture("jdk25-g1");
    assert_eq!(findings(&log), ["Full collections", "Evacuation failures", "Early promotion", "Much time in pauses"]);
    assert!(page_of(&log).contains("live data (<code>-Xms63m -Xmx63m</code>), or"));
}

#[test]
fn short_lived_large_arrays_are_humongous_churn() {
    let log = fixture("jdk25-g1-humongous");
    assert!(findings(&log).contains(&"Humongous churn".into()));
    assert!(page_of(&log).contains("Humongous allocations started 5 of 5 pauses. Humongous objects that died"));
}
