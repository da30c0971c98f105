//! The inner loop. It cannot collect, so its references stay in machine registers and its stores to the stack need
//! no barrier. It polls, with one load, on calls and backward jumps.

use std::cmp::Ordering;

use tenure::{Gc, Int48, Mutator};

use super::frame::{code_of, link, unlink};
use super::machine::{Machine, Next, Request};
use crate::context::Context;
use crate::libraries::library_of;
use crate::number::Number;
use crate::primitives::{equality, numbers, records};
use crate::value::code::outcome::{ANY, EQUAL, GREATER, LESS, UNORDERED};
use crate::value::code::{ARGUMENTS, Code, Global, Op, PROCEDURE, Place};
use crate::value::fault::{Cause, Fault};
use crate::value::primitive::{Body, Primitive};
use crate::value::{self, Expect, Slot, Value, Word};

/// Why the loop stopped.
enum Exit<'m> {
    /// The current frame is a call that the loop does not make itself.
    Call(u16),
    Return,
    Poll {
        live: u16,
    },
    /// A leaf primitive failed. It is called again as a step, which can collect or raise.
    Leaf {
        first: u16,
        count: u16,
        primitive: &'static Primitive,
    },
    Fault(&'m str, Fault<'m>),
    /// The profiler has sampled what this operation allocated.
    Sampled(&'static str),
}

