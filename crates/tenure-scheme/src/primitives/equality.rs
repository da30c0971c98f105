//! Equivalence, the hashes that agree with it, and ephemerons.

use std::collections::HashMap;

use tenure::events::Statistics;
use tenure::{Cell, Ephemeron, Mutator};

use super::define::{MANY, chain, leaf, predicate};
use crate::value::fault::Fault;
use crate::value::primitive::{Outcome, Primitive};
use crate::value::{self, Expect, Value, Word, boolean};

pub static TABLE: &[Primitive] = &[
    leaf("eq?", 2..=2, |_, a| Ok(boolean(a[0].is(a[1])))),
    leaf("eqv?", 2..=2, |_, a| Ok(boolean(eqv(a[0], a[1])))),
    leaf("equal?", 2..=2, |m, a| Ok(boolean(equal(m, a[0], a[1])))),
    predicate!("not", Value::Bool(false)),
    predicate!("boolean?", Value::Bool(_)),
    leaf("boolean=?", 2..=MANY, |_, a| {
        let truth = |word: Word<'_>| if let Value::Bool(truth) = word.unpack() { Some(truth) } else { None };
        chain(a, |word| truth(word).ok_or_else(|| Fault::expected("a boolean", word)), bool::eq)
    }),
    leaf("hash-by-identity", 1..=2, |m, a| bounded(identity_hash(m, a[0]), a)),
    leaf("hash", 1..=2, |m, a| bounded(equal_hash(m, a[0], &mut 64), a)),
    leaf("string-hash", 1..=2, |_, a| bounded(combine(a[0].string()?.iter().map(|c| c.get().into())), a)),
    // An immediate value never dies, so a pair with such a key stands for itself.
    leaf("%weaken", 1..=1, |m, a| match a[0].pair()?.car.get(m).unpack().object() {
        Some(key) => Ok(Value::Ephemeron(Ephemeron::try_new(m, key, a[0])?).word()),
        None => Ok(a[0]),
    }),
    leaf("%pauses", 0..=0, |m, _| {
        let Statistics { young, mixed, marking, full, .. } = m.heap().statistics();
        Ok(value::small((young.count + mixed.count + marking.count + full.count) as usize))
    }),
    leaf("%strengthen", 1..=1, |m, a| match a[0].unpack() {
        Value::Ephemeron(ephemeron) => Ok(ephemeron.get(m).map_or(boolean(false), |(_, pair)| *pair)),
        _ => Ok(a[0]),
    }),
];

#[inline(always)]
pub fn eqv<'m>(a: Word<'m>, b: Word<'m>) -> bool {
    a.is(b) || matches!((a.unpack(), b.unpack()), (Value::WideInt(a), Value::WideInt(b)) if *a == *b)
}

/// `equal?`, with its own stack. To end on cycles it remembers, by union-find, what it has assumed equal; to be fast
/// on trees it does so only in short bursts, which last while they keep finding old ground (Adams and Dybvig, 2008).
pub(super) fn equal<'m>(m: &'m Mutator, a: Word<'m>, b: Word<'m>) -> bool {
    const TRUSTING_STEPS: isize = 1000;
    const CAREFUL_STEPS: isize = 30;
    let (mut work, mut next) = (Vec::new(), Some((a, b)));
    let (mut classes, mut credit) = (None, TRUSTING_STEPS);
    while let Some((a, b)) = next.take().or_else(|| work.pop()) {
        if eqv(a, b) {
            continue;
        }
        if credit <= 0 && matches!(a.unpack(), Value::Pair(_) | Value::Vector(_)) {
            if !unite(classes.get_or_insert_default(), a.to_bits(), b.to_bits()) {
                credit = 0;
                continue;
            }
            if credit < -CAREFUL_STEPS {
                credit = TRUSTING_STEPS;
            }
        }
        match (a.unpack(), b.unpack()) {
            (Value::Pair(a), Value::Pair(b)) => {
                let (cars, cdrs) = ((a.car.get(m), b.car.get(m)), (a.cdr.get(m), b.cdr.get(m)));
                next = Some(if cars.0.is(cars.1) { cdrs } else { cars });
                work.extend((!cars.0.is(cars.1) && !cdrs.0.is(cdrs.1)).then_some(cdrs));
                credit -= 1;
            }
            (Value::Vector(a), Value::Vector(b)) if a.len() == b.len() => {
                work.extend(a.iter().zip(b.iter()).map(|(a, b)| (a.get(m), b.get(m))).filter(|(a, b)| !a.is(*b)));
                credit -= if credit > 0 { credit.min(a.len() as isize) } else { 1 };
            }
            (Value::String(a), Value::String(b)) if a.iter().map(Cell::get).eq(b.iter().map(Cell::get)) => {}
            (Value::Bytevector(a), Value::Bytevector(b)) if a.iter().map(Cell::get).eq(b.iter().map(Cell::get)) => {}
            _ => return false,
        }
    }
    true
}

/// Puts two objects in one class, and says whether they were apart. Addresses are stable while `&Mutator` is held.
fn unite(parents: &mut HashMap<u64, u64>, a: u64, b: u64) -> bool {
    let [a, b] = [a, b].map(|mut node| {
        while let Some(&parent) = parents.get(&node) {
            let Some(&grandparent) = parents.get(&parent) else { return parent };
            parents.insert(node, grandparent);
            node = grandparent;
        }
        node
    });
    a != b && parents.insert(a, b).is_none()
}

fn combine(parts: impl IntoIterator<Item = u64>) -> u64 {
    parts.into_iter().fold(1, |hash, part| (hash.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Agrees with `eqv?`, and survives the object's moving.
fn identity_hash<'m>(m: &'m Mutator, word: Word<'m>) -> u64 {
    match word.unpack() {
        Value::WideInt(value) => *value as u64,
        value => value.object().map_or(word.to_bits(), |object| m.identity_hash(object)),
    }
}

/// Agrees with `equal?`. It looks at no more than `budget` elements, so it ends on cycles.
fn equal_hash<'m>(m: &'m Mutator, word: Word<'m>, budget: &mut usize) -> u64 {
    let mut part = |word| {
        *budget = budget.checked_sub(1)?;
        Some(equal_hash(m, word, budget))
    };
    match word.unpack() {
        Value::Pair(pair) => combine([pair.car.get(m), pair.cdr.get(m)].into_iter().map_while(part)),
        Value::Vector(vector) => combine(vector.iter().map_while(|slot| part(slot.get(m)))),
        Value::String(string) => combine(string.iter().map(|character| character.get().into())),
        Value::Bytevector(bytes) => combine(bytes.iter().map(|byte| byte.get().into())),
        _ => identity_hash(m, word),
    }
}

/// A well-mixed exact integer, below the optional second argument.
fn bounded<'m>(hash: u64, arguments: &[Word<'m>]) -> Outcome<'m> {
    let hash = (combine([hash ^ (hash >> 32)]) >> 24) as usize;
    match arguments.get(1) {
        None => Ok(value::small(hash)),
        Some(&bound) => hash
            .checked_rem(bound.length()?)
            .map(value::small)
            .ok_or_else(|| Fault::expected("a positive bound", bound)),
    }
}
