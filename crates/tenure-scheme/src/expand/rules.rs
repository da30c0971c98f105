//! `syntax-rules`: parsing a macro, and rewriting its uses.

use std::collections::HashMap;
use std::rc::Rc;

use super::binding::{Binding, Form, Identifier, Scope};
use super::macros::{Macro, Pattern, Repeated, Rule, Template};
use super::state::{Expander, Result};
use super::syntax::Syntax;

/// The most work for one top-level form, where copying one element is 1. It stops a macro that never ends.
const MAX_WORK: usize = 50_000_000;
const WORK_PER_USE: usize = 50;

#[derive(Clone)]
enum Match {
    One(Syntax),
    Many(Vec<Match>),
}

struct Parser<'e> {
    expander: &'e mut Expander,
    scope: Scope,
    keywords: Vec<Identifier>,
    ellipsis: Option<Identifier>,
    /// The variables of the current rule, with their depths.
    variables: Vec<(Identifier, usize)>,
}

/// One use of a rule.
struct Instance {
    scope: Scope,
    matches: Vec<Match>,
    aliases: HashMap<Identifier, Identifier>,
    /// The current index of each enclosing ellipsis, outermost first.
    indices: Vec<usize>,
}

impl Expander {
    pub(super) fn transformer(&mut self, form: &Syntax, scope: Scope) -> Result<Binding> {
        self.nested(form, |this| {
            let (form, head) = this.expand_head(form.clone(), scope)?;
            let (ellipsis, keywords, rules) =
                match form.as_list().filter(|_| head == Some(Binding::Form(Form::SyntaxRules))) {
                    Some([_, Syntax::Identifier(ellipsis), keywords, rules @ ..]) => (Some(*ellipsis), keywords, rules),
                    Some([_, keywords, rules @ ..]) => (None, keywords, rules),
                    _ => return this.fail(format!("expected `syntax-rules`, found {}", this.describe(&form, 2))),
                };
            let identifier = |keyword: &Syntax| if let Syntax::Identifier(name) = *keyword { Some(name) } else { None };
            let Some(keywords) = keywords.as_list().and_then(|list| list.iter().map(identifier).collect()) else {
                return this.malformed(&form);
            };
            let mut parser = Parser { expander: this, scope, keywords, ellipsis, variables: Vec::new() };
            let rules = rules.iter().map(|rule| parser.rule(rule)).collect::<Result<_>>()?;
            this.macros.push(Rc::new(Macro { rules, scope }));
            Ok(Binding::Macro(this.macros.len() - 1))
        })
    }

    /// Expands `form` until it is no macro use, and says what its first element means.
    pub(super) fn expand_head(&mut self, mut form: Syntax, scope: Scope) -> Result<(Syntax, Option<Binding>)> {
        loop {
            if let Syntax::List(list) = &form {
                self.location = list.location;
            }
            match self.resolve_head(&form, scope) {
                Some(Binding::Macro(index)) => form = self.transcribe(index, &form, scope)?,
                head => return Ok((form, head)),
            }
        }
    }

    /// Rewrites one use of a macro.
    fn transcribe(&mut self, index: usize, form: &Syntax, scope: Scope) -> Result<Syntax> {
        let definition = Rc::clone(&self.macros[index]);
        self.charge(WORK_PER_USE)?;
        for rule in &definition.rules {
            let mut matches = vec![Match::Many(Vec::new()); rule.variable_count];
            if self.matches(&rule.pattern, form, (definition.scope, scope), &mut matches)? {
                let mut instance =
                    Instance { scope: definition.scope, matches, aliases: HashMap::new(), indices: Vec::new() };
                return self.instantiate(&rule.template, &mut instance);
            }
        }
        self.malformed(form)
    }

    fn charge(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work > MAX_WORK { self.fail("the macros here do not finish expanding") } else { Ok(()) }
    }

