//! The debugging mode on correct programs. The C library's tests have the mistakes that it must catch.

use tenure::Collector;

use crate::support::*;

#[test]
fn an_object_may_leave_a_region_that_it_shares_with_a_pin() {
    under(Collector::G1, "-XX:+CheckRootsAndBarriers", |m, _| {
        let straddling = m.root(m.alloc_slice(100 * KIB, |index| index as u8));
        let _pinned = m.alloc_pinned(8, 1u8);
        shake(m);
        assert!(straddling.get(m).iter().enumerate().all(|(index, &byte)| byte == index as u8));
    });
}
