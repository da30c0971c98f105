//! The counters.

use tenure_taskqueue::{QueueSet, Stats};

use crate::{pop_all, steal_all};

#[test]
fn every_operation_is_counted_once_in_builds_that_count() {
    let set = QueueSet::new(2, 4);
    let (mut owner, mut thief) = (set.join(0).unwrap(), set.join(1).unwrap());
    (0..7).for_each(|task| owner.push(task));
    pop_all(&mut owner);
    (0..4).for_each(|task| thief.push_private(task));
    thief.share();
    steal_all(&mut owner);
    pop_all(&mut thief);

    let counts = cfg!(any(debug_assertions, feature = "stats"));
    let total: Option<Stats> = [owner.take_stats(), thief.take_stats()].into_iter().sum();
    let expected = "pushes=11 pops=9 slow_pops=1 steal_attempts=3 steals=2 overflow_pushes=7 longest_overflow=4";
    assert_eq!(total.map(|total| total.to_string()).as_deref(), counts.then_some(expected));
    assert_eq!(owner.take_stats(), counts.then(Stats::default));
}
