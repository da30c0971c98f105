//! From a fault to a Scheme condition, or to the end of the program if nothing handles it.

use std::fmt::Write;

use tenure::Mutator;

use super::machine::{HANDLERS, Machine, Request};
use crate::context::Context;
use crate::error::Error;
use crate::printer::{Style, print};
use crate::value::fault::{Cause, Fault, Problem};
use crate::value::{self, Expect, OlderFrames, Value, Word};

impl<'m> Machine<'m> {
    /// Replaces the current frame with a call to the innermost handler. `who` is the procedure that failed.
    #[cold]
    pub(super) fn raise(
        &mut self,
        m: &'m Mutator,
        context: &Context,
        who: &str,
        fault: Fault<'m>,
    ) -> Result<(), Request> {
        let (Problem { kind, mut message }, irritant) = match *fault.0 {
            Cause::OutOfMemory(error) => return Err(Request::Full(error)),
            Cause::Error(problem, irritant) => (problem, irritant),
        };
        if !who.is_empty() {
            message = format!("{}: {message}", who.trim_start_matches('%'));
        }
        let Value::Pair(handlers) = self.dynamic[HANDLERS].unpack() else {
            return Err(self.uncaught(m, context, message, irritant.as_slice()));
        };
        let (message, irritants) = (value::string(m, &message)?, value::list(m, irritant.as_slice(), value::nil())?);
        self.dynamic[HANDLERS] = handlers.cdr.get(m);
        self.tail_call(
            self.program_info.signal.value.get(m),
            &[handlers.car.get(m), value::small(kind as usize), message, irritants],
        );
        Ok(())
    }

    /// Drops every frame before a condition that says there is no room. The handler cannot return to them anyway, and
    /// what they kept alive is often what filled the heap.
    pub(super) fn abandon_frames(
        &mut self,
        m: &'m Mutator,
        context: &Context,
        problem: &Problem,
    ) -> Result<(), Request> {
        if self.dynamic[HANDLERS].is(value::nil()) {
            return Err(self.uncaught(m, context, problem.message.clone(), &[]));
        }
        self.replace_frames(OlderFrames::empty());
        self.trim(1);
        Ok(())
    }

    /// Ends the program with a message and the innermost calls in the program's own files.
    pub(super) fn uncaught(
        &self,
        m: &'m Mutator,
        context: &Context,
        mut message: String,
        irritants: &[Word<'m>],
    ) -> Request {
        for &irritant in irritants {
            message = message + " " + &print(m, irritant, Style::Write, 1000);
        }
        let mut callers: Vec<_> = self.callers().filter(|(_, location)| location.file != 0).take(100).collect();
        callers.dedup();
        for (name, location) in callers.into_iter().take(8) {
            let inside = if name.is_empty() { "" } else { " in " };
            let file = context.process.file_name(location.file);
            write!(message, "\n  at {file}:{}{inside}{name}", location.line).expect("a `String` takes any text");
        }
        Request::Exit(Box::new(Err(Error::Uncaught(message))))
    }
}
