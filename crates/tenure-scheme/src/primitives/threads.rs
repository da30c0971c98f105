//! What `prelude/threads.scm` builds SRFI 18 on. Every wait is a job.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tenure::Untraced;

use super::{Outcome, Primitive, Reply, blocking, control, finish, job, leaf};
use crate::clock;
use crate::datum::Atom;
use crate::fault::{Fault, Problem};
use crate::number::Number;
use crate::value::{self, Expect, Value, Word};
use crate::vm::{Machine, Pause};

pub static TABLE: &[Primitive] = &[
    leaf("%make-gate", 0..=0, |m, _| Ok(Value::Gate(m.try_alloc(Untraced(Arc::default()))?).word())),
    leaf("%make-task", 0..=0, |m, _| Ok(Value::Task(m.try_alloc(Untraced(Arc::default()))?).word())),
    control("%current-task", 0..=0, |m, machine, thread| {
        finish(machine, Value::Task(m.try_alloc(Untraced(Arc::clone(&thread.task)))?).word())
    }),
    control("%thread-start!", 2..=2, |m, machine, thread| {
        let (task, thunk) = (machine.arguments()[0].task()?, machine.arguments()[1]);
        if task.has_ended() || task.started.swap(true, Relaxed) {
            return Err(Fault::new("the thread is not new", None));
        }
        if let Err(error) = thread.runtime.start(Arc::clone(&task), m.root(Machine::new(machine.image, thunk))) {
            task.started.store(false, Relaxed);
            return Err(Fault::new(format!("the system refused another thread: {error}"), None));
        }
        finish(machine, value::unspecified())
    }),
    // A running thread looks at its orders only at a safepoint, so `%stop!` brings one about.
    control("%stop!", 1..=1, |_, machine, _| {
        machine.arguments()[0].task()?.stop();
        finish(machine, value::unspecified()).map(|_| Some(Pause::Handshake))
    }),
    leaf("%end!", 1..=1, |_, a| a[0].task().map(|task| task.end()).map(|()| value::unspecified())),
    blocking("thread-yield!", 0..=0, |_, _| {
        job(|_| {
            std::thread::yield_now();
            truth(true)
        })
    }),
    blocking("%thread-sleep!", 1..=1, |_, a| {
        let deadline = deadline(a[0])?;
        job(move |thread| {
            thread.task.sleep(deadline);
            truth(true)
        })
    }),
    blocking("%thread-join!", 2..=2, |_, a| {
        let (other, deadline) = (a[0].task()?, deadline(a[1])?);
        job(move |thread| truth(thread.task.join(&other, deadline)))
    }),
    leaf("%mutex-status", 1..=1, |_, a| Ok(value::small(a[0].gate()?.status() as usize))),
    blocking("%mutex-lock!", 3..=3, |_, a| {
        let (mutex, deadline, owner) =
            (a[0].gate()?, deadline(a[1])?, a[2].is_true().then(|| a[2].task()).transpose()?);
        job(move |thread| {
            Ok(Reply::Atom(Atom::Number(Number::Exact(mutex.lock(&thread.task, owner.as_ref(), deadline) as i64))))
        })
    }),
    leaf("%mutex-unlock!", 1..=1, |_, a| a[0].gate().map(|mutex| mutex.unlock()).map(|()| value::boolean(true))),
    blocking("%wait!", 3..=3, |_, a| {
        let (condition, mutex, deadline) = (a[0].gate()?, a[1].gate()?, deadline(a[2])?);
        job(move |thread| truth(condition.wait(&thread.task, &mutex, deadline)))
    }),
    leaf("%signal!", 2..=2, |_, a| {
        a[0].gate().map(|condition| condition.signal(a[1].is_true())).map(|()| value::unspecified())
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