impl<'m> Machine<'m> {
    #[inline(never)]
    pub(super) fn execute<const PROFILED: bool>(
        &mut self,
        m: &'m Mutator,
        context: &Context,
        pc: usize,
    ) -> Result<(), Request> {
        let last_frame = self.stack.len() - self.room();
        let (stack, mut frame) = (&mut self.stack[..], self.frame);
        let mut registers = &mut stack[frame..];
        let mut ops = &code_of(registers).tail;
        let mut ahead = ops[pc..].iter();

        let exit = 'run: loop {
            macro_rules! r {
                ($register:expr) => {
                    registers[usize::from($register)]
                };
            }
            macro_rules! attempt {
                ($who:expr, $result:expr) => {
                    match $result {
                        Ok(value) => value,
                        Err(fault) => break 'run Exit::Fault($who, fault.into()),
                    }
                };
            }
            // Stores what an operation may have allocated.
            macro_rules! allocated {
                ($to:expr, $who:expr, $result:expr) => {{
                    r![$to] = $result;
                    if PROFILED && m.wants_stack() {
                        break 'run Exit::Sampled($who);
                    }
                }};
            }
            macro_rules! jump_if {
                ($condition:expr, $target:expr) => {
                    if $condition {
                        // Keeps this a branch, which the processor predicts. After a conditional move, every later
                        // instruction would wait for the test.
                        std::hint::black_box(());
                        ahead = ops[$target as usize..].iter();
                    }
                };
            }
            // Starts the procedure in the current frame, if it is the usual kind and nothing else is due.
            macro_rules! enter {
                ($procedure:expr, $count:expr) => {{
                    let procedure = $procedure;
                    r![PROCEDURE] = procedure;
                    match procedure.unpack() {
                        Value::Closure(closure)
                            if closure.head.head.exact_arity == $count.into()
                                && frame <= last_frame
                                && !m.safepoint_due() =>
                        {
                            ops = &Gc::as_ref(closure.head).tail;
                            ahead = ops.iter();
                        }
                        _ => break Exit::Call($count),
                    }
                }};
            }
            macro_rules! call {
                ($procedure:expr, $base:expr, $count:expr) => {{
                    let procedure = $procedure;
                    frame += usize::from($base);
                    registers = &mut stack[frame..];
                    registers[0] = link(ops.len() - ahead.len(), $base);
                    enter!(procedure, $count)
                }};
            }
            macro_rules! tail_call {
                ($procedure:expr, $first:expr, $count:expr) => {{
                    let procedure = $procedure;
                    for index in 0..$count {
                        r![ARGUMENTS + index] = r![$first + index];
                    }
                    enter!(procedure, $count)
                }};
            }
            macro_rules! arithmetic {
                ($to:expr, $a:expr, $operator:tt, $checked:ident, $b:expr, $general:path) => {{
                    let (a, b) = ($a, $b);
                    if let (Value::Int(x), Value::Int(y)) = (a.unpack(), b.unpack())
                        && let Some(result) = x.get().$checked(y.get()).and_then(Int48::new)
                    {
                        r![$to] = Value::Int(result).word();
                    } else if let (Value::Float(x), Value::Float(y)) = (a.unpack(), b.unpack()) {
                        r![$to] = Value::Float(x $operator y).word();
                    } else {
                        allocated!($to, stringify!($operator), attempt!(stringify!($operator), $general(m, &[a, b])));
                    }
                }};
            }

            match *ahead.next().expect("code ends in a return") {
                Op::Move { to, from } => r![to] = r![from],
                Op::Constant { to, value } => r![to] = value,
                Op::Captured { to, index } => r![to] = captured(m, r![PROCEDURE], index),
                Op::Global { to, global } => r![to] = attempt!("", load(m, global)),
                Op::SetGlobal { from, global } => {
                    attempt!("set!", load(m, global));
                    global.value.set(m, r![from]);
                }
                Op::DefineGlobal { from, global } => global.value.set(m, r![from]),
                Op::Box { register } => {
                    allocated!(register, "", Value::Box(attempt!("", m.try_alloc(Slot::new(r![register])))).word())
                }
                Op::Unbox { to, from, name } => {
                    let value = box_slot(r![from]).get(m);
                    if value.is(Value::Undefined.word()) {
                        break Exit::Fault(Gc::as_ref(name), Fault::new("used before its definition", None));
                    }
                    r![to] = value;
                }
                Op::SetBox { boxed, from } => box_slot(r![boxed]).set(m, r![from]),
                Op::Closure { to, code } => allocated!(to, "lambda", attempt!("", close(m, code, registers))),
                Op::Patch { closure, index, from } => {
                    let Value::Closure(closure) = r![closure].unpack() else { unreachable!("just made") };
                    closure.tail[usize::from(index)].set(m, r![from]);
                }

                Op::ClearFrame { base } => registers[usize::from(base)..][..2].fill(value::nil()),
                Op::Call { base, count, procedure } => call!(r![procedure], base, count),
                Op::CallGlobal { base, count, global } => call!(attempt!("", load(m, global)), base, count),
                Op::TailCall { first, count, procedure } => tail_call!(r![procedure], first, count),
                Op::TailCallGlobal { first, count, global } => tail_call!(attempt!("", load(m, global)), first, count),
                Op::Primitive { first, count, last, primitive } => {
                    let Body::Leaf(leaf) = primitive.body else { unreachable!("the compiler checks") };
                    r![first + count.saturating_sub(1)] = r![last];
                    match leaf(m, &registers[first.into()..][..count.into()]) {
                        Ok(result) => allocated!(first, primitive.0.name, result),
                        Err(_) => break Exit::Leaf { first, count, primitive: primitive.0 },
                    }
                }
                Op::Return { from } => {
                    let (result, (resume, distance)) = (r![from], unlink(registers[0]));
                    if distance == 0 {
                        r![PROCEDURE] = result;
                        break Exit::Return;
                    }
                    registers[0] = result;
                    frame -= distance;
                    registers = &mut stack[frame..];
                    ops = &code_of(registers).tail;
                    ahead = ops[resume..].iter();
                }
                Op::Jump { target } => ahead = ops[target as usize..].iter(),
                Op::Loop { target, live } => {
                    ahead = ops[target as usize..].iter();
                    if m.safepoint_due() {
                        break Exit::Poll { live };
                    }
                }

                Op::IfSame { a, b, when, target } => jump_if!(r![a].is(r![b]) == when, target),
                Op::IfEqv { a, b, when, target } => jump_if!(equality::eqv(r![a], r![b]) == when, target),
                Op::IfConstant { a, value, when, target } => jump_if!(r![a].is(value) == when, target),
                Op::IfPair { a, when, target } => jump_if!(matches!(r![a].unpack(), Value::Pair(_)) == when, target),
                Op::IfCompare { a, b, outcomes, target } => {
                    jump_if!(attempt!(comparison_name(outcomes), compare(r![a], r![b])) & outcomes != 0, target)
                }
                Op::IfCompareSmall { a, b, outcomes, target } => {
                    jump_if!(attempt!(comparison_name(outcomes), compare(r![a], immediate(b))) & outcomes != 0, target)
                }

                Op::Add { to, a, b } => arithmetic!(to, r![a], +, checked_add, r![b], numbers::add),
                Op::Subtract { to, a, b } => arithmetic!(to, r![a], -, checked_sub, r![b], numbers::subtract),
                Op::Multiply { to, a, b } => arithmetic!(to, r![a], *, checked_mul, r![b], numbers::multiply),
                Op::AddSmall { to, a, b } => arithmetic!(to, r![a], +, checked_add, immediate(b), numbers::add),
                Op::SubtractSmall { to, a, b } => {
                    arithmetic!(to, r![a], -, checked_sub, immediate(b), numbers::subtract)
                }
                Op::Divide { to, a, b } => match (r![a].unpack(), r![b].unpack()) {
                    (Value::Float(a), Value::Float(b)) => r![to] = Value::Float(a / b).word(),
                    _ => allocated!(to, "/", attempt!("/", numbers::divide(m, &[r![a], r![b]]))),
                },
                Op::Cons { to, a, b } => allocated!(to, "cons", attempt!("cons", value::cons(m, r![a], r![b]))),
                Op::Car { to, pair } => r![to] = attempt!("car", r![pair].pair()).car.get(m),
                Op::Cdr { to, pair } => r![to] = attempt!("cdr", r![pair].pair()).cdr.get(m),
                Op::SetCar { pair, from } => attempt!("set-car!", r![pair].pair()).car.set(m, r![from]),
                Op::SetCdr { pair, from } => attempt!("set-cdr!", r![pair].pair()).cdr.set(m, r![from]),
                Op::VectorRef { to, vector, index } => {
                    r![to] = attempt!("vector-ref", element(r![vector], r![index])).get(m)
                }
                Op::VectorSet { vector, index, from } => {
                    attempt!("vector-set!", element(r![vector], r![index])).set(m, r![from])
                }
                Op::RecordRef { to, record, kind, field } => {
                    r![to] = attempt!(
                        Gc::as_ref(code_of(registers).head.name),
                        records::field(r![record], r![kind], field.into())
                    )
                    .get(m)
                }
                Op::RecordSet { record, kind, field, from } => attempt!(
                    Gc::as_ref(code_of(registers).head.name),
                    records::field(r![record], r![kind], field.into())
                )
                .set(m, r![from]),
            }
        };

