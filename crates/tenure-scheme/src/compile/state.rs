//! The compiler's state: the instructions so far, and where each variable is.

use tenure::{Gc, Mutator, OutOfMemory, Untraced};

use crate::expand::tree::{Expr, GlobalId, Program, VariableId};
use crate::source::Location;
use crate::symbols::Symbols;
use crate::value::code::{Global, Op, PROCEDURE, Place, Register};
use crate::value::primitive::{Body, Primitive};
use crate::value::{self, Slot, Value, Word};

/// The most variables and temporaries that a procedure may have at once, and the most that it may capture.
pub const MAX_REGISTERS: u16 = 65_000;

pub enum Failure {
    OutOfMemory(OutOfMemory),
    TooManyRegisters(Location),
}

impl From<OutOfMemory> for Failure {
    fn from(error: OutOfMemory) -> Self {
        Failure::OutOfMemory(error)
    }
}

pub type Result<T = ()> = std::result::Result<T, Failure>;
pub type Label = u32;

/// Where an expression's value goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Nowhere,
    /// The register is written last, so the expression may still read it or use it as a temporary.
    Register(Register),
    Return,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Name {
    Local(VariableId),
    Global(GlobalId),
}

/// A loop, or the procedure itself: a tail call to it is a jump.
#[derive(Clone, Copy)]
pub struct Loop<'p> {
    pub name: Name,
    pub start: Label,
    pub first: Register,
    pub parameters: &'p [VariableId],
    /// What a call's target must be for it to be a tail call.
    pub target: Target,
}

/// A procedure that is being compiled.
#[derive(Default)]
pub struct Function<'m, 'p> {
    pub ops: Vec<Op<'m>>,
    pub locations: Vec<Location>,
    pub labels: Vec<u32>,
    /// The first free register.
    pub top: Register,
    pub frame_size: Register,
    pub captures: Vec<VariableId>,
    pub name: Option<Name>,
    pub loops: Vec<Loop<'p>>,
    pub depth: usize,
}

pub struct Compiler<'m, 'p> {
    pub m: &'m Mutator,
    pub symbols: &'p Symbols,
    pub program: &'p Program,
    pub globals: Vec<Option<Gc<'m, Global<'m>>>>,
    /// For each variable, the depth of the procedure that owns it and its register there.
    pub owners: Vec<(usize, Register)>,
    pub function: Function<'m, 'p>,
    pub largest_frame: Register,
    pub location: Location,
}

impl<'m> Compiler<'m, '_> {
    pub(super) fn emit(&mut self, op: Op<'m>) {
        self.function.ops.push(op);
        self.function.locations.push(self.location);
    }

    pub(super) fn new_label(&mut self) -> Label {
        self.function.labels.push(0);
        self.function.labels.len() as Label - 1
    }

    pub(super) fn place(&mut self, label: Label) {
        self.function.labels[label as usize] = self.function.ops.len() as u32;
    }

    /// Takes the first free register.
    pub(super) fn claim(&mut self) -> Result<Register> {
        let function = &mut self.function;
        if function.top == MAX_REGISTERS {
            return Err(Failure::TooManyRegisters(self.location));
        }
        function.top += 1;
        // One more, for a result that is written to the first free register without being claimed.
        function.frame_size = function.frame_size.max(function.top + 1);
        Ok(function.top - 1)
    }

    /// An import that the program never assigns is the prelude's own global.
    fn resolve(&self, id: GlobalId) -> GlobalId {
        let global = &self.program.globals[id];
        global.imported.filter(|_| global.assignments == 0).unwrap_or(id)
    }

    pub(super) fn global(&mut self, id: GlobalId) -> Result<Gc<'m, Global<'m>>> {
        let (m, id) = (self.m, self.resolve(id));
        if let Some(global) = self.globals[id] {
            return Ok(global);
        }
        let value = match self.program.globals[id].primitive {
            Some(primitive) => Value::Primitive(m.try_alloc(Untraced(primitive))?),
            None => Value::Undefined,
        };
        let global = Global { value: Slot::new(value.word()), name: m.try_alloc_str(&self.program.globals[id].name)? };
        Ok(*self.globals[id].insert(m.try_alloc(global)?))
    }

    pub(super) fn is_boxed(&self, variable: VariableId) -> bool {
        self.program.variables[variable].is_assigned
    }

    /// Where the current procedure has `variable`. This is what makes it capture one.
    pub(super) fn locate(&mut self, variable: VariableId) -> Result<Place> {
        let (function, (depth, register)) = (&mut self.function, self.owners[variable]);
        if depth == function.depth {
            return Ok(Place::Register(register));
        }
        if function.name == Some(Name::Local(variable)) {
            return Ok(Place::Register(PROCEDURE));
        }
        let index = function.captures.iter().position(|&known| known == variable).unwrap_or_else(|| {
            function.captures.push(variable);
            function.captures.len() - 1
        });
        if index < MAX_REGISTERS.into() {
            Ok(Place::Captured(index as u16))
        } else {
            Err(Failure::TooManyRegisters(self.location))
        }
    }

    /// A register that holds `variable`, or its box if it has one.
    pub(super) fn fetch(&mut self, variable: VariableId) -> Result<Register> {
        match self.locate(variable)? {
            Place::Register(register) => Ok(register),
            Place::Captured(index) => {
                let to = self.claim()?;
                self.emit(Op::Captured { to, index });
                Ok(to)
            }
        }
    }

    /// Binds `variable` to `register`, which has its first value.
    pub(super) fn bind(&mut self, variable: VariableId, register: Register) {
        self.owners[variable] = (self.function.depth, register);
        if self.is_boxed(variable) {
            self.emit(Op::Box { register });
        }
    }

    /// Emits the instruction that `make` builds from operands and a destination, and hands its result to `target`.
    pub(super) fn produce(&mut self, target: Target, make: impl FnOnce(Register) -> Op<'m>) {
        let to = if let Target::Register(to) = target { to } else { self.function.top };
        self.emit(make(to));
        self.deliver(to, target);
    }

    pub(super) fn deliver(&mut self, from: Register, target: Target) {
        match target {
            Target::Register(to) if to != from => self.emit(Op::Move { to, from }),
            Target::Return => self.emit(Op::Return { from }),
            _ => {}
        }
    }

    pub(super) fn constant(&mut self, value: Word<'m>, target: Target) {
        if target != Target::Nowhere {
            self.produce(target, |to| Op::Constant { to, value });
        }
    }

    /// Emits an instruction that has no result.
    pub(super) fn effect(&mut self, op: Op<'m>, target: Target) {
        self.emit(op);
        self.constant(value::unspecified(), target);
    }

    /// The leaf primitive that `operator` always is, if it takes `count` arguments.
    pub(super) fn leaf(&self, operator: &Expr, count: usize) -> Option<&'static Primitive> {
        let Expr::Global(id, _) = *operator else { return None };
        let primitive = self.program.globals[self.resolve(id)].primitive?;
        (matches!(primitive.body, Body::Leaf(_)) && primitive.arity.contains(&count)).then_some(primitive)
    }
}