    /// `scopes` are those of the macro's definition and of its use.
    fn matches(
        &mut self,
        pattern: &Pattern,
        form: &Syntax,
        scopes: (Scope, Scope),
        found: &mut [Match],
    ) -> Result<bool> {
        let (patterns, repeated, tail_pattern, (items, tail)) = match (pattern, form) {
            (Pattern::Anything, _) => return Ok(true),
            (Pattern::Variable(index), _) => {
                found[*index] = Match::One(form.clone());
                return Ok(true);
            }
            (Pattern::Keyword(keyword), Syntax::Identifier(name)) => {
                return Ok(self.resolve(*keyword, scopes.0) == self.resolve(*name, scopes.1));
            }
            (Pattern::Literal(Syntax::Literal(wanted)), Syntax::Literal(atom)) => return Ok(wanted == atom),
            (Pattern::Sequence { is_vector: false, items, repeated, tail }, _) => (items, repeated, tail, form.parts()),
            (Pattern::Sequence { is_vector: true, items, repeated, tail }, Syntax::Vector(vector)) => {
                (items, repeated, tail, (&vector.items[..], None))
            }
            _ => return Ok(false),
        };
        let Some(spare) = (items.len() + usize::from(repeated.is_some())).checked_sub(patterns.len()) else {
            return Ok(false);
        };
        if tail_pattern.is_none() && (tail.is_some() || (repeated.is_none() && spare > 0)) {
            return Ok(false);
        }
        self.charge(items.len())?;
        let mut items = items.iter();
        for (index, pattern) in patterns.iter().enumerate() {
            let Some(Repeated { variables, .. }) = repeated.as_ref().filter(|repeated| repeated.index == index) else {
                if !self.matches(pattern, items.next().expect("counted above"), scopes, found)? {
                    return Ok(false);
                }
                continue;
            };
            let mut columns = vec![Vec::new(); variables.len()];
            for item in items.by_ref().take(spare) {
                if !self.matches(pattern, item, scopes, found)? {
                    return Ok(false);
                }
                for (column, one) in columns.iter_mut().zip(&mut found[variables.clone()]) {
                    column.push(std::mem::replace(one, Match::Many(Vec::new())));
                }
            }
            found[variables.clone()].iter_mut().zip(columns).for_each(|(all, column)| *all = Match::Many(column));
        }
        match tail_pattern {
            Some(pattern) => self.matches(pattern, &self.list(items.cloned().collect(), tail.cloned())?, scopes, found),
            None => Ok(true),
        }
    }

    fn instantiate(&mut self, template: &Template, instance: &mut Instance) -> Result<Syntax> {
        self.charge(1)?;
        match template {
            Template::Variable { index, depth } => match instance.select(*index, *depth) {
                Match::One(form) => Ok(form.clone()),
                Match::Many(_) => unreachable!("the parser checks depths"),
            },
            Template::Identifier(name) => Ok(Syntax::Identifier(
                *instance.aliases.entry(*name).or_insert_with(|| self.alias(*name, instance.scope)),
            )),
            Template::Literal(literal) => Ok(literal.clone()),
            Template::Sequence { is_vector, items: templates, tail } => {
                let mut items = Vec::with_capacity(templates.len());
                for (template, ellipses) in templates {
                    self.repeat(template, *ellipses, instance, &mut items)?;
                }
                let tail = tail.as_ref().map(|tail| self.instantiate(tail, instance)).transpose()?;
                if *is_vector { self.sequence(items, None).map(Syntax::Vector) } else { self.list(items, tail) }
            }
        }
    }

    fn repeat(
        &mut self,
        template: &Template,
        ellipses: usize,
        instance: &mut Instance,
        out: &mut Vec<Syntax>,
    ) -> Result<()> {
        if ellipses == 0 {
            out.push(self.instantiate(template, instance)?);
            return Ok(());
        }
        let mut lengths = Vec::new();
        template.visit_repeating(ellipses, &mut |index, outer| {
            if let Match::Many(all) = instance.select(index, outer) {
                lengths.push(all.len());
            }
        });
        if lengths.iter().any(|&length| length != lengths[0]) {
            return self.fail("an ellipsis in this macro joins lists of different lengths");
        }
        for index in 0..lengths[0] {
            instance.indices.push(index);
            self.repeat(template, ellipses - 1, instance, out)?;
            instance.indices.pop();
        }
        Ok(())
    }
}

impl Instance {
    /// The part of a variable's match that the innermost `depth` ellipses have reached.
    fn select(&self, variable: usize, depth: usize) -> &Match {
        self.indices[self.indices.len() - depth..].iter().fold(&self.matches[variable], |all, &index| match all {
            Match::Many(all) => &all[index],
            one => one,
        })
    }
}

