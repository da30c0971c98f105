//! A `syntax-rules` macro, once it is parsed.

use super::binding::{Identifier, Scope};
use super::syntax::Syntax;

pub struct Macro {
    pub rules: Vec<Rule>,
    pub scope: Scope,
}

pub struct Rule {
    pub pattern: Pattern,
    pub template: Template,
    pub variable_count: usize,
}

pub enum Pattern {
    Anything,
    Variable(usize),
    Keyword(Identifier),
    Literal(Syntax),
    Sequence { is_vector: bool, items: Vec<Pattern>, repeated: Option<Repeated>, tail: Option<Box<Pattern>> },
}

/// The element of a pattern that an ellipsis follows.
pub struct Repeated {
    pub index: usize,
    pub variables: std::ops::Range<usize>,
}

pub enum Template {
    /// A variable that `depth` ellipses follow in the pattern. The innermost `depth` here step through it.
    Variable {
        index: usize,
        depth: usize,
    },
    Identifier(Identifier),
    Literal(Syntax),
    /// Each item has the number of ellipses that follow it.
    Sequence {
        is_vector: bool,
        items: Vec<(Template, usize)>,
        tail: Option<Box<Template>>,
    },
}

impl Template {
    /// Visits the variables that the `level`th ellipsis out from here steps through, with how many further out do too.
    pub fn visit_repeating(&self, level: usize, visit: &mut impl FnMut(usize, usize)) {
        match self {
            Template::Variable { index, depth } if *depth >= level => visit(*index, depth - level),
            Template::Sequence { items, tail, .. } => {
                items.iter().for_each(|(item, ellipses)| item.visit_repeating(level + ellipses, visit));
                tail.iter().for_each(|tail| tail.visit_repeating(level, visit));
            }
            _ => {}
        }
    }
}
