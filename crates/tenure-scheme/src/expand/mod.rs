//! The hygienic expander: from source text to a [`Program`]. It never touches the heap.
//!
//! Hygiene is by renaming. Each use of a macro replaces the template's identifiers with fresh aliases. An alias that
//! the expansion binds is a new variable; any other means what its original meant where the macro was defined.
//!
//! The whole program is expanded before any of it runs. There is no `eval`, so the compiler then knows every global
//! that is ever assigned, and may inline all the other primitives with no check at run time.

// Each module uses only those before it, but `body` and `forms` call each other, as bodies and expressions nest.
pub mod tree;

mod binding;

mod syntax;

mod macros;

mod state;

mod convert;

mod library;
mod rules;

mod body;
mod forms;

use self::binding::{Binding, CORE, FORMS};
use self::state::{Expander, Result};
use self::tree::{Expr, Global, Lambda, Program, Step};
use crate::datum::Atom;
use crate::primitives;
use crate::source::Source;

const PRELUDE: &str = concat!(
    include_str!("../prelude/syntax.scm"),
    include_str!("../prelude/control.scm"),
    include_str!("../prelude/data.scm"),
    include_str!("../prelude/ports.scm"),
    include_str!("../prelude/tables.scm"),
    include_str!("../prelude/threads.scm"),
);

/// Expands `sources`, in order, as one program.
pub fn expand(sources: &[Source]) -> Result<Program> {
    let mut expander = Expander::new();
    expander.load_prelude()?;
    let mut forms = Vec::new();
    for source in sources {
        forms.extend(expander.parse(&source.name, &source.text, false)?);
    }
    expander.import_by_default(forms.first().map(|(form, _)| form));
    let mut effects = Vec::new();
    for (form, location) in forms {
        (expander.location, expander.work) = (location, 0);
        effects.extend(expander.top_level(form)?);
    }
    let hooks = ["%signal", "%rewind"].map(|name| expander.core_global(name));
    let steps = expander.needed_prelude()?.into_iter().chain(effects).map(Step::Effect).collect();
    let body = Expr::block(steps, Expr::atom(Atom::Unspecified));
    let main = Lambda { name: "".into(), parameters: Vec::new(), has_rest: false, body, location: expander.location };
    Ok(Program { main, hooks, variables: expander.variables, globals: expander.globals, files: expander.files })
}

impl Expander {
    fn load_prelude(&mut self) -> Result<()> {
        for (name, form) in FORMS {
            let identifier = self.intern(name);
            self.bind(CORE, identifier, Binding::Form(form));
        }
        for primitive in primitives::all() {
            let identifier = self.intern(primitive.name);
            let global = self.new_global(CORE, identifier);
            self.globals[global].primitive = Some(primitive);
        }
        let mut definitions = Vec::new();
        for (form, _) in self.parse("prelude", PRELUDE, false)? {
            self.scan(form, CORE, &mut definitions)?;
        }
        for definition in definitions {
            let Some(Binding::Global(global)) = definition.binding else { unreachable!("the prelude only defines") };
            self.unexpanded.insert(global, definition);
        }
        Ok(())
    }

    /// The definitions from the prelude that the program uses, in their order there, then its copies of them.
    fn needed_prelude(&mut self) -> Result<Vec<Expr>> {
        let mut definitions = Vec::new();
        while let Some((global, definition)) = self.needed.pop() {
            definitions.push((global, self.define(definition)?));
        }
        for (copy, global) in self.globals.iter().enumerate() {
            if let Global { imported: Some(original), assignments: 1.., is_referenced: true, .. } = *global {
                definitions.push((copy, Expr::DefineGlobal(copy, Box::new(Expr::Global(original, self.location)))));
            }
        }
        definitions.sort_by_key(|&(global, _)| global);
        Ok(definitions.into_iter().map(|(_, definition)| definition).collect())
    }
}
