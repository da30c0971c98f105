//! One thread's state, and the steps that are too rare or too large for the inner loop: unusual calls, returns into
//! the heap, and errors. A step that runs out of memory has had no effect, so it can be repeated after a collection.

use std::fmt::Write;

use tenure::{Gc, Mutator, OutOfMemory, Trace, Untraced};

use super::code::{ARGUMENTS, Global, PROCEDURE};
use super::stack::{self, Continuation, MAX_STACK_WORDS, Rest, SEGMENT_WORDS};
use super::thread::Thread;
use crate::Error;
use crate::fault::{Cause, Fault, Problem};
use crate::primitives::{Body, Job, Primitive};
use crate::printer::{Style, print};
use crate::value::{self, Expect, Value, Word};

const FIRST_ARGUMENT: usize = ARGUMENTS as usize;
const WINDS: usize = 0;
const HANDLERS: usize = 1;

/// What all threads of a program share.
#[derive(Clone, Copy, Trace)]
pub struct Image<'m> {
    /// Makes an error object and gives it to a handler.
    pub signal: Gc<'m, Global<'m>>,
    /// Runs the `dynamic-wind` thunks on the way to a continuation.
    pub rewind: Gc<'m, Global<'m>>,
    pub largest_frame: usize,
}

#[derive(Trace)]
pub struct Machine<'m> {
    pub(super) stack: Vec<Word<'m>>,
    /// Where the current frame starts.
    pub(super) frame: usize,
    pub(super) next: Next,
    pub(super) rest: Rest<'m>,
    /// How much the next return into `rest` copies back.
    pub(super) refill_words: usize,
    /// The `dynamic-wind` extents, the exception handlers and the parameters, which continuations restore; then the
    /// thread's own object.
    pub dynamic: [Word<'m>; 4],
    pub image: Image<'m>,
}

/// What to do with the current frame.
#[derive(Clone, Copy, Trace)]
pub enum Next {
    Execute {
        pc: usize,
    },
    Call {
        count: usize,
    },
    Primitive {
        primitive: Untraced<&'static Primitive>,
        count: usize,
    },
    /// The result is in the procedure's place.
    Return,
}

/// Why the machine needs `&mut Mutator`.
pub enum Pause {
    Safepoint,
    /// The next instruction could not allocate this many bytes.
    Reserve(usize),
    /// The next step could not allocate.
    Full(OutOfMemory),
    TooDeep,
    Collect,
    /// Makes every running thread pass a safepoint.
    Handshake,
    /// The current frame's result comes from a job that may wait.
    Block(&'static Primitive, Job),
    /// Looks at the whole heap, and writes the file that is named.
    Inspect(fn(&mut Mutator, &str) -> std::io::Result<()>, Box<str>),
    /// The thread's procedure has returned.
    Done,
    /// The program is over.
    Exit(Box<Result<u8, Error>>),
}

impl From<OutOfMemory> for Pause {
    fn from(error: OutOfMemory) -> Self {
        Pause::Full(error)
    }
}

impl<'m> Machine<'m> {
    /// A machine that will call `thunk`.
    pub fn new(image: Image<'m>, thunk: Word<'m>) -> Self {
        let (stack, next) = (vec![stack::link(0, 0), thunk], Next::Call { count: 0 });
        Machine { stack, frame: 0, next, rest: Rest::empty(), refill_words: 0, dynamic: [value::nil(); 4], image }
    }

    pub(super) fn run(&mut self, m: &'m Mutator, thread: &Thread) -> Pause {
        loop {
            if let Err(pause) = self.step(m, thread) {
                return pause;
            }
        }
    }

    #[inline]
    pub(super) fn step(&mut self, m: &'m Mutator, thread: &Thread) -> Result<(), Pause> {
        self.make_room(0);
        if thread.is_profiled { self.step_and_report(m, thread) } else { self.take_step::<false>(m, thread) }
    }

