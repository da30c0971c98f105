//! Ports and files. Whatever may wait, for the system or for a port's lock, is a job.

use std::fs::File;
use std::io;
use std::sync::Arc;

use tenure::Mutator;

use super::define::{blocking, contextual, job, leaf, predicate};
use super::sequences;
use crate::context::Context;
use crate::datum::Atom;
use crate::number::Number;
use crate::port::{Flush, Input, Port, PortObject, Stream};
use crate::printer::{Style, print};
use crate::reader;
use crate::value::fault::{Fault, Kind, Problem};
use crate::value::primitive::{Job, Outcome, Primitive, Reply};
use crate::value::{self, Expect, Value, Word, boolean};

/// The longest text of one value. Shared structure can make a small value's text astronomically long.
const MAX_PRINTED_BYTES: usize = 1 << 30;

pub static TABLE: &[Primitive] = &[
    predicate!("port?", Value::Port(_)),
    predicate!("input-port?", Value::Port(object) if object.port.is_input),
    predicate!("output-port?", Value::Port(object) if !object.port.is_input),
    predicate!("textual-port?", Value::Port(object) if object.port.is_textual),
    predicate!("binary-port?", Value::Port(object) if !object.port.is_textual),
    predicate!("eof-object?", Value::Eof),
    leaf("eof-object", 0..=0, |_, _| Ok(Value::Eof.word())),
    leaf("input-port-open?", 1..=1, |_, a| {
        a[0].port().map(|object| boolean(object.port.is_input && object.port.is_open()))
    }),
    leaf("output-port-open?", 1..=1, |_, a| {
        a[0].port().map(|object| boolean(!object.port.is_input && object.port.is_open()))
    }),
    contextual("%standard-port", 1..=1, |m, context, a| {
        Ok(value::port(m, &context.process.standard_ports[a[0].index(3)?])?)
    }),
    leaf("open-input-string", 1..=1, |m, a| open(m, Stream::Input(Input::from_bytes(a[0].text()?.into())), true)),
    leaf("open-input-bytevector", 1..=1, |m, a| {
        open(m, Stream::Input(Input::from_bytes(sequences::bytes(a[0], &[])?)), false)
    }),
    leaf("open-output-string", 0..=0, |m, _| open(m, Stream::Memory(Vec::new()), true)),
    leaf("open-output-bytevector", 0..=0, |m, _| open(m, Stream::Memory(Vec::new()), false)),
    blocking("get-output-string", 1..=1, |_, a| contents(a[0], true)),
    blocking("get-output-bytevector", 1..=1, |_, a| contents(a[0], false)),
    blocking("%open", 4..=4, open_file),
    blocking("file-exists?", 1..=1, |_, a| {
        let path = a[0].text()?;
        job(move |_| Ok(Reply::Atom(Atom::Bool(std::path::Path::new(&path).exists()))))
    }),
    blocking("delete-file", 1..=1, |_, a| {
        let path = a[0].text()?;
        job(move |_| {
            std::fs::remove_file(&path)
                .map(|()| Reply::Atom(Atom::Unspecified))
                .map_err(|error| file_problem(&path, error))
        })
    }),
    blocking("close-port", 1..=1, |_, a| act(&a[0].port()?.port, Port::close)),
    blocking("close-input-port", 1..=1, |_, a| act(&checked(a[0], true, None)?.port, Port::close)),
    blocking("close-output-port", 1..=1, |_, a| act(&checked(a[0], false, None)?.port, Port::close)),
    blocking("%flush-output-port", 1..=1, |_, a| act(&checked(a[0], false, None)?.port, Port::flush)),
    blocking("%read-char", 1..=1, |_, a| input(a[0], true, |input| Ok(input.read_char()?.map(Atom::Char)))),
    blocking("%peek-char", 1..=1, |_, a| input(a[0], true, |input| Ok(input.peek_char()?.map(Atom::Char)))),
    blocking("%read-line", 1..=1, |_, a| input(a[0], true, |input| Ok(input.read_line()?.map(Atom::String)))),
    blocking("%char-ready?", 1..=1, |_, a| input(a[0], true, |input| Ok(Some(Atom::Bool(input.is_ready()))))),
    blocking("%u8-ready?", 1..=1, |_, a| input(a[0], false, |input| Ok(Some(Atom::Bool(input.is_ready()))))),
    blocking("%read-u8", 1..=1, |_, a| input(a[0], false, |input| Ok(input.read_bytes(1)?.pop().map(byte)))),
    blocking("%peek-u8", 1..=1, |_, a| input(a[0], false, |input| Ok(input.peek_byte()?.map(byte)))),
    blocking("%read-string", 2..=2, |_, a| {
        let count = a[0].length()?;
        input(a[1], true, move |input| {
            let text: String = (0..count).map_while(|_| input.read_char().transpose()).collect::<io::Result<_>>()?;
            Ok((count == 0 || !text.is_empty()).then_some(Atom::String(text)))
        })
    }),
    blocking("%read-bytevector", 2..=2, |_, a| {
        let count = a[0].length()?;
        input(a[1], false, move |input| {
            Ok(Some(input.read_bytes(count)?).filter(|bytes| count == 0 || !bytes.is_empty()).map(Atom::Bytes))
        })
    }),
    blocking("%read", 1..=1, |_, a| {
        let port = Arc::clone(&checked(a[0], true, Some(true))?.port);
        job(move |context| {
            match port.read(|input| Ok(reader::read(input))).map_err(|error| problem(context, &port, error))? {
                Ok(datum) => Ok(datum.map_or(Reply::Atom(Atom::Eof), Reply::Datum)),
                Err(error) => Err(Problem::new(Kind::Read, format!("line {}: {}", error.line, error.message))),
            }
        })
    }),
    blocking("%display", 2..=2, |m, a| show(m, a, Style::Display)),
    blocking("%write", 2..=2, |m, a| show(m, a, Style::Write)),
    blocking("%write-shared", 2..=2, |m, a| show(m, a, Style::WriteShared)),
    blocking("%write-char", 2..=2, |m, a| output(m, a[1], true, String::from(a[0].character()?).into())),
    blocking("%write-string", 2..=4, |m, a| output(m, a[1], true, sequences::text(a[0], &a[2..])?.into())),
    blocking("%write-u8", 2..=2, |m, a| output(m, a[1], false, vec![a[0].byte()?])),
    blocking("%write-bytevector", 2..=4, |m, a| output(m, a[1], false, sequences::bytes(a[0], &a[2..])?)),
];

