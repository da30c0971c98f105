//! Telling the profiler where the program is.
//!
//! The inner loop has borrowed the machine, so no callback could see it. Instead, a copy of the loop that runs only in
//! a heap that profiles asks after each allocation whether that was sampled.

use tenure::{Gc, Mutator};

use super::frame::code_of;
use super::machine::Machine;
use crate::context::Context;

impl Machine<'_> {
    /// Says that `who` allocated, on behalf of the instruction before `pc` in the current frame, or else of its caller.
    pub(super) fn report_stack(&self, m: &Mutator, context: &Context, who: &str, pc: Option<usize>) {
        m.report_stack(|stack| {
            if !who.is_empty() {
                stack.push(who.trim_start_matches('%'), "", 0);
            }
            let current = pc.map(|pc| {
                let signature = &code_of(&self.stack[self.frame..]).head;
                (Gc::as_ref(signature.name), signature.locations[pc - 1])
            });
            for (name, location) in current.into_iter().chain(self.callers()) {
                if stack.is_full() {
                    break;
                }
                let name = if name.is_empty() { "(top level)" } else { name.trim_start_matches('%') };
                // The prelude is the runtime's own.
                match location.file {
                    0 => stack.push(name, "", 0),
                    file => stack.push(name, context.process.file_name(file), location.line),
                }
            }
        });
    }
}
