//! Arithmetic on 64-bit exact integers and floats.

use std::cmp::Ordering;

use tenure::Mutator;

use super::define::{MANY, chain, leaf, predicate};
use crate::number::Number::{self, Exact, Inexact};
use crate::number::OVERFLOW;
use crate::value::fault::Fault;
use crate::value::primitive::{Outcome, Primitive};
use crate::value::{self, Expect, Value, Word, boolean, number};

pub static TABLE: &[Primitive] = &[
    predicate!("number?", Value::Int(_) | Value::WideInt(_) | Value::Float(_)),
    predicate!("complex?", Value::Int(_) | Value::WideInt(_) | Value::Float(_)),
    predicate!("real?", Value::Int(_) | Value::WideInt(_) | Value::Float(_)),
    predicate!("exact-integer?", Value::Int(_) | Value::WideInt(_)),
    leaf("rational?", 1..=1, |_, a| Ok(boolean(a[0].number().is_ok_and(|n| n.float().is_finite())))),
    leaf("integer?", 1..=1, |_, a| Ok(boolean(a[0].number().is_ok_and(Number::is_integer)))),
    leaf("exact?", 1..=1, |_, a| Ok(boolean(matches!(a[0].number()?, Exact(_))))),
    leaf("inexact?", 1..=1, |_, a| Ok(boolean(matches!(a[0].number()?, Inexact(_))))),
    leaf("finite?", 1..=1, |_, a| Ok(boolean(a[0].number()?.float().is_finite()))),
    leaf("infinite?", 1..=1, |_, a| Ok(boolean(a[0].number()?.float().is_infinite()))),
    leaf("nan?", 1..=1, |_, a| Ok(boolean(a[0].number()?.float().is_nan()))),
    leaf("zero?", 1..=1, |_, a| Ok(boolean(a[0].number()?.float() == 0.0))),
    leaf("positive?", 1..=1, |_, a| Ok(boolean(a[0].number()?.float() > 0.0))),
    leaf("negative?", 1..=1, |_, a| Ok(boolean(a[0].number()?.float() < 0.0))),
    leaf("odd?", 1..=1, |_, a| Ok(boolean(is_odd(a[0])?))),
    leaf("even?", 1..=1, |_, a| Ok(boolean(!is_odd(a[0])?))),
    leaf("=", 1..=MANY, |_, a| ordered(a, Ordering::is_eq)),
    leaf("<", 1..=MANY, |_, a| ordered(a, Ordering::is_lt)),
    leaf(">", 1..=MANY, |_, a| ordered(a, Ordering::is_gt)),
    leaf("<=", 1..=MANY, |_, a| ordered(a, Ordering::is_le)),
    leaf(">=", 1..=MANY, |_, a| ordered(a, Ordering::is_ge)),
    leaf("+", 0..=MANY, add),
    leaf("-", 1..=MANY, subtract),
    leaf("*", 0..=MANY, multiply),
    leaf("/", 1..=MANY, divide),
    leaf("max", 1..=MANY, |m, a| {
        fold(m, a[0].number()?, &a[1..], |a, b| Some(a.max(b)), |a, b| if a > b || a.is_nan() { a } else { b })
    }),
    leaf("min", 1..=MANY, |m, a| {
        fold(m, a[0].number()?, &a[1..], |a, b| Some(a.min(b)), |a, b| if a < b || a.is_nan() { a } else { b })
    }),
    leaf("abs", 1..=1, |m, a| unary(m, a[0], i64::checked_abs, f64::abs)),
    leaf("square", 1..=1, |m, a| multiply(m, &[a[0], a[0]])),
    leaf("quotient", 2..=2, quotient),
    leaf("truncate-quotient", 2..=2, quotient),
    leaf("remainder", 2..=2, remainder),
    leaf("truncate-remainder", 2..=2, remainder),
    leaf("modulo", 2..=2, modulo),
    leaf("floor-remainder", 2..=2, modulo),
    leaf("floor-quotient", 2..=2, |m, a| {
        let exact = |a: i64, b| Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)));
        division(m, a, exact, |a, b| (a / b).floor())
    }),
    leaf("floor", 1..=1, |m, a| unary(m, a[0], Some, f64::floor)),
    leaf("ceiling", 1..=1, |m, a| unary(m, a[0], Some, f64::ceil)),
    leaf("truncate", 1..=1, |m, a| unary(m, a[0], Some, f64::trunc)),
    leaf("round", 1..=1, |m, a| unary(m, a[0], Some, f64::round_ties_even)),
    leaf("exact", 1..=1, exact),
    leaf("inexact->exact", 1..=1, exact),
    leaf("inexact", 1..=1, |_, a| float(a[0], |x| x)),
    leaf("exact->inexact", 1..=1, |_, a| float(a[0], |x| x)),
    leaf("exp", 1..=1, |_, a| float(a[0], f64::exp)),
    leaf("sin", 1..=1, |_, a| float(a[0], f64::sin)),
    leaf("cos", 1..=1, |_, a| float(a[0], f64::cos)),
    leaf("tan", 1..=1, |_, a| float(a[0], f64::tan)),
    leaf("asin", 1..=1, |_, a| float(a[0], f64::asin)),
    leaf("acos", 1..=1, |_, a| float(a[0], f64::acos)),
    leaf("atan", 1..=2, |_, a| match a.get(1) {
        Some(x) => x.number().and_then(|x| float(a[0], |y| y.atan2(x.float()))),
        None => float(a[0], f64::atan),
    }),
    leaf("log", 1..=2, |_, a| match a.get(1).map(|base| base.number()).transpose()?.map(Number::float) {
        None => float(a[0], f64::ln),
        Some(2.0) => float(a[0], f64::log2),
        Some(10.0) => float(a[0], f64::log10),
        Some(base) => float(a[0], |x| x.log(base)),
    }),
    leaf("sqrt", 1..=1, |m, a| match a[0].number()? {
        Exact(n @ 0..) if n.isqrt().pow(2) == n => Ok(value::integer(m, n.isqrt())?),
        _ => float(a[0], f64::sqrt),
    }),
    leaf("exact-integer-sqrt", 1..=1, |m, a| {
        let n = a[0].length().and_then(|_| a[0].exact())?;
        Ok(value::values(m, &[value::integer(m, n.isqrt())?, value::integer(m, n - n.isqrt().pow(2))?])?)
    }),
    leaf("expt", 2..=2, |m, a| match (a[0].number()?, a[1].number()?) {
        (Exact(0), Exact(..0)) => Err(Fault::new("division by zero", None)),
        (Exact(base @ -1..=1), Exact(power @ (..0 | 1..))) => {
            Ok(value::integer(m, if power % 2 == 0 { base * base } else { base })?)
        }
        (Exact(base), Exact(power @ 0..)) => Ok(value::integer(
            m,
            u32::try_from(power).ok().and_then(|power| base.checked_pow(power)).ok_or_else(overflow)?,
        )?),
        (_, power) => float(a[0], |base| base.powf(power.float())),
    }),
    leaf("number->string", 1..=2, |m, a| {
        let text = match (a[0].number()?, radix(a)?) {
            (number, 10) => number.to_string(),
            (Exact(n), radix) => in_radix(n, radix),
            _ => return Err(Fault::new("an inexact number is written only in radix 10", None)),
        };
        Ok(value::string(m, &text)?)
    }),
    leaf("string->number", 1..=2, |m, a| match Number::parse(&a[0].text()?, radix(a)?) {
        Ok(Some(parsed)) => Ok(number(m, parsed)?),
        Ok(None) => Ok(boolean(false)),
        Err(reason) => Err(Fault::new(format!("{reason}:"), a[0])),
    }),
];

