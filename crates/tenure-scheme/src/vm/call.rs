//! The calls and returns that are too rare or too large for the inner loop. One that runs out of memory has had no
//! effect, so it can be repeated after a collection.

use tenure::Mutator;

use super::frame::unlink;
use super::machine::{FIRST_ARGUMENT, Machine, Next, Request, WINDS};
use super::stack::{MAX_STACK_WORDS, SEGMENT_WORDS};
use crate::context::Context;
use crate::value::code::PROCEDURE;
use crate::value::fault::Fault;
use crate::value::primitive::{Body, Primitive};
use crate::value::{self, Expect, Value};

impl<'m> Machine<'m> {
    fn poll(&mut self, m: &Mutator, live: usize) -> Result<(), Request> {
        if !m.safepoint_due() {
            return Ok(());
        }
        self.trim(live);
        Err(Request::Safepoint)
    }

    pub(super) fn leave(&mut self, m: &Mutator) -> Result<(), Request> {
        if self.frame == 0 {
            // Unwinding a deep recursion may allocate a lot with no call, so this polls too.
            return if self.refill() { self.poll(m, FIRST_ARGUMENT) } else { Err(Request::Done) };
        }
        let (pc, distance) = unlink(self.stack[self.frame]);
        self.stack[self.frame] = self.stack[self.frame + usize::from(PROCEDURE)];
        (self.frame, self.next) = (self.frame - distance, Next::Execute { pc });
        Ok(())
    }

    pub(super) fn call(&mut self, m: &'m Mutator, context: &Context, count: usize) -> Result<(), Request> {
        if self.frame > SEGMENT_WORDS {
            self.spill(m, count)?;
        }
        if self.older.words() > MAX_STACK_WORDS {
            return Err(Request::TooDeep);
        }
        let procedure = self.stack[self.frame + usize::from(PROCEDURE)];
        match procedure.unpack() {
            Value::Closure(closure) => {
                let signature = &closure.head.head;
                let required = usize::from(signature.required);
                if !signature.accepts(count) {
                    let most = if signature.has_rest() { usize::MAX } else { required };
                    return self.raise(m, context, &signature.name, wrong_count(required, most, count));
                }
                if signature.has_rest() {
                    let rest = value::list(m, &self.arguments()[required..], value::nil())?;
                    self.stack[self.frame + FIRST_ARGUMENT + required] = rest;
                }
                self.next = Next::Execute { pc: 0 };
                return self.poll(m, FIRST_ARGUMENT + required + usize::from(signature.has_rest()));
            }
            Value::Primitive(primitive) => return self.primitive(m, context, primitive.0, count),
            Value::CaseLambda(clauses) => match clauses.iter().find(|clause| clause.unpack().accepts(count)) {
                Some(&clause) => self.stack[self.frame + usize::from(PROCEDURE)] = clause,
                None => {
                    return self.raise(m, context, "", Fault::new(format!("no clause takes {count} arguments"), None));
                }
            },
            Value::Continuation(continuation) => {
                let (result, winds) = (value::values(m, self.arguments())?, continuation.dynamic[WINDS]);
                if winds.is(self.dynamic[WINDS]) {
                    self.replace_frames(continuation.older);
                    self.dynamic[..3].copy_from_slice(&continuation.dynamic);
                    self.finish(result);
                } else {
                    self.tail_call(self.program_info.rewind.value.get(m), &[winds, procedure, result]);
                }
            }
            _ => return self.raise(m, context, "", Fault::expected("a procedure", procedure)),
        }
        Ok(())
    }

    pub(super) fn primitive(
        &mut self,
        m: &'m Mutator,
        context: &Context,
        primitive: &'static Primitive,
        count: usize,
    ) -> Result<(), Request> {
        let result = match primitive.body {
            _ if !primitive.arity.contains(&count) => {
                Err(wrong_count(*primitive.arity.start(), *primitive.arity.end(), count))
            }
            Body::Leaf(leaf) => leaf(m, self.arguments()).map(|result| {
                self.finish(result);
                None
            }),
            Body::Contextual(compute) => compute(m, context, self.arguments()).map(|result| {
                self.finish(result);
                None
            }),
            Body::Control(control) => self.control(m, context, control),
            Body::Blocking(prepare) => prepare(m, self.arguments()).map(|job| Some(Request::Block(primitive, job))),
        };
        match result {
            Ok(None) => Ok(()),
            Ok(Some(request)) => {
                self.trim(FIRST_ARGUMENT + count);
                Err(request)
            }
            Err(fault) => self.raise(m, context, primitive.name, fault),
        }
    }
}

fn wrong_count<'m>(least: usize, most: usize, count: usize) -> Fault<'m> {
    let expected = match most {
        usize::MAX => format!("at least {least}"),
        _ if most == least => least.to_string(),
        _ => format!("{least} to {most}"),
    };
    let plural = if least == 1 && (most == 1 || most == usize::MAX) { "" } else { "s" };
    Fault::new(format!("expected {expected} argument{plural}, got {count}"), None)
}
