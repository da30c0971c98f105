//! The page as a whole.

use std::fmt::Write;

use tenure_report::{Summary, page, read_log};

use crate::{fixture, page_of, read};

#[test]
fn the_page_is_self_contained_and_has_every_chart() {
    let page = page_of(&fixture("jdk25-g1")).replace("http://www.w3.org/2000/svg", "");
    assert_eq!(page.matches("<svg").count(), 4);
    assert!(page.contains("Evacuate Collection Set") && page.contains("G1 Compaction Pause"));
    for reference in ["://", "src=", "href=", "<script", "url("] {
        assert!(!page.contains(reference), "{reference}");
    }
}

#[test]
fn each_run_has_its_own_charts_and_cells() {
    let page = page(&[read(fixture("jdk25-parallel")), read(fixture("jdk17-g1"))]).unwrap();
    assert_eq!(page.matches("<svg").count(), 8);
    assert!(page.contains("<td>Total</td><td>525 ms</td><td>283 ms</td>"));
}

#[test]
fn a_log_without_times_says_why_it_has_no_rates() {
    let page = page_of(&fixture("jdk17-parallel-terse"));
    assert_eq!(page.matches("<svg").count(), 3);
    assert!(page.contains("pause number") && page.contains("Add the uptime decorator"));
}

#[test]
fn text_from_the_log_stays_text() {
    let markup = "\"><img/x>&amp;";
    let log =
        format!("Using G1\nVersion: {markup}\nGC(0)   {markup}: 1.0ms\nGC(0) Pause Full ({markup}) 2M->1M(8M) 1.0ms");
    let runs = read_log(markup, log.as_bytes()).unwrap();
    assert_eq!([runs[0].version.as_deref().unwrap(), &runs[0].phases[0].name, &runs[0].pauses[0].cause], [markup; 3]);
    for runs in [runs.clone(), [runs.clone(), runs].concat()] {
        let page = page(&runs).unwrap();
        assert!(!page.contains("<img") && !page.contains("&amp;"));
        assert!(page.matches("&#34;&#62;&#60;img/x&#62;&#38;amp;").count() >= 5);
    }
}

#[test]
fn a_million_pauses_with_as_many_causes_make_a_small_page() {
    let mut log = String::new();
    for id in 0..1_000_000u64 {
        // Every duration from 1 µs to 1 s occurs once, in scattered order.
        let (micros, kind) = (id * 7919 % 1_000_000 + 1, if id % 3 == 0 { "Full" } else { "Young" });
        let (whole, fraction) = (micros / 1000, micros % 1000);
        writeln!(log, "[{id}.5s] GC({id}) Pause {kind} (Cause {id}) 90M->{}M(96M) {whole}.{fraction:03}ms", id % 80)
            .unwrap();
    }
    let run = read(log);
    let summary = Summary::of(&run);
    assert_eq!([50.0, 99.9, 100.0].map(|percent| summary.percentile(percent)), [500.0, 999.0, 1000.0]);
    let page = page(&[run]).unwrap();
    assert!(page.contains("1000000 pauses") && page.contains("(others)"));
    assert!(page.len() < 1 << 20, "{} bytes", page.len());
}
