//! Vectors, strings and bytevectors: three kinds of heap slice with the same operations.

use std::ops::Range;

use tenure::{Cell, Gc, Mutator, Trace};

use super::define::{MANY, leaf, predicate};
use super::lists;
use crate::value::fault::Fault;
use crate::value::primitive::{Outcome, Primitive};
use crate::value::{self, Expect, Slot, Value, Word};

pub static TABLE: &[Primitive] = &[
    predicate!("vector?", Value::Vector(_)),
    predicate!("string?", Value::String(_)),
    predicate!("bytevector?", Value::Bytevector(_)),
    leaf("vector", 0..=MANY, |m, a| Ok(value::vector(m, a)?)),
    leaf("string", 0..=MANY, |m, a| from_words::<Cell<char>>(m, a)),
    leaf("bytevector", 0..=MANY, |m, a| from_words::<Cell<u8>>(m, a)),
    leaf("make-vector", 1..=2, |m, a| make::<Slot>(m, a, value::boolean(false))),
    leaf("make-string", 1..=2, |m, a| make::<Cell<char>>(m, a, ' ')),
    leaf("make-bytevector", 1..=2, |m, a| make::<Cell<u8>>(m, a, 0)),
    leaf("vector-length", 1..=1, |_, a| Ok(value::small(a[0].vector()?.len()))),
    leaf("string-length", 1..=1, |_, a| Ok(value::small(a[0].string()?.len()))),
    leaf("bytevector-length", 1..=1, |_, a| Ok(value::small(a[0].bytevector()?.len()))),
    leaf("vector-ref", 2..=2, |m, a| get::<Slot>(m, a)),
    leaf("string-ref", 2..=2, |m, a| get::<Cell<char>>(m, a)),
    leaf("bytevector-u8-ref", 2..=2, |m, a| get::<Cell<u8>>(m, a)),
    leaf("vector-set!", 3..=3, |m, a| set::<Slot>(m, a)),
    leaf("string-set!", 3..=3, |m, a| set::<Cell<char>>(m, a)),
    leaf("bytevector-u8-set!", 3..=3, |m, a| set::<Cell<u8>>(m, a)),
    leaf("vector-fill!", 2..=4, |m, a| fill::<Slot>(m, a)),
    leaf("string-fill!", 2..=4, |m, a| fill::<Cell<char>>(m, a)),
    leaf("vector-copy", 1..=3, |m, a| copy::<Slot>(m, a)),
    leaf("string-copy", 1..=3, |m, a| copy::<Cell<char>>(m, a)),
    leaf("substring", 2..=3, |m, a| copy::<Cell<char>>(m, a)),
    leaf("bytevector-copy", 1..=3, |m, a| copy::<Cell<u8>>(m, a)),
    leaf("vector-copy!", 3..=5, |m, a| copy_into::<Slot>(m, a)),
    leaf("string-copy!", 3..=5, |m, a| copy_into::<Cell<char>>(m, a)),
    leaf("bytevector-copy!", 3..=5, |m, a| copy_into::<Cell<u8>>(m, a)),
    leaf("vector-append", 0..=MANY, |m, a| append::<Slot>(m, a)),
    leaf("string-append", 0..=MANY, |m, a| append::<Cell<char>>(m, a)),
    leaf("bytevector-append", 0..=MANY, |m, a| append::<Cell<u8>>(m, a)),
    leaf("vector->list", 1..=3, |m, a| Ok(value::list(m, &to_words::<Slot>(m, a)?, value::nil())?)),
    leaf("string->list", 1..=3, |m, a| Ok(value::list(m, &to_words::<Cell<char>>(m, a)?, value::nil())?)),
    leaf("list->vector", 1..=1, |m, a| Ok(value::vector(m, &lists::extend(m, Vec::new(), a[0])?)?)),
    leaf("list->string", 1..=1, |m, a| from_words::<Cell<char>>(m, &lists::extend(m, Vec::new(), a[0])?)),
    leaf("string->vector", 1..=3, |m, a| Ok(value::vector(m, &to_words::<Cell<char>>(m, a)?)?)),
    leaf("vector->string", 1..=3, |m, a| from_words::<Cell<char>>(m, &to_words::<Slot>(m, a)?)),
    leaf("string->utf8", 1..=3, |m, a| Ok(value::bytevector(m, text(a[0], &a[1..])?.as_bytes())?)),
    leaf("utf8->string", 1..=3, |m, a| match String::from_utf8(bytes(a[0], &a[1..])?) {
        Ok(text) => Ok(value::string(m, &text)?),
        Err(_) => Err(Fault::expected("UTF-8", a[0])),
    }),
];

