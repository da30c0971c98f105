//! What a procedure written in Rust is. The procedures themselves are in `primitives`.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use tenure::Mutator;

use super::Word;
use super::fault::{Fault, Problem};
use crate::context::Context;
use crate::datum::{Atom, Datum};
use crate::port::Port;

pub struct Primitive {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    pub body: Body,
}

/// No primitive can collect, and none has an effect before its last allocation. So one that runs out of memory is
/// simply called again after a collection.
#[derive(Clone, Copy)]
pub enum Body {
    /// Computes a value from its arguments. The inner loop calls these directly.
    Leaf(Leaf),
    /// Computes a value with the help of its thread's context, such as the symbol table.
    Contextual(Contextual),
    /// Copies its arguments out of the heap into a job, which may wait while other threads collect.
    Blocking(Blocking),
    /// Acts on the machine.
    Control(Control),
}

pub type Outcome<'m, T = Word<'m>> = Result<T, Fault<'m>>;
pub type Leaf = for<'m> fn(&'m Mutator, &[Word<'m>]) -> Outcome<'m>;
pub type Contextual = for<'m> fn(&'m Mutator, &Context, &[Word<'m>]) -> Outcome<'m>;
pub type Blocking = for<'m> fn(&'m Mutator, &[Word<'m>]) -> Outcome<'m, Job>;
pub type Job = Box<dyn FnOnce(&Context) -> Result<Reply, Problem>>;
/// Looks at the whole heap, and writes the file that is named.
pub type Inspector = fn(&mut Mutator, &str) -> io::Result<()>;

/// The result of a job, on its way into the heap.
pub enum Reply {
    Atom(Atom),
    Datum(Datum),
    Port(Arc<Port>),
}

/// An operation of the machine itself, which `vm/control.rs` carries out. Naming it, rather than pointing at a
/// function, keeps values independent of the machine.
#[derive(Clone, Copy)]
pub enum Control {
    Apply,
    ApplyValues,
    CallWithContinuation,
    GetDynamic,
    SetDynamic,
    Uncaught,
    Exit,
    Collect,
    Inspect(Inspector),
    StartThread,
    StopThread,
}