    #[inline]
    pub(super) fn take_step<const PROFILED: bool>(&mut self, m: &'m Mutator, thread: &Thread) -> Result<(), Pause> {
        match self.next {
            Next::Execute { pc } => self.execute::<PROFILED>(m, thread, pc),
            Next::Call { count } => self.call(m, thread, count),
            Next::Primitive { primitive, count } => self.primitive(m, thread, primitive.0, count),
            Next::Return => self.leave(m),
        }
    }

    /// The arguments of the call that is being made.
    pub fn arguments(&self) -> &[Word<'m>] {
        let (Next::Call { count } | Next::Primitive { count, .. }) = self.next else { unreachable!("not in a call") };
        &self.stack[self.frame + FIRST_ARGUMENT..][..count]
    }

    /// Makes `result` the result of the current frame.
    pub fn finish(&mut self, result: Word<'m>) {
        self.stack[self.frame + usize::from(PROCEDURE)] = result;
        self.next = Next::Return;
    }

    /// Replaces the current frame with a call.
    pub fn tail_call(&mut self, procedure: Word<'m>, arguments: &[Word<'m>]) {
        self.make_room(arguments.len());
        self.stack[self.frame + usize::from(PROCEDURE)] = procedure;
        self.stack[self.frame + FIRST_ARGUMENT..][..arguments.len()].copy_from_slice(arguments);
        self.next = Next::Call { count: arguments.len() };
    }

