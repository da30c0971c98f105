//! Pushing, popping, sharing and stealing, on one thread.

use std::collections::VecDeque;
use std::ptr;

use tenure_taskqueue::{QueueSet, Task};

use crate::{pop_all, steal_all};

#[test]
fn the_owner_takes_the_newest_task_and_a_thief_the_oldest() {
    let set = QueueSet::new(2, 8);
    let (mut owner, mut thief) = (set.join(0).unwrap(), set.join(1).unwrap());
    assert_eq!((set.workers(), owner.index(), thief.index()), (2, 0, 1));
    [0, 1, usize::MAX].into_iter().for_each(|task| owner.push(task));
    assert_eq!(owner.steal(), None);
    assert_eq!(thief.steal(), Some(0));
    assert_eq!(pop_all(&mut owner), [usize::MAX, 1]);
    assert_eq!(thief.steal(), None);
}

#[test]
fn a_ring_holds_its_rounded_capacity_and_the_rest_overflows() {
    for (asked, capacity) in [(0, 2), (1, 2), (2, 2), (3, 4), (64, 64), (65, 128)] {
        let set = QueueSet::new(1, asked);
        let mut worker = set.join(0).unwrap();
        (0..200).for_each(|task| worker.push(task));
        assert_eq!(set.ring_capacity(), capacity);
        assert_eq!((worker.stealable_len(), worker.private_len()), (capacity, 200 - capacity));
        assert!(pop_all(&mut worker).into_iter().eq((0..200).rev()));
    }
}

#[test]
fn a_private_task_is_invisible_to_others() {
    let set = QueueSet::new(2, 8);
    let (mut owner, mut thief) = (set.join(0).unwrap(), set.join(1).unwrap());
    owner.push_private(7);
    owner.share();
    assert!(set.is_empty() && !owner.is_empty());
    assert_eq!(thief.steal(), None);
    assert_eq!(owner.pop_private(), Some(7));
}

#[test]
fn sharing_moves_the_oldest_half_within_its_limits_and_only_to_an_empty_ring() {
    for (capacity, tasks, shared) in [(8, 2, 1), (8, 7, 3), (8, 100, 8), (4096, 10_000, 256)] {
        let set = QueueSet::new(2, capacity);
        let (mut owner, mut thief) = (set.join(0).unwrap(), set.join(1).unwrap());
        (0..tasks).for_each(|task| owner.push_private(task));
        owner.share();
        owner.share();
        assert!(steal_all(&mut thief).into_iter().eq(0..shared));
        assert!(pop_all(&mut owner).into_iter().eq((shared..tasks).rev()));
    }
}

#[test]
fn millions_of_private_tasks_are_shared_in_order_two_at_a_time() {
    const TASKS: usize = 2_000_000;
    let set = QueueSet::new(2, 2);
    let (mut owner, mut thief) = (set.join(0).unwrap(), set.join(1).unwrap());
    (0..TASKS).for_each(|task| owner.push_private(task));
    for oldest in 0..TASKS - 1 {
        owner.share();
        assert_eq!(thief.steal(), Some(oldest));
    }
    assert_eq!(pop_all(&mut owner), [TASKS - 1]);
}

#[test]
fn a_thief_finds_the_only_task_wherever_it_is() {
    for workers in [2, 3, 17] {
        let set = QueueSet::new(workers, 2);
        let mut team: Vec<_> = (0..workers).map(|index| set.join(index).unwrap()).collect();
        for thief in 0..workers {
            for victim in (0..workers).filter(|&victim| victim != thief) {
                team[victim].push(victim);
                assert_eq!(steal_all(&mut team[thief]), [victim]);
            }
        }
    }
}

#[test]
fn a_thief_stays_with_the_fullest_victim_once_it_has_found_it() {
    let set = QueueSet::new(4, 1024);
    let mut team: Vec<_> = (0..4).map(|index| set.join(index).unwrap()).collect();
    for (victim, tasks) in [(1, 200), (2, 1000), (3, 200)] {
        (0..tasks).for_each(|_| team[victim].push(victim));
    }
    let robbed: Vec<_> = (0..100).map(|_| team[0].steal().unwrap()).collect();
    let found = robbed.iter().position(|&victim| victim == 2).unwrap();
    assert!(found < 20 && robbed[found..].iter().all(|&victim| victim == 2), "{robbed:?}");
}

#[test]
fn any_sequence_of_operations_matches_a_plain_model() {
    const CAPACITY: usize = 4;
    let set = QueueSet::new(2, CAPACITY);
    let (mut owner, mut thief) = (set.join(0).unwrap(), set.join(1).unwrap());
    let (mut ring, mut stack) = (VecDeque::new(), Vec::new());
    let mut random = 1_u32;
    for task in 0..200_000 {
        random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        match random >> 29 {
            0 | 1 => {
                owner.push(task);
                if ring.len() < CAPACITY { ring.push_back(task) } else { stack.push(task) }
            }
            2 => {
                owner.push_private(task);
                stack.push(task);
            }
            3 | 4 => assert_eq!(owner.pop(), stack.pop().or_else(|| ring.pop_back())),
            5 => assert_eq!(owner.pop_private(), stack.pop()),
            6 => assert_eq!(thief.steal(), ring.pop_front()),
            _ => {
                owner.share();
                if ring.is_empty() {
                    ring.extend(stack.drain(..CAPACITY.min(stack.len() / 2)));
                }
            }
        }
        assert_eq!((owner.stealable_len(), owner.private_len()), (ring.len(), stack.len()));
        assert!((0..4).all(|depth| owner.peek_private(depth) == stack.iter().rev().nth(depth).copied()));
    }
}

#[test]
fn a_task_may_wrap_a_raw_pointer_and_still_cross_threads() {
    #[derive(Clone, Copy)]
    struct Slot(*const u64);

    impl Task for Slot {
        fn into_word(self) -> usize {
            self.0.expose_provenance()
        }

        fn from_word(word: usize) -> Self {
            Slot(ptr::with_exposed_provenance(word))
        }
    }

    let value = 5;
    let set = QueueSet::new(2, 2);
    set.join(0).unwrap().push(Slot(&value));
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(ptr::eq(set.join(1).unwrap().steal().unwrap().0, &value)));
    });
}

#[test]
fn rings_take_no_memory_until_they_are_used() {
    // Allocated up front, these rings would be larger than the address space.
    let set = QueueSet::<usize>::new(1 << 17, 1 << 28);
    let mut worker = set.join(0).unwrap();
    worker.push_private(1);
    assert_eq!(pop_all(&mut worker), [1]);
    assert!(set.is_empty());
}

#[test]
#[should_panic(expected = "at least one worker")]
fn a_set_without_workers_is_refused() {
    QueueSet::<usize>::new(0, 2);
}

#[test]
#[should_panic(expected = "over the limit of 268435456")]
fn an_oversized_ring_is_refused() {
    QueueSet::<usize>::new(1, usize::MAX);
}
