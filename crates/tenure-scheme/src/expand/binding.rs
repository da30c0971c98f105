//! Identifiers, scopes, and what an identifier may mean in a scope.

use super::tree::{GlobalId, VariableId};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identifier(pub u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scope(pub u32);

/// The top level of the prelude.
pub const CORE: Scope = Scope(0);
/// The top level of the program.
pub const USER: Scope = Scope(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    Local(VariableId),
    Global(GlobalId),
    Macro(usize),
    Form(Form),
}

/// A special form, or a keyword of one.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Quote,
    Quasiquote,
    Unquote,
    UnquoteSplicing,
    If,
    Or,
    Set,
    Lambda,
    Let,
    Begin,
    Define,
    DefineSyntax,
    LetSyntax,
    LetrecSyntax,
    SyntaxRules,
    SyntaxError,
    Include,
    IncludeFolded,
    CondExpand,
    Import,
    /// `(%position name (name ...))` is the index of a name in a list, for `define-record-type`.
    Position,
    /// `(%argument-or-false name (name ...))` is the name if it is in the list.
    ArgumentOrFalse,
    Else,
    Arrow,
    Ellipsis,
    Underscore,
    Unsupported,
}

pub const FORMS: [(&str, Form); 27] = [
    ("quote", Form::Quote),
    ("quasiquote", Form::Quasiquote),
    ("unquote", Form::Unquote),
    ("unquote-splicing", Form::UnquoteSplicing),
    ("if", Form::If),
    ("or", Form::Or),
    ("set!", Form::Set),
    ("lambda", Form::Lambda),
    ("let", Form::Let),
    ("begin", Form::Begin),
    ("define", Form::Define),
    ("define-syntax", Form::DefineSyntax),
    ("let-syntax", Form::LetSyntax),
    ("letrec-syntax", Form::LetrecSyntax),
    ("syntax-rules", Form::SyntaxRules),
    ("syntax-error", Form::SyntaxError),
    ("include", Form::Include),
    ("include-ci", Form::IncludeFolded),
    ("cond-expand", Form::CondExpand),
    ("import", Form::Import),
    ("%position", Form::Position),
    ("%argument-or-false", Form::ArgumentOrFalse),
    ("else", Form::Else),
    ("=>", Form::Arrow),
    ("...", Form::Ellipsis),
    ("_", Form::Underscore),
    ("define-library", Form::Unsupported),
];