impl Parser<'_> {
    fn rule(&mut self, rule: &Syntax) -> Result<Rule> {
        let Some([Syntax::List(pattern), template]) = rule.as_list() else { return self.expander.malformed(rule) };
        let [_, operands @ ..] = &pattern.items[..] else { return self.expander.malformed(rule) };
        self.expander.location = pattern.location;
        self.variables.clear();
        let pattern = self.sequence_pattern(vec![Pattern::Anything], operands, pattern.tail.as_ref(), false, 0)?;
        Ok(Rule { pattern, template: self.template(template, 0, false)?, variable_count: self.variables.len() })
    }

    fn is_ellipsis(&mut self, form: &Syntax) -> bool {
        match (form, self.ellipsis) {
            (Syntax::Identifier(name), _) if self.keywords.contains(name) => false,
            (Syntax::Identifier(name), Some(ellipsis)) => *name == ellipsis,
            (Syntax::Identifier(name), None) => &**self.expander.name(*name) == "...",
            _ => false,
        }
    }

    fn pattern(&mut self, form: &Syntax, depth: usize) -> Result<Pattern> {
        match form {
            _ if self.is_ellipsis(form) => self.expander.fail("misplaced ellipsis in a pattern"),
            Syntax::Identifier(name) if self.keywords.contains(name) => Ok(Pattern::Keyword(*name)),
            Syntax::Identifier(name)
                if &**self.expander.name(*name) == "_"
                    && !matches!(self.expander.resolve(*name, self.scope), Binding::Local(_)) =>
            {
                Ok(Pattern::Anything)
            }
            Syntax::Identifier(name) if self.variables.iter().any(|(known, _)| known == name) => {
                self.expander.fail(format!("`{}` occurs twice in a pattern", self.expander.name(*name)))
            }
            Syntax::Identifier(name) => {
                self.variables.push((*name, depth));
                Ok(Pattern::Variable(self.variables.len() - 1))
            }
            Syntax::List(list) => self.sequence_pattern(Vec::new(), &list.items, list.tail.as_ref(), false, depth),
            Syntax::Vector(vector) => self.sequence_pattern(Vec::new(), &vector.items, None, true, depth),
            _ => Ok(Pattern::Literal(form.clone())),
        }
    }

    fn sequence_pattern(
        &mut self,
        mut items: Vec<Pattern>,
        forms: &[Syntax],
        tail: Option<&Syntax>,
        is_vector: bool,
        depth: usize,
    ) -> Result<Pattern> {
        let (mut forms, mut repeated) = (forms.iter().peekable(), None);
        while let Some(form) = forms.next() {
            let repeats = repeated.is_none() && forms.next_if(|next| self.is_ellipsis(next)).is_some();
            let first = self.variables.len();
            items.push(self.pattern(form, depth + usize::from(repeats))?);
            if repeats {
                repeated = Some(Repeated { index: items.len() - 1, variables: first..self.variables.len() });
            }
        }
        let tail = tail.map(|tail| self.pattern(tail, depth).map(Box::new)).transpose()?;
        Ok(Pattern::Sequence { is_vector, items, repeated, tail })
    }

    /// `level` ellipses enclose `form`. Inside `(... template)` the ellipsis is `escaped`.
    fn template(&mut self, form: &Syntax, level: usize, escaped: bool) -> Result<Template> {
        match (form, form.as_list()) {
            _ if !escaped && self.is_ellipsis(form) => self.expander.fail("misplaced ellipsis in a template"),
            (_, Some([first, inner])) if !escaped && self.is_ellipsis(first) => self.template(inner, level, true),
            (Syntax::Identifier(name), _) => match self.variables.iter().position(|(known, _)| known == name) {
                Some(index) if self.variables[index].1 > level => self
                    .expander
                    .fail(format!("`{}` needs as many ellipses as in the pattern", self.expander.name(*name))),
                Some(index) => Ok(Template::Variable { index, depth: self.variables[index].1 }),
                None => Ok(Template::Identifier(*name)),
            },
            (Syntax::List(sequence) | Syntax::Vector(sequence), _) => {
                let (mut forms, mut items) = (sequence.items.iter().peekable(), Vec::new());
                while let Some(form) = forms.next() {
                    let ellipses =
                        std::iter::from_fn(|| forms.next_if(|next| !escaped && self.is_ellipsis(next))).count();
                    let (item, mut repeats) = (self.template(form, level + ellipses, escaped)?, ellipses == 0);
                    if !repeats {
                        item.visit_repeating(ellipses, &mut |_, _| repeats = true);
                    }
                    if !repeats {
                        return self.expander.fail("an ellipsis in a template follows nothing that repeats");
                    }
                    items.push((item, ellipses));
                }
                let tail =
                    sequence.tail.as_ref().map(|tail| self.template(tail, level, escaped).map(Box::new)).transpose()?;
                Ok(Template::Sequence { is_vector: matches!(form, Syntax::Vector(_)), items, tail })
            }
            _ => Ok(Template::Literal(form.clone())),
        }
    }
}
