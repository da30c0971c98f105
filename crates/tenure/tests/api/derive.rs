//! The types that `#[derive(Trace)]` accepts.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::net::Ipv4Addr;

use tenure::{Gc, Lock, Mutator, Trace};

use crate::support::*;

#[test]
fn functions_closures_and_foreign_types_need_no_wrapper() {
    type Native = for<'a> fn(&'a Mutator, Gc<'a, str>) -> Gc<'a, str>;

    #[derive(Trace)]
    struct Builtin<'m> {
        name: Gc<'m, str>,
        call: Native,
        fold: Option<fn(u8, u8) -> u8>,
        greet: Box<dyn Fn(&str) -> String + Send + Sync>,
        address: Ipv4Addr,
    }
    under_both("", |m, _| {
        let builtin = m.root(m.alloc(Builtin {
            name: m.alloc_str("add"),
            call: |m, text| m.alloc_str(&text.to_uppercase()),
            fold: Some(u8::wrapping_add),
            greet: Box::new(|name| format!("hello {name}")),
            address: Ipv4Addr::LOCALHOST,
        }));
        shake(m);
        let builtin = builtin.get(m);
        assert_eq!((builtin.greet)(&(builtin.call)(m, builtin.name)), "hello ADD");
        assert!(builtin.fold.unwrap()(2, 3) == 5 && builtin.address.is_loopback());
    });
}

#[test]
fn a_parameter_that_only_skipped_fields_use_is_not_traced() {
    #[derive(Trace)]
    enum Either<L, R> {
        Left(#[trace(skip)] Vec<L>),
        Right(R),
    }
    under_both("", |m, _| {
        let both = m.root(m.alloc([Either::Left(vec![Ipv4Addr::LOCALHOST]), Either::Right(m.alloc(7))]));
        shake(m);
        assert!(matches!(&*both.get(m), [Either::Left(left), Either::Right(right)] if left.len() == 1 && **right == 7));
    });
}

#[test]
fn a_bounded_parameter_takes_any_argument_without_references() {
    #[derive(Trace)]
    struct Entry<'m, K: Ord + Debug, N: ?Sized + Display, V>
    where
        K: Clone,
    {
        keys: Lock<Vec<K>>,
        name: Gc<'m, N>,
        value: V,
    }
    under_both("", |m, _| {
        let entry = m.root(m.alloc(Entry { keys: Lock::new(vec![1u8]), name: m.alloc_str("one"), value: m.alloc(2) }));
        shake(m);
        let entry = entry.get(m);
        assert_eq!((entry.keys.lock(m)[0], &*entry.name, *entry.value), (1, "one", 2));
    });
}

#[test]
fn types_without_references_may_contain_themselves_and_each_other() {
    #[derive(Trace, Debug, PartialEq, Clone)]
    struct Spanned<T>(u32, T);

    #[derive(Trace, Debug, PartialEq, Clone)]
    enum Expression {
        Number(i64),
        Negate(Box<Spanned<Self>>),
        Block(Vec<Statement>),
    }

    #[derive(Trace, Debug, PartialEq, Clone)]
    struct Statement(Expression, Option<Box<Statement>>);

    under_both("", |m, _| {
        let negative = Expression::Negate(Box::new(Spanned(0, Expression::Number(1))));
        let block = Expression::Block(vec![Statement(negative, None)]);
        let pinned = m.pin(m.alloc(block.clone()));
        shake(m);
        assert_eq!(*pinned, block);
    });
}

#[test]
fn a_recursive_type_has_references_exactly_if_its_parts_do() {
    #[derive(Trace)]
    struct Tree<T>(T, Vec<Tree<T>>);

    #[derive(Trace)]
    enum Json<'m> {
        Null,
        Object(BTreeMap<u8, (Gc<'m, str>, Json<'m>)>),
    }

    assert!(Tree::<u8>::SHAPE.is_leaf() && !Tree::<Gc<u8>>::SHAPE.is_leaf());
    under_both("", |m, _| {
        let object = |text, inner| Json::Object([(0, (m.alloc_str(text), inner))].into());
        let tree = Tree(m.alloc(1), vec![Tree(m.alloc(2), Vec::new())]);
        let root = m.root((tree, m.alloc(Lock::new(object("outer", object("inner", Json::Null))))));
        shake(m);
        let (tree, json) = root.borrow(m);
        let Json::Object(outer) = &*json.lock(m) else { panic!() };
        assert!(*tree.1[0].0 == 2 && matches!(&outer[&0].1, Json::Object(inner) if &*inner[&0].0 == "inner"));
    });
}

#[test]
fn types_with_references_contain_each_other_through_a_marked_field() {
    #[derive(Trace)]
    enum Expression<'m> {
        Text(Gc<'m, str>),
        Block(#[trace(recursive)] Vec<Statement<'m>>),
    }

    #[derive(Trace)]
    struct Statement<'m>(Expression<'m>);

    under_both("", |m, _| {
        let block = m.root(Expression::Block(vec![Statement(Expression::Text(m.alloc_str("deep")))]));
        shake(m);
        let Expression::Block(statements) = block.borrow(m) else { panic!() };
        assert!(matches!(statements[0].0, Expression::Text(text) if &*text == "deep"));
    });
}
