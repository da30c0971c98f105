//! What `prelude/threads.scm` builds SRFI 18 on. Every wait is a job.

use std::sync::Arc;
use std::time::Duration;

use tenure::Untraced;

use super::define::{blocking, contextual, control, job, leaf};
use crate::clock;
use crate::datum::Atom;
use crate::number::Number;
use crate::value::fault::Problem;
use crate::value::primitive::{Control, Outcome, Primitive, Reply};
use crate::value::{self, Expect, Value, Word};

pub static TABLE: &[Primitive] = &[
    leaf("%make-monitor", 0..=0, |m, _| Ok(Value::Monitor(m.try_alloc(Untraced(Arc::default()))?).word())),
    leaf("%make-task", 0..=0, |m, _| Ok(Value::Task(m.try_alloc(Untraced(Arc::default()))?).word())),
    contextual("%current-task", 0..=0, |m, context, _| {
        Ok(Value::Task(m.try_alloc(Untraced(Arc::clone(&context.task)))?).word())
    }),
    control("%thread-start!", 2..=2, Control::StartThread),
    control("%stop!", 1..=1, Control::StopThread),
    leaf("%end!", 1..=1, |_, a| a[0].task().map(|task| task.end()).map(|()| value::unspecified())),
    blocking("thread-yield!", 0..=0, |_, _| {
        job(|_| {
            std::thread::yield_now();
            truth(true)
        })
    }),
    blocking("%thread-sleep!", 1..=1, |_, a| {
        let deadline = deadline(a[0])?;
        job(move |context| {
            context.task.sleep(deadline);
            truth(true)
        })
    }),
    blocking("%thread-join!", 2..=2, |_, a| {
        let (other, deadline) = (a[0].task()?, deadline(a[1])?);
        job(move |context| truth(context.task.join(&other, deadline)))
    }),
    leaf("%mutex-status", 1..=1, |_, a| Ok(value::small(a[0].monitor()?.status() as usize))),
    blocking("%mutex-lock!", 3..=3, |_, a| {
        let (mutex, deadline, owner) =
            (a[0].monitor()?, deadline(a[1])?, a[2].is_true().then(|| a[2].task()).transpose()?);
        job(move |context| {
            Ok(Reply::Atom(Atom::Number(Number::Exact(mutex.lock(&context.task, owner.as_ref(), deadline) as i64))))
        })
    }),
    leaf("%mutex-unlock!", 1..=1, |_, a| a[0].monitor().map(|mutex| mutex.unlock()).map(|()| value::boolean(true))),
    blocking("%wait!", 3..=3, |_, a| {
        let (condition, mutex, deadline) = (a[0].monitor()?, a[1].monitor()?, deadline(a[2])?);
        job(move |context| truth(condition.wait(&context.task, &mutex, deadline)))
    }),
    leaf("%signal!", 2..=2, |_, a| {
        a[0].monitor().map(|condition| condition.signal(a[1].is_true())).map(|()| value::unspecified())
    }),
];

fn truth(value: bool) -> Result<Reply, Problem> {
    Ok(Reply::Atom(Atom::Bool(value)))
}

/// The moment that many seconds from now. False, like a time too far off to represent, is never.
fn deadline(seconds: Word<'_>) -> Outcome<'_, Option<Duration>> {
    if !seconds.is_true() {
        return Ok(None);
    }
    let time = Duration::try_from_secs_f64(seconds.number()?.float().max(0.0)).ok();
    Ok(time.and_then(|time| clock::now().checked_add(time)))
}
