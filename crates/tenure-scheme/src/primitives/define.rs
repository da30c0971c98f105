//! What the tables of primitives are written with.

use std::ops::RangeInclusive;

use crate::context::Context;
use crate::value::fault::Problem;
use crate::value::primitive::{Blocking, Body, Contextual, Control, Job, Leaf, Outcome, Primitive, Reply};
use crate::value::{self, Word};

pub const MANY: usize = usize::MAX;

pub const fn leaf(name: &'static str, arity: RangeInclusive<usize>, body: Leaf) -> Primitive {
    Primitive { name, arity, body: Body::Leaf(body) }
}

pub const fn contextual(name: &'static str, arity: RangeInclusive<usize>, body: Contextual) -> Primitive {
    Primitive { name, arity, body: Body::Contextual(body) }
}

pub const fn control(name: &'static str, arity: RangeInclusive<usize>, body: Control) -> Primitive {
    Primitive { name, arity, body: Body::Control(body) }
}

pub const fn blocking(name: &'static str, arity: RangeInclusive<usize>, body: Blocking) -> Primitive {
    Primitive { name, arity, body: Body::Blocking(body) }
}

pub fn job<'m>(work: impl FnOnce(&Context) -> Result<Reply, Problem> + 'static) -> Outcome<'m, Job> {
    Ok(Box::new(work))
}

/// A primitive that tests the type of its argument.
macro_rules! predicate {
    ($name:literal, $pattern:pat $(if $guard:expr)?) => {
        $crate::primitives::define::leaf($name, 1..=1, |_, a| {
            Ok($crate::value::boolean(matches!(a[0].unpack(), $pattern $(if $guard)?)))
        })
    };
}
pub(super) use predicate;

/// Whether `holds` for each argument and the next, after `convert`. Every argument is checked.
pub fn chain<'m, T>(
    arguments: &[Word<'m>],
    convert: impl Fn(Word<'m>) -> Outcome<'m, T>,
    holds: impl Fn(&T, &T) -> bool,
) -> Outcome<'m> {
    let (mut previous, mut all) = (convert(arguments[0])?, true);
    for &argument in &arguments[1..] {
        let next = convert(argument)?;
        all &= holds(&previous, &next);
        previous = next;
    }
    Ok(value::boolean(all))
}
