//! One thread's state, and what it may ask of the layer that can collect.

use std::sync::Arc;

use tenure::{OutOfMemory, Root, Trace, Untraced};

use super::frame::link;
use crate::error::Error;
use crate::sync::Task;
use crate::value::code::{ARGUMENTS, PROCEDURE, ProgramInfo};
use crate::value::primitive::{Inspector, Job, Primitive};
use crate::value::{self, OlderFrames, Word};

pub const FIRST_ARGUMENT: usize = ARGUMENTS as usize;

// Indices into `Machine::dynamic`. `prelude/control.scm` knows the numbers.
pub const WINDS: usize = 0;
pub const HANDLERS: usize = 1;

pub type MachineRoot = Root<Machine<'static>>;

#[derive(Trace)]
pub struct Machine<'m> {
    pub(super) stack: Vec<Word<'m>>,
    /// Where the current frame starts.
    pub(super) frame: usize,
    pub(super) next: Next,
    pub(super) older: OlderFrames<'m>,
    /// How much the next return into `older` copies back.
    pub(super) refill_words: usize,
    /// The `dynamic-wind` extents, the exception handlers and the parameters, which continuations restore; then the
    /// thread's own object.
    pub dynamic: [Word<'m>; 4],
    pub program_info: ProgramInfo<'m>,
}

/// What to do with the current frame.
#[derive(Clone, Copy, Trace)]
pub enum Next {
    Execute {
        pc: usize,
    },
    Call {
        count: usize,
    },
    Primitive {
        primitive: Untraced<&'static Primitive>,
        count: usize,
    },
    /// The result is in the procedure's place.
    Return,
}

/// Why the machine has stopped: what it wants of the layer that holds `&mut Mutator`.
pub enum Request {
    Safepoint,
    /// The next instruction could not allocate this many bytes.
    Reserve(usize),
    /// The next step could not allocate.
    Full(OutOfMemory),
    TooDeep,
    Collect,
    /// Makes every running thread pass a safepoint.
    Handshake,
    /// The current frame's result comes from a job that may wait.
    Block(&'static Primitive, Job),
    /// With the path of the file to write.
    Inspect(Inspector, Box<str>),
    /// Starts a thread for the task. Its machine is rooted, which is what lets it cross to that thread.
    Start(Arc<Task>, Box<MachineRoot>),
    /// The thread's procedure has returned.
    Done,
    /// The program is over.
    Exit(Box<Result<u8, Error>>),
}

impl From<OutOfMemory> for Request {
    fn from(error: OutOfMemory) -> Self {
        Request::Full(error)
    }
}

impl<'m> Machine<'m> {
    /// A machine that will call `thunk`.
    pub fn new(program_info: ProgramInfo<'m>, thunk: Word<'m>) -> Self {
        let (stack, next) = (vec![link(0, 0), thunk], Next::Call { count: 0 });
        Machine {
            stack,
            frame: 0,
            next,
            older: OlderFrames::empty(),
            refill_words: 0,
            dynamic: [value::nil(); 4],
            program_info,
        }
    }

    /// The arguments of the call that is being made.
    pub fn arguments(&self) -> &[Word<'m>] {
        let (Next::Call { count } | Next::Primitive { count, .. }) = self.next else { unreachable!("not in a call") };
        &self.stack[self.frame + FIRST_ARGUMENT..][..count]
    }

    /// Makes `result` the result of the current frame.
    pub fn finish(&mut self, result: Word<'m>) {
        self.stack[self.frame + usize::from(PROCEDURE)] = result;
        self.next = Next::Return;
    }

    /// Replaces the current frame with a call.
    pub fn tail_call(&mut self, procedure: Word<'m>, arguments: &[Word<'m>]) {
        self.make_room(arguments.len());
        self.stack[self.frame + usize::from(PROCEDURE)] = procedure;
        self.stack[self.frame + FIRST_ARGUMENT..][..arguments.len()].copy_from_slice(arguments);
        self.next = Next::Call { count: arguments.len() };
    }

    /// The words that must exist above the start of any frame: the largest, and a call to report an error in it.
    pub(super) fn room(&self) -> usize {
        self.program_info.largest_frame + 8
    }

    /// Makes room for the current frame and `more` words.
    #[inline]
    pub(super) fn make_room(&mut self, more: usize) {
        let needed = self.frame + self.room() + more;
        if self.stack.len() < needed {
            self.stack.resize(needed + self.frame.min(1024), value::nil());
        }
    }

    /// Forgets all but `live` words of the current frame, so that a collection neither scans nor keeps the others.
    pub(super) fn trim(&mut self, live: usize) {
        self.stack.truncate(self.frame + live);
    }
}
