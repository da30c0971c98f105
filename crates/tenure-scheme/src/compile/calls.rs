//! Calls: jumps for loops, and frames for the rest.

use tenure::Untraced;

use super::state::{Compiler, Loop, Name, Result, Target};
use crate::expand::tree::{Expr, VariableId};
use crate::source::Location;
use crate::value::code::{Op, Register};
use crate::value::primitive::Primitive;

/// How far the analyses here look into an expression before they assume the worst.
const LOOK_DEPTH: usize = 4;

impl<'p> Compiler<'_, 'p> {
    pub(super) fn call(
        &mut self,
        call: &'p Expr,
        operator: &'p Expr,
        operands: &'p [Expr],
        at: Location,
        target: Target,
    ) -> Result {
        if let Some(primitive) = self.leaf(operator, operands.len()) {
            if !self.inline(call, primitive.name, operands, at, target)? {
                self.call_leaf(primitive, operands, at, target)?;
            }
            return Ok(());
        }
        let name = match *operator {
            Expr::Local(variable, _) => Some(Name::Local(variable)),
            Expr::Global(id, _) => Some(Name::Global(id)),
            _ => None,
        };
        let is_called = |known: &&Loop<'p>| Some(known.name) == name && known.parameters.len() == operands.len();
        if let Some(&known) = self.function.loops.iter().rfind(is_called).filter(|known| known.target == target) {
            return self.repeat(known, operands);
        }

        let (base, count) = (self.function.top, operands.len() as u16);
        if target != Target::Return {
            if !operands.iter().chain([operator]).all(|expr| self.is_simple(expr, LOOK_DEPTH)) {
                self.emit(Op::ClearFrame { base });
            }
            self.claim().and_then(|_| self.claim())?;
        }
        operands.iter().try_for_each(|operand| self.push(operand).map(drop))?;
        let op = match (operator, target) {
            (&Expr::Global(id, _), Target::Return) => {
                Op::TailCallGlobal { first: base, count, global: self.global(id)? }
            }
            (&Expr::Global(id, _), _) => Op::CallGlobal { base, count, global: self.global(id)? },
            (_, Target::Return) => Op::TailCall { first: base, count, procedure: self.operand(operator)? },
            _ => Op::Call { base, count, procedure: self.operand(operator)? },
        };
        self.location = at;
        self.emit(op);
        if target != Target::Return {
            self.deliver(base, target);
        }
        Ok(())
    }

    fn call_leaf(
        &mut self,
        primitive: &'static Primitive,
        operands: &'p [Expr],
        at: Location,
        target: Target,
    ) -> Result {
        let first = self.function.top;
        let mut last = first;
        for (index, operand) in operands.iter().enumerate() {
            last = if index + 1 == operands.len() { self.operand(operand)? } else { self.push(operand)? };
        }
        self.location = at;
        self.emit(Op::Primitive { first, count: operands.len() as u16, last, primitive: Untraced(primitive) });
        self.deliver(first, target);
        Ok(())
    }

    /// Goes round a loop again. An argument is computed straight into its register once no other needs the old value.
    fn repeat(&mut self, Loop { start, first, parameters, .. }: Loop<'p>, operands: &'p [Expr]) -> Result {
        let may_reorder = operands.len() <= 8 && operands.iter().all(|operand| self.is_simple(operand, LOOK_DEPTH));
        let (mut pending, mut moves): (Vec<usize>, _) = ((0..operands.len()).collect(), Vec::new());
        while !pending.is_empty() {
            let is_free = |index: usize| {
                pending.len() <= 8
                    && pending
                        .iter()
                        .all(|&other| other == index || !may_read(&operands[other], parameters[index], LOOK_DEPTH))
            };
            let free =
                pending.iter().take(if may_reorder { pending.len() } else { 1 }).position(|&index| is_free(index));
            let index = pending.remove(free.unwrap_or(0));
            let to = first + index as Register;
            match operands[index] {
                Expr::Local(variable, _) if variable == parameters[index] && !self.is_boxed(variable) => {}
                ref operand if free.is_some() => self.compile(operand, Target::Register(to))?,
                ref operand => moves.push(Op::Move { to, from: self.push(operand)? }),
            }
        }
        moves.into_iter().for_each(|op| self.emit(op));
        self.emit(Op::Loop { target: start, live: first + parameters.len() as Register });
        Ok(())
    }

    /// Whether `expr` surely calls nothing but leaf primitives, so that it never polls.
    fn is_simple(&self, expr: &Expr, depth: usize) -> bool {
        match expr {
            Expr::Constant(_) | Expr::Local(..) | Expr::Global(..) | Expr::Lambda(_) => true,
            Expr::If(parts) if depth > 0 => parts.iter().all(|part| self.is_simple(part, depth - 1)),
            Expr::Call(operator, operands, _) if depth > 0 => {
                self.leaf(operator, operands.len()).is_some_and(|leaf| !leaf.name.ends_with('!'))
                    && operands.iter().all(|operand| self.is_simple(operand, depth - 1))
            }
            _ => false,
        }
    }
}

fn may_read(expr: &Expr, variable: VariableId, depth: usize) -> bool {
    match expr {
        Expr::Constant(_) | Expr::Global(..) => false,
        Expr::Local(read, _) => *read == variable,
        Expr::If(parts) if depth > 0 => parts.iter().any(|part| may_read(part, variable, depth - 1)),
        Expr::Call(operator, operands, _) if depth > 0 => {
            operands.iter().chain([&**operator]).any(|part| may_read(part, variable, depth - 1))
        }
        _ => true,
    }
}
