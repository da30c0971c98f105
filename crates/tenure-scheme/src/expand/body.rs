//! Bodies and the top level, where definitions and expressions mix. A first pass finds the definitions, so that the
//! second can expand their values with all of them in scope.

use std::ops::Range;

use super::binding::{Binding, CORE, Form, Identifier, Scope, USER};
use super::state::{Definition, Expander, Result};
use super::syntax::Syntax;
use super::tree::{Expr, Step, VariableId};
use crate::datum::Atom;

/// An expanded element of a body, and the span of `reference_count` that it covers.
struct Element {
    variable: Option<VariableId>,
    value: Expr,
    references: Range<usize>,
}

impl Expander {
    pub(super) fn top_level(&mut self, form: Syntax) -> Result<Vec<Expr>> {
        let mut definitions = Vec::new();
        self.scan(form, USER, &mut definitions)?;
        definitions.into_iter().map(|definition| self.define(definition)).collect()
    }

    /// The first pass: binds what `form` defines, and adds what must be evaluated to `found`.
    pub(super) fn scan(&mut self, form: Syntax, scope: Scope, found: &mut Vec<Definition>) -> Result<()> {
        self.nested(&form.clone(), |this| {
            let (form, head) = this.expand_head(form, scope)?;
            let (Some(Binding::Form(kind)), Some([_, operands @ ..])) = (head, form.as_list()) else {
                found.push(Definition { binding: None, name: None, value: form, scope, location: this.location });
                return Ok(());
            };
            match (kind, operands) {
                (Form::Begin | Form::Include | Form::IncludeFolded | Form::CondExpand, _) => this
                    .spliced(kind, &form, operands)?
                    .into_iter()
                    .try_for_each(|form| this.scan(form, scope, found))?,
                (Form::Import, _) if scope == USER => operands.iter().try_for_each(|set| this.import(set))?,
                (Form::DefineSyntax, [Syntax::Identifier(name), rules]) => {
                    let binding = this.transformer(rules, scope)?;
                    this.bind(scope, *name, binding);
                }
                (Form::Define, [Syntax::Identifier(name), value]) => {
                    found.push(this.declare(*name, value.clone(), scope))
                }
                (Form::Define, [Syntax::List(header), body @ ..]) if !header.items.is_empty() => {
                    let formals = this.list(header.items[1..].to_vec(), header.tail.clone())?;
                    let lambda = [&[this.core("lambda"), formals], body].concat();
                    let define = vec![this.core("define"), header.items[0].clone(), this.list(lambda, None)?];
                    this.scan(this.list(define, None)?, scope, found)?;
                }
                (Form::Define | Form::DefineSyntax, _) => return this.malformed(&form),
                _ => found.push(Definition { binding: None, name: None, value: form, scope, location: this.location }),
            }
            Ok(())
        })
    }

    fn declare(&mut self, name: Identifier, value: Syntax, scope: Scope) -> Definition {
        let binding = match self.bindings.get(&(scope, name)) {
            Some(&Binding::Global(global)) => Binding::Global(global),
            Some(&Binding::Local(variable)) => {
                self.variables[variable].is_assigned = true;
                Binding::Local(variable)
            }
            _ if scope == CORE || scope == USER => Binding::Global(self.new_global(scope, name)),
            _ => Binding::Local(self.new_variable(scope, name)),
        };
        Definition { binding: Some(binding), name: Some(name), value, scope, location: self.location }
    }

    /// The second pass, for one element. A local definition gives just its value.
    pub(super) fn define(&mut self, definition: Definition) -> Result<Expr> {
        self.location = definition.location;
        let value = match definition.name {
            Some(name) => self.named(name, &definition.value, definition.scope)?,
            None => self.expression(&definition.value, definition.scope)?,
        };
        let Some(Binding::Global(global)) = definition.binding else { return Ok(value) };
        self.globals[global].assignments += 1;
        Ok(Expr::DefineGlobal(global, Box::new(value)))
    }

    pub(super) fn body(&mut self, forms: &[Syntax], outer: Scope) -> Result<Expr> {
        if forms.is_empty() {
            return self.fail("a body needs at least one expression");
        }
        let (scope, location, mut definitions) = (self.new_scope(outer), self.location, Vec::new());
        forms.iter().try_for_each(|form| self.scan(form.clone(), scope, &mut definitions))?;
        let mut elements = Vec::new();
        for definition in definitions {
            let variable = if let Some(Binding::Local(variable)) = definition.binding { Some(variable) } else { None };
            let (start, value) = (self.reference_count, self.define(definition)?);
            elements.push(Element { variable, value, references: start..self.reference_count });
        }
        self.location = location;
        let result = elements.pop_if(|last| last.variable.is_none());
        Ok(Expr::block(self.steps(elements), result.map_or_else(|| Expr::atom(Atom::Unspecified), |last| last.value)))
    }

    /// Orders a body as `letrec*` does. Neighbouring procedures are made together, so only a variable that is assigned,
    /// or is mentioned before it can have a value, needs a box.
    fn steps(&mut self, elements: Vec<Element>) -> Vec<Step> {
        let (mut boxed, mut steps) = (Vec::new(), Vec::new());
        let is_procedure = |element: &Element| element.variable.is_some() && matches!(element.value, Expr::Lambda(_));
        let mut elements = elements.into_iter().peekable();
        while let Some(first) = elements.next() {
            let together = is_procedure(&first);
            let ready_at = if together { first.references.start } else { first.references.end };
            let neighbours = std::iter::from_fn(|| elements.next_if(|next| together && is_procedure(next)));
            let (mut procedures, mut others) = (Vec::new(), Vec::new());
            for Element { variable, value, .. } in std::iter::once(first).chain(neighbours) {
                let Some(id) = variable else {
                    others.push(Step::Effect(value));
                    continue;
                };
                let variable = &mut self.variables[id];
                variable.is_assigned |= variable.first_reference < ready_at;
                match value {
                    value if variable.is_assigned => {
                        boxed.push(Step::Bind(id, Expr::atom(Atom::Undefined)));
                        others.push(Step::Effect(Expr::SetLocal(id, Box::new(value))));
                    }
                    Expr::Lambda(lambda) => procedures.push((id, *lambda)),
                    value => others.push(Step::Bind(id, value)),
                }
            }
            steps.extend((!procedures.is_empty()).then_some(Step::Procedures(procedures)));
            steps.extend(others);
        }
        boxed.extend(steps);
        boxed
    }
}
