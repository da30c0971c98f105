//! Data outside the heap, as the reader makes it.
//!
//! Reading consumes input and may block, so it can neither touch the heap nor be repeated. Building the heap's copy
//! from a [`Datum`] can be repeated after a collection. A datum is flat, so nothing here recurses.

use crate::number::Number;

#[derive(Clone, PartialEq)]
pub enum Atom {
    Bool(bool),
    Char(char),
    Number(Number),
    String(String),
    Symbol(String),
    Bytes(Vec<u8>),
    Eof,
    Unspecified,
    Undefined,
}

/// A datum in postfix order: the items of a list come before the item that gathers them.
pub type Datum = Vec<Item>;

pub enum Item {
    Atom(Atom),
    /// Gathers `length` elements and, if `dotted`, a tail.
    List {
        length: usize,
        dotted: bool,
        line: u32,
    },
    Vector {
        length: usize,
    },
    /// Names the datum before it, as `#0=` does.
    Label(usize),
    Reference(usize),
}
