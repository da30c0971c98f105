//! Data outside the heap, as the reader makes it.
//!
//! Reading consumes input and may block, so it can neither touch the heap nor be repeated. Building the heap's copy
//! from a [`Datum`] can be repeated after a collection. A datum is flat, so nothing here recurses.

use std::collections::HashMap;

use tenure::{Mutator, OutOfMemory};

use crate::number::Number;
use crate::symbols::Symbols;
use crate::value::{self, Slot, Value, Word};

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

impl Atom {
    pub fn build<'m>(&self, m: &'m Mutator, symbols: &Symbols) -> Result<Word<'m>, OutOfMemory> {
        Ok(match self {
            Atom::Bool(value) => value::boolean(*value),
            Atom::Char(character) => Value::Char(*character).word(),
            Atom::Number(number) => value::number(m, *number)?,
            Atom::String(text) => value::string(m, text)?,
            Atom::Symbol(name) => Value::Symbol(symbols.intern(m, name)?).word(),
            Atom::Bytes(bytes) => value::bytevector(m, bytes)?,
            Atom::Eof => Value::Eof.word(),
            Atom::Unspecified => value::unspecified(),
            Atom::Undefined => Value::Undefined.word(),
        })
    }
}

pub fn build<'m>(m: &'m Mutator, symbols: &Symbols, datum: &[Item]) -> Result<Word<'m>, OutOfMemory> {
    let mut stack: Vec<Word<'m>> = Vec::new();
    let mut labels = HashMap::new();
    // A reference from inside the datum that it names is first a box holding the label.
    let mut unresolved: Vec<&'m Slot<'m>> = Vec::new();
    let is_unresolved = |slot: &&Slot<'m>| matches!(slot.get(m).unpack(), Value::Box(_));
    for item in datum {
        let word = match *item {
            Item::Atom(ref atom) => atom.build(m, symbols)?,
            Item::List { length, dotted, .. } => {
                let mut list = if dotted { stack.pop().expect("a tail") } else { value::nil() };
                for element in stack.drain(stack.len() - length..).rev() {
                    let pair = m.try_alloc(value::Pair { car: Slot::new(element), cdr: Slot::new(list) })?;
                    let slots = tenure::Gc::as_ref(pair);
                    unresolved.extend([&slots.car, &slots.cdr].into_iter().filter(is_unresolved));
                    list = Value::Pair(pair).word();
                }
                list
            }
            Item::Vector { length } => {
                let start = stack.len() - length;
                let vector = m.try_alloc_slice(length, |index| Slot::new(stack[start + index]))?;
                unresolved.extend(tenure::Gc::as_ref(vector).iter().filter(is_unresolved));
                stack.truncate(start);
                Value::Vector(vector).word()
            }
            Item::Label(label) => {
                labels.insert(label, stack[stack.len() - 1]);
                continue;
            }
            Item::Reference(label) => match labels.get(&label) {
                Some(&word) => word,
                None => Value::Box(m.try_alloc(Slot::new(value::small(label)))?).word(),
            },
        };
        stack.push(word);
    }
    for slot in unresolved {
        if let Value::Box(placeholder) = slot.get(m).unpack()
            && let Value::Int(label) = placeholder.get(m).unpack()
        {
            slot.set(m, labels[&(label.get() as usize)]);
        }
    }
    Ok(stack[0])
}
