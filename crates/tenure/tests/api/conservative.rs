//! Conservative roots: what they cost, and stale words in each phase of a cycle. The C library's tests have the rest.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};

use tenure::events::PauseKind;
use tenure::raw::RootCallback;
use tenure::{Collector, Gc, Mutator, Root, Weak};

use crate::g1::{EAGER_TO_MARK, finish_marking, settle, start_marking};
use crate::support::*;

const CONSERVATIVE: &str = "-XX:+UseConservativeRoots";

/// An ambiguous word that the test controls, unlike those on its stack.
fn ambiguous_word(m: &Mutator) -> (Arc<AtomicUsize>, RootCallback) {
    let word = Arc::new(AtomicUsize::new(0));
    let reported = Arc::clone(&word);
    // SAFETY: the callback owns the word.
    (word, unsafe { RootCallback::new(m, move |scanner| scanner.visit_ambiguous(reported.as_ptr(), 8)) })
}

/// Runs `work` on a stack that is gone afterwards, with any stale words that it has left.
fn elsewhere<R: Send>(m: &mut Mutator, work: impl FnOnce(&mut Mutator) -> R + Send) -> R {
    let heap = m.heap().clone();
    m.blocking(|| std::thread::scope(|scope| scope.spawn(|| work(&mut heap.attach().unwrap())).join().unwrap()))
}

#[test]
fn a_word_keeps_its_object_in_place_and_no_longer_than_it_is_there() {
    under_both(CONSERVATIVE, |m, _| {
        let (word, _callback) = ambiguous_word(m);
        let places = |m: &Mutator, weak: &Root<Weak<'static, Node<'static>>>| -> Vec<usize> {
            let nodes = std::iter::successors(weak.borrow(m).get(m), |node| node.next.get(m));
            nodes.map(|node| !address(node)).collect()
        };
        let (weak, before) = elsewhere(m, |m| {
            churn(m, 100 * KIB);
            let head = (1..100).fold(node(m, 0, None), |next, value| node(m, value, Some(next)));
            word.store(address(head) + 3, Relaxed);
            let weak = m.root(Weak::new(m, head));
            let before = places(m, &weak);
            (weak, before)
        });
        elsewhere(m, shake);
        let after = elsewhere(m, |m| places(m, &weak));
        assert_eq!((after.len(), after[0]), (100, before[0]));
        // A thread may get the stack of an earlier one, whose stale words pin a few more.
        assert!(before.iter().zip(&after).filter(|(before, after)| before != after).count() > 80);
        word.store(0, Relaxed);
        m.collect();
        assert!(weak.borrow(m).is_cleared());
    });
}

#[test]
fn a_stale_word_may_find_a_dead_object_at_any_step_of_a_cycle() {
    const CHAINS: usize = 64;
    let flags = format!("{CONSERVATIVE} {EAGER_TO_MARK} -XX:+UseModelledClock");
    under(Collector::G1, &flags, |m, pauses| {
        let (word, _callback) = ambiguous_word(m);
        let ballast = list(m, 100_000);
        // Each dead chain spans regions, so its head may outlast its tail.
        let chains: Vec<List> = elsewhere(m, |m| (0..CHAINS).map(|_| list(m, 6000)).collect());
        settle(m, pauses);
        let hidden: Vec<usize> = elsewhere(m, |m| chains.into_iter().map(|it| !address(it.get(m))).collect());
        start_marking(m, pauses);
        let mut steps = [0; 2];
        while pauses.count(PauseKind::Cleanup) == 0 {
            // The verifier follows the pin, and would find a reference to a filler.
            word.store(!hidden[steps.iter().sum::<usize>() % CHAINS], Relaxed);
            steps[pauses.count(PauseKind::Remark).min(1)] += 1;
            m.collect_young();
            m.safepoint().unwrap();
        }
        assert!(steps.iter().all(|&pauses| pauses > 0), "{steps:?}");
        finish_marking(m, pauses);
        shake(m);
        check_list(m, &ballast, 100_000);
    });
}

