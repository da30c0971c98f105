//! The compiler: from an expanded [`Program`] to bytecode in the heap.
//!
//! It only allocates and has no other effect, so the caller runs it under `Mutator::retry`. No collection can happen
//! meanwhile, so it keeps plain `Gc` references in ordinary Rust collections.

mod calls;
mod inline;

use tenure::{Gc, Mutator, OutOfMemory, Untraced};

use crate::datum::Atom;
use crate::expand::tree::{Expr, GlobalId, Lambda, Program, Step, VariableId};
use crate::source::Location;
use crate::symbols::Symbols;
use crate::to_heap;
use crate::value::code::{ARGUMENTS, Code, Global, Image, Op, PROCEDURE, Place, Register, Signature};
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

type Result<T = ()> = std::result::Result<T, Failure>;
type Label = u32;

/// Where an expression's value goes.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Nowhere,
    /// The register is written last, so the expression may still read it or use it as a temporary.
    Register(Register),
    Return,
}

#[derive(Clone, Copy, PartialEq)]
enum Name {
    Local(VariableId),
    Global(GlobalId),
}

/// A loop, or the procedure itself: a tail call to it is a jump.
#[derive(Clone, Copy)]
struct Loop<'p> {
    name: Name,
    start: Label,
    first: Register,
    parameters: &'p [VariableId],
    /// What a call's target must be for it to be a tail call.
    target: Target,
}

/// A procedure that is being compiled.
#[derive(Default)]
struct Function<'m, 'p> {
    ops: Vec<Op<'m>>,
    locations: Vec<Location>,
    labels: Vec<u32>,
    /// The first free register.
    top: Register,
    frame_size: Register,
    captures: Vec<VariableId>,
    name: Option<Name>,
    loops: Vec<Loop<'p>>,
    depth: usize,
}

struct Compiler<'m, 'p> {
    m: &'m Mutator,
    symbols: &'p Symbols,
    program: &'p Program,
    globals: Vec<Option<Gc<'m, Global<'m>>>>,
    /// For each variable, the depth of the procedure that owns it and its register there.
    homes: Vec<(usize, Register)>,
    function: Function<'m, 'p>,
    largest_frame: Register,
    location: Location,
}

/// Gives what all threads share, and the procedure that is the program.
pub fn compile<'m>(m: &'m Mutator, symbols: &Symbols, program: &Program) -> Result<(Image<'m>, Word<'m>)> {
    let (globals, homes) = (vec![None; program.globals.len()], vec![(0, 0); program.variables.len()]);
    let (function, location) = (Function::default(), program.main.location);
    let mut compiler = Compiler { m, symbols, program, globals, homes, function, largest_frame: 0, location };
    let code = compiler.procedure(&program.main, None)?;
    let main = m.try_alloc_tailed(code, 0, |_| Slot::new(value::nil()))?;
    let (signal, rewind) = (compiler.global(program.hooks[0])?, compiler.global(program.hooks[1])?);
    Ok((Image { signal, rewind, largest_frame: compiler.largest_frame.into() }, Value::Closure(main).word()))
}

impl<'m, 'p> Compiler<'m, 'p> {
    fn emit(&mut self, op: Op<'m>) {
        self.function.ops.push(op);
        self.function.locations.push(self.location);
    }

    fn new_label(&mut self) -> Label {
        self.function.labels.push(0);
        self.function.labels.len() as Label - 1
    }

    fn place(&mut self, label: Label) {
        self.function.labels[label as usize] = self.function.ops.len() as u32;
    }

