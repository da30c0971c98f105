//! The primitives that act on the machine.

use tenure::Mutator;

use super::machine::{Machine, Request};
use crate::context::Context;
use crate::primitives::lists;
use crate::printer::{Style, print};
use crate::value::primitive::{Control, Outcome};
use crate::value::{self, Expect, Value};

impl<'m> Machine<'m> {
    /// Carries out the current call, whose number of arguments has been checked.
    #[inline(never)]
    pub(super) fn control(
        &mut self,
        m: &'m Mutator,
        context: &Context,
        control: Control,
    ) -> Outcome<'m, Option<Request>> {
        let a = self.arguments();
        match control {
            Control::Apply => {
                let [procedure, ref first @ .., list] = *a else { unreachable!("the arity is checked") };
                self.tail_call(procedure, &lists::extend(m, first.to_vec(), list)?);
            }
            Control::ApplyValues => {
                let (procedure, result) = (a[0], a[1]);
                match result.unpack() {
                    Value::Values(values) => self.tail_call(procedure, &values),
                    _ => self.tail_call(procedure, &[result]),
                }
            }
            Control::CallWithContinuation => {
                let (procedure, continuation) = (a[0], self.capture(m)?);
                self.tail_call(procedure, &[continuation]);
            }
            Control::GetDynamic => self.finish(self.dynamic[a[0].index(self.dynamic.len())?]),
            Control::SetDynamic => {
                let (index, new) = (a[0].index(self.dynamic.len())?, a[1]);
                self.dynamic[index] = new;
                self.finish(value::unspecified());
            }
            Control::Uncaught => {
                let message = print(m, a[0], Style::Display, 100_000);
                return Ok(Some(self.uncaught(m, context, message, &lists::extend(m, Vec::new(), a[1])?)));
            }
            Control::Exit => {
                let status = match a[0].unpack() {
                    Value::Bool(false) => 1,
                    Value::Int(status) => status.get() as u8,
                    _ => 0,
                };
                return Ok(Some(Request::Exit(Box::new(Ok(status)))));
            }
            Control::Collect => return self.finish_with(Request::Collect),
            Control::Inspect(write) => return self.finish_with(Request::Inspect(write, a[0].text()?.into())),
            Control::StartThread => {
                let (task, machine) = (a[0].task()?, m.root(Machine::new(self.program_info, a[1])));
                return self.finish_with(Request::Start(task, Box::new(machine)));
            }
            Control::StopThread => {
                a[0].task()?.stop();
                // A running thread looks at its orders only at a safepoint, so this brings one about.
                return self.finish_with(Request::Handshake);
            }
        }
        Ok(None)
    }

    /// Ends a call that has no result, and leaves its work to the outer layer.
    fn finish_with(&mut self, request: Request) -> Outcome<'m, Option<Request>> {
        self.finish(value::unspecified());
        Ok(Some(request))
    }
}
