//! The allocation profiler.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tenure::profile::{Profile, Site};
use tenure::raw::{self, Layout};
use tenure::{Collector, Field, Gc, Heap, Mutator};

use crate::support::{MIB, Node, UNVERIFIED, builder, collectors, node, shake, under_both};

thread_local! {
    static FUNCTION: Cell<&'static str> = const { Cell::new("") };
}

/// The modelled clock fixes the samples' seed.
fn profiled(collector: Collector, flags: &str) -> Heap {
    let builder = builder(collector, &format!("-XX:+UseModelledClock -XX:+ProfileAllocations {flags}"));
    builder.stack_callback(|stack| stack.push(FUNCTION.get(), "test", 1)).build().unwrap()
}

fn site<'a>(profile: &'a Profile, function: &str) -> &'a Site {
    let mut sites = profile.sites.iter().filter(|site| site.stack.first().is_some_and(|it| it.function == function));
    let site = sites.next().unwrap_or_else(|| panic!("no {function} in {profile:?}"));
    assert!(sites.next().is_none());
    site
}

#[test]
fn estimates_are_close_whatever_the_sizes_and_the_way_of_allocating() {
    const ROUNDS: usize = 600;
    for (collector, flag) in collectors().zip(["-Xmn1m", "-XX:TLABSize=4k -XX:-ResizeTLAB"]) {
        let heap = profiled(collector, &format!("-XX:ProfileInterval=8k {flag} {UNVERIFIED}"));
        let (m, raw_type) = (&mut heap.attach().unwrap(), heap.define_type(Layout::fixed("Raw", 40)).unwrap());
        for _ in 0..ROUNDS {
            m.reserve(64 << 10).unwrap();
            FUNCTION.set("large");
            m.alloc_slice(20_000 - 16, |_| 0_u8);
            for _ in 0..500 {
                FUNCTION.set("small");
                m.alloc(0_u64);
                FUNCTION.set("middling");
                m.alloc([0_u64; 6]);
            }
            FUNCTION.set("raw");
            // SAFETY: the type is of this heap.
            (0..500).for_each(|_| assert!(unsafe { raw::allocate(m, raw_type, 0) }.is_ok()));
        }
        let profile = m.allocation_profile().unwrap();
        for (function, objects, size) in
            [("large", 1, 20_000), ("small", 500, 16), ("middling", 500, 56), ("raw", 500, 40)]
        {
            let Site { allocated, alive, .. } = site(&profile, function);
            let ratios = [allocated.objects as usize * size, allocated.bytes as usize]
                .map(|it| it as f64 / (ROUNDS * objects * size) as f64);
            assert!(
                ratios.iter().all(|ratio| (0.9..1.1).contains(ratio)) && alive.bytes == 0,
                "{function}: {ratios:?}"
            );
        }
    }
}

#[test]
fn samples_are_followed_through_every_kind_of_pause_and_keep_nothing_alive() {
    const SLOTS: u64 = 8000;
    let flags = "-XX:ProfileInterval=1 -Xmx4m -Xmn256k -XX:-G1UseAdaptiveIHOP -XX:InitiatingHeapOccupancyPercent=5";
    for collector in collectors() {
        let heap = profiled(collector, &format!("{flags} -XX:MaxTenuringThreshold=1 -XX:G1HeapRegionSize=64k"));
        let m = &mut heap.attach().unwrap();
        m.reserve(MIB / 8).unwrap();
        FUNCTION.set("table");
        let table = m.root(m.alloc_slice(SLOTS as usize, |_| Field::<Node>::null()));
        for value in 0..10 * SLOTS {
            m.safepoint().unwrap();
            FUNCTION.set(if value < 9 * SLOTS { "replaced" } else { "kept" });
            table.get(m)[(value * 7919 % SLOTS) as usize].set(m, node(m, value, None));
        }
        assert!(collector == Collector::Parallel || heap.statistics().marking_cycles > 0);
        m.collect_young();
        FUNCTION.set("garbage");
        node(m, 0, None);

        let profile = m.allocation_profile().unwrap();
        let counts = |function| {
            let site = site(&profile, function);
            [site.allocated.objects, site.survived.objects, site.alive.objects]
        };
        assert_eq!([counts("kept"), counts("table"), counts("garbage")], [[SLOTS; 3], [1; 3], [1, 0, 0]]);
        let [allocated, survived, alive] = counts("replaced");
        assert!((allocated, alive) == (9 * SLOTS, 0) && survived > SLOTS, "{survived}");
        assert_eq!((site(&profile, "kept"), profile.sites[0].alive.bytes), (&profile.sites[0], 24 * SLOTS));
    }
}

#[test]
#[cfg_attr(panic = "abort", ignore = "it needs unwinding")]
fn an_aligned_object_is_found_and_an_unfinished_one_is_not() {
    for collector in collectors() {
        let m = &mut profiled(collector, "-XX:ProfileInterval=1").attach().unwrap();
        FUNCTION.set("aligned");
        let _kept = m.root([m.alloc(1_u128), m.alloc(2_u128)]);
        FUNCTION.set("unfinished");
        let unfinished = || m.alloc_slice(3, |_| -> u64 { std::panic::resume_unwind(Box::new(())) });
        assert!(catch_unwind(AssertUnwindSafe(unfinished)).is_err());
        shake(m);
        let profile = m.allocation_profile().unwrap();
        assert_eq!((profile.sites.len(), &*profile.sites[0].type_name, profile.sites[0].alive.objects), (1, "u128", 2));
    }
}

#[test]
fn a_stack_can_be_given_afterwards_and_is_cut_where_it_repeats_or_is_too_deep() {
    under_both("-XX:ProfileInterval=1", |m, _| {
        m.report_stack(|_| unreachable!("nothing has been sampled"));
        let _kept = m.root((m.alloc(1_u64), m.alloc(2_u64)));
        m.report_stack(|stack| {
            (0..3).for_each(|_| stack.push("recursive", "a", 0));
            (1..1000).for_each(|line| stack.push("caller", "a", line));
        });
        m.alloc(3_u64);
        let sites = m.allocation_profile().unwrap().sites;
        let (stack, last) = (&sites[0].stack, sites[0].stack.len() - 1);
        assert_eq!(
            [&*stack[0].function, &*stack[1].function, &*stack[last].function],
            ["recursive", "caller", "(deeper)"]
        );
        assert_eq!((sites[0].alive.objects, stack.len(), sites[1].stack.len()), (2, 127, 0));
    });
}

#[test]
fn a_heap_that_does_not_profile_never_asks_for_a_stack() {
    let heap = builder(Collector::G1, "").stack_callback(|_| FUNCTION.set("asked")).build().unwrap();
    let m: &mut Mutator = &mut heap.attach().unwrap();
    m.reserve(4 * MIB).unwrap();
    let _: Gc<[u64]> = m.alloc_slice(MIB / 4, |_| 0);
    assert_eq!((m.wants_stack(), FUNCTION.get(), m.allocation_profile().unwrap()), (false, "", Profile::default()));
}