fn byte(byte: u8) -> Atom {
    Atom::Number(Number::Exact(byte.into()))
}

fn open(m: &Mutator, stream: Stream, is_textual: bool) -> Outcome<'_> {
    Ok(value::port(m, &Port::new(stream, is_textual))?)
}

/// `(%open path input? textual? last-try?)` gives false if a collection might help, by closing dead ports.
fn open_file<'m>(_: &'m Mutator, a: &[Word<'m>]) -> Outcome<'m, Job> {
    // `ENFILE` and `EMFILE`, which have these numbers on every Unix.
    let is_out_of_descriptors = |error: &io::Error| cfg!(unix) && matches!(error.raw_os_error(), Some(23 | 24));
    let (path, is_input, is_textual, is_last_try) = (a[0].text()?, a[1].is_true(), a[2].is_true(), a[3].is_true());
    job(move |context| match if is_input { File::open(&path) } else { File::create(&path) } {
        Ok(file) if is_input => Ok(Reply::Port(Port::new(Stream::Input(Input::from_source(file, false)), is_textual))),
        Ok(file) => {
            let port = Port::new(Stream::output(file, Flush::WhenFull), is_textual);
            context.process.flush_at_exit(&port);
            Ok(Reply::Port(port))
        }
        Err(error) if is_out_of_descriptors(&error) && !is_last_try => Ok(Reply::Atom(Atom::Bool(false))),
        Err(error) => Err(file_problem(&path, error)),
    })
}

fn file_problem(path: &str, error: io::Error) -> Problem {
    Problem::new(Kind::File, format!("{path}: {error}"))
}

fn problem(context: &Context, port: &Arc<Port>, error: io::Error) -> Problem {
    let is_closed = error.kind() == io::ErrorKind::BrokenPipe && Arc::ptr_eq(port, &context.process.standard_ports[1]);
    Problem::new(if is_closed { Kind::OutputClosed } else { Kind::File }, error.to_string())
}

fn checked(word: Word<'_>, is_input: bool, is_textual: Option<bool>) -> Outcome<'_, &PortObject> {
    let fits = |port: &Port| port.is_input == is_input && is_textual.is_none_or(|wanted| wanted == port.is_textual);
    word.port().ok().filter(|object| fits(&object.port)).ok_or_else(|| {
        let kind = is_textual.map_or("an", |is_textual| if is_textual { "a textual" } else { "a binary" });
        Fault::expected(&format!("{kind} {} port", if is_input { "input" } else { "output" }), word)
    })
}

fn act<'m>(port: &Arc<Port>, action: impl FnOnce(&Port) -> io::Result<()> + 'static) -> Outcome<'m, Job> {
    let port = Arc::clone(port);
    job(move |context| {
        action(&port).map(|()| Reply::Atom(Atom::Unspecified)).map_err(|error| problem(context, &port, error))
    })
}

/// A job that reads. `None` is the end of the input.
fn input(
    port: Word<'_>,
    is_textual: bool,
    read: impl FnOnce(&mut Input) -> io::Result<Option<Atom>> + 'static,
) -> Outcome<'_, Job> {
    let port = Arc::clone(&checked(port, true, Some(is_textual))?.port);
    job(move |context| {
        Ok(Reply::Atom(port.read(read).map_err(|error| problem(context, &port, error))?.unwrap_or(Atom::Eof)))
    })
}

fn output<'m>(m: &'m Mutator, port: Word<'m>, is_textual: bool, bytes: Vec<u8>) -> Outcome<'m, Job> {
    let object = checked(port, false, Some(is_textual))?;
    object.charge_for(m, bytes.len())?;
    act(&object.port, move |port| port.write(&bytes))
}

fn show<'m>(m: &'m Mutator, a: &[Word<'m>], style: Style) -> Outcome<'m, Job> {
    match print(m, a[0], style, MAX_PRINTED_BYTES) {
        text if text.len() > MAX_PRINTED_BYTES => Err(Fault::new("the text of one value is limited to 1 GiB", None)),
        text => output(m, a[1], true, text.into()),
    }
}

fn contents(port: Word<'_>, is_textual: bool) -> Outcome<'_, Job> {
    let port = Arc::clone(&checked(port, false, Some(is_textual))?.port);
    job(move |_| match port.contents() {
        Some(bytes) if is_textual => Ok(Reply::Atom(Atom::String(String::from_utf8_lossy(&bytes).into_owned()))),
        Some(bytes) => Ok(Reply::Atom(Atom::Bytes(bytes))),
        None => Err(Problem::new(Kind::General, "this port does not keep its output")),
    })
}