    /// Takes the first free register.
    fn claim(&mut self) -> Result<Register> {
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

    fn global(&mut self, id: GlobalId) -> Result<Gc<'m, Global<'m>>> {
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

    fn is_boxed(&self, variable: VariableId) -> bool {
        self.program.variables[variable].is_assigned
    }

    /// Where the current procedure has `variable`. This is what makes it capture one.
    fn locate(&mut self, variable: VariableId) -> Result<Place> {
        let (function, (depth, register)) = (&mut self.function, self.homes[variable]);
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
    fn fetch(&mut self, variable: VariableId) -> Result<Register> {
        match self.locate(variable)? {
            Place::Register(register) => Ok(register),
            Place::Captured(index) => {
                let to = self.claim()?;
                self.emit(Op::Captured { to, index });
                Ok(to)
            }
        }
    }

    /// Makes `register`, which has its first value, the home of `variable`.
    fn settle(&mut self, variable: VariableId, register: Register) {
        self.homes[variable] = (self.function.depth, register);
        if self.is_boxed(variable) {
            self.emit(Op::Box { register });
        }
    }

    fn procedure(&mut self, lambda: &'p Lambda, name: Option<Name>) -> Result<Gc<'m, Code<'m>>> {
        let inner = Function { name, depth: self.function.depth + 1, ..Function::default() };
        let outer = std::mem::replace(&mut self.function, inner);
        self.location = lambda.location;
        (0..usize::from(ARGUMENTS) + lambda.parameters.len()).try_for_each(|_| self.claim().map(drop))?;
        self.repeatable(name.filter(|_| !lambda.has_rest), lambda, ARGUMENTS, Target::Return)?;
        let Function { mut ops, locations, labels, frame_size, captures, .. } =
            std::mem::replace(&mut self.function, outer);
        ops.iter_mut().filter_map(Op::target_mut).for_each(|target| *target = labels[*target as usize]);
        self.largest_frame = self.largest_frame.max(frame_size);

        let places = captures.iter().map(|&variable| self.locate(variable)).collect::<Result<Vec<_>>>()?;
        let (m, required) = (self.m, lambda.parameters.len() as u16 - u16::from(lambda.has_rest));
        let signature = Signature {
            name: m.try_alloc_str(&lambda.name)?,
            captures: m.try_alloc_slice(places.len(), |index| places[index])?,
            locations: m.try_alloc_slice(locations.len(), |index| locations[index])?,
            exact_arity: if lambda.has_rest { u32::MAX } else { required.into() },
            required,
            frame_size,
        };
        Ok(m.try_alloc_tailed(signature, ops.len(), |index| ops[index])?)
    }

    /// Compiles the body of a procedure or a loop whose arguments are in the registers from `first`.
    fn repeatable(&mut self, name: Option<Name>, lambda: &'p Lambda, first: Register, target: Target) -> Result {
        let (start, outer_loops) = (self.new_label(), self.function.loops.len());
        self.place(start);
        self.function.loops.extend(name.map(|name| Loop {
            name,
            start,
            first,
            parameters: &lambda.parameters,
            target,
        }));
        lambda.parameters.iter().zip(first..).for_each(|(&variable, register)| self.settle(variable, register));
        self.compile(&lambda.body, target)?;
        self.function.loops.truncate(outer_loops);
        Ok(())
    }

    /// Evaluates `expr` into the first free register, and claims that.
    fn push(&mut self, expr: &'p Expr) -> Result<Register> {
        self.compile(expr, Target::Register(self.function.top))?;
        self.claim()
    }

    /// A register that holds the value of `expr`: a variable's own if possible.
    fn operand(&mut self, expr: &'p Expr) -> Result<Register> {
        match *expr {
            Expr::Local(variable, _) if !self.is_boxed(variable) => self.fetch(variable),
            _ => self.push(expr),
        }
    }

    /// Emits the instruction that `make` builds from operands and a destination, and hands its result to `target`.
    fn produce(&mut self, target: Target, make: impl FnOnce(Register) -> Op<'m>) {
        let to = if let Target::Register(to) = target { to } else { self.function.top };
        self.emit(make(to));
        self.deliver(to, target);
    }

    fn deliver(&mut self, from: Register, target: Target) {
        match target {
            Target::Register(to) if to != from => self.emit(Op::Move { to, from }),
            Target::Return => self.emit(Op::Return { from }),
            _ => {}
        }
    }

    fn constant(&mut self, value: Word<'m>, target: Target) {
        if target != Target::Nowhere {
            self.produce(target, |to| Op::Constant { to, value });
        }
    }

    /// Emits an instruction that has no result.
    fn effect(&mut self, op: Op<'m>, target: Target) {
        self.emit(op);
        self.constant(value::unspecified(), target);
    }

    /// Compiles `expr`. The registers that it claims are free again afterwards.
    fn compile(&mut self, expr: &'p Expr, target: Target) -> Result {
        let top = self.function.top;
        match *expr {
            Expr::Constant(ref datum) => self.constant(to_heap::datum(self.m, self.symbols, datum)?, target),
            Expr::Local(variable, location) if self.is_boxed(variable) => {
                let (from, name) =
                    (self.fetch(variable)?, self.m.try_alloc_str(&self.program.variables[variable].name)?);
                self.location = location;
                self.produce(target, |to| Op::Unbox { to, from, name });
            }
            Expr::Local(variable, _) => match self.locate(variable)? {
                Place::Register(from) => self.deliver(from, target),
                Place::Captured(index) => self.produce(target, |to| Op::Captured { to, index }),
            },
            Expr::Global(id, location) => {
                let global = self.global(id)?;
                self.location = location;
                self.produce(target, |to| Op::Global { to, global });
            }
            Expr::SetLocal(variable, ref value) => {
                let (from, home) = (self.operand(value)?, self.fetch(variable)?);
                self.effect(Op::SetBox { home, from }, target);
            }
            Expr::SetGlobal(id, ref value, location) => {
                let (from, global) = (self.operand(value)?, self.global(id)?);
                self.location = location;
                self.effect(Op::SetGlobal { from, global }, target);
            }
            Expr::DefineGlobal(id, ref value) => {
                match &**value {
                    Expr::Lambda(lambda) if self.program.globals[id].assignments == 1 => {
                        let code = self.procedure(lambda, Some(Name::Global(id)))?;
                        self.emit(Op::Closure { to: top, code });
                    }
                    _ => self.compile(value, Target::Register(top))?,
                }
                let global = self.global(id)?;
                self.effect(Op::DefineGlobal { from: top, global }, target);
            }
            Expr::If(ref parts) => self.conditional(parts, target)?,
            Expr::Or(ref first, ref last) => self.disjunction(first, last, target)?,
            Expr::Lambda(ref lambda) => {
                let code = self.procedure(lambda, None)?;
                self.produce(target, |to| Op::Closure { to, code });
            }
            Expr::Block(ref steps, ref result) => {
                steps.iter().try_for_each(|step| self.step(step))?;
                self.compile(result, target)?;
            }
            Expr::Loop(name, ref lambda, ref values) => {
                values.iter().try_for_each(|value| self.push(value).map(drop))?;
                self.repeatable(Some(Name::Local(name)), lambda, top, target)?;
            }
            Expr::Call(ref operator, ref operands, location) => {
                self.call(expr, operator, operands, location, target)?
            }
        }
        self.function.top = top;
        Ok(())
    }

    fn step(&mut self, step: &'p Step) -> Result {
        match step {
            Step::Effect(expr) => self.compile(expr, Target::Nowhere)?,
            Step::Bind(variable, value) => {
                let register = self.push(value)?;
                self.settle(*variable, register);
            }
            Step::Procedures(procedures) => {
                for &(variable, _) in procedures {
                    self.homes[variable] = (self.function.depth, self.claim()?);
                }
                let mut patches = Vec::new();
                for (variable, lambda) in procedures {
                    let closure = self.homes[*variable].1;
                    let code = self.procedure(lambda, Some(Name::Local(*variable)))?;
                    self.emit(Op::Closure { to: closure, code });
                    patches.extend(code.head.captures.iter().zip(0..).filter_map(|(place, index)| match *place {
                        Place::Register(from) if from > closure => Some(Op::Patch { closure, index, from }),
                        _ => None,
                    }));
                }
                patches.into_iter().for_each(|patch| self.emit(patch));
            }
        }
        Ok(())
    }

    fn conditional(&mut self, [test, then, otherwise]: &'p [Expr; 3], target: Target) -> Result {
        let (alternative, end) = (self.new_label(), self.new_label());
        self.branch(test, false, alternative)?;
        self.compile(then, target)?;
        if target != Target::Return && (target != Target::Nowhere || otherwise.as_atom() != Some(&Atom::Unspecified)) {
            self.emit(Op::Jump { target: end });
        }
        self.place(alternative);
        self.compile(otherwise, target)?;
        self.place(end);
        Ok(())
    }

    fn disjunction(&mut self, first: &'p [Expr], last: &'p Expr, target: Target) -> Result {
        let (top, end) = (self.function.top, self.new_label());
        for expr in first {
            if target == Target::Nowhere {
                self.branch(expr, true, end)?;
                continue;
            }
            let (a, next) = (self.operand(expr)?, self.new_label());
            self.emit(Op::IfConstant { a, value: value::boolean(false), when: true, target: next });
            self.deliver(a, target);
            self.emit(Op::Jump { target: end });
            self.place(next);
            self.function.top = top;
        }
        self.compile(last, target)?;
        self.place(end);
        Ok(())
    }
}
