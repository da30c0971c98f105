//! Calls, continuations, the dynamic state, the collector and the process.

use std::fs::File;
use std::io::{self, BufWriter};

use tenure::Mutator;

use super::define::{MANY, contextual, control, leaf, predicate};
use crate::clock;
use crate::libraries::FEATURES;
use crate::value::primitive::{Control, Outcome, Primitive};
use crate::value::{self, Expect, Value, Word};

pub static TABLE: &[Primitive] = &[
    predicate!("procedure?", Value::Closure(_) | Value::Primitive(_) | Value::CaseLambda(_) | Value::Continuation(_)),
    leaf("values", 0..=MANY, |m, a| Ok(value::values(m, a)?)),
    leaf("%case-lambda", 0..=MANY, |m, a| Ok(Value::CaseLambda(m.try_alloc_slice(a.len(), |index| a[index])?).word())),
    leaf("%accepts?", 2..=2, |_, a| Ok(value::boolean(a[0].unpack().accepts(a[1].length()?)))),
    control("apply", 2..=MANY, Control::Apply),
    control("%apply-values", 2..=2, Control::ApplyValues),
    control("call/cc", 1..=1, Control::CallWithContinuation),
    control("call-with-current-continuation", 1..=1, Control::CallWithContinuation),
    control("%dynamic", 1..=1, Control::GetDynamic),
    control("%set-dynamic!", 2..=2, Control::SetDynamic),
    control("%uncaught", 2..=2, Control::Uncaught),
    control("%exit", 1..=1, Control::Exit),
    control("collect-garbage", 0..=0, Control::Collect),
    control("dump-heap", 1..=1, Control::Inspect(|m, path| m.dump_heap(path))),
    control("write-profile", 1..=1, Control::Inspect(write_profile)),
    contextual("command-line", 0..=0, |m, context, _| {
        list_of(m, &context.process.command_line, |argument| Ok(value::string(m, argument)?))
    }),
    contextual("features", 0..=0, |m, context, _| {
        list_of(m, FEATURES, |name| Ok(Value::Symbol(context.process.symbols.intern(m, name)?).word()))
    }),
    leaf("get-environment-variables", 0..=0, |m, _| {
        let variables = cfg!(not(target_os = "unknown")).then(std::env::vars_os);
        list_of(m, variables.into_iter().flatten(), |(name, text)| {
            Ok(value::cons(m, value::string(m, &name.to_string_lossy())?, value::string(m, &text.to_string_lossy())?)?)
        })
    }),
    leaf("current-second", 0..=0, |_, _| Ok(Value::Float(clock::since_epoch().as_secs_f64()).word())),
    leaf("jiffies-per-second", 0..=0, |_, _| Ok(value::small(1_000_000))),
    contextual("current-jiffy", 0..=0, |m, context, _| {
        Ok(value::integer(m, (clock::now() - context.process.started).as_micros() as i64)?)
    }),
];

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
