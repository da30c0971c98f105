//! Values to text. It keeps its own stack, so any nesting is fine.
//!
//! Nothing moves while `&Mutator` is borrowed, so a word's bits serve as the object's identity throughout.

use std::collections::HashMap;
use std::fmt::{self, Write};

use tenure::{Cell, Gc, Mutator};

use crate::number::Number;
use crate::reader::{CHARACTER_NAMES, ESCAPES, is_delimiter};
use crate::value::{Slot, Value, Word};

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Display,
    /// Labels cycles.
    Write,
    /// Labels everything that occurs twice.
    WriteShared,
}

enum Work<'m> {
    Value(Word<'m>),
    /// What follows an element of a list.
    Rest(Word<'m>),
    /// What follows an element of a vector.
    Elements(&'m [Slot<'m>]),
    Close,
}

/// The text of `word`, cut short with `...` once it is longer than `limit` bytes.
pub fn print<'m>(m: &'m Mutator, word: Word<'m>, style: Style, limit: usize) -> String {
    let mut out = String::new();
    print_to(m, &mut out, word, style, limit).expect("a `String` takes any text");
    if out.len() > limit {
        out.truncate(out.floor_char_boundary(limit));
        out.push_str("...");
    }
    out
}

fn print_to<'m>(m: &'m Mutator, out: &mut String, word: Word<'m>, style: Style, limit: usize) -> fmt::Result {
    if !matches!(word.unpack(), Value::Pair(_) | Value::Vector(_)) {
        return print_atom(out, word.unpack(), style);
    }
    let (mut labels, mut label_count) = (find_labels(m, word, style), 0);
    let mut work = vec![Work::Value(word)];
    while let Some(next) = work.pop().filter(|_| out.len() <= limit) {
        match next {
            Work::Value(word) => {
                match labels.get_mut(&word.to_bits()) {
                    Some(Some(label)) => {
                        write!(out, "#{label}#")?;
                        continue;
                    }
                    Some(label) => {
                        write!(out, "#{}=", label.insert(label_count))?;
                        label_count += 1;
                    }
                    None => {}
                }
                match word.unpack() {
                    Value::Pair(pair) => {
                        out.push('(');
                        work.extend([Work::Rest(pair.cdr.get(m)), Work::Value(pair.car.get(m))]);
                    }
                    Value::Vector(vector) if !vector.is_empty() => {
                        out.push_str("#(");
                        work.extend([Work::Elements(&Gc::as_ref(vector)[1..]), Work::Value(vector[0].get(m))]);
                    }
                    atom => print_atom(out, atom, style)?,
                }
            }
            Work::Rest(rest) => match rest.unpack() {
                Value::Nil => out.push(')'),
                Value::Pair(pair) if !labels.contains_key(&rest.to_bits()) => {
                    out.push(' ');
                    work.extend([Work::Rest(pair.cdr.get(m)), Work::Value(pair.car.get(m))]);
                }
                _ => {
                    out.push_str(" . ");
                    work.extend([Work::Close, Work::Value(rest)]);
                }
            },
            Work::Elements([first, rest @ ..]) => {
                out.push(' ');
                work.extend([Work::Elements(rest), Work::Value(first.get(m))]);
            }
            Work::Elements([]) | Work::Close => out.push(')'),
        }
    }
    Ok(())
}

/// The pairs and vectors that need a label, found by a depth-first search.
fn find_labels<'m>(m: &'m Mutator, word: Word<'m>, style: Style) -> HashMap<u64, Option<usize>> {
    let (mut labels, mut is_on_path) = (HashMap::new(), HashMap::new());
    let mut work = vec![(word, true)];
    while let Some((word, entering)) = work.pop() {
        let value = word.unpack();
        if !matches!(value, Value::Pair(_) | Value::Vector(_)) {
            continue;
        }
        if entering && let Some(&on_path) = is_on_path.get(&word.to_bits()) {
            if on_path || style == Style::WriteShared {
                labels.insert(word.to_bits(), None);
            }
            continue;
        }
        is_on_path.insert(word.to_bits(), entering);
        match value {
            Value::Pair(pair) if entering => {
                work.extend([(word, false), (pair.cdr.get(m), true), (pair.car.get(m), true)])
            }
            Value::Vector(vector) if entering => {
                work.push((word, false));
                work.extend(vector.iter().rev().map(|slot| (slot.get(m), true)));
            }
            _ => {}
        }
    }
    labels
}