#[test]
fn words_find_new_objects_where_a_cycle_has_freed_what_its_first_pause_promoted() {
    // Each step of the cycle then fits in one pause.
    let flags = "-XX:ConcGCThreads=0 -XX:MaxGCPauseMillis=1000000 -XX:MaxTenuringThreshold=0";
    under(
        Collector::G1,
        &format!("{CONSERVATIVE} {EAGER_TO_MARK} {flags} -XX:TLABSize=128k -XX:-ResizeTLAB"),
        |m, pauses| {
            let mut heads: Vec<List> = elsewhere(m, |m| (0..1000).map(|_| list(m, 1)).collect());
            settle(m, pauses);
            while pauses.count(PauseKind::ConcurrentStart) == 0 {
                assert!(!heads.is_empty(), "marking does not start");
                // Only dead old objects refer to the chains, which are short so that a stale word keeps little.
                elsewhere(m, |m| {
                    for head in heads.drain(..100) {
                        head.get(m).next.set(m, (0..1000).fold(None, |next, value| Some(node(m, value, next))));
                    }
                });
                m.collect_young();
            }
            let young = pauses.count(PauseKind::Young);
            finish_marking(m, pauses);
            let cleanup = pauses.last();
            assert_eq!(pauses.count(PauseKind::Young), young);
            assert!(cleanup.after.used() + 256 * KIB <= cleanup.before.used());

            // Eden starts at the heap's other end. A lookup needs a recorded start only where the words are far apart.
            let seventh = |()| [(); 7].map(|()| block(m, 3000, 0x7878_7878_7878_7878).unwrap())[6];
            let blocks = [(); 2000].map(seventh).map(|block| m.root(block));
            let words = black_box(blocks.each_ref().map(|block| address(block.get(m))));
            m.collect_young();
            assert!(blocks.iter().map(|block| address(block.get(m))).eq(*black_box(&words)));
        },
    );
}

#[test]
fn a_full_collection_ignores_words_that_point_at_half_scrubbed_garbage() {
    const RINGS: usize = 768;
    const NODES: usize = RINGS * RINGS;
    let flags = format!("{CONSERVATIVE} {EAGER_TO_MARK} -XX:+UseModelledClock -XX:ParallelGCThreads=1");
    under(Collector::G1, &flags, |m, pauses| {
        let words: Arc<[AtomicUsize]> = (0..RINGS).map(|_| AtomicUsize::new(0)).collect();
        let reported = Arc::clone(&words);
        // SAFETY: the callback owns the words.
        let _callback =
            unsafe { RootCallback::new(m, move |to| to.visit_ambiguous(reported.as_ptr(), 8 * reported.len())) };
        // Each dead ring runs through the part that has been scrubbed. There are many, since a stale word may keep one.
        let ballast = list(m, 100_000);
        let rings = elsewhere(m, |m| {
            let nodes = Vec::from_iter((0..NODES).map(|_| node(m, 0, None)));
            nodes.iter().enumerate().for_each(|(index, it)| it.next.set(m, nodes[(index + RINGS) % NODES]));
            m.root(Vec::from_iter(nodes.into_iter().step_by(RINGS + 1)))
        });
        elsewhere(m, |m| settle(m, pauses));
        let hidden: Vec<usize> = elsewhere(m, move |m| rings.take(m).into_iter().map(|it| !address(it)).collect());
        start_marking(m, pauses);
        while pauses.count(PauseKind::Remark) == 0 {
            if m.safepoint_due() { m.safepoint().unwrap() } else { m.collect_young() }
        }
        assert!(!m.safepoint_due(), "scrubbing is over already");
        words.iter().zip(hidden).for_each(|(word, hidden)| word.store(!hidden, Relaxed));
        m.collect();
        assert!(m.heap().statistics().usage.used() < 12 * MIB);
        check_list(m, &ballast, 100_000);
    });
}

#[test]
fn a_thread_that_stays_inactive_has_its_stack_read_once() {
    const WORDS: usize = 50_000;
    under_both(CONSERVATIVE, |m, pauses| {
        let (heap, steps) = (m.heap().clone(), Barrier::new(2));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let m = &mut heap.attach().unwrap();
                let held: Gc<u64> = m.alloc(42);
                let words = black_box([address(held); WORDS]);
                m.blocking(|| _ = (steps.wait(), steps.wait()));
                // SAFETY: the words have kept it in place.
                assert_eq!(unsafe { *(black_box(&words)[0] as *const u64) }, 42);
            });
            m.blocking(|| steps.wait());
            shake(m);
            m.blocking(|| steps.wait());
            let read: Vec<bool> = pauses.take().iter().map(|pause| pause.visits.ambiguous_words > WORDS).collect();
            assert_eq!(read, [true, false, false]);
        });
    });
}
