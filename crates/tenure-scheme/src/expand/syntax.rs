//! Source code as the expander sees it.

use std::rc::Rc;

use super::binding::Identifier;
use crate::datum::Atom;
use crate::source::Location;

#[derive(Clone)]
pub enum Syntax {
    Identifier(Identifier),
    Literal(Rc<Atom>),
    List(Rc<Sequence>),
    Vector(Rc<Sequence>),
    /// `#0#` inside the datum that it names.
    Reference(usize),
}

#[derive(Clone)]
pub struct Sequence {
    pub items: Vec<Syntax>,
    /// What follows the dot. It is a list only if that has a label.
    pub tail: Option<Syntax>,
    pub location: Location,
    pub label: Option<usize>,
    pub depth: usize,
    pub size: usize,
}

impl Syntax {
    /// The elements, if this is a proper list.
    pub fn as_list(&self) -> Option<&[Syntax]> {
        match self {
            Syntax::List(list) if list.tail.is_none() => Some(&list.items),
            _ => None,
        }
    }

    /// The elements and the dotted tail. Anything but a list is all tail.
    pub fn parts(&self) -> (&[Syntax], Option<&Syntax>) {
        match self {
            Syntax::List(list) => (&list.items, list.tail.as_ref()),
            _ => (&[], Some(self)),
        }
    }
}
