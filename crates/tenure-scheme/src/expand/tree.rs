//! A program after expansion: no macros, and every name resolved.

use std::rc::Rc;

use crate::datum::{Atom, Datum, Item};
use crate::source::Location;
use crate::value::primitive::Primitive;

/// An index into [`Program::variables`].
pub type VariableId = usize;
/// An index into [`Program::globals`].
pub type GlobalId = usize;

pub struct Program {
    pub main: Lambda,
    /// The prelude's procedures that the machine calls: `%signal` and `%rewind`.
    pub hooks: [GlobalId; 2],
    pub variables: Vec<Variable>,
    pub globals: Vec<Global>,
    pub files: Vec<String>,
}

pub struct Variable {
    pub name: Rc<str>,
    pub is_assigned: bool,
    pub references: usize,
    /// How many references to any variable came before the first to this one.
    pub first_reference: usize,
}

#[derive(Default)]
pub struct Global {
    pub name: Rc<str>,
    /// How many `define` and `set!` forms name it.
    pub assignments: usize,
    pub is_referenced: bool,
    pub primitive: Option<&'static Primitive>,
    /// The prelude's global that it starts as. The prelude never sees what a program does to its own copy.
    pub imported: Option<GlobalId>,
}

pub enum Expr {
    Constant(Datum),
    Local(VariableId, Location),
    Global(GlobalId, Location),
    SetLocal(VariableId, Box<Expr>),
    SetGlobal(GlobalId, Box<Expr>, Location),
    DefineGlobal(GlobalId, Box<Expr>),
    If(Box<[Expr; 3]>),
    Or(Vec<Expr>, Box<Expr>),
    Lambda(Box<Lambda>),
    Block(Vec<Step>, Box<Expr>),
    /// A named `let` whose name is only called in tail position: it needs no closure, and its calls are jumps.
    Loop(VariableId, Box<Lambda>, Vec<Expr>),
    Call(Box<Expr>, Vec<Expr>, Location),
}

pub enum Step {
    Effect(Expr),
    Bind(VariableId, Expr),
    /// Procedures that may refer to each other and are never assigned.
    Procedures(Vec<(VariableId, Lambda)>),
}

pub struct Lambda {
    pub name: Rc<str>,
    pub parameters: Vec<VariableId>,
    /// Whether the last parameter takes a list of the remaining arguments.
    pub has_rest: bool,
    pub body: Expr,
    pub location: Location,
}

impl Expr {
    pub fn atom(atom: Atom) -> Expr {
        Expr::Constant(vec![Item::Atom(atom)])
    }

    pub fn as_atom(&self) -> Option<&Atom> {
        match self {
            Expr::Constant(datum) if datum.len() == 1 => match &datum[0] {
                Item::Atom(atom) => Some(atom),
                _ => None,
            },
            _ => None,
        }
    }

    pub fn block(steps: Vec<Step>, result: Expr) -> Expr {
        if steps.is_empty() { result } else { Expr::Block(steps, Box::new(result)) }
    }

    /// How many calls in tail position pass `count` arguments to `variable`.
    pub fn tail_calls(&self, variable: VariableId, count: usize) -> usize {
        match self {
            Expr::If(parts) => parts[1].tail_calls(variable, count) + parts[2].tail_calls(variable, count),
            Expr::Or(_, last) | Expr::Block(_, last) => last.tail_calls(variable, count),
            Expr::Loop(_, lambda, _) => lambda.body.tail_calls(variable, count),
            Expr::Call(operator, operands, _) => usize::from(
                matches!(**operator, Expr::Local(called, _) if called == variable) && operands.len() == count,
            ),
            _ => 0,
        }
    }
}
