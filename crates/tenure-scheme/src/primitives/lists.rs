//! Pairs and lists. A primitive does not poll, so every walk here ends even on a circular list.

use tenure::Mutator;

use super::define::{MANY, leaf, predicate};
use super::equality::{equal, eqv};
use crate::value::fault::Fault;
use crate::value::primitive::{Outcome, Primitive};
use crate::value::{self, Expect, Pair, Value, Word, boolean, nil};

macro_rules! table {
    ([$($accessor:literal)*] $($other:expr,)*) => {
        &[$(leaf($accessor, 1..=1, |m, a| follow(m, $accessor, a[0])),)* $($other,)*]
    };
}

pub static TABLE: &[Primitive] = table![
    [
        "car" "cdr" "caar" "cadr" "cdar" "cddr" "caaar" "caadr" "cadar" "caddr" "cdaar" "cdadr" "cddar" "cdddr"
        "caaaar" "caaadr" "caadar" "caaddr" "cadaar" "cadadr" "caddar" "cadddr"
        "cdaaar" "cdaadr" "cdadar" "cdaddr" "cddaar" "cddadr" "cdddar" "cddddr"
    ]
    predicate!("pair?", Value::Pair(_)),
    predicate!("null?", Value::Nil),
    leaf("list?", 1..=1, |m, a| Ok(boolean(matches!(walk(m, a[0], |_| Ok(false)), Ok(Some(end)) if end.is(nil()))))),
    leaf("cons", 2..=2, |m, a| Ok(value::cons(m, a[0], a[1])?)),
    leaf("set-car!", 2..=2, |m, a| a[0].pair().map(|pair| pair.car.set(m, a[1])).map(|()| value::unspecified())),
    leaf("set-cdr!", 2..=2, |m, a| a[0].pair().map(|pair| pair.cdr.set(m, a[1])).map(|()| value::unspecified())),
    leaf("list", 0..=MANY, |m, a| Ok(value::list(m, a, nil())?)),
    leaf("make-list", 1..=2, |m, a| {
        let fill = a.get(1).copied().unwrap_or(value::unspecified());
        Ok((0..a[0].length()?).try_fold(nil(), |rest, _| value::cons(m, fill, rest))?)
    }),
    leaf("length", 1..=1, |m, a| {
        let mut length = 0;
        for_each(m, a[0], |_| length += 1)?;
        Ok(value::small(length))
    }),
    leaf("append", 0..=MANY, |m, a| {
        let Some((&last, lists)) = a.split_last() else { return Ok(nil()) };
        Ok(value::list(m, &lists.iter().try_fold(Vec::new(), |items, &list| extend(m, items, list))?, last)?)
    }),
    leaf("reverse", 1..=1, |m, a| {
        let mut reversed = nil();
        search(m, a[0], |item| {
            reversed = value::cons(m, item, reversed)?;
            Ok(false)
        })?;
        Ok(reversed)
    }),
    leaf("list-copy", 1..=1, |m, a| {
        let mut items = Vec::new();
        let end = walk(m, a[0], |pair| {
            items.push(pair.car.get(m));
            Ok(false)
        })?;
        Ok(value::list(m, &items, end.ok_or_else(|| Fault::expected("a list that ends", a[0]))?)?)
    }),
    leaf("memq", 2..=2, |m, a| search(m, a[1], |item| Ok(item.is(a[0])))),
    leaf("memv", 2..=2, |m, a| search(m, a[1], |item| Ok(eqv(item, a[0])))),
    leaf("%member", 2..=2, |m, a| search(m, a[1], |item| Ok(equal(m, item, a[0])))),
    leaf("assq", 2..=2, |m, a| associate(m, a[1], |key| key.is(a[0]))),
    leaf("assv", 2..=2, |m, a| associate(m, a[1], |key| eqv(key, a[0]))),
    leaf("%assoc", 2..=2, |m, a| associate(m, a[1], |key| equal(m, key, a[0]))),
];

#[inline]
fn follow<'m>(m: &'m Mutator, name: &str, word: Word<'m>) -> Outcome<'m> {
    let step =
        |word: Word<'m>, letter| word.pair().map(|pair| if letter == b'a' { &pair.car } else { &pair.cdr }.get(m));
    name[1..name.len() - 1].bytes().try_rfold(word, step)
}

/// Gives the first pair for which `stop` holds, or else what ends the list, or `None` if nothing does.
#[inline(always)]
fn walk<'m>(
    m: &'m Mutator,
    mut list: Word<'m>,
    mut stop: impl FnMut(&Pair<'m>) -> Outcome<'m, bool>,
) -> Outcome<'m, Option<Word<'m>>> {
    // Brent's cycle detection: the landmark moves up at each power of two.
    let (mut landmark, mut steps) = (list, 0_usize);
    while let Value::Pair(pair) = list.unpack()
        && !stop(&pair)?
    {
        list = pair.cdr.get(m);
        if list.is(landmark) {
            return Ok(None);
        }
        steps += 1;
        if steps & (steps - 1) == 0 {
            landmark = list;
        }
    }
    Ok(Some(list))
}

/// The first pair of a proper list whose element passes `test`, or false.
#[inline(always)]
fn search<'m>(m: &'m Mutator, list: Word<'m>, mut test: impl FnMut(Word<'m>) -> Outcome<'m, bool>) -> Outcome<'m> {
    match walk(m, list, |pair| test(pair.car.get(m)))? {
        Some(end) if end.is(nil()) => Ok(boolean(false)),
        Some(found) if matches!(found.unpack(), Value::Pair(_)) => Ok(found),
        _ => Err(Fault::expected("a list", list)),
    }
}

#[inline(always)]
fn associate<'m>(m: &'m Mutator, list: Word<'m>, test: impl Fn(Word<'m>) -> bool) -> Outcome<'m> {
    let found = search(m, list, |entry| Ok(test(entry.pair()?.car.get(m))))?;
    Ok(if found.is_true() { found.pair()?.car.get(m) } else { found })
}

#[inline(always)]
fn for_each<'m>(m: &'m Mutator, list: Word<'m>, mut visit: impl FnMut(Word<'m>)) -> Outcome<'m> {
    search(m, list, |item| {
        visit(item);
        Ok(false)
    })
}

/// `items` followed by the elements of `list`.
pub fn extend<'m>(m: &'m Mutator, mut items: Vec<Word<'m>>, list: Word<'m>) -> Outcome<'m, Vec<Word<'m>>> {
    for_each(m, list, |item| items.push(item))?;
    Ok(items)
}
