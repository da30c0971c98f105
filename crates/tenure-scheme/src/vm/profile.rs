//! Telling the profiler where the program is.
//!
//! The inner loop has borrowed the machine, so no callback could see it. Instead, a copy of the loop that runs only in a
//! heap that profiles asks after each allocation whether that was sampled.

use tenure::profile::Stack;
use tenure::{Gc, Mutator};

use super::code::PROCEDURE;
use super::machine::{Machine, Next, Pause};
use super::stack::code_of;
use super::thread::Thread;
use crate::value::Value;

impl<'m> Machine<'m> {
    #[inline(never)]
    pub(super) fn step_and_report(&mut self, m: &'m Mutator, thread: &Thread) -> Result<(), Pause> {
        let who = match (self.next, self.stack[self.frame + usize::from(PROCEDURE)].unpack()) {
            (Next::Primitive { primitive, .. }, _) => primitive.name,
            (Next::Call { .. }, Value::Primitive(primitive)) => primitive.name,
            (Next::Call { .. }, Value::Closure(closure)) => Gc::as_ref(closure.head.head.name),
            _ => "",
        };
        let outcome = self.take_step::<true>(m, thread);
        self.report_stack(m, thread, who, None);
        outcome
    }

    /// Says that `who` allocated, on behalf of the instruction before `pc` in the current frame, or else of its caller.
    pub(super) fn report_stack(&self, m: &Mutator, thread: &Thread, who: &str, pc: Option<usize>) {
        m.report_stack(|stack| {
            if !who.is_empty() {
                stack.push(who.trim_start_matches('%'), "", 0);
            }
            let current = pc.map(|pc| {
                let signature = &code_of(&self.stack[self.frame..]).head;
                (Gc::as_ref(signature.name), signature.locations[pc - 1])
            });
            for (name, location) in current.into_iter().chain(self.callers()).take(Stack::DEEPEST + 1) {
                let name = if name.is_empty() { "(top level)" } else { name.trim_start_matches('%') };
                // The prelude is the runtime's own.
                match location.file {
                    0 => stack.push(name, "", 0),
                    file => stack.push(name, thread.runtime.file_name(file), location.line),
                }
            }
        });
    }
}
