//! Making [`Syntax`] from text or from parts, and turning it back into data or into text for a message.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::state::{Expander, MAX_NESTING, Result};
use super::syntax::{Sequence, Syntax};
use crate::datum::{Atom, Datum, Item};
use crate::port::Input;
use crate::reader;
use crate::source::Location;

/// The most atoms and lists in one form. Macros share subforms, so without a limit a few steps could make 2^64.
const MAX_FORM_SIZE: usize = 10_000_000;

impl Expander {
    /// A list at the current location.
    pub(super) fn list(&self, mut items: Vec<Syntax>, tail: Option<Syntax>) -> Result<Syntax> {
        match tail {
            Some(tail) if items.is_empty() => Ok(tail),
            Some(Syntax::List(rest)) if rest.label.is_none() => {
                items.extend_from_slice(&rest.items);
                self.sequence(items, rest.tail.clone()).map(Syntax::List)
            }
            _ => self.sequence(items, tail).map(Syntax::List),
        }
    }

    pub(super) fn sequence(&self, items: Vec<Syntax>, tail: Option<Syntax>) -> Result<Rc<Sequence>> {
        let (mut depth, mut size) = (1, items.len());
        for item in items.iter().chain(&tail) {
            if let Syntax::List(inner) | Syntax::Vector(inner) = item {
                (depth, size) = (depth.max(inner.depth + 1), size.saturating_add(inner.size));
            }
        }
        if depth > MAX_NESTING {
            return self.too_deep();
        }
        if size > MAX_FORM_SIZE {
            return self.fail(format!("a form may have at most {MAX_FORM_SIZE} parts"));
        }
        Ok(Rc::new(Sequence { items, tail, location: self.location, label: None, depth, size }))
    }

    /// Reads a whole file, and gives each form with the line where it ends.
    pub(super) fn parse(&mut self, name: &str, text: &str, fold_case: bool) -> Result<Vec<(Syntax, Location)>> {
        let file = self.files.len() as u32;
        self.files.push(name.into());
        let mut input = Input::from_bytes(text.strip_prefix('\u{feff}').unwrap_or(text).into());
        input.fold_case = fold_case;
        let mut forms = Vec::new();
        loop {
            match reader::read(&mut input) {
                Ok(Some(datum)) => forms.push((self.import_datum(datum, file)?, Location { file, line: input.line })),
                Ok(None) => return Ok(forms),
                Err(error) => {
                    self.location = Location { file, line: error.line };
                    return self.fail(error.message);
                }
            }
        }
    }

    fn import_datum(&mut self, datum: Datum, file: u32) -> Result<Syntax> {
        let mut stack: Vec<Syntax> = Vec::new();
        let mut labels: HashMap<usize, Syntax> = HashMap::new();
        self.location.file = file;
        for item in datum {
            let syntax = match item {
                Item::Atom(Atom::Symbol(name)) => Syntax::Identifier(self.intern(&name)),
                Item::Atom(atom) => Syntax::Literal(Rc::new(atom)),
                Item::List { length, dotted, line } => {
                    self.location.line = line;
                    let tail = stack.pop_if(|_| dotted);
                    self.list(stack.split_off(stack.len() - length), tail)?
                }
                Item::Vector { length } => Syntax::Vector(self.sequence(stack.split_off(stack.len() - length), None)?),
                Item::Label(label) => {
                    let mut labelled = stack.pop().expect("a label follows its datum");
                    if let Syntax::List(sequence) | Syntax::Vector(sequence) = &mut labelled {
                        Rc::make_mut(sequence).label = Some(label);
                    }
                    labels.insert(label, labelled.clone());
                    labelled
                }
                Item::Reference(label) => labels.get(&label).cloned().unwrap_or(Syntax::Reference(label)),
            };
            stack.push(syntax);
        }
        Ok(stack.swap_remove(0))
    }

    /// What `quote` makes of a form.
    pub(super) fn to_datum(&self, syntax: &Syntax) -> Result<Datum> {
        let mut datum = Vec::new();
        self.flatten(syntax, &mut HashSet::new(), &mut datum)?;
        Ok(datum)
    }

    fn flatten(&self, syntax: &Syntax, labels: &mut HashSet<usize>, datum: &mut Datum) -> Result<()> {
        match syntax {
            Syntax::Identifier(identifier) => datum.push(Item::Atom(Atom::Symbol(self.name(*identifier).to_string()))),
            Syntax::Literal(atom) => datum.push(Item::Atom(Atom::clone(atom))),
            Syntax::Reference(label) if labels.contains(label) => datum.push(Item::Reference(*label)),
            Syntax::Reference(_) => return self.fail("only a literal may be circular"),
            Syntax::List(sequence) | Syntax::Vector(sequence) => {
                if let Some(label) = sequence.label.filter(|&label| !labels.insert(label)) {
                    datum.push(Item::Reference(label));
                    return Ok(());
                }
                sequence.items.iter().chain(&sequence.tail).try_for_each(|item| self.flatten(item, labels, datum))?;
                let length = sequence.items.len();
                datum.push(match syntax {
                    Syntax::List(_) => Item::List { length, dotted: sequence.tail.is_some(), line: 0 },
                    _ => Item::Vector { length },
                });
                datum.extend(sequence.label.map(Item::Label));
            }
        }
        Ok(())
    }

    pub(super) fn malformed<T>(&self, form: &Syntax) -> Result<T> {
        self.fail(format!("malformed form {}", self.describe(form, 3)))
    }

    /// A short rendering for a message.
    pub(super) fn describe(&self, syntax: &Syntax, depth: usize) -> String {
        match syntax {
            Syntax::Identifier(identifier) => self.name(*identifier).to_string(),
            Syntax::Literal(atom) => match &**atom {
                Atom::Number(number) => number.to_string(),
                Atom::String(text) => format!("{text:?}"),
                Atom::Char(character) => format!("#\\{character}"),
                Atom::Bool(value) => if *value { "#t" } else { "#f" }.into(),
                _ => "...".into(),
            },
            Syntax::List(sequence) | Syntax::Vector(sequence) if depth > 0 => {
                let mut parts: Vec<_> =
                    sequence.items.iter().take(8).map(|item| self.describe(item, depth - 1)).collect();
                parts.extend((sequence.items.len() > 8).then(|| "...".into()));
                parts.extend(sequence.tail.iter().map(|tail| format!(". {}", self.describe(tail, depth - 1))));
                format!("{}({})", if matches!(syntax, Syntax::Vector(_)) { "#" } else { "" }, parts.join(" "))
            }
            _ => "...".into(),
        }
    }
}
