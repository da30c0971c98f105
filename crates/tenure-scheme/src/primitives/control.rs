//! Calls, continuations, the dynamic state, the collector and the process.

use std::fs::File;
use std::io::{self, BufWriter};

use tenure::Mutator;

use super::{MANY, Outcome, Primitive, control, finish, leaf, lists, predicate};
use crate::clock;
use crate::expand::FEATURES;
use crate::printer::{Style, print};
use crate::value::{self, Expect, Value, Word};
use crate::vm::{Machine, Pause, Thread};

pub static TABLE: &[Primitive] = &[
    predicate!("procedure?", Value::Closure(_) | Value::Primitive(_) | Value::CaseLambda(_) | Value::Continuation(_)),
    leaf("values", 0..=MANY, |m, a| Ok(value::values(m, a)?)),
    leaf("%case-lambda", 0..=MANY, |m, a| Ok(Value::CaseLambda(m.try_alloc_slice(a.len(), |index| a[index])?).word())),
    leaf("%accepts?", 2..=2, |_, a| Ok(value::boolean(a[0].unpack().accepts(a[1].length()?)))),
    control("apply", 2..=MANY, |m, machine, _| {
        let [procedure, ref first @ .., list] = *machine.arguments() else { unreachable!("the arity is checked") };
        let arguments = lists::extend(m, first.to_vec(), list)?;
        machine.tail_call(procedure, &arguments);
        Ok(None)
    }),
    control("%apply-values", 2..=2, |_, machine, _| {
        let (procedure, result) = (machine.arguments()[0], machine.arguments()[1]);
        match result.unpack() {
            Value::Values(values) => machine.tail_call(procedure, &values),
            _ => machine.tail_call(procedure, &[result]),
        }
        Ok(None)
    }),
    control("call/cc", 1..=1, call_with_current_continuation),
    control("call-with-current-continuation", 1..=1, call_with_current_continuation),
    control("%dynamic", 1..=1, |_, machine, _| finish(machine, machine.dynamic[machine.arguments()[0].index(4)?])),
    control("%set-dynamic!", 2..=2, |_, machine, _| {
        machine.dynamic[machine.arguments()[0].index(4)?] = machine.arguments()[1];
        finish(machine, value::unspecified())
    }),
    control("%uncaught", 2..=2, |m, machine, thread| {
        let message = print(m, machine.arguments()[0], Style::Display, 100_000);
        Ok(Some(machine.uncaught(m, thread, message, &lists::extend(m, Vec::new(), machine.arguments()[1])?)))
    }),
    control("%exit", 1..=1, |_, machine, _| {
        let status = match machine.arguments()[0].unpack() {
            Value::Bool(false) => 1,
            Value::Int(status) => status.get() as u8,
            _ => 0,
        };
        Ok(Some(Pause::Exit(Box::new(Ok(status)))))
    }),
    control("collect-garbage", 0..=0, |_, machine, _| {
        finish(machine, value::unspecified()).map(|_| Some(Pause::Collect))
    }),
    control("dump-heap", 1..=1, |_, machine, _| inspect(machine, |m, path| m.dump_heap(path))),
    control("write-profile", 1..=1, |_, machine, _| inspect(machine, write_profile)),
    control("command-line", 0..=0, |m, machine, thread| {
        finish(machine, list_of(m, &thread.runtime.command_line, |argument| Ok(value::string(m, argument)?))?)
    }),
    control("features", 0..=0, |m, machine, thread| {
        finish(machine, list_of(m, FEATURES, |name| Ok(Value::Symbol(thread.runtime.symbols.intern(m, name)?).word()))?)
    }),
    leaf("get-environment-variables", 0..=0, |m, _| {
        let variables = cfg!(not(target_os = "unknown")).then(std::env::vars_os);
        list_of(m, variables.into_iter().flatten(), |(name, text)| {
            Ok(value::cons(m, value::string(m, &name.to_string_lossy())?, value::string(m, &text.to_string_lossy())?)?)
        })
    }),
    leaf("current-second", 0..=0, |_, _| Ok(Value::Float(clock::since_epoch().as_secs_f64()).word())),
    leaf("jiffies-per-second", 0..=0, |_, _| Ok(value::small(1_000_000))),
    control("current-jiffy", 0..=0, |m, machine, thread| {
        finish(machine, value::integer(m, (clock::now() - thread.runtime.started).as_micros() as i64)?)
    }),
];

fn call_with_current_continuation<'m>(
    m: &'m Mutator,
    machine: &mut Machine<'m>,
    _: &Thread,
) -> Outcome<'m, Option<Pause>> {
    let continuation = machine.capture(m)?;
    machine.tail_call(machine.arguments()[0], &[continuation]);
    Ok(None)
}

fn inspect<'m>(
    machine: &mut Machine<'m>,
    write: fn(&mut Mutator, &str) -> io::Result<()>,
) -> Outcome<'m, Option<Pause>> {
    let path = machine.arguments()[0].text()?;
    finish(machine, value::unspecified()).map(|_| Some(Pause::Inspect(write, path.into())))
}

fn write_profile(m: &mut Mutator, path: &str) -> io::Result<()> {
    if !m.heap().is_profiling() {
        return Err(io::Error::other("write-profile: the heap takes no samples; run with -XX:+ProfileAllocations"));
    }
    let profile = m.allocation_profile().map_err(io::Error::other)?;
    let written = m.blocking(|| profile.write_pprof(BufWriter::new(File::create(path)?)));
    written.map_err(|error| io::Error::other(format!("cannot write {path}: {error}")))
}

fn list_of<'m, T>(
    m: &'m Mutator,
    items: impl IntoIterator<Item = T>,
    convert: impl Fn(T) -> Outcome<'m>,
) -> Outcome<'m> {
    let items: Vec<Word<'m>> = items.into_iter().map(convert).collect::<Result<_, _>>()?;
    Ok(value::list(m, &items, value::nil())?)
}
