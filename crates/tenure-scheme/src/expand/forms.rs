//! Expressions and the special forms. The derived ones are macros in `prelude/syntax.scm`.

use super::binding::{Binding, Form, Identifier, Scope};
use super::state::{Expander, Result};
use super::syntax::Syntax;
use super::tree::{Expr, Lambda, Step, VariableId};
use crate::datum::Atom;
use crate::number::Number;

impl Expander {
    pub(super) fn expression(&mut self, form: &Syntax, scope: Scope) -> Result<Expr> {
        self.nested(form, |this| {
            let (form, head) = this.expand_head(form.clone(), scope)?;
            match (&form, form.as_list(), head) {
                (Syntax::Identifier(identifier), ..) => this.variable(*identifier, scope),
                (_, Some([_, operands @ ..]), Some(Binding::Form(kind))) => this.special(kind, &form, operands, scope),
                (_, Some([operator, operands @ ..]), _) => this.call(operator, operands, scope),
                (_, Some([]), _) => this.fail("`()` is not an expression; write '() for the empty list"),
                (Syntax::List(_), ..) => this.malformed(&form),
                _ => this.to_datum(&form).map(Expr::Constant),
            }
        })
    }

    fn expressions(&mut self, forms: &[Syntax], scope: Scope) -> Result<Vec<Expr>> {
        forms.iter().map(|form| self.expression(form, scope)).collect()
    }

    /// An expression whose value, if it is a `lambda`, is to be known as `name`.
    pub(super) fn named(&mut self, name: Identifier, form: &Syntax, scope: Scope) -> Result<Expr> {
        let mut value = self.expression(form, scope)?;
        if let Expr::Lambda(lambda) = &mut value {
            lambda.name = self.name(name).clone();
        }
        Ok(value)
    }

    fn variable(&mut self, identifier: Identifier, scope: Scope) -> Result<Expr> {
        match self.resolve(identifier, scope) {
            Binding::Local(variable) => {
                self.use_variable(variable);
                Ok(Expr::Local(variable, self.location))
            }
            Binding::Global(global) => {
                self.refer_to(global);
                Ok(Expr::Global(global, self.location))
            }
            _ => self.fail(format!("`{}` is syntax, not a variable", self.name(identifier))),
        }
    }

    fn call(&mut self, operator: &Syntax, operands: &[Syntax], scope: Scope) -> Result<Expr> {
        let (operator, operands) = (self.expression(operator, scope)?, self.expressions(operands, scope)?);
        Ok(match operator {
            Expr::Lambda(lambda) if !lambda.has_rest && lambda.parameters.len() == operands.len() => {
                bind(*lambda, operands)
            }
            operator => Expr::Call(Box::new(operator), operands, self.location),
        })
    }

    fn call_core(&mut self, name: &str, operands: Vec<Expr>) -> Expr {
        Expr::Call(Box::new(Expr::Global(self.core_global(name), self.location)), operands, self.location)
    }

