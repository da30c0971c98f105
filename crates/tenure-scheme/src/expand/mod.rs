//! The hygienic expander: from source text to a [`Program`]. It never touches the heap.
//!
//! Hygiene is by renaming. Each use of a macro replaces the template's identifiers with fresh aliases. An alias that
//! the expansion binds is a new variable; any other means what its original meant where the macro was defined.
//!
//! The whole program is expanded before any of it runs. There is no `eval`, so the compiler then knows every global
//! that is ever assigned, and may inline all the other primitives with no check at run time.

mod body;
mod forms;
mod library;
mod rules;
mod syntax;
pub mod tree;

use std::collections::HashMap;
use std::rc::Rc;

use self::body::Definition;
use self::forms::Form;
use self::rules::Macro;
use self::syntax::Syntax;
use self::tree::{Expr, Global, GlobalId, Lambda, Program, Step, Variable, VariableId};
use crate::datum::Atom;
use crate::error::Error;
use crate::primitives;
use crate::source::{Location, Source};

/// How deeply source code may nest, before and after expansion. The expander and the compiler recurse that far.
/// A WebAssembly engine allows a stack of about a megabyte.
pub const MAX_NESTING: usize = if cfg!(target_arch = "wasm32") { 400 } else { 10_000 };

const PRELUDE: &str = concat!(
    include_str!("../prelude/syntax.scm"),
    include_str!("../prelude/control.scm"),
    include_str!("../prelude/data.scm"),
    include_str!("../prelude/ports.scm"),
    include_str!("../prelude/tables.scm"),
    include_str!("../prelude/threads.scm"),
);