#[cold]
fn overflow<'m>() -> Fault<'m> {
    Fault::new(OVERFLOW, None)
}

#[inline(always)]
fn fold<'m>(
    m: &'m Mutator,
    first: Number,
    rest: &[Word<'m>],
    exact: impl Fn(i64, i64) -> Option<i64>,
    inexact: impl Fn(f64, f64) -> f64,
) -> Outcome<'m> {
    let step = |total, next: &Word<'m>| match (total, next.number()?) {
        (Exact(a), Exact(b)) => exact(a, b).map(Exact).ok_or_else(overflow),
        (a, b) => Ok(Inexact(inexact(a.float(), b.float()))),
    };
    Ok(number(m, rest.iter().try_fold(first, step)?)?)
}

#[inline(never)]
pub fn add<'m>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    let Some((first, rest)) = a.split_first() else { return Ok(value::small(0)) };
    fold(m, first.number()?, rest, i64::checked_add, |a, b| a + b)
}

#[inline(never)]
pub fn multiply<'m>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    fold(m, Exact(1), a, i64::checked_mul, |a, b| a * b)
}

#[inline(never)]
pub fn subtract<'m>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    match a {
        [only] => unary(m, *only, i64::checked_neg, |x| -x),
        _ => fold(m, a[0].number()?, &a[1..], i64::checked_sub, |a, b| a - b),
    }
}