/// A mutable element of a sequence, which holds an `Item`.
trait Element<'m>: Trace<'m> {
    type Item: Copy;
    fn slice(sequence: Word<'m>) -> Outcome<'m, &'m [Self]>;
    fn sequence(slice: Gc<'m, [Self]>) -> Value<'m>;
    fn item(word: Word<'m>) -> Outcome<'m, Self::Item>;
    fn word(item: Self::Item) -> Word<'m>;
    fn holding(item: Self::Item) -> Self;
    fn load(&self, m: &'m Mutator) -> Self::Item;
    fn store(&self, m: &'m Mutator, item: Self::Item);
}

macro_rules! element {
    ($element:ty, $item:ty, $variant:ident, $slice:ident, $check:expr, $word:expr, $load:expr, $store:expr) => {
        impl<'m> Element<'m> for $element {
            type Item = $item;
            fn slice(sequence: Word<'m>) -> Outcome<'m, &'m [Self]> {
                sequence.$slice()
            }
            fn sequence(slice: Gc<'m, [Self]>) -> Value<'m> {
                Value::$variant(slice)
            }
            fn item(word: Word<'m>) -> Outcome<'m, $item> {
                $check(word)
            }
            fn word(item: $item) -> Word<'m> {
                $word(item)
            }
            fn holding(item: $item) -> Self {
                Self::new(item)
            }
            fn load(&self, m: &'m Mutator) -> $item {
                $load(self, m)
            }
            fn store(&self, m: &'m Mutator, item: $item) {
                $store(self, m, item)
            }
        }
    };
}

element!(Slot<'m>, Word<'m>, Vector, vector, Ok, |word| word, Self::get, Self::set);
element!(
    Cell<char>,
    char,
    String,
    string,
    Expect::character,
    |c| Value::Char(c).word(),
    |cell, _| Self::get(cell),
    |cell, _, c| Self::set(cell, c)
);
element!(
    Cell<u8>,
    u8,
    Bytevector,
    bytevector,
    Expect::byte,
    |b| value::small(usize::from(b)),
    |cell, _| Self::get(cell),
    |cell, _, b| Self::set(cell, b)
);

/// The part of `0..length` that optional start and end arguments select.
fn range<'m>(length: usize, bounds: &[Word<'m>]) -> Outcome<'m, Range<usize>> {
    let end = bounds.get(1).map_or(Ok(length), |end| end.index(length + 1))?;
    Ok(bounds.first().map_or(Ok(0), |start| start.index(end + 1))?..end)
}

fn part<'m, E: Element<'m>>(sequence: Word<'m>, bounds: &[Word<'m>]) -> Outcome<'m, &'m [E]> {
    let slice = E::slice(sequence)?;
    Ok(&slice[range(slice.len(), bounds)?])
}

pub fn text<'m>(string: Word<'m>, bounds: &[Word<'m>]) -> Outcome<'m, String> {
    Ok(part::<Cell<char>>(string, bounds)?.iter().map(Cell::get).collect())
}

pub fn bytes<'m>(bytevector: Word<'m>, bounds: &[Word<'m>]) -> Outcome<'m, Vec<u8>> {
    Ok(part::<Cell<u8>>(bytevector, bounds)?.iter().map(Cell::get).collect())
}

fn build<'m, E: Element<'m>>(m: &'m Mutator, length: usize, mut item: impl FnMut(usize) -> E::Item) -> Outcome<'m> {
    Ok(E::sequence(m.try_alloc_slice(length, |index| E::holding(item(index)))?).word())
}

fn make<'m, E: Element<'m>>(m: &'m Mutator, a: &[Word<'m>], default: E::Item) -> Outcome<'m> {
    let fill = a.get(1).map_or(Ok(default), |&fill| E::item(fill))?;
    build::<E>(m, a[0].length()?, |_| fill)
}

fn from_words<'m, E: Element<'m>>(m: &'m Mutator, words: &[Word<'m>]) -> Outcome<'m> {
    let items: Vec<_> = words.iter().map(|&word| E::item(word)).collect::<Result<_, _>>()?;
    build::<E>(m, items.len(), |index| items[index])
}

fn to_words<'m, E: Element<'m>>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m, Vec<Word<'m>>> {
    Ok(part::<E>(a[0], &a[1..])?.iter().map(|element| E::word(element.load(m))).collect())
}

fn get<'m, E: Element<'m>>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    let slice = E::slice(a[0])?;
    Ok(E::word(slice[a[1].index(slice.len())?].load(m)))
}

fn set<'m, E: Element<'m>>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    let slice = E::slice(a[0])?;
    slice[a[1].index(slice.len())?].store(m, E::item(a[2])?);
    Ok(value::unspecified())
}

fn fill<'m, E: Element<'m>>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    let item = E::item(a[1])?;
    part::<E>(a[0], &a[2..])?.iter().for_each(|element| element.store(m, item));
    Ok(value::unspecified())
}

fn copy<'m, E: Element<'m>>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    let source = part::<E>(a[0], &a[1..])?;
    build::<E>(m, source.len(), |index| source[index].load(m))
}

fn copy_into<'m, E: Element<'m>>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    let (target, source) = (part::<E>(a[0], &a[1..2])?, part::<E>(a[2], &a[3..])?);
    if target.len() < source.len() {
        return Err(Fault::new(format!("there is room for {} elements, not {}", target.len(), source.len()), None));
    }
    let (pairs, copy) = (target.iter().zip(source), |(to, from): (&E, &E)| to.store(m, from.load(m)));
    // The two may overlap.
    if target.as_ptr() < source.as_ptr() {
        pairs.for_each(copy)
    } else {
        pairs.rev().for_each(copy)
    }
    Ok(value::unspecified())
}

fn append<'m, E: Element<'m>>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    let slices: Vec<_> = a.iter().map(|&sequence| E::slice(sequence)).collect::<Result<_, _>>()?;
    let mut elements = slices.iter().copied().flatten();
    build::<E>(m, slices.iter().map(|slice| slice.len()).sum(), |_| elements.next().expect("counted").load(m))
}