    fn special(&mut self, kind: Form, form: &Syntax, operands: &[Syntax], scope: Scope) -> Result<Expr> {
        match (kind, operands) {
            (Form::Quote, [datum]) => self.to_datum(datum).map(Expr::Constant),
            (Form::Quasiquote, [template]) => self.quasiquote(template, 1, scope),
            (Form::If, [_, _] | [_, _, _]) => {
                let mut parts = self.expressions(operands, scope)?.into_iter();
                Ok(Expr::If(Box::new([(); 3].map(|()| parts.next().unwrap_or_else(|| Expr::atom(Atom::Unspecified))))))
            }
            (Form::Or, []) => Ok(Expr::atom(Atom::Bool(false))),
            (Form::Or, [only]) => self.expression(only, scope),
            (Form::Or, [first @ .., last]) => {
                Ok(Expr::Or(self.expressions(first, scope)?, Box::new(self.expression(last, scope)?)))
            }
            (Form::Set, [Syntax::Identifier(name), value]) => self.assignment(*name, value, scope),
            (Form::Lambda, [formals, body @ ..]) => {
                let (required, rest) = formals.parts();
                Ok(Expr::Lambda(Box::new(self.lambda(required, rest, body, scope)?)))
            }
            (Form::Let, [Syntax::Identifier(name), bindings, body @ ..]) => {
                self.named_let(*name, bindings, body, scope)
            }
            (Form::Let, [bindings, body @ ..]) => {
                let (names, values) = self.let_bindings(bindings, scope)?;
                Ok(bind(self.lambda(&names, None, body, scope)?, values))
            }
            (Form::Begin | Form::Include | Form::IncludeFolded | Form::CondExpand, _) => {
                let forms = self.spliced(kind, form, operands)?;
                let mut effects = self.expressions(&forms, scope)?;
                let result = effects.pop().unwrap_or_else(|| Expr::atom(Atom::Unspecified));
                Ok(Expr::block(effects.into_iter().map(Step::Effect).collect(), result))
            }
            (Form::LetSyntax | Form::LetrecSyntax, [bindings, body @ ..]) => {
                let inner = self.new_scope(scope);
                for (name, rules) in self.pairs(bindings)? {
                    let binding = self.transformer(rules, if kind == Form::LetSyntax { scope } else { inner })?;
                    self.bind(inner, name, binding);
                }
                self.body(body, inner)
            }
            (Form::SyntaxError, [message, irritants @ ..]) => {
                let irritants: String =
                    irritants.iter().map(|irritant| format!(" {}", self.describe(irritant, 3))).collect();
                self.fail(self.describe(message, 3).trim_matches('"').to_owned() + &irritants)
            }
            (Form::Position | Form::ArgumentOrFalse, [Syntax::Identifier(name), names]) => {
                let is_it = |other: &Syntax| matches!(other, Syntax::Identifier(other) if other == name);
                match (kind, names.parts().0.iter().position(is_it)) {
                    (Form::Position, Some(index)) => Ok(Expr::atom(Atom::Number(Number::Exact(index as i64)))),
                    (Form::Position, None) => {
                        self.fail(format!("`{}` is not one of {}", self.name(*name), self.describe(names, 1)))
                    }
                    (_, Some(_)) => self.variable(*name, scope),
                    (_, None) => Ok(Expr::atom(Atom::Bool(false))),
                }
            }
            (Form::Define | Form::DefineSyntax | Form::Import, _) => {
                self.fail(format!("expected an expression, found {}", self.describe(form, 2)))
            }
            (Form::Unsupported, _) => {
                self.fail("`define-library` is not supported; name the files in order, or use `include`")
            }
            _ => self.malformed(form),
        }
    }

    fn assignment(&mut self, name: Identifier, value: &Syntax, scope: Scope) -> Result<Expr> {
        let value = Box::new(self.named(name, value, scope)?);
        Ok(match self.variable(name, scope)? {
            Expr::Local(variable, _) => {
                self.variables[variable].is_assigned = true;
                Expr::SetLocal(variable, value)
            }
            Expr::Global(global, location) => {
                self.globals[global].assignments += 1;
                Expr::SetGlobal(global, value, location)
            }
            _ => unreachable!("a variable is local or global"),
        })
    }

    fn lambda(&mut self, required: &[Syntax], rest: Option<&Syntax>, body: &[Syntax], scope: Scope) -> Result<Lambda> {
        let (inner, location) = (self.new_scope(scope), self.location);
        let parameters = required.iter().chain(rest).map(|parameter| match *parameter {
            Syntax::Identifier(name) if !self.bindings.contains_key(&(inner, name)) => {
                Ok(self.new_variable(inner, name))
            }
            Syntax::Identifier(name) => self.fail(format!("`{}` is bound twice", self.name(name))),
            _ => self.fail(format!("expected the name of a parameter, found {}", self.describe(parameter, 2))),
        });
        let parameters = parameters.collect::<Result<_>>()?;
        Ok(Lambda {
            name: "lambda".into(),
            parameters,
            has_rest: rest.is_some(),
            body: self.body(body, inner)?,
            location,
        })
    }