#[inline(never)]
pub fn divide<'m>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    let (first, rest) = if a.len() == 1 { (Exact(1), a) } else { (a[0].number()?, &a[1..]) };
    let step = |total, next: &Word<'m>| match (total, next.number()?) {
        (Exact(_), Exact(0)) => Err(Fault::new("division by zero", None)),
        (Exact(a), Exact(b)) if a.wrapping_rem(b) == 0 => a.checked_div(b).map(Exact).ok_or_else(overflow),
        (a, b) => Ok(Inexact(a.float() / b.float())),
    };
    Ok(number(m, rest.iter().try_fold(first, step)?)?)
}

#[inline(always)]
fn whole(word: Word<'_>) -> Outcome<'_, Number> {
    match word.number() {
        Ok(number @ Exact(_)) => Ok(number),
        Ok(number) if number.is_integer() => Ok(number),
        _ => Err(Fault::expected("an integer", word)),
    }
}

#[inline(always)]
fn division<'m>(
    m: &'m Mutator,
    a: &[Word<'m>],
    exact: impl Fn(i64, i64) -> Option<i64>,
    inexact: impl Fn(f64, f64) -> f64,
) -> Outcome<'m> {
    match (whole(a[0])?, whole(a[1])?) {
        (_, Exact(0) | Inexact(0.0)) => Err(Fault::new("division by zero", None)),
        (Exact(a), Exact(b)) => Ok(value::integer(m, exact(a, b).ok_or_else(overflow)?)?),
        (a, b) => Ok(Value::Float(inexact(a.float(), b.float())).word()),
    }
}

fn quotient<'m>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    division(m, a, i64::checked_div, |a, b| (a / b).trunc())
}

fn remainder<'m>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    division(m, a, |a, b| Some(a.wrapping_rem(b)), |a, b| a % b)
}

fn modulo<'m>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    let exact = |a: i64, b| {
        Some(a.wrapping_rem(b)).map(|rest| if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
    };
    division(m, a, exact, |a, b| if a % b != 0.0 && (a < 0.0) != (b < 0.0) { a % b + b } else { a % b })
}

fn is_odd(word: Word<'_>) -> Outcome<'_, bool> {
    Ok(match whole(word)? {
        Exact(n) => n % 2 != 0,
        Inexact(n) => n % 2.0 != 0.0,
    })
}

fn ordered<'m>(a: &[Word<'m>], holds: impl Fn(Ordering) -> bool) -> Outcome<'m> {
    chain(a, Expect::number, |a, b| a.compare(*b).is_some_and(&holds))
}

#[inline(always)]
fn unary<'m>(
    m: &'m Mutator,
    word: Word<'m>,
    exact: impl Fn(i64) -> Option<i64>,
    inexact: impl Fn(f64) -> f64,
) -> Outcome<'m> {
    match word.number()? {
        Exact(n) => Ok(value::integer(m, exact(n).ok_or_else(overflow)?)?),
        Inexact(x) => Ok(Value::Float(inexact(x)).word()),
    }
}

#[inline(always)]
fn float(word: Word<'_>, function: impl Fn(f64) -> f64) -> Outcome<'_> {
    Ok(Value::Float(function(word.number()?.float())).word())
}

fn exact<'m>(m: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m> {
    Ok(value::integer(m, a[0].number()?.to_exact().map_err(|reason| Fault::new(format!("{reason}:"), a[0]))?)?)
}

fn radix<'m>(a: &[Word<'m>]) -> Outcome<'m, u32> {
    match a.get(1).map_or(Ok(10), |radix| radix.exact())? {
        radix @ 2..=36 => Ok(radix as u32),
        _ => Err(Fault::expected("a radix from 2 to 36", a[1])),
    }
}

fn in_radix(n: i64, radix: u32) -> String {
    let shifted =
        std::iter::successors(Some(n.unsigned_abs()), |rest| Some(rest / u64::from(radix)).filter(|&rest| rest > 0));
    let digits = shifted.filter_map(|rest| char::from_digit((rest % u64::from(radix)) as u32, radix));
    digits.chain((n < 0).then_some('-')).collect::<Vec<_>>().into_iter().rev().collect()
}
