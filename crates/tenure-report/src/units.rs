//! Figures as the page writes them: about three digits and a unit.

/// A number with three significant digits, or all of its whole ones.
fn digits(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().position(|least| value >= *least).unwrap_or(3);
    if value == 0.0 { "0".into() } else { format!("{value:.decimals$}") }
}

pub fn bytes(bytes: f64) -> String {
    let (unit, size) = byte_unit(bytes);
    format!("{} {unit}", digits(bytes / size))
}

/// As `bytes`, for a figure that is exact when it is small.
pub fn whole_bytes(count: u64) -> String {
    if count < 1024 { format!("{count} B") } else { bytes(count as f64) }
}

/// With commas between the thousands.
pub fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

/// A Rust type's name without its modules and lifetimes.
pub fn short_type(name: &str) -> String {
    let name = name.replace("<'_>", "").replace("'_, ", "");
    let mut short = String::new();
    for piece in name.split_inclusive("::") {
        let before_word = piece.trim_end_matches("::").trim_end_matches(|it: char| it.is_alphanumeric() || it == '_');
        let is_module = piece.ends_with("::") && piece[before_word.len()..].starts_with(char::is_lowercase);
        short.push_str(if is_module { before_word } else { piece });
    }
    short
}

/// The largest unit that is no more than `bytes`, and its size.
pub fn byte_unit(bytes: f64) -> (&'static str, f64) {
    let units = [("TiB", 40), ("GiB", 30), ("MiB", 20)].map(|(unit, shift)| (unit, 2f64.powi(shift)));
    units.into_iter().find(|(_, size)| bytes >= *size).unwrap_or(("KiB", 1024.0))
}

pub fn millis(millis: f64) -> String {
    match millis {
        ..1e3 => format!("{} ms", digits(millis)),
        ..6e5 => format!("{} s", digits(millis / 1e3)),
        ..72e5 => format!("{} min", digits(millis / 6e4)),
        _ => format!("{} h", digits(millis / 36e5)),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// `part` as a share of `whole`, from 0 to 1.
pub fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole).clamp(0.0, 1.0) } else { 0.0 }
}

/// A count and its noun, as in `1 pause` and `2 pauses`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_digits_and_a_fitting_unit() {
        assert_eq!(
            [0.0, 0.0123, 43.83, 1234.0, 9e5, 9e6].map(millis),
            ["0 ms", "0.012 ms", "43.8 ms", "1.23 s", "15.0 min", "2.50 h"]
        );
        assert_eq!([512.0, 1572864.0, 3e11].map(bytes), ["0.500 KiB", "1.50 MiB", "279 GiB"]);
        assert_eq!([7, 1_002_003].map(grouped), ["7", "1,002,003"]);
    }

    #[test]
    fn a_short_type_keeps_its_arguments_and_its_variant() {
        assert_eq!(short_type("a::b_c::Tree<'_, [d::Leaf<'_>], u8>::Node"), "Tree<[Leaf], u8>::Node");
    }
}
