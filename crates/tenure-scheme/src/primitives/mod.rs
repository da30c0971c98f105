//! The procedures written in Rust. Those whose names start with `%` are for the prelude alone.

mod control;
pub mod equality;
mod io;
mod lists;
pub mod numbers;
pub mod records;
mod sequences;
mod text;
mod threads;

use std::ops::RangeInclusive;
use std::sync::Arc;

use tenure::{Mutator, OutOfMemory};

use crate::datum::{self, Atom, Datum};
use crate::fault::{Fault, Problem};
use crate::port::{Port, PortObject};
use crate::symbols::Symbols;
use crate::value::Word;
use crate::vm::{Machine, Pause, Thread};

pub type Outcome<'m, T = Word<'m>> = Result<T, Fault<'m>>;

/// No primitive can collect, and none has an effect before its last allocation. So one that runs out of memory is
/// simply called again after a collection.
#[derive(Clone, Copy)]
pub enum Body {
    /// Computes a value. The inner loop calls these directly.
    Leaf(Leaf),
    /// Says what the machine does next.
    Control(Control),
    /// Copies its arguments out of the heap into a job, which may wait while other threads collect.
    Blocking(Blocking),
}

type Leaf = for<'m> fn(&'m Mutator, &[Word<'m>]) -> Outcome<'m>;
type Control = for<'m> fn(&'m Mutator, &mut Machine<'m>, &Thread) -> Outcome<'m, Option<Pause>>;
type Blocking = for<'m> fn(&'m Mutator, &[Word<'m>]) -> Outcome<'m, Job>;
pub type Job = Box<dyn FnOnce(&Thread) -> Result<Reply, Problem>>;

/// The result of a job, on its way into the heap.
pub enum Reply {
    Atom(Atom),
    Datum(Datum),
    Port(Arc<Port>),
}

impl Reply {
    pub fn build<'m>(&self, m: &'m Mutator, symbols: &Symbols) -> Result<Word<'m>, OutOfMemory> {
        match self {
            Reply::Atom(atom) => atom.build(m, symbols),
            Reply::Datum(datum) => datum::build(m, symbols, datum),
            Reply::Port(port) => PortObject::build(m, port),
        }
    }
}

pub struct Primitive {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    pub body: Body,
}

const MANY: usize = usize::MAX;

const fn leaf(name: &'static str, arity: RangeInclusive<usize>, body: Leaf) -> Primitive {
    Primitive { name, arity, body: Body::Leaf(body) }
}

const fn control(name: &'static str, arity: RangeInclusive<usize>, body: Control) -> Primitive {
    Primitive { name, arity, body: Body::Control(body) }
}

const fn blocking(name: &'static str, arity: RangeInclusive<usize>, body: Blocking) -> Primitive {
    Primitive { name, arity, body: Body::Blocking(body) }
}

fn job<'m>(work: impl FnOnce(&Thread) -> Result<Reply, Problem> + 'static) -> Outcome<'m, Job> {
    Ok(Box::new(work))
}

/// Ends a control primitive with a plain result.
fn finish<'m>(machine: &mut Machine<'m>, result: Word<'m>) -> Outcome<'m, Option<Pause>> {
    machine.finish(result);
    Ok(None)
}

/// A primitive that tests the type of its argument.
macro_rules! predicate {
    ($name:literal, $pattern:pat $(if $guard:expr)?) => {
        $crate::primitives::leaf($name, 1..=1, |_, a| {
            Ok($crate::value::boolean(matches!(a[0].unpack(), $pattern $(if $guard)?)))
        })
    };
}
use predicate;

/// Whether `holds` for each argument and the next, after `convert`. Every argument is checked.
fn chain<'m, T>(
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
    Ok(crate::value::boolean(all))
}

pub fn all() -> impl Iterator<Item = &'static Primitive> {
    let tables = [
        control::TABLE,
        equality::TABLE,
        io::TABLE,
        lists::TABLE,
        numbers::TABLE,
        records::TABLE,
        sequences::TABLE,
        text::TABLE,
        text::ORDERS.as_flattened(),
        threads::TABLE,
    ];
    tables.into_iter().flatten()
}
