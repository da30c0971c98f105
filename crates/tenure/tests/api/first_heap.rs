//! The smallest program.

use tenure::events::PauseKind;

use crate::support::{node, shake, under_both};

#[test]
fn a_rooted_list_survives_young_and_full_collections() {
    under_both("", |m, pauses| {
        let list = m.root(node(m, 2, Some(node(m, 1, None))));
        shake(m);
        assert_eq!((list.get(m).value, list.get(m).next.get(m).unwrap().value), (2, 1));
        assert_eq!(pauses.count(PauseKind::Full), 1);
    });
}
