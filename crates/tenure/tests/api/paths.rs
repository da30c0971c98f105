//! Paths from roots, and roots' names.

use tenure::{Ephemeron, Field, Gc, Lock, RootPath, Soft, Trace, Weak};

use crate::support::{Node, UNVERIFIED, node, shake, under_both};

#[derive(Trace)]
enum Expression<'m> {
    Constant(u64),
    Call { arguments: Vec<Gc<'m, Node<'m>>>, callee: Gc<'m, Node<'m>> },
}

#[derive(Trace)]
struct Module<'m> {
    body: Expression<'m>,
    exports: Lock<Vec<Gc<'m, Node<'m>>>>,
}

#[derive(Trace)]
struct Globals<'m> {
    depth: u64,
    modules: Vec<Gc<'m, [Field<'m, Module<'m>>]>>,
}

fn fields(path: &RootPath) -> Vec<&str> {
    path.steps.iter().map(|step| &*step.field).collect()
}

#[test]
fn a_path_names_its_root_and_each_field_variant_and_index() {
    under_both("", |m, _| {
        let leaves = [0, 1, 2, 3].map(|value| node(m, value, None));
        let body = Expression::Call { arguments: leaves[..2].into(), callee: leaves[2] };
        let module = m.alloc(Module { body, exports: Lock::new(vec![leaves[3]]) });
        let other = m.alloc(Module { body: Expression::Constant(0), exports: Lock::new(Vec::new()) });
        let table = m.alloc_slice(2, |index| Field::new(m, [other, module][index]));
        let _globals = m.root(Globals { depth: 0, modules: vec![table] }).named(m, "globals");
        let weak = m.root(leaves.map(|leaf| Weak::new(m, leaf)));
        shake(m);
        for (leaf, field) in [(1, "body.Call.arguments[1]"), (2, "body.Call.callee"), (3, "exports")] {
            let path = m.path_to(m.root(weak.get(m)[leaf].get(m).unwrap())).unwrap().unwrap();
            assert_eq!((&*path.root, fields(&path)), ("globals", vec!["modules", "[1]", field]));
            assert_eq!(path.steps[2].type_name, std::any::type_name::<Node>());
        }
    });
}

#[test]
fn the_shortest_path_wins_and_a_long_one_displays_briefly() {
    under_both(UNVERIFIED, |m, _| {
        m.reserve(4 << 20).unwrap();
        let last = node(m, 0, None);
        let head = (1..100_000).fold(last, |next, value| node(m, value, Some(next)));
        let (_list, near, last) =
            (m.root(head), m.root(node(m, 0, Some(last))).named(m, "near"), m.root(Weak::new(m, last)));
        assert_eq!(m.path_to(m.root(last.get(m).get(m).unwrap())).unwrap().unwrap().root, "near");

        // The next root takes the node that had a name.
        drop(near);
        let text = m.path_to(m.root(last.get(m).get(m).unwrap())).unwrap().unwrap().to_string();
        assert!(text.starts_with("root: tenure::api::gc::Gc<") && text.ends_with(" (99999 times)"), "{text}");
        assert_eq!(text.lines().count(), 3);
    });
}

#[test]
fn only_strong_references_and_the_values_of_live_keys_are_paths() {
    under_both("", |m, _| {
        let [key, value, soft, cyclic] = [0, 1, 2, 3].map(|value| node(m, value, None));
        let pairs = (Ephemeron::new(m, key, value), Ephemeron::new(m, cyclic, node(m, 4, Some(cyclic))));
        let _kept = (m.root((pairs, Soft::new(m, soft), Weak::new(m, cyclic))), m.root(node(m, 5, Some(key))));
        let asked = [cyclic, value, soft].map(|object| m.root(object));
        let paths = asked.map(|root| m.path_to(root).unwrap().map(|path| fields(&path).join(" ")));
        assert_eq!(paths.each_ref().map(Option::as_deref), [None, Some("0.0 value"), Some("1 (soft)")]);
    });
}

#[test]
fn a_pin_is_a_root() {
    under_both("", |m, _| {
        let number = m.alloc(7_u64);
        let _pin = m.pin(number);
        assert_eq!(m.path_to(m.root(number)).unwrap().unwrap().to_string(), "root: a pin\n  -> u64");
    });
}
