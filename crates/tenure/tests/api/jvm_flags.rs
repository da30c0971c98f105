//! What the flags of a JVM's command line do to a real heap.

use std::fs;

use tenure::events::PauseKind;
use tenure::{Collector, Gc, Mutator};

use crate::support::{MIB, Node, UNVERIFIED, builder, collectors, in_child_processes, node, under, under_both};

/// Allocates `bytes` of garbage.
fn churn(m: &mut Mutator, bytes: usize) {
    for _ in 0..bytes / 8000 {
        m.safepoint().unwrap();
        m.alloc([0_u64; 999]);
    }
}

#[test]
fn a_request_can_be_ignored_or_answered_by_marking() {
    under_both("-XX:+DisableExplicitGC", |m, pauses| {
        m.collect();
        assert!(pauses.take().is_empty());
    });
    for (collector, kind) in collectors().zip([PauseKind::Full, PauseKind::ConcurrentStart]) {
        under(collector, "-XX:+ExplicitGCInvokesConcurrent", |m, pauses| {
            m.collect();
            assert_eq!(pauses.take()[0].kind, kind);
        });
    }
}

#[test]
fn the_heap_passes_its_soft_limit_only_for_what_is_alive() {
    under_both(&format!("-Xmx256m -XX:SoftMaxHeapSize=16m {UNVERIFIED}"), |m, pauses| {
        let mut kept = Vec::new();
        for (live, sizes) in [(4, 15..17), (30, 38..48)] {
            while kept.len() < live * 8 {
                kept.push(m.retry(|m| Ok(m.root(m.try_alloc_slice(MIB / 8 - 16, |_| 0_u8)?))).unwrap());
            }
            m.collect();
            let capacity = pauses.last().after.capacity / MIB;
            assert!(sizes.contains(&capacity), "{capacity} MiB for {live}");
        }
    });
}

#[test]
fn eden_keeps_within_its_bounds() {
    for (flag, edens) in [("-XX:NewSize=40m", 16 * MIB..usize::MAX), ("-XX:MaxNewSize=1m", 0..MIB + 1)] {
        under_both(&format!("-Xms64m -Xmx64m {flag} {UNVERIFIED}"), |m, pauses| {
            churn(m, 100 * MIB);
            assert!(edens.contains(&pauses.last().before.eden.used), "{:?}", pauses.last().before);
        });
    }
}

#[test]
fn running_out_of_memory_can_dump_to_a_name_with_the_process_id_and_exit() {
    let test = |collector: Collector| {
        let directory = tempfile::tempdir().unwrap().keep();
        println!("\nfile {}", directory.join(format!("{}.hprof", std::process::id())).display());
        let builder =
            builder(collector, "-Xmx2m -XX:+ExitOnOutOfMemoryError -XX:+HeapDumpOnOutOfMemoryError -Xlog:async");
        let builder = builder.verify(false).flag(&format!("-XX:HeapDumpPath={}/%p.hprof", directory.display()));
        let m = &mut builder.unwrap().build().unwrap().attach().unwrap();
        let mut list = m.root(None::<Gc<Node>>);
        while m.safepoint().is_ok() {
            list.set(m, Some(node(m, 0, list.get(m))));
        }
    };
    in_child_processes(test, |output| {
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let dump = std::path::Path::new(stdout.lines().find_map(|line| line.strip_prefix("file ")).unwrap());
        let was_written = dump.is_file();
        fs::remove_dir_all(dump.parent().unwrap()).unwrap();
        assert_eq!((output.status.code(), was_written), (Some(3), true), "{stderr}");
        assert!(stderr.contains("dumped the heap") && stderr.contains("exiting: out of memory"), "{stderr}");
    });
}

#[test]
fn an_asynchronous_log_is_whole_once_its_heap_has_gone_and_warns_of_idle_flags() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let log = format!("-Xlog:gc,arguments:file=\"{}\"", file.path().display());
    let heap = builder(Collector::G1, "-Xlog:disable -Xlog:async -Xss1m").flag(&log).unwrap().build().unwrap();
    (0..20).for_each(|_| heap.attach().unwrap().collect_young());
    drop(heap);
    let text = fs::read_to_string(file).unwrap();
    assert_eq!(text.matches("Pause Young").count(), 20);
    assert!(text.contains("[warning][arguments] -Xss1m does nothing here"), "{text}");
}