type Result<T> = std::result::Result<T, Box<Error>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identifier(u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scope(u32);

/// The top level of the prelude.
const CORE: Scope = Scope(0);
/// The top level of the program.
const USER: Scope = Scope(1);

struct Name {
    text: Rc<str>,
    /// For an alias, its original and the scope of the macro that made it.
    original: Option<(Identifier, Scope)>,
    /// Lets most lookups go straight to the top level.
    is_bound_locally: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Binding {
    Local(VariableId),
    Global(GlobalId),
    Macro(usize),
    Form(Form),
}

#[derive(Default)]
struct Expander {
    names: Vec<Name>,
    interned: HashMap<Rc<str>, Identifier>,
    /// Each scope's parent and its top level.
    scopes: Vec<(Option<Scope>, Scope)>,
    bindings: HashMap<(Scope, Identifier), Binding>,
    macros: Vec<Rc<Macro>>,
    variables: Vec<Variable>,
    reference_count: usize,
    globals: Vec<Global>,
    /// The prelude's definitions are expanded only when something needs them, which keeps start-up short.
    unneeded: HashMap<GlobalId, Definition>,
    needed: Vec<(GlobalId, Definition)>,
    files: Vec<String>,
    location: Location,
    depth: usize,
    /// Macro work done for the current top-level form.
    work: usize,
}

/// Expands `sources`, in order, as one program.
pub fn expand(sources: &[Source]) -> Result<Program> {
    let mut expander = Expander { scopes: vec![(None, CORE), (None, USER)], ..Expander::default() };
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
        for (name, form) in forms::FORMS {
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
            self.unneeded.insert(global, definition);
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

    fn fail<T>(&self, message: impl Into<String>) -> Result<T> {
        let file = self.files[self.location.file as usize].clone();
        Err(Box::new(Error::Syntax { file, line: self.location.line, message: message.into() }))
    }

    fn too_deep<T>(&self) -> Result<T> {
        self.fail(format!("code may nest at most {MAX_NESTING} deep, with its macros expanded"))
    }

    /// Runs `expand` one level deeper, with errors pointing at `form`.
    fn nested<T>(&mut self, form: &Syntax, expand: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.location;
        if let Syntax::List(list) = form {
            self.location = list.location;
        }
        self.depth += 1;
        let result = if self.depth > MAX_NESTING { self.too_deep() } else { expand(self) };
        (self.location, self.depth) = (outer, self.depth - 1);
        result
    }

    fn name(&self, identifier: Identifier) -> &Rc<str> {
        &self.names[identifier.0 as usize].text
    }

    fn new_identifier(&mut self, text: Rc<str>, original: Option<(Identifier, Scope)>) -> Identifier {
        self.names.push(Name { text, original, is_bound_locally: false });
        Identifier(self.names.len() as u32 - 1)
    }

    fn intern(&mut self, text: &str) -> Identifier {
        self.interned.get(text).copied().unwrap_or_else(|| {
            let identifier = self.new_identifier(text.into(), None);
            self.interned.insert(self.name(identifier).clone(), identifier);
            identifier
        })
    }

    fn alias(&mut self, original: Identifier, scope: Scope) -> Identifier {
        self.new_identifier(self.name(original).clone(), Some((original, scope)))
    }

    /// An identifier that has the prelude's meaning of `name` in any scope.
    fn core(&mut self, name: &str) -> Syntax {
        let original = self.intern(name);
        Syntax::Identifier(self.alias(original, CORE))
    }

    fn core_global(&mut self, name: &str) -> GlobalId {
        let identifier = self.intern(name);
        let Binding::Global(global) = self.resolve(identifier, CORE) else { unreachable!("{name} is a procedure") };
        self.refer_to(global);
        global
    }

    fn new_scope(&mut self, parent: Scope) -> Scope {
        self.scopes.push((Some(parent), self.scopes[parent.0 as usize].1));
        Scope(self.scopes.len() as u32 - 1)
    }

    fn bind(&mut self, scope: Scope, identifier: Identifier, binding: Binding) {
        self.names[identifier.0 as usize].is_bound_locally |= scope != CORE && scope != USER;
        self.bindings.insert((scope, identifier), binding);
    }

    fn new_variable(&mut self, scope: Scope, identifier: Identifier) -> VariableId {
        let name = self.name(identifier).clone();
        self.variables.push(Variable { name, is_assigned: false, references: 0, first_reference: usize::MAX });
        self.bind(scope, identifier, Binding::Local(self.variables.len() - 1));
        self.variables.len() - 1
    }

    fn new_global(&mut self, scope: Scope, identifier: Identifier) -> GlobalId {
        self.globals.push(Global { name: self.name(identifier).clone(), ..Global::default() });
        self.bind(scope, identifier, Binding::Global(self.globals.len() - 1));
        self.globals.len() - 1
    }

    /// What `identifier` means in `scope`. A name that is bound nowhere is a global that may be defined later.
    fn resolve(&mut self, mut identifier: Identifier, mut scope: Scope) -> Binding {
        loop {
            let name = &self.names[identifier.0 as usize];
            let top = self.scopes[scope.0 as usize].1;
            let first = if name.is_bound_locally { scope } else { top };
            let mut scopes = std::iter::successors(Some(first), |scope| self.scopes[scope.0 as usize].0);
            if let Some(&binding) = scopes.find_map(|scope| self.bindings.get(&(scope, identifier))) {
                return binding;
            }
            match name.original {
                Some(original) => (identifier, scope) = original,
                None => return Binding::Global(self.new_global(top, identifier)),
            }
        }
    }

    /// What the first element of `form` means, if it is an identifier.
    fn resolve_head(&mut self, form: &Syntax, scope: Scope) -> Option<Binding> {
        match form.parts().0 {
            [Syntax::Identifier(head), ..] => Some(self.resolve(*head, scope)),
            _ => None,
        }
    }

    fn use_variable(&mut self, variable: VariableId) {
        let variable = &mut self.variables[variable];
        variable.references += 1;
        variable.first_reference = variable.first_reference.min(self.reference_count);
        self.reference_count += 1;
    }

    fn refer_to(&mut self, global: GlobalId) {
        self.globals[global].is_referenced = true;
        let original = self.globals[global].imported.unwrap_or(global);
        self.needed.extend(self.unneeded.remove_entry(&original));
    }
}
