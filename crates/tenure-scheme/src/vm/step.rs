//! The machine's main loop: it takes one step after another until one needs `&mut Mutator`.

use tenure::{Gc, Mutator};

use super::machine::{Machine, Next, Request};
use crate::context::Context;
use crate::value::Value;
use crate::value::code::PROCEDURE;

impl<'m> Machine<'m> {
    pub(super) fn run(&mut self, m: &'m Mutator, context: &Context) -> Request {
        loop {
            if let Err(request) = self.step(m, context) {
                return request;
            }
        }
    }

    #[inline]
    pub(super) fn step(&mut self, m: &'m Mutator, context: &Context) -> Result<(), Request> {
        self.make_room(0);
        if context.is_profiled { self.step_and_report(m, context) } else { self.take_step::<false>(m, context) }
    }

    #[inline]
    fn take_step<const PROFILED: bool>(&mut self, m: &'m Mutator, context: &Context) -> Result<(), Request> {
        match self.next {
            Next::Execute { pc } => self.execute::<PROFILED>(m, context, pc),
            Next::Call { count } => self.call(m, context, count),
            Next::Primitive { primitive, count } => self.primitive(m, context, primitive.0, count),
            Next::Return => self.leave(m),
        }
    }

    #[inline(never)]
    fn step_and_report(&mut self, m: &'m Mutator, context: &Context) -> Result<(), Request> {
        let who = match (self.next, self.stack[self.frame + usize::from(PROCEDURE)].unpack()) {
            (Next::Primitive { primitive, .. }, _) => primitive.name,
            (Next::Call { .. }, Value::Primitive(primitive)) => primitive.name,
            (Next::Call { .. }, Value::Closure(closure)) => Gc::as_ref(closure.head.head.name),
            _ => "",
        };
        let outcome = self.take_step::<true>(m, context);
        self.report_stack(m, context, who, None);
        outcome
    }
}
