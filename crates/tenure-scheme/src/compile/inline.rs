//! The primitives that have instructions of their own, and tests fused with their branches.

use super::state::{Compiler, Label, Result, Target};
use crate::datum::{Atom, Item};
use crate::expand::tree::Expr;
use crate::number::Number;
use crate::source::Location;
use crate::to_heap;
use crate::value::code::outcome::{ANY, EQUAL, GREATER, LESS};
use crate::value::code::{Op, Register};
use crate::value::{self, Word};

/// A call that one `If` instruction can decide.
enum Test<'p> {
    Not(&'p Expr),
    Null(&'p Expr),
    Pair(&'p Expr),
    Eq(&'p Expr, &'p Expr),
    Eqv(&'p Expr, &'p Expr),
    Compare(&'p Expr, u8, &'p Expr),
    Sign(&'p Expr, u8),
}

impl<'p> Test<'p> {
    fn of(name: &str, operands: &'p [Expr]) -> Option<Self> {
        Some(match (name, operands) {
            ("not", [a]) => Test::Not(a),
            ("null?", [a]) => Test::Null(a),
            ("pair?", [a]) => Test::Pair(a),
            ("eq?", [a, b]) => Test::Eq(a, b),
            ("eqv?", [a, b]) => Test::Eqv(a, b),
            ("=", [a, b]) => Test::Compare(a, EQUAL, b),
            ("<", [a, b]) => Test::Compare(a, LESS, b),
            (">", [a, b]) => Test::Compare(a, GREATER, b),
            ("<=", [a, b]) => Test::Compare(a, LESS | EQUAL, b),
            (">=", [a, b]) => Test::Compare(a, GREATER | EQUAL, b),
            ("zero?", [a]) => Test::Sign(a, EQUAL),
            ("positive?", [a]) => Test::Sign(a, GREATER),
            ("negative?", [a]) => Test::Sign(a, LESS),
            _ => return None,
        })
    }
}

fn small<T: TryFrom<i64>>(expr: &Expr) -> Option<T> {
    if let Atom::Number(Number::Exact(value)) = expr.as_atom()? { T::try_from(*value).ok() } else { None }
}

impl<'m, 'p> Compiler<'m, 'p> {
    fn operands<const N: usize>(&mut self, exprs: [&'p Expr; N], at: Location) -> Result<[Register; N]> {
        let mut registers = [0; N];
        for (register, expr) in registers.iter_mut().zip(exprs) {
            *register = self.operand(expr)?;
        }
        self.location = at;
        Ok(registers)
    }

    /// Compiles `call`, to the primitive `name`, with instructions of its own. Says whether there are any.
    pub(super) fn inline(
        &mut self,
        call: &'p Expr,
        name: &str,
        operands: &'p [Expr],
        at: Location,
        target: Target,
    ) -> Result<bool> {
        match (name, operands) {
            _ if Test::of(name, operands).is_some() => {
                let (no, end) = (self.new_label(), self.new_label());
                self.branch(call, false, no)?;
                self.constant(value::boolean(true), target);
                self.emit(Op::Jump { target: end });
                self.place(no);
                self.constant(value::boolean(false), target);
                self.place(end);
            }
            ("+" | "-" | "*" | "/", [first, rest @ ..]) if !rest.is_empty() => {
                self.arithmetic(name, first, rest, at, target)?
            }
            ("cons", [a, b]) => {
                let [a, b] = self.operands([a, b], at)?;
                self.produce(target, |to| Op::Cons { to, a, b });
            }
            (_, [pair]) if is_accessor(name) => {
                let top = self.function.top;
                let [mut pair] = self.operands([pair], at)?;
                for (index, letter) in name.bytes().enumerate().take(name.len() - 1).skip(1).rev() {
                    let target = if index == 1 { target } else { Target::Register(top) };
                    self.produce(target, |to| if letter == b'a' { Op::Car { to, pair } } else { Op::Cdr { to, pair } });
                    pair = top;
                }
            }
            ("set-car!" | "set-cdr!", [pair, value]) => {
                let [pair, from] = self.operands([pair, value], at)?;
                self.effect(
                    if name == "set-car!" { Op::SetCar { pair, from } } else { Op::SetCdr { pair, from } },
                    target,
                );
            }
            ("vector-ref", [vector, index]) => {
                let [vector, index] = self.operands([vector, index], at)?;
                self.produce(target, |to| Op::VectorRef { to, vector, index });
            }
            ("vector-set!", [vector, index, value]) => {
                let [vector, index, from] = self.operands([vector, index, value], at)?;
                self.effect(Op::VectorSet { vector, index, from }, target);
            }
            ("%record-ref", [record, kind, field]) => {
                let Some(field) = small(field) else { return Ok(false) };
                let [record, kind] = self.operands([record, kind], at)?;
                self.produce(target, |to| Op::RecordRef { to, record, kind, field });
            }
            ("%record-set!", [record, kind, field, value]) => {
                let Some(field) = small(field) else { return Ok(false) };
                let [record, kind, from] = self.operands([record, kind, value], at)?;
                self.effect(Op::RecordSet { record, kind, field, from }, target);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn arithmetic(&mut self, name: &str, first: &'p Expr, rest: &'p [Expr], at: Location, target: Target) -> Result {
        let (first, rest) = match rest {
            [second] if name == "+" && small::<i32>(first).is_some() => (second, std::slice::from_ref(first)),
            _ => (first, rest),
        };
        let top = self.function.top;
        let mut a = self.operand(first)?;
        for (index, operand) in rest.iter().enumerate() {
            let target = if index + 1 == rest.len() { target } else { Target::Register(top) };
            let immediate = small(operand).filter(|_| matches!(name, "+" | "-"));
            let b = if immediate.is_some() { a } else { self.operand(operand)? };
            self.location = at;
            self.produce(target, |to| match (name, immediate) {
                ("+", Some(b)) => Op::AddSmall { to, a, b },
                (_, Some(b)) => Op::SubtractSmall { to, a, b },
                ("+", _) => Op::Add { to, a, b },
                ("-", _) => Op::Subtract { to, a, b },
                ("*", _) => Op::Multiply { to, a, b },
                _ => Op::Divide { to, a, b },
            });
            self.function.top = top;
            a = self.claim()?;
        }
        Ok(())
    }

    /// The value of `expr` if it is a constant for which `eqv?` is the same as `eq?`.
    fn unique_constant(&self, expr: &Expr) -> Result<Option<Word<'m>>> {
        let Expr::Constant(datum) = expr else { return Ok(None) };
        let is_unique = small::<i32>(expr).is_some()
            || matches!(datum[..], [Item::Atom(Atom::Symbol(_) | Atom::Char(_) | Atom::Bool(_)) | Item::List { .. }]);
        Ok(is_unique.then(|| to_heap::datum(self.m, self.symbols, datum)).transpose()?)
    }

    /// Jumps to `target` if the truth of `expr` is `when`, and otherwise falls through.
    pub(super) fn branch(&mut self, expr: &'p Expr, when: bool, target: Label) -> Result {
        let (top, end) = (self.function.top, self.new_label());
        let is_false = |expr: &Expr| expr.as_atom() == Some(&Atom::Bool(false));
        let test = match expr {
            Expr::Call(operator, operands, at) => {
                self.leaf(operator, operands.len()).and_then(|leaf| Some((Test::of(leaf.name, operands)?, *at)))
            }
            _ => None,
        };
        match (expr, test) {
            (_, Some((test, at))) => self.test(test, at, when, target)?,
            (Expr::Constant(_), _) if is_false(expr) == when => {}
            (Expr::Constant(_), _) => self.emit(Op::Jump { target }),
            (Expr::If(parts), _) if is_false(&parts[2]) => {
                self.branch(&parts[0], false, if when { end } else { target })?;
                self.branch(&parts[1], when, target)?;
            }
            (Expr::If(parts), _) => {
                let alternative = self.new_label();
                self.branch(&parts[0], false, alternative)?;
                self.branch(&parts[1], when, target)?;
                self.emit(Op::Jump { target: end });
                self.place(alternative);
                self.branch(&parts[2], when, target)?;
            }
            (Expr::Or(first, last), _) => {
                first.iter().try_for_each(|expr| self.branch(expr, true, if when { target } else { end }))?;
                self.branch(last, when, target)?;
            }
            (Expr::Block(steps, result), _) => {
                steps.iter().try_for_each(|step| self.step(step))?;
                self.branch(result, when, target)?;
            }
            _ => {
                let a = self.operand(expr)?;
                self.emit(Op::IfConstant { a, value: value::boolean(false), when: !when, target });
            }
        }
        self.place(end);
        self.function.top = top;
        Ok(())
    }

    fn test(&mut self, test: Test<'p>, at: Location, when: bool, target: Label) -> Result {
        let wanted = |outcomes: u8| if when { outcomes } else { ANY ^ outcomes };
        let op = match test {
            Test::Not(a) => return self.branch(a, !when, target),
            Test::Null(a) => Op::IfConstant { a: self.operand(a)?, value: value::nil(), when, target },
            Test::Pair(a) => Op::IfPair { a: self.operand(a)?, when, target },
            Test::Eq(a, b) | Test::Eqv(a, b) => match (self.unique_constant(a)?, self.unique_constant(b)?) {
                (_, Some(value)) => Op::IfConstant { a: self.operand(a)?, value, when, target },
                (Some(value), _) => Op::IfConstant { a: self.operand(b)?, value, when, target },
                _ if matches!(test, Test::Eq(..)) => {
                    Op::IfSame { a: self.operand(a)?, b: self.operand(b)?, when, target }
                }
                _ => Op::IfEqv { a: self.operand(a)?, b: self.operand(b)?, when, target },
            },
            Test::Sign(a, outcomes) => {
                Op::IfCompareSmall { a: self.operand(a)?, b: 0, outcomes: wanted(outcomes), target }
            }
            Test::Compare(a, outcomes, b) => match small(b) {
                Some(b) => Op::IfCompareSmall { a: self.operand(a)?, b, outcomes: wanted(outcomes), target },
                None => Op::IfCompare { a: self.operand(a)?, b: self.operand(b)?, outcomes: wanted(outcomes), target },
            },
        };
        self.location = at;
        self.emit(op);
        Ok(())
    }
}

/// Whether `name` is `car`, `cdr` or one of their compositions.
fn is_accessor(name: &str) -> bool {
    let path = name.strip_prefix('c').and_then(|name| name.strip_suffix('r'));
    path.is_some_and(|path| path.bytes().all(|letter| letter == b'a' || letter == b'd'))
}
