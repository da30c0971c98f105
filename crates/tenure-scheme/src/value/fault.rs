//! Why an instruction or a primitive did not finish. The machine turns a fault into a Scheme condition.

use tenure::OutOfMemory;

use super::Word;

/// One word wide, so that a `Result<Word, Fault>` comes back in registers.
pub struct Fault<'m>(pub Box<Cause<'m>>);

pub enum Cause<'m> {
    /// An allocation failed before anything had an effect, so the operation can be tried again after a collection.
    OutOfMemory(OutOfMemory),
    Error(Problem, Option<Word<'m>>),
}

/// The part of an error that holds no heap reference, and so can come out of a blocking call.
#[derive(Clone)]
pub struct Problem {
    pub kind: Kind,
    pub message: String,
}

/// What `file-error?` and its like test. `prelude/control.scm` knows the numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    General = 0,
    File = 1,
    Read = 2,
    OutOfMemory = 3,
    TooDeep = 4,
    /// Nobody reads standard output any more. This ends the program and is never a condition.
    OutputClosed,
}

impl Problem {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Problem { kind, message: message.into() }
    }
}

impl<'m> Fault<'m> {
    #[cold]
    pub fn new(message: impl Into<String>, irritant: impl Into<Option<Word<'m>>>) -> Self {
        Fault(Box::new(Cause::Error(Problem::new(Kind::General, message), irritant.into())))
    }

    #[cold]
    #[inline(never)]
    pub fn expected(what: &str, got: Word<'m>) -> Self {
        Fault::new(format!("expected {what}, got"), got)
    }

    #[cold]
    #[inline(never)]
    pub fn bad_index(limit: usize, got: Word<'m>) -> Self {
        Fault::new(format!("expected an index below {limit}, got"), got)
    }
}

impl From<OutOfMemory> for Fault<'_> {
    #[cold]
    fn from(error: OutOfMemory) -> Self {
        Fault(Box::new(Cause::OutOfMemory(error)))
    }
}

impl From<Problem> for Fault<'_> {
    fn from(problem: Problem) -> Self {
        Fault(Box::new(Cause::Error(problem, None)))
    }
}