fn print_atom(out: &mut String, value: Value<'_>, style: Style) -> fmt::Result {
    let plain = style == Style::Display;
    match value {
        Value::Float(value) => write!(out, "{}", Number::Inexact(value)),
        Value::Int(value) => write!(out, "{}", value.get()),
        Value::WideInt(value) => write!(out, "{}", *value),
        Value::Bool(value) => out.write_str(if value { "#t" } else { "#f" }),
        Value::Char(character) if plain => out.write_char(character),
        Value::Char(character) => match CHARACTER_NAMES.iter().find(|&&(_, named)| named == character) {
            Some((name, _)) => write!(out, "#\\{name}"),
            None if character.is_control() || character.is_whitespace() => write!(out, "#\\x{:x}", character as u32),
            None => write!(out, "#\\{character}"),
        },
        Value::String(string) if plain => string.iter().try_for_each(|character| out.write_char(character.get())),
        Value::String(string) => print_quoted(out, '"', string.iter().map(Cell::get)),
        Value::Symbol(name) if plain || !needs_bars(&name) => out.write_str(&name),
        Value::Symbol(name) => print_quoted(out, '|', name.chars()),
        Value::Bytevector(bytes) => {
            out.push_str("#u8(");
            for (index, byte) in bytes.iter().enumerate() {
                write!(out, "{}{}", if index == 0 { "" } else { " " }, byte.get())?;
            }
            out.write_char(')')
        }
        Value::Nil => out.write_str("()"),
        Value::Vector(_) => out.write_str("#()"),
        Value::Record(record) => write!(out, "#<{}>", record.head.name.trim_matches(['<', '>'])),
        Value::RecordType(kind) => write!(out, "#<record-type {}>", kind.name.trim_matches(['<', '>'])),
        Value::Closure(closure) => write!(out, "#<procedure {}>", &*closure.head.head.name),
        Value::Primitive(primitive) => write!(out, "#<procedure {}>", primitive.name),
        Value::CaseLambda(_) => out.write_str("#<procedure>"),
        Value::Continuation(_) => out.write_str("#<continuation>"),
        Value::Values(values) => write!(out, "#<{} values>", values.len()),
        Value::Port(_) => out.write_str("#<port>"),
        Value::Eof => out.write_str("#<eof>"),
        Value::Unspecified => out.write_str("#<unspecified>"),
        Value::Undefined
        | Value::Pair(_)
        | Value::Box(_)
        | Value::Ephemeron(_)
        | Value::Monitor(_)
        | Value::Task(_) => out.write_str("#<internal>"),
    }
}

fn needs_bars(name: &str) -> bool {
    matches!(name, "" | ".")
        || name.starts_with('#')
        || name.chars().any(|character| is_delimiter(character) || character.is_control())
        || name.contains(['\'', '`', ',', '\\', '[', ']', '{', '}'])
        || Number::parse(name, 10) != Ok(None)
}

fn print_quoted(out: &mut String, quote: char, text: impl Iterator<Item = char>) -> fmt::Result {
    out.push(quote);
    for character in text {
        match ESCAPES.iter().find(|&&(_, meaning)| meaning == character) {
            Some((letter, _)) => write!(out, "\\{letter}")?,
            None if character == quote || character == '\\' => write!(out, "\\{character}")?,
            None if character.is_control() => write!(out, "\\x{:x};", character as u32)?,
            None => out.push(character),
        }
    }
    out.write_char(quote)
}