    /// The parts of `((name value) ...)`.
    fn pairs<'s>(&self, bindings: &'s Syntax) -> Result<Vec<(Identifier, &'s Syntax)>> {
        let Some(bindings) = bindings.as_list() else { return self.malformed(bindings) };
        let pair = |binding: &'s Syntax| match binding.as_list() {
            Some([Syntax::Identifier(name), value]) => Ok((*name, value)),
            _ => self.fail(format!("expected a binding `(name value)`, found {}", self.describe(binding, 2))),
        };
        bindings.iter().map(pair).collect()
    }

    fn let_bindings(&mut self, bindings: &Syntax, scope: Scope) -> Result<(Vec<Syntax>, Vec<Expr>)> {
        let pairs = self.pairs(bindings)?.into_iter();
        pairs.map(|(name, value)| Ok((Syntax::Identifier(name), self.named(name, value, scope)?))).collect()
    }

    fn named_let(&mut self, name: Identifier, bindings: &Syntax, body: &[Syntax], scope: Scope) -> Result<Expr> {
        let (names, values) = self.let_bindings(bindings, scope)?;
        let inner = self.new_scope(scope);
        let variable: VariableId = self.new_variable(inner, name);
        let lambda = Lambda { name: self.name(name).clone(), ..self.lambda(&names, None, body, inner)? };
        if lambda.body.tail_calls(variable, values.len()) == self.variables[variable].references {
            return Ok(Expr::Loop(variable, Box::new(lambda), values));
        }
        let steps = if self.variables[variable].is_assigned {
            let assign = Expr::SetLocal(variable, Box::new(Expr::Lambda(Box::new(lambda))));
            vec![Step::Bind(variable, Expr::atom(Atom::Undefined)), Step::Effect(assign)]
        } else {
            vec![Step::Procedures(vec![(variable, lambda)])]
        };
        Ok(Expr::block(steps, Expr::Call(Box::new(Expr::Local(variable, self.location)), values, self.location)))
    }

    fn quasiquote(&mut self, template: &Syntax, level: usize, scope: Scope) -> Result<Expr> {
        match self.nested(template, |this| this.unquoted(template, level, scope))? {
            Some(expr) => Ok(expr),
            None => self.to_datum(template).map(Expr::Constant),
        }
    }

    /// The code that builds `template`, or `None` if it is a constant.
    fn unquoted(&mut self, template: &Syntax, mut level: usize, scope: Scope) -> Result<Option<Expr>> {
        let (Syntax::List(sequence) | Syntax::Vector(sequence)) = template else { return Ok(None) };
        let is_vector = matches!(template, Syntax::Vector(_));
        let (mut items, mut tail) = (&sequence.items[..], None);
        // `(a . ,b)` reads as `(a unquote b)`, so a keyword counts whenever it is next to last.
        let mut last_level = level;
        if let ([before @ .., Syntax::Identifier(keyword), last], None, false) = (items, &sequence.tail, is_vector) {
            match self.resolve(*keyword, scope) {
                Binding::Form(Form::Unquote) if level == 1 => {
                    (items, tail) = (before, Some(self.expression(last, scope)?))
                }
                Binding::Form(Form::UnquoteSplicing) if level == 1 => return self.fail("`,@` must be inside a list"),
                Binding::Form(Form::Unquote | Form::UnquoteSplicing) => last_level -= 1,
                Binding::Form(Form::Quasiquote) => last_level += 1,
                _ => {}
            }
        }
        if let Some(dotted) = &sequence.tail {
            tail = self.nested(dotted, |this| this.unquoted(dotted, level, scope))?;
        }
        let mut elements = Vec::new();
        for (index, item) in items.iter().enumerate() {
            if index + 1 == items.len() {
                level = last_level;
            }
            elements.push(match (item.as_list(), self.resolve_head(item, scope)) {
                (Some([_, list]), Some(Binding::Form(Form::UnquoteSplicing))) if level == 1 => {
                    (Some(self.expression(list, scope)?), true)
                }
                _ => (self.nested(item, |this| this.unquoted(item, level, scope))?, false),
            });
        }
        if tail.is_none() && elements.iter().all(|(element, _)| element.is_none()) {
            return Ok(None);
        }
        let (mut lists, mut run) = (Vec::new(), Vec::new());
        for (item, (element, is_spliced)) in items.iter().zip(elements) {
            let element = element.map_or_else(|| self.to_datum(item).map(Expr::Constant), Ok)?;
            if is_spliced {
                lists.extend([self.call_core("list", std::mem::take(&mut run)), element]);
            } else {
                run.push(element);
            }
        }
        let dotted = sequence.tail.as_ref().map(|dotted| self.to_datum(dotted).map(Expr::Constant));
        match tail.map(Ok).or(dotted).transpose()? {
            Some(tail) if run.is_empty() => lists.push(tail),
            Some(tail) => lists.extend([self.call_core("list", run), tail]),
            None if run.is_empty() => {}
            None => lists.push(self.call_core("list", run)),
        }
        let list = if lists.len() == 1 { lists.swap_remove(0) } else { self.call_core("append", lists) };
        Ok(Some(if is_vector { self.call_core("list->vector", vec![list]) } else { list }))
    }
}

/// `((lambda (name ...) body) value ...)` without the procedure.
fn bind(lambda: Lambda, values: Vec<Expr>) -> Expr {
    Expr::block(
        lambda.parameters.into_iter().zip(values).map(|(name, value)| Step::Bind(name, value)).collect(),
        lambda.body,
    )
}