        let pc = ops.len() - ahead.len();
        self.frame = frame;
        match exit {
            Exit::Call(count) => self.next = Next::Call { count: count.into() },
            Exit::Return => self.next = Next::Return,
            Exit::Poll { live } => {
                self.next = Next::Execute { pc };
                self.trim(live.into());
                return Err(Request::Safepoint);
            }
            Exit::Leaf { first, count, primitive } => {
                self.frame += usize::from(first);
                let frame = &mut self.stack[self.frame..];
                frame.copy_within(..usize::from(count), ARGUMENTS.into());
                frame[..2].copy_from_slice(&[link(pc, first), value::nil()]);
                self.next = Next::Primitive { primitive: tenure::Untraced(primitive), count: count.into() };
            }
            Exit::Sampled(who) => {
                self.next = Next::Execute { pc };
                self.report_stack(m, context, who, Some(pc));
            }
            Exit::Fault(who, fault) => return self.instruction_failed(m, context, pc, who, fault),
        }
        Ok(())
    }

    /// Raises `fault` in a new frame, as if the instruction before `pc` had been a call. If that needs memory, or the
    /// instruction did, it runs again once there is some.
    #[cold]
    fn instruction_failed(
        &mut self,
        m: &'m Mutator,
        context: &Context,
        pc: usize,
        who: &str,
        fault: Fault<'m>,
    ) -> Result<(), Request> {
        let (frame, code) = (self.frame, code_of(&self.stack[self.frame..]));
        if let Cause::Error(..) = *fault.0 {
            self.frame += usize::from(code.head.frame_size);
            self.stack[self.frame] = link(pc, code.head.frame_size);
            match self.raise(m, context, who, fault) {
                Err(Request::Full(_)) => {}
                outcome => return outcome,
            }
        }
        (self.frame, self.next) = (frame, Next::Execute { pc: pc - 1 });
        self.trim(code.head.frame_size.into());
        let captures = if let Op::Closure { code, .. } = code.tail[pc - 1] { code.head.captures.len() } else { 0 };
        Err(Request::Reserve(Mutator::CREDIT + captures * size_of::<Slot<'_>>()))
    }
}

#[inline(always)]
fn immediate<'m>(value: i32) -> Word<'m> {
    Value::Int(value.into()).word()
}

#[inline(always)]
fn captured<'m>(m: &'m Mutator, closure: Word<'m>, index: u16) -> Word<'m> {
    let Value::Closure(closure) = closure.unpack() else { unreachable!("only closures run") };
    closure.tail[usize::from(index)].get(m)
}

#[inline(always)]
fn box_slot(word: Word<'_>) -> &Slot<'_> {
    let Value::Box(slot) = word.unpack() else { unreachable!("an assigned variable has a box") };
    Gc::as_ref(slot)
}

#[inline(always)]
fn element<'m>(vector: Word<'m>, index: Word<'m>) -> Result<&'m Slot<'m>, Fault<'m>> {
    let vector = vector.vector()?;
    Ok(&vector[index.index(vector.len())?])
}

#[inline(never)]
fn close<'m>(m: &'m Mutator, code: Gc<'m, Code<'m>>, registers: &[Word<'m>]) -> Result<Word<'m>, Fault<'m>> {
    let places = Gc::as_ref(code.head.captures);
    let capture = |index: usize| match places[index] {
        Place::Register(register) => Slot::new(registers[usize::from(register)]),
        Place::Captured(index) => Slot::new(captured(m, registers[usize::from(PROCEDURE)], index)),
    };
    Ok(Value::Closure(m.try_alloc_tailed(code, places.len(), capture)?).word())
}

#[inline(always)]
fn load<'m>(m: &'m Mutator, global: Gc<'m, Global<'m>>) -> Result<Word<'m>, Fault<'m>> {
    let value = global.value.get(m);
    if value.is(Value::Undefined.word()) { Err(unbound(&global)) } else { Ok(value) }
}

#[cold]
#[inline(never)]
fn unbound<'m>(global: &Global<'m>) -> Fault<'m> {
    let name = &*global.name;
    let hint = library_of(name).map(|library| format!(" (is `(import ({library}))` missing?)")).unwrap_or_default();
    Fault::new(format!("unbound variable: {name}{hint}"), None)
}

/// The one bit of `outcome` that relates two numbers.
#[inline(always)]
fn compare<'m>(a: Word<'m>, b: Word<'m>) -> Result<u8, Fault<'m>> {
    #[inline(never)]
    fn in_general<'m>(a: Word<'m>, b: Word<'m>) -> Result<u8, Fault<'m>> {
        Ok(match Number::compare(a.number()?, b.number()?) {
            Some(Ordering::Less) => LESS,
            Some(Ordering::Equal) => EQUAL,
            Some(Ordering::Greater) => GREATER,
            None => UNORDERED,
        })
    }
    match (a.unpack(), b.unpack()) {
        (Value::Int(a), Value::Int(b)) => Ok(LESS + u8::from(a.get() >= b.get()) + 2 * u8::from(a.get() > b.get())),
        _ => in_general(a, b),
    }
}

#[cold]
fn comparison_name(outcomes: u8) -> &'static str {
    // A test that jumps on failure has the opposite set, which includes `UNORDERED`.
    ["", "<", "=", "<=", ">", "", ">=", ""]
        [usize::from(if outcomes & UNORDERED == 0 { outcomes } else { ANY ^ outcomes })]
}
