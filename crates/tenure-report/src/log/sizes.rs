//! Numbers, durations and sizes as the JDK prints them.

use crate::Change;

/// Digits, and perhaps a fraction after the locale's point or comma.
pub fn decimal(text: &str) -> Option<f64> {
    // The bound on the length keeps every sum and product finite.
    if text.len() > 24 || !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.' || byte == b',') {
        return None;
    }
    if text.contains(',') { text.replace(',', ".").parse().ok() } else { text.parse().ok() }
}

pub fn millis(text: &str) -> Option<f64> {
    decimal(text.strip_suffix("ms")?)
}

/// `512K`, in bytes.
pub fn size(text: &str) -> Option<f64> {
    let mut units = [('B', 0), ('K', 10), ('M', 20), ('G', 30)].into_iter();
    units.find_map(|(unit, shift)| Some(decimal(text.strip_suffix(unit)?)? * f64::from(1 << shift)))
}

/// The two amounts of `A->B`, where either may have a capacity or a percentage in brackets after it.
pub fn change(text: &str, amount: fn(&str) -> Option<f64>) -> Option<Change> {
    let (before, after) = text.split_once("->")?;
    let amount = |text: &str| amount(text.split(['(', ' ']).next()?);
    Some(Change { before: amount(before)?, after: amount(after)? })
}

/// `16M->3M(96M)`: the heap's use, and its size.
pub fn heap_change(text: &str) -> Option<(Change, f64)> {
    Some((change(text, size)?, size(text.strip_suffix(')')?.rsplit_once('(')?.1)?))
}
