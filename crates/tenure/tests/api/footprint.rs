//! What a heap takes from the system, as Linux reports it. Each test has a process to itself.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tenure::events::{Event, PauseKind};
use tenure::{BuildError, Collector, Ephemeron, Heap, Weak};

use crate::out_of_memory::fill;
use crate::support::*;

pub fn status(name: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

pub fn resident() -> usize {
    status("RssAnon") * KIB
}

pub fn thread_count() -> usize {
    status("Threads")
}

/// One that is exiting does not count: it is still listed for a moment after it has been joined.
pub fn has_thread(name: &str) -> bool {
    const PF_EXITING: u32 = 4;
    let paths = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path().join("stat"));
    paths.filter_map(|path| std::fs::read_to_string(path).ok()).any(|line| {
        let flags = line.split_once(&format!("({name}) ")).map(|(_, fields)| fields.split(' ').nth(6).unwrap());
        flags.is_some_and(|flags| flags.parse::<u32>().unwrap() & PF_EXITING == 0)
    })
}

/// Runs `work` while this process may map only `more` bytes beyond the status line `used`.
fn limited<R>(resource: i32, used: &str, more: usize, work: impl FnOnce() -> R) -> R {
    let set = |bytes| {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the pointer is to a valid `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(resource as _, &limit) }, 0);
    };
    set((status(used) * KIB + more) as _);
    let result = work();
    set(libc::RLIM_INFINITY);
    result
}

#[test]
fn an_idle_small_heap_holds_under_256_kib_and_no_thread() {
    alone(|collector| {
        let (memory, threads) = (resident(), status("Threads"));
        let idle = |_| {
            let heap = Heap::builder().collector(collector).max_heap(16 * MIB).build().unwrap();
            let m = &mut heap.attach().unwrap();
            let list = list(m, 100);
            shake(m);
            (heap, list)
        };
        let heaps: Vec<_> = (0..100).map(idle).collect();
        let each = (resident() - memory) / heaps.len();
        assert!(each < 256 * KIB, "{each} bytes");
        assert_eq!(status("Threads"), threads);
    });
}

#[test]
fn ten_thousand_heaps_leave_nothing_behind() {
    alone(|collector| {
        let use_heaps = |count| {
            for index in 0..count {
                let m = &mut builder(collector, UNVERIFIED).build().unwrap().attach().unwrap();
                // A few are wide enough to start their workers.
                let _kept = m.root(m.alloc_slice(if index % 500 == 0 { 50_000 } else { 1 }, |_| m.alloc(Box::new(1))));
                if index % 10 == 0 {
                    m.collect();
                }
            }
            (resident(), status("VmSize") * KIB)
        };
        let threads = status("Threads");
        let (before, after) = (use_heaps(501), use_heaps(10_000));
        assert!(after.0 < before.0 + 2 * MIB && after.1 < before.1 + 16 * MIB, "{before:?} became {after:?}");
        assert_eq!(status("Threads"), threads);
    });
}

#[test]
fn a_megabyte_live_and_ten_gigabytes_of_garbage_take_little_memory_and_little_copying() {
    static COPIED: AtomicUsize = AtomicUsize::new(0);
    alone(|collector| {
        let heap = Heap::builder().collector(collector).listener(|event| {
            if let Event::PauseEnded(pause) = event {
                COPIED.fetch_add(pause.survived + pause.promoted, Relaxed);
            }
        });
        let m = &mut heap.build().unwrap().attach().unwrap();
        let list = list(m, 44_000);
        churn(m, 10 << 30);
        check_list(m, &list, 44_000);
        let totals = m.heap().statistics();
        assert!(status("VmHWM") * KIB < 64 * MIB, "{} KiB", status("VmHWM"));
        // The time is that of the copying, of tracing the old generation, and of each pause's fixed cost.
        assert!(COPIED.load(Relaxed) < 20 * MIB && totals.full.count + totals.marking_cycles <= 2, "{totals:?}");
        assert!(totals.young.count + totals.mixed.count < 10 * 1024, "{totals:?}");
    });
}

#[test]
fn tracing_a_heap_that_one_reference_array_fills_takes_bounded_memory() {
    const LENGTH: usize = 6_000_000;
    alone(|collector| {
        let flags = "-Xms448m -Xmx448m -XX:+AlwaysPreTouch -XX:InitiatingHeapOccupancyPercent=0 -XX:-G1UseAdaptiveIHOP -XX:ConcGCThreads=0";
        under(collector, &format!("{flags} {UNVERIFIED}"), |m, _| {
            let before = status("VmHWM") * KIB;
            // Every element has a slot to scan, so a tracer that took the array whole would stack 48 MB of them.
            let array = m.root(m.alloc_slice(LENGTH, |index| node(m, index as u64, None)));
            m.collect_young();
            for _ in (0..2000).take_while(|_| collector == Collector::G1) {
                if m.heap().statistics().marking_cycles == 0 {
                    drop(list(m, 40_000));
                }
            }
            assert_eq!(m.heap().statistics().marking_cycles > 0, collector == Collector::G1);
            m.collect();
            assert!(array.get(m).iter().map(|node| node.value).eq(0..LENGTH as u64));
            let growth = status("VmHWM") * KIB - before;
            assert!(growth < 16 * MIB, "{growth} bytes");
        });
    });
}

#[test]
fn an_evacuation_that_fails_all_over_the_heap_takes_bounded_memory() {
    const LISTS: usize = 4096;
    alone(|collector| {
        let flags = "-Xms64m -Xmx64m -XX:+AlwaysPreTouch -XX:G1HeapRegionSize=64k -XX:ParallelGCThreads=1";
        under(collector, &format!("{flags} {UNVERIFIED}"), |m, pauses| {
            let before = status("VmHWM") * KIB;
            // Each node of a list lies in another region than the last.
            let mut lists = vec![None; LISTS];
            for index in 0..500 * LISTS {
                lists[index % LISTS] = Some(node(m, index as u64, lists[index % LISTS]));
            }
            let _lists = m.root(lists);
            m.collect_young();
            assert!(collector != Collector::G1 || pauses.any(|pause| pause.evacuation_failed));
            let growth = status("VmHWM") * KIB - before;
            assert!(growth < 8 * MIB, "{growth} bytes");
        });
    });
}

#[test]
fn ephemerons_that_die_together_are_listed_once() {
    const COUNT: usize = 1 << 20;
    alone(|collector| {
        let flags = "-Xms256m -Xmx256m -Xmn160m -XX:+AlwaysPreTouch -XX:ParallelGCThreads=1";
        under(collector, &format!("{flags} {UNVERIFIED}"), |m, _| {
            let ephemeron = |index| Ephemeron::new(m, m.alloc(index), m.alloc(index));
            let all = m.root(m.alloc_slice(COUNT / KIB, |_| m.alloc_slice(KIB, ephemeron)));
            let before = status("VmHWM") * KIB;
            m.collect_young();
            let growth = status("VmHWM") * KIB - before;
            assert!(growth < 24 * COUNT, "{growth} bytes");
            assert!(all.get(m).iter().all(|batch| batch.iter().all(|ephemeron| ephemeron.get(m).is_none())));
        });
    });
}

#[test]
fn resident_memory_falls_when_a_gigabyte_is_dropped() {
    alone(|collector| {
        under(collector, &format!("-Xmx2g {UNVERIFIED}"), |m, _| {
            let kept: Vec<_> = (0..64 * KIB).map(|_| m.root(m.alloc([1u64; 2047]))).collect();
            assert!(resident() > 1 << 30);
            drop(kept);
            m.collect();
            assert!(resident() < 64 * MIB, "{} bytes", resident());
        });
    });
}

#[test]
fn side_tables_level_off_under_weak_references_hashes_and_drops() {
    alone(|collector| {
        under(collector, &format!("-Xmx4m -Xms4m -XX:+AlwaysPreTouch {UNVERIFIED}"), |m, pauses| {
            let mut run = |rounds| {
                for _ in 0..rounds {
                    m.reserve(64 * KIB).unwrap();
                    let weak = m.root(m.alloc_slice(1000, |_| Weak::new(m, m.alloc(String::new()))));
                    m.identity_hash(weak.get(m));
                    m.safepoint().unwrap();
                    pauses.take();
                }
                resident()
            };
            let (before, after) = (run(300), run(1500));
            assert!(after < before + 2 * MIB, "{before} became {after}");
        });
    });
}

#[test]
fn the_initial_heap_is_resident_at_once_only_with_pre_touch() {
    alone(|collector| {
        let growth = ["-XX:-AlwaysPreTouch", "-XX:+AlwaysPreTouch"].map(|flag| {
            let before = resident();
            let _heap = builder(collector, &format!("-Xms64m -Xmx128m {flag}")).build().unwrap();
            resident().saturating_sub(before) / MIB
        });
        assert!(growth[0] < 8 && (64..80).contains(&growth[1]), "{growth:?}");
    });
}

#[test]
fn a_refused_reservation_gives_a_smaller_heap_or_an_error() {
    alone(|collector| {
        limited(libc::RLIMIT_AS as _, "VmSize", 400 * MIB, || {
            let error = builder(collector, "-Xms1g -Xmx8g").build().unwrap_err();
            assert!(matches!(error, BuildError::Memory(_)), "{error}");
            under(collector, &format!("-Xmx8g {UNVERIFIED}"), |m, _| {
                assert!((150 * MIB..200 * MIB).contains(&m.heap().statistics().max_heap));
                let list = list(m, 100_000);
                shake(m);
                check_list(m, &list, 100_000);
            });
        });
    });
}

#[test]
fn a_refused_commit_is_out_of_memory_and_the_heap_goes_on() {
    alone(|collector| {
        let refused = || builder(collector, "-Xms256m -Xmx256m").build().unwrap_err();
        assert!(matches!(limited(libc::RLIMIT_DATA as _, "VmData", 64 * MIB, refused), BuildError::Memory(_)));
        under(collector, &format!("-Xmx256m {UNVERIFIED}"), |m, pauses| {
            let list = list(m, 1000);
            limited(libc::RLIMIT_DATA as _, "VmData", 56 * MIB, || {
                for _ in 0..3 {
                    let bytes = fill(m, 16 * KIB).0.len() * 16 * KIB;
                    assert!((24 * MIB..72 * MIB).contains(&bytes), "{bytes} bytes");
                    assert!(m.retry(|m| block(m, 100 * MIB, 0).map(drop)).is_err());
                    let before = pauses.count(PauseKind::Young);
                    churn(m, 100 * MIB);
                    let young = pauses.count(PauseKind::Young) - before;
                    assert!(young < 500, "{young} pauses, as if eden had got no memory back");
                }
            });
            check_list(m, &list, 1000);
            assert!(pauses.count(PauseKind::Full) >= 3);
        });
    });
}

#[test]
fn no_helper_starts_where_its_stack_would_take_what_a_pause_needs() {
    alone(|collector| {
        under(collector, &format!("-Xmx256m -XX:ParallelGCThreads=2 -XX:ConcGCThreads=0 {UNVERIFIED}"), |m, pauses| {
            let tangle = Tangle::new(m, 100_000);
            limited(libc::RLIMIT_DATA as _, "VmData", 6 * MIB, || m.collect());
            assert_eq!(pauses.last().workers.len(), 1);
            tangle.check(m);
        });
    });
}

#[test]
fn under_a_quota_a_heap_leaves_the_host_its_share_and_warns_if_a_chosen_limit_is_cut() {
    alone(|collector| {
        for (resource, used) in [(libc::RLIMIT_AS, "VmSize"), (libc::RLIMIT_DATA, "VmData")] {
            for (flags, granted, warns) in
                [("", 32..300, false), ("-Xmx400m", 400..401, false), ("-Xmx3g", 200..300, true)]
            {
                let log = tempfile::NamedTempFile::new().unwrap();
                let logging = format!("-Xlog:disable -Xlog:gc=warning:file={}", log.path().display());
                let builder =
                    Heap::builder().collector(collector).flags(format!("{logging} {flags}").split_whitespace());
                let limit = limited(resource as _, used, 600 * MIB, || {
                    let heap = builder.unwrap().build().unwrap();
                    Vec::<u8>::new().try_reserve(75 * MIB).unwrap();
                    heap.statistics().max_heap / MIB
                });
                assert!(granted.contains(&limit), "`{flags}` got {limit} MiB");
                assert_eq!(std::fs::read_to_string(log.path()).unwrap().contains("cut from 3072M"), warns);
            }
        }
    });
}

#[test]
fn a_core_dump_would_hold_the_objects_but_not_the_reservation() {
    // The size of each mapping that is not marked `dd`.
    let dumped = || {
        let (maps, mut range) = (std::fs::read_to_string("/proc/self/smaps").unwrap(), 0..0);
        let address = |hex| usize::from_str_radix(hex, 16).ok();
        let mut dumped = Vec::new();
        for line in maps.lines() {
            let bounds = line.split(' ').next().and_then(|word| word.split_once('-'));
            range = bounds.and_then(|(start, end)| Some(address(start)?..address(end)?)).unwrap_or(range);
            dumped.extend((line.starts_with("VmFlags:") && !line.contains(" dd")).then(|| range.clone()));
        }
        dumped
    };
    alone(|collector| {
        let total = || dumped().iter().map(|range| range.len()).sum::<usize>();
        let before = total();
        under(collector, &format!("-Xmx64g -XX:ParallelGCThreads=1 {UNVERIFIED}"), |m, _| {
            let kept = list(m, 1000);
            m.collect();
            assert!(dumped().iter().any(|range| range.contains(&address(kept.get(m)))));
            assert!(total() < before + 128 * MIB, "{} MiB more", (total() - before) / MIB);
        });
    });
}

/// Runs `work` while this process may make only about `spare` more mappings.
fn short_of_mappings(spare: usize, work: impl FnOnce()) {
    let most: usize = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap();
    // A multiple of every page size, if there are addresses enough.
    let (step, flags) =
        (if usize::BITS > 32 { 64 * KIB } else { 4 * KIB }, libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE);
    // SAFETY: the calls change only this new mapping, which is never used.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), (most + 2) * step, libc::PROT_NONE, flags, -1, 0);
        let protect = |index: usize, how| libc::mprotect(start.byte_add((2 * index + 1) * step), step, how) == 0;
        let used = (0..).take_while(|&index| protect(index, libc::PROT_READ)).count();
        assert!((used - spare / 2..used).all(|index| protect(index, libc::PROT_NONE)));
        work();
        assert_eq!(libc::munmap(start, (most + 2) * step), 0);
    }
}

#[test]
fn at_the_limit_on_mappings_a_heap_does_without_threads() {
    alone(|collector| {
        under(collector, &format!("-Xmx64m {UNVERIFIED}"), |m, pauses| {
            let tangle = Tangle::new(m, 100_000);
            short_of_mappings(16, || shake(m));
            tangle.check(m);
            assert!(!pauses.any(|pause| pause.workers.len() > 1));
        });
    });
}

#[test]
fn at_the_limit_on_mappings_a_heap_does_without_huge_pages() {
    let advised = || {
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        maps.lines().filter(|line| line.starts_with("VmFlags:") && line.contains(" hg")).count()
    };
    alone(|collector| {
        under(collector, &format!("-Xmx1g -Xmn300m {UNVERIFIED}"), |m, _| {
            let (before, _first) = (advised(), list(m, 1000));
            short_of_mappings(12, || (0..5000).for_each(|_| _ = m.alloc_slice(4 * KIB, |index| index as u64)));
            assert!(resident() > 128 * MIB);
            assert_eq!(advised(), before);
        });
    });
}

#[test]
fn a_growing_heap_has_a_thread_fault_its_pages_in_unless_it_may_have_no_concurrent_one() {
    alone(|collector| {
        let has_toucher = || has_thread("tenure-toucher");
        for (threads, is_expected) in [(0, false), (1, true)] {
            let mut was_seen = false;
            under(collector, &format!("-Xms8m -Xmx1g -XX:ConcGCThreads={threads} {UNVERIFIED}"), |m, _| {
                let _blocks = Vec::from_iter((0..3200).map(|index| {
                    was_seen |= has_toucher();
                    m.safepoint().unwrap();
                    rooted_block(m, 64 * KIB, index)
                }));
                // A thread names itself once it runs.
                while is_expected && !was_seen && thread_count() > 2 {
                    was_seen = has_toucher();
                }
            });
            assert_eq!((was_seen, has_toucher()), (is_expected, false));
        }
    });
}
