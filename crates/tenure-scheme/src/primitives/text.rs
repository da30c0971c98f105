//! Characters, symbols, and strings as text.

use std::cmp::Ordering;

use tenure::Cell;

use super::define::{MANY, chain, contextual, leaf, predicate};
use crate::value::fault::Fault;
use crate::value::primitive::{Outcome, Primitive};
use crate::value::{self, Expect, Value, Word, boolean};

/// The zero of each run of ten decimal digits in Unicode 14.
const ZEROS: [u32; 66] = [
    0x30, 0x660, 0x6f0, 0x7c0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66, 0xce6, 0xd66, 0xde6, 0xe50, 0xed0,
    0xf20, 0x1040, 0x1090, 0x17e0, 0x1810, 0x1946, 0x19d0, 0x1a80, 0x1a90, 0x1b50, 0x1bb0, 0x1c40, 0x1c50, 0xa620,
    0xa8d0, 0xa900, 0xa9d0, 0xa9f0, 0xaa50, 0xabf0, 0xff10, 0x104a0, 0x10d30, 0x11066, 0x110f0, 0x11136, 0x111d0,
    0x112f0, 0x11450, 0x114d0, 0x11650, 0x116c0, 0x11730, 0x118e0, 0x11950, 0x11c50, 0x11d50, 0x11da0, 0x16a60,
    0x16ac0, 0x16b50, 0x1d7ce, 0x1d7d8, 0x1d7e2, 0x1d7ec, 0x1d7f6, 0x1e140, 0x1e2f0, 0x1e950, 0x1fbf0,
];

pub static TABLE: &[Primitive] = &[
    predicate!("symbol?", Value::Symbol(_)),
    predicate!("char?", Value::Char(_)),
    leaf("symbol=?", 2..=MANY, |_, a| chain(a, |word| word.symbol().map(|_| word), |a, b| a.is(*b))),
    leaf("symbol->string", 1..=1, |m, a| Ok(value::string(m, &a[0].symbol()?)?)),
    contextual("string->symbol", 1..=1, |m, context, a| {
        Ok(Value::Symbol(context.process.symbols.intern(m, &a[0].text()?)?).word())
    }),
    leaf("char->integer", 1..=1, |_, a| Ok(value::small(a[0].character()? as usize))),
    leaf("integer->char", 1..=1, |_, a| match u32::try_from(a[0].exact()?).ok().and_then(char::from_u32) {
        Some(character) => Ok(Value::Char(character).word()),
        None => Err(Fault::expected("a Unicode scalar value", a[0])),
    }),
    leaf("char-alphabetic?", 1..=1, |_, a| Ok(boolean(a[0].character()?.is_alphabetic()))),
    leaf("char-numeric?", 1..=1, |_, a| Ok(boolean(digit(a[0].character()?).is_some()))),
    leaf("char-whitespace?", 1..=1, |_, a| Ok(boolean(a[0].character()?.is_whitespace()))),
    leaf("char-upper-case?", 1..=1, |_, a| Ok(boolean(a[0].character()?.is_uppercase()))),
    leaf("char-lower-case?", 1..=1, |_, a| Ok(boolean(a[0].character()?.is_lowercase()))),
    leaf("digit-value", 1..=1, |_, a| Ok(digit(a[0].character()?).map_or(boolean(false), value::small))),
    leaf("char-upcase", 1..=1, |_, a| Ok(Value::Char(simple(a[0].character()?, char::to_uppercase)).word())),
    leaf("char-downcase", 1..=1, |_, a| Ok(Value::Char(simple(a[0].character()?, char::to_lowercase)).word())),
    leaf("char-foldcase", 1..=1, |_, a| Ok(Value::Char(folded_character(a[0])?).word())),
    leaf("string-upcase", 1..=1, |m, a| Ok(value::string(m, &a[0].text()?.to_uppercase())?)),
    leaf("string-downcase", 1..=1, |m, a| Ok(value::string(m, &a[0].text()?.to_lowercase())?)),
    leaf("string-foldcase", 1..=1, |m, a| Ok(value::string(m, &folded_text(a[0])?)?)),
];

macro_rules! orders {
    ($prefix:literal, $convert:expr, $compare:expr) => {
        orders!($prefix, $convert, $compare, "=?" is_eq, "<?" is_lt, ">?" is_gt, "<=?" is_le, ">=?" is_ge)
    };
    ($prefix:literal, $convert:expr, $compare:expr, $($suffix:literal $test:ident),+) => {
        [$(leaf(concat!($prefix, $suffix), 1..=MANY, |_, a| chain(a, $convert, |a, b| $compare(a, b).$test()))),+]
    };
}

pub static ORDERS: [[Primitive; 5]; 4] = [
    orders!("char", Expect::character, Ord::cmp),
    orders!("char-ci", folded_character, Ord::cmp),
    orders!("string", Expect::string, compare_strings),
    orders!("string-ci", folded_text, Ord::cmp),
];

fn compare_strings(a: &[Cell<char>], b: &[Cell<char>]) -> Ordering {
    a.iter().map(Cell::get).cmp(b.iter().map(Cell::get))
}

fn digit(character: char) -> Option<usize> {
    let zero = ZEROS[ZEROS.partition_point(|&zero| zero <= character.into()).checked_sub(1)?];
    Some((u32::from(character) - zero) as usize).filter(|&digit| digit < 10)
}

/// A case mapping where it gives one character, and otherwise no change.
fn simple<I: ExactSizeIterator<Item = char>>(character: char, map: fn(char) -> I) -> char {
    Some(map(character)).filter(|mapped| mapped.len() == 1).and_then(|mut mapped| mapped.next()).unwrap_or(character)
}

// Folding goes up and then down, which merges such pairs as the two small sigmas.

fn folded_character(word: Word<'_>) -> Outcome<'_, char> {
    Ok(simple(simple(word.character()?, char::to_uppercase), char::to_lowercase))
}

fn folded_text(word: Word<'_>) -> Outcome<'_, String> {
    Ok(word
        .string()?
        .iter()
        .flat_map(|character| character.get().to_uppercase())
        .flat_map(char::to_lowercase)
        .collect())
}
