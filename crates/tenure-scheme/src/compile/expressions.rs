//! Procedures, blocks and every expression but a call.

use tenure::Gc;

use super::state::{Compiler, Function, Loop, Name, Result, Target};
use crate::datum::Atom;
use crate::expand::tree::{Expr, Lambda, Step};
use crate::value::code::{ARGUMENTS, Code, Op, Place, Register, Signature};
use crate::{to_heap, value};

impl<'m, 'p> Compiler<'m, 'p> {
    pub(super) fn procedure(&mut self, lambda: &'p Lambda, name: Option<Name>) -> Result<Gc<'m, Code<'m>>> {
        let inner = Function { name, depth: self.function.depth + 1, ..Function::default() };
        let outer = std::mem::replace(&mut self.function, inner);
        self.location = lambda.location;
        (0..usize::from(ARGUMENTS) + lambda.parameters.len()).try_for_each(|_| self.claim().map(drop))?;
        self.loop_body(name.filter(|_| !lambda.has_rest), lambda, ARGUMENTS, Target::Return)?;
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
    fn loop_body(&mut self, name: Option<Name>, lambda: &'p Lambda, first: Register, target: Target) -> Result {
        let (start, outer_loops) = (self.new_label(), self.function.loops.len());
        self.place(start);
        self.function.loops.extend(name.map(|name| Loop {
            name,
            start,
            first,
            parameters: &lambda.parameters,
            target,
        }));
        lambda.parameters.iter().zip(first..).for_each(|(&variable, register)| self.bind(variable, register));
        self.compile(&lambda.body, target)?;
        self.function.loops.truncate(outer_loops);
        Ok(())
    }

    /// Evaluates `expr` into the first free register, and claims that.
    pub(super) fn push(&mut self, expr: &'p Expr) -> Result<Register> {
        self.compile(expr, Target::Register(self.function.top))?;
        self.claim()
    }

    /// A register that holds the value of `expr`: a variable's own if possible.
    pub(super) fn operand(&mut self, expr: &'p Expr) -> Result<Register> {
        match *expr {
            Expr::Local(variable, _) if !self.is_boxed(variable) => self.fetch(variable),
            _ => self.push(expr),
        }
    }

    /// Compiles `expr`. The registers that it claims are free again afterwards.
    pub(super) fn compile(&mut self, expr: &'p Expr, target: Target) -> Result {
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
                let (from, boxed) = (self.operand(value)?, self.fetch(variable)?);
                self.effect(Op::SetBox { boxed, from }, target);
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
                self.loop_body(Some(Name::Local(name)), lambda, top, target)?;
            }
            Expr::Call(ref operator, ref operands, location) => {
                self.call(expr, operator, operands, location, target)?
            }
        }
        self.function.top = top;
        Ok(())
    }

    pub(super) fn step(&mut self, step: &'p Step) -> Result {
        match step {
            Step::Effect(expr) => self.compile(expr, Target::Nowhere)?,
            Step::Bind(variable, value) => {
                let register = self.push(value)?;
                self.bind(*variable, register);
            }
            Step::Procedures(procedures) => {
                for &(variable, _) in procedures {
                    self.owners[variable] = (self.function.depth, self.claim()?);
                }
                let mut patches = Vec::new();
                for (variable, lambda) in procedures {
                    let closure = self.owners[*variable].1;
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
