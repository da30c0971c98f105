//! Numbers outside the heap: their order and their written form.

use std::cmp::Ordering;
use std::fmt;

#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    Exact(i64),
    Inexact(f64),
}

use Number::{Exact, Inexact};

pub const OVERFLOW: &str = "integer overflow: exact integers are limited to 64 bits";
const NO_RATIONALS: &str = "exact numbers are limited to 64-bit integers";

impl Number {
    #[inline]
    pub fn float(self) -> f64 {
        match self {
            Exact(value) => value as f64,
            Inexact(value) => value,
        }
    }

    pub fn is_integer(self) -> bool {
        self.float().fract() == 0.0
    }

    pub fn to_exact(self) -> Result<i64, &'static str> {
        match self {
            Exact(value) => Ok(value),
            Inexact(value) if self.is_integer() => i64::try_from(value as i128).map_err(|_| OVERFLOW),
            Inexact(_) => Err(NO_RATIONALS),
        }
    }

    /// Compares without rounding, so that the order is transitive.
    #[inline]
    pub fn compare(self, other: Number) -> Option<Ordering> {
        match (self, other) {
            (Exact(a), Exact(b)) => Some(a.cmp(&b)),
            (Inexact(a), Inexact(b)) => a.partial_cmp(&b),
            (Exact(a), Inexact(b)) => Some((a as f64).partial_cmp(&b)?.then_with(|| i128::from(a).cmp(&(b as i128)))),
            (Inexact(_), Exact(_)) => other.compare(self).map(Ordering::reverse),
        }
    }

    /// `Ok(None)` if the text is no number, and an error if it is one that has no representation here.
    pub fn parse(mut text: &str, mut radix: u32) -> Result<Option<Number>, &'static str> {
        let (mut exact, mut has_radix) = (None, false);
        while let [b'#', letter, ..] = text.as_bytes() {
            match letter.to_ascii_lowercase() {
                letter @ (b'e' | b'i') if exact.is_none() => exact = Some(letter == b'e'),
                b'b' if !has_radix => (radix, has_radix) = (2, true),
                b'o' if !has_radix => (radix, has_radix) = (8, true),
                b'd' if !has_radix => (radix, has_radix) = (10, true),
                b'x' if !has_radix => (radix, has_radix) = (16, true),
                _ => return Ok(None),
            }
            text = &text[2..];
        }
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let is_digits = |text: &str| !text.is_empty() && text.chars().all(|digit| digit.is_digit(radix));
        let integer = |text| i64::from_str_radix(text, radix).map_err(|_| OVERFLOW);
        let is_signed = unsigned.len() < text.len();
        let number = if is_digits(unsigned) && (exact != Some(false) || radix != 10) {
            Exact(integer(text)?)
        } else if let Some((above, below)) = unsigned.split_once('/') {
            if !is_digits(above) || !is_digits(below) || integer(below)? == 0 {
                return Ok(None);
            }
            let (above, below) = (integer(&text[..text.len() - below.len() - 1])?, integer(below)?);
            if above % below == 0 { Exact(above / below) } else { Inexact(above as f64 / below as f64) }
        } else if is_signed && unsigned.eq_ignore_ascii_case("inf.0") {
            Inexact(if text.starts_with('-') { f64::NEG_INFINITY } else { f64::INFINITY })
        } else if is_signed && unsigned.eq_ignore_ascii_case("nan.0") {
            Inexact(f64::NAN)
        } else if radix == 10 && unsigned.starts_with(|first: char| first == '.' || first.is_ascii_digit()) {
            let Ok(value) = text.parse() else { return Ok(None) };
            Inexact(value)
        } else {
            return Ok(None);
        };
        Ok(Some(match exact {
            Some(true) => Exact(number.to_exact()?),
            Some(false) => Inexact(number.float()),
            None => number,
        }))
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Exact(value) => write!(out, "{value}"),
            Inexact(value) if value.is_nan() => out.write_str("+nan.0"),
            Inexact(value) if value.is_infinite() => out.write_str(if value > 0.0 { "+inf.0" } else { "-inf.0" }),
            Inexact(value) => write!(out, "{value:?}"),
        }
    }
}
