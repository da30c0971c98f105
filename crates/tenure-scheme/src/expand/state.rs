//! The expander's state: what each identifier means in each scope, and where in the source it is.

use std::collections::HashMap;
use std::rc::Rc;

use super::binding::{Binding, CORE, Identifier, Scope, USER};
use super::macros::Macro;
use super::syntax::Syntax;
use super::tree::{Global, GlobalId, Variable, VariableId};
use crate::error::Error;
use crate::source::Location;

/// How deeply source code may nest, before and after expansion. The expander and the compiler recurse that far.
/// A WebAssembly engine allows a stack of about a megabyte.
pub const MAX_NESTING: usize = if cfg!(target_arch = "wasm32") { 400 } else { 10_000 };

pub type Result<T> = std::result::Result<T, Box<Error>>;

struct Name {
    text: Rc<str>,
    /// For an alias, its original and the scope of the macro that made it.
    original: Option<(Identifier, Scope)>,
    /// Lets most lookups go straight to the top level.
    is_bound_locally: bool,
}

/// A definition, or an expression if it binds nothing.
pub struct Definition {
    pub binding: Option<Binding>,
    pub name: Option<Identifier>,
    pub value: Syntax,
    pub scope: Scope,
    pub location: Location,
}

#[derive(Default)]
pub struct Expander {
    names: Vec<Name>,
    interned: HashMap<Rc<str>, Identifier>,
    /// Each scope's parent and its top level.
    scopes: Vec<(Option<Scope>, Scope)>,
    pub bindings: HashMap<(Scope, Identifier), Binding>,
    pub macros: Vec<Rc<Macro>>,
    pub variables: Vec<Variable>,
    pub reference_count: usize,
    pub globals: Vec<Global>,
    /// The prelude's definitions are expanded only when something needs them, which keeps start-up short.
    pub unexpanded: HashMap<GlobalId, Definition>,
    pub needed: Vec<(GlobalId, Definition)>,
    pub files: Vec<String>,
    pub location: Location,
    pub depth: usize,
    /// Macro work done for the current top-level form.
    pub work: usize,
}

impl Expander {
    pub(super) fn new() -> Self {
        Expander { scopes: vec![(None, CORE), (None, USER)], ..Expander::default() }
    }

    pub(super) fn fail<T>(&self, message: impl Into<String>) -> Result<T> {
        let file = self.files[self.location.file as usize].clone();
        Err(Box::new(Error::Syntax { file, line: self.location.line, message: message.into() }))
    }

    pub(super) fn too_deep<T>(&self) -> Result<T> {
        self.fail(format!("code may nest at most {MAX_NESTING} deep, with its macros expanded"))
    }

    /// Runs `expand` one level deeper, with errors pointing at `form`.
    pub(super) fn nested<T>(&mut self, form: &Syntax, expand: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.location;
        if let Syntax::List(list) = form {
            self.location = list.location;
        }
        self.depth += 1;
        let result = if self.depth > MAX_NESTING { self.too_deep() } else { expand(self) };
        (self.location, self.depth) = (outer, self.depth - 1);
        result
    }

    pub(super) fn name(&self, identifier: Identifier) -> &Rc<str> {
        &self.names[identifier.0 as usize].text
    }

    fn new_identifier(&mut self, text: Rc<str>, original: Option<(Identifier, Scope)>) -> Identifier {
        self.names.push(Name { text, original, is_bound_locally: false });
        Identifier(self.names.len() as u32 - 1)
    }

    pub(super) fn intern(&mut self, text: &str) -> Identifier {
        self.interned.get(text).copied().unwrap_or_else(|| {
            let identifier = self.new_identifier(text.into(), None);
            self.interned.insert(self.name(identifier).clone(), identifier);
            identifier
        })
    }

    pub(super) fn alias(&mut self, original: Identifier, scope: Scope) -> Identifier {
        self.new_identifier(self.name(original).clone(), Some((original, scope)))
    }

    /// An identifier that has the prelude's meaning of `name` in any scope.
    pub(super) fn core(&mut self, name: &str) -> Syntax {
        let original = self.intern(name);
        Syntax::Identifier(self.alias(original, CORE))
    }

    pub(super) fn core_global(&mut self, name: &str) -> GlobalId {
        let identifier = self.intern(name);
        let Binding::Global(global) = self.resolve(identifier, CORE) else { unreachable!("{name} is a procedure") };
        self.refer_to(global);
        global
    }

    pub(super) fn new_scope(&mut self, parent: Scope) -> Scope {
        self.scopes.push((Some(parent), self.scopes[parent.0 as usize].1));
        Scope(self.scopes.len() as u32 - 1)
    }

    pub(super) fn bind(&mut self, scope: Scope, identifier: Identifier, binding: Binding) {
        self.names[identifier.0 as usize].is_bound_locally |= scope != CORE && scope != USER;
        self.bindings.insert((scope, identifier), binding);
    }

    pub(super) fn new_variable(&mut self, scope: Scope, identifier: Identifier) -> VariableId {
        let name = self.name(identifier).clone();
        self.variables.push(Variable { name, is_assigned: false, references: 0, first_reference: usize::MAX });
        self.bind(scope, identifier, Binding::Local(self.variables.len() - 1));
        self.variables.len() - 1
    }

    pub(super) fn new_global(&mut self, scope: Scope, identifier: Identifier) -> GlobalId {
        self.globals.push(Global { name: self.name(identifier).clone(), ..Global::default() });
        self.bind(scope, identifier, Binding::Global(self.globals.len() - 1));
        self.globals.len() - 1
    }

    /// What `identifier` means in `scope`. A name that is bound nowhere is a global that may be defined later.
    pub(super) fn resolve(&mut self, mut identifier: Identifier, mut scope: Scope) -> Binding {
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
    pub(super) fn resolve_head(&mut self, form: &Syntax, scope: Scope) -> Option<Binding> {
        match form.parts().0 {
            [Syntax::Identifier(head), ..] => Some(self.resolve(*head, scope)),
            _ => None,
        }
    }

    pub(super) fn use_variable(&mut self, variable: VariableId) {
        let variable = &mut self.variables[variable];
        variable.references += 1;
        variable.first_reference = variable.first_reference.min(self.reference_count);
        self.reference_count += 1;
    }

    pub(super) fn refer_to(&mut self, global: GlobalId) {
        self.globals[global].is_referenced = true;
        let original = self.globals[global].imported.unwrap_or(global);
        self.needed.extend(self.unexpanded.remove_entry(&original));
    }
}
