//! `import`, `include` and `cond-expand`.

use std::path::Path;

use super::binding::{Binding, CORE, Form, Identifier, USER};
use super::state::{Expander, Result};
use super::syntax::Syntax;
use crate::datum::Atom;
use crate::libraries::{FEATURES, libraries};
use crate::source::Source;

impl Expander {
    /// A program that does not start with `import` gets every library.
    pub(super) fn import_by_default(&mut self, first: Option<&Syntax>) {
        let head = first.and_then(|form| form.parts().0.first()).map(|head| self.describe(head, 0));
        let everything = libraries().flat_map(|(_, exports)| exports).filter(|_| head.as_deref() != Some("import"));
        for name in everything.chain(["import", "cond-expand", "define-library"]) {
            let identifier = self.intern(name);
            self.import_name(identifier, identifier);
        }
    }

    pub(super) fn import(&mut self, set: &Syntax) -> Result<()> {
        for (name, original) in self.import_set(set)? {
            let identifier = self.intern(&name);
            self.import_name(identifier, original);
        }
        Ok(())
    }

    fn import_name(&mut self, name: Identifier, original: Identifier) {
        match self.bindings[&(CORE, original)] {
            Binding::Global(original) => {
                let copy = match self.bindings.get(&(USER, name)) {
                    Some(&Binding::Global(copy))
                        if self.globals[copy].imported.is_none_or(|known| known == original) =>
                    {
                        copy
                    }
                    _ => self.new_global(USER, name),
                };
                self.globals[copy].imported = Some(original);
                if self.globals[copy].is_referenced {
                    self.refer_to(copy);
                }
            }
            syntax => self.bind(USER, name, syntax),
        }
    }

    /// The names in an import set, each with its name in the prelude.
    fn import_set(&mut self, set: &Syntax) -> Result<Vec<(String, Identifier)>> {
        let Some([modifier, inner @ Syntax::List(_), operands @ ..]) = set.as_list() else {
            let Some(exports) = self.library(set) else {
                let known: Vec<_> = libraries().map(|(name, _)| format!("({name})")).collect();
                return self.fail(format!(
                    "there is no library {}; there are {}",
                    self.describe(set, 1),
                    known.join(" ")
                ));
            };
            return Ok(exports.map(|name| (name.into(), self.intern(name))).collect());
        };
        let mut names = self.import_set(inner)?;
        let find = |wanted: &Syntax| {
            let wanted = self.describe(wanted, 1);
            let index = names.iter().position(|(name, _)| *name == wanted);
            index.map_or_else(|| self.fail(format!("`{wanted}` is not in {}", self.describe(inner, 3))), Ok)
        };
        match (&*self.describe(modifier, 0), operands) {
            (modifier @ ("only" | "except"), _) => {
                let listed = operands.iter().map(find).collect::<Result<Vec<_>>>()?;
                let is_kept = |index: &usize| listed.contains(index) == (modifier == "only");
                names = (0..names.len()).filter(is_kept).map(|index| names[index].clone()).collect();
            }
            ("prefix", [Syntax::Identifier(prefix)]) => {
                names.iter_mut().for_each(|(name, _)| name.insert_str(0, self.name(*prefix)))
            }
            ("rename", _) => {
                let renaming = |pair: &Syntax| match pair.as_list() {
                    Some([old, Syntax::Identifier(new)]) => Ok((find(old)?, self.name(*new).to_string())),
                    _ => self.malformed(set),
                };
                for (index, new) in operands.iter().map(renaming).collect::<Result<Vec<_>>>()? {
                    names[index].0 = new;
                }
            }
            _ => return self.malformed(set),
        }
        Ok(names)
    }

    fn library(&self, name: &Syntax) -> Option<std::str::SplitAsciiWhitespace<'static>> {
        let name = self.describe(name, 1);
        libraries().find(|(known, _)| name == format!("({known})")).map(|(_, exports)| exports)
    }

    /// The forms that a `begin`, an `include` or a `cond-expand` stands for.
    pub(super) fn spliced(&mut self, kind: Form, form: &Syntax, operands: &[Syntax]) -> Result<Vec<Syntax>> {
        let mut forms = Vec::new();
        for operand in operands {
            match (kind, operand, operand.as_list()) {
                (Form::Begin, ..) => forms.push(operand.clone()),
                (Form::CondExpand, _, Some([requirement, body @ ..])) => {
                    if self.is_met(requirement)? {
                        return Ok(body.to_vec());
                    }
                }
                (Form::Include | Form::IncludeFolded, Syntax::Literal(atom), _) => {
                    let Atom::String(path) = &**atom else { return self.malformed(form) };
                    let location = self.location;
                    let path = Path::new(&self.files[location.file as usize]).with_file_name("").join(path);
                    let source = Source::read(path).or_else(|error| self.fail(error.to_string()))?;
                    let parsed = self.parse(&source.name, &source.text, kind == Form::IncludeFolded)?;
                    forms.extend(parsed.into_iter().map(|(form, _)| form));
                    self.location = location;
                }
                _ => return self.malformed(form),
            }
        }
        Ok(forms)
    }

    fn is_met(&self, requirement: &Syntax) -> Result<bool> {
        let Some([operator, operands @ ..]) = requirement.as_list() else {
            let feature = self.describe(requirement, 0);
            return Ok(feature == "else" || FEATURES.contains(&&*feature));
        };
        let answers = || operands.iter().map(|operand| self.is_met(operand)).collect::<Result<Vec<_>>>();
        match (&*self.describe(operator, 0), operands) {
            ("library", [name]) => Ok(self.library(name).is_some()),
            ("not", [inner]) => Ok(!self.is_met(inner)?),
            ("and", _) => Ok(!answers()?.contains(&false)),
            ("or", _) => Ok(answers()?.contains(&true)),
            _ => self.malformed(requirement),
        }
    }
}