    /// The continuation of the current call.
    pub fn capture(&mut self, m: &'m Mutator) -> Result<Word<'m>, OutOfMemory> {
        self.spill(m, self.arguments().len())?;
        let [winds, handlers, parameters, _] = self.dynamic;
        Ok(Value::Continuation(m.try_alloc(Continuation { rest: self.rest, dynamic: [winds, handlers, parameters] })?)
            .word())
    }

    fn poll(&mut self, m: &Mutator, live: usize) -> Result<(), Pause> {
        if !m.safepoint_due() {
            return Ok(());
        }
        self.trim(live);
        Err(Pause::Safepoint)
    }

    fn leave(&mut self, m: &Mutator) -> Result<(), Pause> {
        if self.frame == 0 {
            // Unwinding a deep recursion may allocate a lot with no call, so this polls too.
            return if self.refill() { self.poll(m, FIRST_ARGUMENT) } else { Err(Pause::Done) };
        }
        let (pc, distance) = stack::unlink(self.stack[self.frame]);
        self.stack[self.frame] = self.stack[self.frame + usize::from(PROCEDURE)];
        (self.frame, self.next) = (self.frame - distance, Next::Execute { pc });
        Ok(())
    }

    fn call(&mut self, m: &'m Mutator, thread: &Thread, count: usize) -> Result<(), Pause> {
        if self.frame > SEGMENT_WORDS {
            self.spill(m, count)?;
        }
        if self.rest.words() > MAX_STACK_WORDS {
            return Err(Pause::TooDeep);
        }
        let procedure = self.stack[self.frame + usize::from(PROCEDURE)];
        match procedure.unpack() {
            Value::Closure(closure) => {
                let signature = &closure.head.head;
                let required = usize::from(signature.required);
                if !signature.accepts(count) {
                    let most = if signature.has_rest() { usize::MAX } else { required };
                    return self.raise(m, thread, &signature.name, wrong_count(required, most, count));
                }
                if signature.has_rest() {
                    let rest = value::list(m, &self.arguments()[required..], value::nil())?;
                    self.stack[self.frame + FIRST_ARGUMENT + required] = rest;
                }
                self.next = Next::Execute { pc: 0 };
                return self.poll(m, FIRST_ARGUMENT + required + usize::from(signature.has_rest()));
            }
            Value::Primitive(primitive) => return self.primitive(m, thread, primitive.0, count),
            Value::CaseLambda(clauses) => match clauses.iter().find(|clause| clause.unpack().accepts(count)) {
                Some(&clause) => self.stack[self.frame + usize::from(PROCEDURE)] = clause,
                None => {
                    return self.raise(m, thread, "", Fault::new(format!("no clause takes {count} arguments"), None));
                }
            },
            Value::Continuation(continuation) => {
                let (result, winds) = (value::values(m, self.arguments())?, continuation.dynamic[WINDS]);
                if winds.is(self.dynamic[WINDS]) {
                    self.replace_frames(continuation.rest);
                    self.dynamic[..3].copy_from_slice(&continuation.dynamic);
                    self.finish(result);
                } else {
                    self.tail_call(self.image.rewind.value.get(m), &[winds, procedure, result]);
                }
            }
            _ => return self.raise(m, thread, "", Fault::expected("a procedure", procedure)),
        }
        Ok(())
    }

    fn primitive(
        &mut self,
        m: &'m Mutator,
        thread: &Thread,
        primitive: &'static Primitive,
        count: usize,
    ) -> Result<(), Pause> {
        let result = match primitive.body {
            _ if !primitive.arity.contains(&count) => {
                Err(wrong_count(*primitive.arity.start(), *primitive.arity.end(), count))
            }
            Body::Leaf(leaf) => leaf(m, self.arguments()).map(|result| {
                self.finish(result);
                None
            }),
            Body::Control(control) => control(m, self, thread),
            Body::Blocking(prepare) => prepare(m, self.arguments()).map(|job| Some(Pause::Block(primitive, job))),
        };
        match result {
            Ok(None) => Ok(()),
            Ok(Some(pause)) => {
                self.trim(FIRST_ARGUMENT + count);
                Err(pause)
            }
            Err(fault) => self.raise(m, thread, primitive.name, fault),
        }
    }

    /// Replaces the current frame with a call to the innermost handler. `who` is the procedure that failed.
    #[cold]
    pub(super) fn raise(&mut self, m: &'m Mutator, thread: &Thread, who: &str, fault: Fault<'m>) -> Result<(), Pause> {
        let (Problem { kind, mut message }, irritant) = match *fault.0 {
            Cause::OutOfMemory(error) => return Err(Pause::Full(error)),
            Cause::Error(problem, irritant) => (problem, irritant),
        };
        if !who.is_empty() {
            message = format!("{}: {message}", who.trim_start_matches('%'));
        }
        let Value::Pair(handlers) = self.dynamic[HANDLERS].unpack() else {
            return Err(self.uncaught(m, thread, message, irritant.as_slice()));
        };
        let (message, irritants) = (value::string(m, &message)?, value::list(m, irritant.as_slice(), value::nil())?);
        self.dynamic[HANDLERS] = handlers.cdr.get(m);
        self.tail_call(
            self.image.signal.value.get(m),
            &[handlers.car.get(m), value::small(kind as usize), message, irritants],
        );
        Ok(())
    }

    /// Drops every frame before a condition that says there is no room. The handler cannot return to them anyway, and
    /// what they kept alive is often what filled the heap.
    pub(super) fn abandon_frames(&mut self, m: &'m Mutator, thread: &Thread, problem: &Problem) -> Result<(), Pause> {
        if self.dynamic[HANDLERS].is(value::nil()) {
            return Err(self.uncaught(m, thread, problem.message.clone(), &[]));
        }
        self.replace_frames(Rest::empty());
        self.trim(1);
        Ok(())
    }

    /// Ends the program with a message and the innermost calls in the program's own files.
    pub fn uncaught(&self, m: &'m Mutator, thread: &Thread, mut message: String, irritants: &[Word<'m>]) -> Pause {
        for &irritant in irritants {
            message = message + " " + &print(m, irritant, Style::Write, 1000);
        }
        let mut callers: Vec<_> = self.callers().filter(|(_, location)| location.file != 0).take(100).collect();
        callers.dedup();
        for (name, location) in callers.into_iter().take(8) {
            let inside = if name.is_empty() { "" } else { " in " };
            let file = thread.runtime.file_name(location.file);
            write!(message, "\n  at {file}:{}{inside}{name}", location.line).expect("a `String` takes any text");
        }
        Pause::Exit(Box::new(Err(Error::Uncaught(message))))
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
