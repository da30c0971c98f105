//! G1 without a young generation, and its reuse of old memory in place.

use tenure::events::PauseKind::{Cleanup, Full, Mixed};
use tenure::events::PauseReport;
use tenure::{Collector, External, Field, Gc, GcRoot, Lock, Mutator, OutOfMemory, Weak};

use crate::g1::{EAGER_TO_MARK, finish_marking, settle, start_marking};
use crate::support::*;

const MARKERS: [&str; 2] = ["-XX:+UseModelledClock", "-XX:ConcGCThreads=1"];

type Table = GcRoot<[Field<'static, [u64]>]>;

fn table(m: &mut Mutator, length: usize) -> Table {
    m.retry(|m| Ok(m.root(m.try_alloc_slice(length, |_| Field::<[u64]>::null())?))).unwrap()
}

/// Puts blocks of 40 to `words` words in random places, so that all regions decay alike and none empties.
fn replace_at_random(m: &mut Mutator, table: &Table, words: usize, bytes: usize) {
    replace_by_seed(m, table, words, bytes, 0);
}

fn replace_by_seed(m: &mut Mutator, table: &Table, words: usize, bytes: usize, seed: u64) {
    let (mut random, mut allocated) = (0x2545_f491_4f6c_dd1d ^ seed, 0);
    while allocated < bytes {
        random = random.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        let (slot, length) =
            ((random >> 40) as usize % table.get(m).len(), 40 + ((random >> 20) % (words as u64 - 39)) as usize);
        table.get(m)[slot].set(m, m.alloc_slice(length, |_| slot as u64));
        allocated += 8 * length;
        m.safepoint().unwrap();
    }
}

fn check(m: &Mutator, table: &Table) {
    for (slot, field) in table.get(m).iter().enumerate() {
        assert!(field.get(m).is_none_or(|block| block.iter().all(|&word| word == slot as u64)));
    }
}

fn is_evacuation(pause: &PauseReport) -> bool {
    pause.ages.is_some()
}

#[test]
fn objects_that_die_evenly_in_a_tight_heap_are_neither_copied_nor_compacted() {
    for marker in MARKERS {
        let flags = format!("-Xms32m -Xmx32m -XX:G1HeapRegionSize=256k -XX:MaxGCPauseMillis=2 {UNVERIFIED} {marker}");
        under(Collector::G1, &flags, |m, pauses| {
            let (table, before) = (table(m, 24_000), m.heap().statistics().allocated);
            replace_at_random(m, &table, 120, 256 * MIB);
            check(m, &table);
            let allocated = (m.heap().statistics().allocated - before) as usize;
            assert!((256 * MIB..300 * MIB).contains(&allocated), "{allocated}");
            assert!(pauses.count(Full) == 0 && pauses.count(Cleanup) > 0);
            // By the real clock, whether copying pays depends on what else the machine is doing.
            let is_modelled = marker == MARKERS[0];
            let evacuated: usize =
                pauses.take().iter().filter(|it| is_evacuation(it)).map(|it| it.before.eden.used).sum();
            assert!(!is_modelled || evacuated < 64 * MIB, "{evacuated}");
        });
    }
}

#[test]
fn eden_comes_back_once_objects_die_young() {
    under(Collector::G1, &format!("-Xms64m -Xmx64m -XX:+UseModelledClock {UNVERIFIED}"), |m, pauses| {
        let table = table(m, 50_000);
        replace_at_random(m, &table, 60, 96 * MIB);
        assert!(pauses.any(|pause| !is_evacuation(pause) && pause.promoted > MIB));
        churn(m, 300 * MIB);
        pauses.take();
        churn(m, 64 * MIB);
        assert!(pauses.take().iter().all(|pause| pause.promoted < 64 * KIB));
        check(m, &table);
    });
}

#[test]
fn what_is_born_old_during_a_cycle_is_kept_with_its_weak_references_and_dropped_when_it_dies() {
    for marker in MARKERS {
        let flags =
            format!("-Xms16m -Xmx16m -XX:G1HeapRegionSize=128k -XX:MaxGCPauseMillis=1 -XX:-VerifyBeforeGC {marker}");
        under(Collector::G1, &flags, |m, pauses| {
            let (table, drops, mut kept) = (table(m, 10_000), Drops::default(), Vec::new());
            for seed in 0..600 {
                replace_by_seed(m, &table, 100, 100 * KIB, seed);
                let object = m.alloc(drops.token());
                kept.push(m.root((object, Weak::new(m, object))));
            }
            assert!(
                pauses.count(Cleanup) > 0 && pauses.count(Full) == 0 && drops.count() == 0,
                "{:?}",
                (marker, pauses.count(Cleanup), pauses.count(Full), drops.count())
            );
            assert!(kept.iter().all(|pair| pair.get(m).1.get(m).is_some()));
            drop(kept);
            // The first cycle to end may have begun before they died, and the second may leave its drops to the third.
            let last = pauses.count(Cleanup) + 3;
            while pauses.count(Cleanup) < last {
                replace_at_random(m, &table, 100, 8 * MIB);
            }
            assert_eq!((drops.count(), pauses.count(Full)), (600, 0));
        });
    }
}

#[test]
fn objects_that_fit_no_hole_get_whole_regions_from_mixed_pauses() {
    let flags =
        format!("-Xms32m -Xmx32m -XX:G1HeapRegionSize=256k -XX:MaxGCPauseMillis=2 -XX:+UseModelledClock {UNVERIFIED}");
    under(Collector::G1, &flags, |m, pauses| {
        let small = table(m, 20_000);
        replace_at_random(m, &small, 60, 96 * MIB);
        // The small objects are spread over at least 70 of the 128 regions, and these take 63.
        let large: Vec<_> = (0..250).map(|fill| m.retry(|m| Ok(m.root(block(m, 64 * KIB, fill)?))).unwrap()).collect();
        assert!(pauses.count(Mixed) > 0 && pauses.count(Full) == 0);
        assert!(large.iter().map(|block| block.get(m)[1000]).eq(0..250));
        check(m, &small);
    });
}

#[test]
fn a_request_that_only_a_cycle_can_meet_waits_for_one_unless_a_full_collection_keeps_the_goal() {
    type Request = fn(&Mutator) -> Result<(), OutOfMemory>;
    let requests: [Request; 2] = [|m| block(m, 20 * MIB, 1).map(drop), |m| External::new(m, 20 * MIB).map(drop)];
    for (goal, full_collections) in [(1, 0), (200, 1)] {
        for (marker, request) in MARKERS.into_iter().flat_map(|marker| requests.map(|request| (marker, request))) {
            under(Collector::G1, &format!("-Xms32m -Xmx32m -XX:MaxGCPauseMillis={goal} {marker}"), |m, pauses| {
                let dead = list(m, 750_000);
                settle(m, pauses);
                drop(dead);
                m.retry(request).unwrap();
                assert_eq!(pauses.count(Full), full_collections);
            });
        }
    }
}

#[test]
fn a_request_that_waits_for_a_cycle_goes_on_once_it_fits_and_leaves_the_other_mixed_pauses_for_later() {
    let requests: [fn(&mut Mutator); 2] =
        [|m| m.reserve(2 * MIB).unwrap(), |m| drop(m.retry(|m| External::new(m, 2 * MIB)).unwrap())];
    let flags = format!("-Xms32m -Xmx32m -XX:G1HeapRegionSize=128k -XX:MaxGCPauseMillis=1 {UNVERIFIED}");
    for request in requests {
        under(Collector::G1, &format!("{flags} -XX:+UseModelledClock"), |m, pauses| {
            let carpet: Vec<_> = (0..61_500).map(|index| rooted_block(m, 512, index)).collect();
            settle(m, pauses);
            let kept: Vec<_> = carpet.into_iter().step_by(2).collect();
            request(m);
            let awaited = pauses.count(Mixed);
            m.collect_young();
            assert_eq!((pauses.count(Mixed), pauses.count(Cleanup), pauses.count(Full)), (awaited + 1, 1, 0));
            assert!(kept.iter().map(|block| block.get(m)[0]).eq((0..61_500).step_by(2)));
        });
    }
}

#[test]
fn survivors_are_promoted_into_short_holes() {
    under(
        Collector::G1,
        // Eden would otherwise follow the machine's cache, and a small one that the list fills would start pretenuring.
        &format!("{EAGER_TO_MARK} -Xmn8m -XX:G1MixedGCLiveThresholdPercent=1 -XX:+UseModelledClock"),
        |m, pauses| {
            let carpet: Vec<_> = (0..8000).map(|index| rooted_block(m, 512, index)).collect();
            settle(m, pauses);
            let kept: Vec<_> = carpet.into_iter().step_by(2).collect();
            start_marking(m, pauses);
            finish_marking(m, pauses);
            let (regions, born) = (pauses.last().after.old.regions, list(m, 50_000));
            (0..16).for_each(|_| m.collect_young());
            assert_eq!((pauses.last().after.old.regions, pauses.last().after.survivor.used), (regions, 0));
            check_list(m, &born, 50_000);
            assert!(kept.iter().map(|block| block.get(m)[0]).eq((0..8000).step_by(2)));
        },
    );
}

#[test]
fn a_pause_scans_only_the_cards_of_a_new_array_that_refer_to_young_objects() {
    for polls in [false, true] {
        under(Collector::G1, "-Xms64m -Xmx64m", |m, pauses| {
            let old = m.root(m.alloc(0usize));
            settle(m, pauses);
            let element = |index| if index % 100_000 == 0 { m.alloc(index) } else { old.get(m) };
            let array = m.root(m.alloc_slice(1_000_000, element));
            if polls {
                m.reserve(MIB).unwrap();
            }
            m.collect_young();
            let cards = pauses.take()[0].workers.iter().map(|worker| worker.cards).sum::<usize>();
            assert_eq!((cards, *array.get(m)[900_000]), (10, 900_000));
        });
    }
}

#[test]
fn the_marker_reads_a_long_cell_in_slices_and_keeps_all_of_it() {
    under(Collector::G1, &format!("{EAGER_TO_MARK} -XX:ConcGCThreads=1 {UNVERIFIED}"), |m, pauses| {
        let drops = Drops::default();
        let cell = m.root(m.alloc(Lock::new(Vec::<Gc<Token>>::new())));
        cell.get(m).lock(m).extend((0..300_000).map(|_| m.alloc(drops.token())));
        settle(m, pauses);
        start_marking(m, pauses);
        (0..200).for_each(|_| m.collect_young());
        finish_marking(m, pauses);
        assert_eq!(drops.count(), 0);
    });
}

#[test]
fn a_cycle_inside_pauses_frees_the_regions_of_objects_that_are_dropped_where_they_lie() {
    let flags = format!("{EAGER_TO_MARK} -XX:ConcGCThreads=0 -XX:MaxGCPauseMillis=1000000 {UNVERIFIED}");
    under(Collector::G1, &flags, |m, pauses| {
        let drops = Drops::default();
        let owner = |m: &mut Mutator| m.safepoint().map(|()| m.root(m.alloc(([0u64; 500], drops.token())))).unwrap();
        let owners: Vec<_> = (0..5000).map(|_| owner(m)).collect();
        settle(m, pauses);
        drop(owners);
        start_marking(m, pauses);
        finish_marking(m, pauses);
        assert!(drops.count() == 5000 && pauses.last().after.old.used < MIB, "{:?}", pauses.last().after);
    });
}

/// Keeps `count` small objects. Between them lies garbage that lives long enough to be born old.
fn interleave_with_garbage(m: &mut Mutator, count: usize) {
    let [kept, brief] = [count, count / 8].map(|length| table(m, length));
    for slot in 0..count {
        kept.get(m)[slot].set(m, m.alloc_slice(2, |_| slot as u64));
        brief.get(m)[slot % (count / 8)].set(m, m.alloc_slice(3, |_| 0));
        m.safepoint().unwrap();
    }
    check(m, &kept);
}

#[test]
fn garbage_in_gaps_too_short_to_reuse_is_won_back_by_mixed_pauses() {
    for marker in MARKERS {
        let flags = format!("-Xms64m -Xmx64m -XX:G1HeapRegionSize=256k -XX:MaxGCPauseMillis=2 {UNVERIFIED} {marker}");
        under(Collector::G1, &flags, |m, pauses| {
            // Of the 80 MiB, 40 stay alive.
            interleave_with_garbage(m, 1 << 20);
            assert!(pauses.count(Full) == 0 && pauses.count(Mixed) > 0);
        });
    }
}

#[test]
fn a_slow_cycle_inside_pauses_leaves_its_mixed_pauses_somewhere_to_copy_to() {
    let flags = "-Xms52m -Xmx52m -XX:G1HeapRegionSize=128k -XX:MaxGCPauseMillis=2 -XX:+UseModelledClock";
    under(Collector::G1, &format!("{flags} {UNVERIFIED}"), |m, pauses| {
        // Marking this takes more steps than the rest of the heap has room for intervals.
        let _ballast = list(m, 1_500_000);
        interleave_with_garbage(m, 1 << 18);
        assert!(pauses.count(Full) == 0 && pauses.count(Mixed) > 0);
    });
}
