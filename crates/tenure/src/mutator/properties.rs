//! The sizing of allocation buffers, for any options and any history.

use proptest::prelude::*;

use super::tlab_sizing::{GlobalTlabStats, Interval, TlabSizer};
use crate::address::WORD;
use crate::events::{ThreadTlabReport, TlabCounts};
use crate::options::TlabOptions;

fn options() -> impl Strategy<Value = TlabOptions> {
    (64..1usize << 16, 1..=100usize, 1..256usize, 1..64usize, 0..=100usize).prop_map(
        |(min_size, waste_target_percent, refill_waste_fraction, waste_increment, allocation_weight)| TlabOptions {
            min_size,
            waste_target_percent,
            refill_waste_fraction,
            waste_increment,
            allocation_weight,
            ..TlabOptions::default()
        },
    )
}

fn bytes() -> impl Strategy<Value = usize> {
    let most: u32 = if usize::BITS > 32 { 40 } else { 31 };
    (0..=most).prop_flat_map(|bits| 0..1usize << bits)
}

fn interval() -> impl Strategy<Value = Interval> {
    [bytes(), bytes(), bytes()].prop_map(|[eden_used, eden_capacity, next_eden_capacity]| Interval {
        eden_used,
        eden_capacity,
        next_eden_capacity,
    })
}

fn is_sensible(size: usize, options: &TlabOptions, eden: usize) -> bool {
    size.is_multiple_of(WORD) && (options.min_size..options.min_size.max(eden / 2) + WORD).contains(&size)
}

proptest! {
    #[test]
    fn a_size_is_whole_words_within_bounds_and_no_smaller_for_a_busier_thread(
        options in options(),
        history in prop::collection::vec((bytes(), bytes(), interval()), 1..30),
    ) {
        let [mut idler, mut busier] = [(); 2].map(|()| TlabSizer::new(options, options.min_size));
        for (allocated, more, interval) in history {
            idler.adapt(1 + allocated, interval);
            busier.adapt(1 + allocated + more, interval);
            prop_assert!(is_sensible(busier.desired_size(), &options, interval.next_eden_capacity));
            prop_assert!(idler.desired_size() <= busier.desired_size() + WORD);
        }
    }

    #[test]
    fn steady_threads_leave_about_the_target_share_of_eden_unused(
        waste_target_percent in 1..=5usize,
        megabytes in prop::collection::vec(1..100usize, 1..20),
    ) {
        let options = TlabOptions { waste_target_percent, ..TlabOptions::default() };
        let eden = megabytes.iter().sum::<usize>() << 20;
        let half_a_buffer = |megabytes: &usize| {
            let mut sizer = TlabSizer::new(options, options.min_size);
            sizer.adapt(megabytes << 20, Interval { eden_used: eden, eden_capacity: eden, next_eden_capacity: eden });
            sizer.desired_size() / 2
        };
        let percent = 100.0 * megabytes.iter().map(half_a_buffer).sum::<usize>() as f64 / eden as f64;
        prop_assert!((percent / waste_target_percent as f64 - 1.0).abs() < 0.1, "{percent}%");
    }

    #[test]
    fn a_buffer_is_kept_only_while_much_is_left_and_never_for_ever(
        options in options(),
        size in 8..1usize << 14,
        free in 0..1usize << 17,
    ) {
        let mut sizer = TlabSizer::new(options, size * WORD);
        sizer.note_refill();
        let excess = free.saturating_sub(size * WORD / options.refill_waste_fraction);
        let misses = (0..=free).take_while(|_| sizer.keeps(free)).count();
        prop_assert_eq!(misses, excess.div_ceil(options.waste_increment * WORD));
    }

    #[test]
    fn a_first_size_is_whole_words_within_bounds(
        options in options(),
        history in prop::collection::vec((0..40usize, bytes()), 1..20),
    ) {
        let mut stats = GlobalTlabStats::new(options);
        let counts = TlabCounts { fills: 1, ..TlabCounts::default() };
        let report = |_| ThreadTlabReport { thread: std::thread::current(), desired_size: 0, share: 0.0, counts };
        for (threads, eden) in history {
            prop_assert_eq!(stats.gather((0..threads).map(report).collect()).total.fills, threads);
            prop_assert!(is_sensible(stats.first_size(eden), &options, eden));
        }
    }
}
