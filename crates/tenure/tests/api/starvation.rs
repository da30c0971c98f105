//! A heap that is nearly full says so, rather than collect for ever.

use tenure::Gc;

use crate::support::{Node, node, under_both};

#[test]
fn a_heap_that_fills_a_node_at_a_time_runs_out_after_few_full_collections() {
    under_both("-Xmx4m -XX:-VerifyBeforeGC -XX:-VerifyAfterGC -XX:+UseModelledClock", |m, _| {
        let mut list = m.root(None::<Gc<Node>>);
        while m.safepoint().is_ok() {
            list.set(m, Some(node(m, 0, list.get(m))));
            assert!(m.heap().statistics().full.count < 30);
        }
        assert!(m.heap().statistics().usage.used() > (4 << 20) / 10 * 9);
    });
}
