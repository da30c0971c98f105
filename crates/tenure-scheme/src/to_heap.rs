//! Copies data from outside into the heap. A copy has no other effect, so it can be repeated after a collection.

use std::collections::HashMap;

use tenure::{Mutator, OutOfMemory};

use crate::datum::{Atom, Item};
use crate::symbols::Symbols;
use crate::value::primitive::Reply;
use crate::value::{self, Slot, Value, Word};

pub fn reply<'m>(m: &'m Mutator, symbols: &Symbols, reply: &Reply) -> Result<Word<'m>, OutOfMemory> {
    match reply {
        Reply::Atom(item) => atom(m, symbols, item),
        Reply::Datum(items) => datum(m, symbols, items),
        Reply::Port(port) => value::port(m, port),
    }
}

fn atom<'m>(m: &'m Mutator, symbols: &Symbols, atom: &Atom) -> Result<Word<'m>, OutOfMemory> {
    Ok(match atom {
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

pub fn datum<'m>(m: &'m Mutator, symbols: &Symbols, datum: &[Item]) -> Result<Word<'m>, OutOfMemory> {
    let mut stack: Vec<Word<'m>> = Vec::new();
    let mut labels = HashMap::new();
    // A reference from inside the datum that it names is first a box holding the label.
    let mut unresolved: Vec<&'m Slot<'m>> = Vec::new();
    let is_unresolved = |slot: &&Slot<'m>| matches!(slot.get(m).unpack(), Value::Box(_));
    for item in datum {
        let word = match *item {
            Item::Atom(ref item) => atom(m, symbols, item)?,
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
