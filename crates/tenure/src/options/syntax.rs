//! The pieces that flags are written in: numbers with units, and quoted text.

use std::fmt;
use std::num::IntErrorKind;

const UNITS: [(char, u32); 4] = [('t', 40), ('g', 30), ('m', 20), ('k', 10)];

/// Reads a decimal or `0x` number with an optional unit of either case, as HotSpot does for every integer flag.
///
/// With 32 bits it saturates, so that flags which work on a large machine are not refused on a small one.
pub(super) fn parse_number(text: &str) -> Result<usize, String> {
    let lower = text.to_ascii_lowercase();
    let with_unit = UNITS.iter().find_map(|&(unit, shift)| Some((lower.strip_suffix(unit)?, shift)));
    let (digits, shift) = with_unit.unwrap_or((&lower, 0));
    let number = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |digits| u64::from_str_radix(digits, 16));
    let too_large = || format!("`{text}` does not fit in 64 bits");
    match number {
        Ok(number) => number
            .checked_mul(1 << shift)
            .map(|number| usize::try_from(number).unwrap_or(usize::MAX))
            .ok_or_else(too_large),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => Err(too_large()),
        Err(_) => Err(format!("expected a whole number with an optional k, m, g or t, such as 512m, not `{text}`")),
    }
}

/// Displays a number as a flag would spell it, in the largest unit that divides it.
pub(super) struct WithUnit(pub usize);

impl fmt::Display for WithUnit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, shift)| self.0 != 0 && self.0.trailing_zeros() >= *shift) {
            Some((unit, shift)) => write!(formatter, "{}{unit}", self.0 >> shift),
            None => write!(formatter, "{}", self.0),
        }
    }
}

/// Splits `text` at each place outside double quotes where `separates` accepts the rest. The quotes are dropped.
pub(super) fn split_unquoted(text: &str, separates: impl Fn(&str) -> bool) -> Result<Vec<String>, String> {
    let (mut pieces, mut piece, mut quoted) = (Vec::new(), String::new(), false);
    for (index, character) in text.char_indices() {
        match character {
            '"' => quoted = !quoted,
            _ if !quoted && separates(&text[index..]) => pieces.push(std::mem::take(&mut piece)),
            _ => piece.push(character),
        }
    }
    pieces.push(piece);
    if quoted { Err("a quotation mark is not closed".to_owned()) } else { Ok(pieces) }
}
