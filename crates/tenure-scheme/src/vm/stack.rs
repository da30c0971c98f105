//! The stack, which is also the continuation (Hieb, Dybvig and Bruggeman's segmented stack, with copying).
//!
//! The newest frames are in a `Vec` in the machine's root, where writes need no barrier. Every collection scans that
//! `Vec`, so it is kept short: when it fills, or when `call/cc` wants it, all frames but the newest move to an
//! immutable segment in the heap. Returning into a segment copies back one frame, and then twice as much each time.
//! So deep recursion costs a young collection nothing, and a capture costs only the frames used since the last one.

use tenure::{Gc, Mutator, OutOfMemory};

use super::frame::{code_of, link, unlink};
use super::machine::Machine;
use crate::source::Location;
use crate::value::code::ARGUMENTS;
use crate::value::{Continuation, OlderFrames, Value, Word};

/// How many words of frames stay outside the heap.
pub const SEGMENT_WORDS: usize = 16 << 10;
/// How many words of frames a thread may have in all.
pub const MAX_STACK_WORDS: usize = 64 << 20;
/// About the most words that come back from a segment at a time.
const MAX_REFILL_WORDS: usize = 512;

impl<'m> Machine<'m> {
    /// Moves all frames to the heap except the current one, which has `count` arguments.
    pub(super) fn spill(&mut self, m: &'m Mutator, count: usize) -> Result<(), OutOfMemory> {
        let (stack, frame) = (&mut self.stack[..], self.frame);
        if frame > 0 {
            let segment = Some(m.try_alloc_tailed(self.older, frame, |index| stack[index])?);
            self.older = OlderFrames { segment, length: frame, link: stack[frame], below: self.older.words() };
            stack.copy_within(frame + 1..frame + usize::from(ARGUMENTS) + count, 1);
            (stack[0], self.frame, self.refill_words) = (link(0, 0), 0, 0);
        }
        Ok(())
    }

    /// The continuation of the current call.
    pub(super) fn capture(&mut self, m: &'m Mutator) -> Result<Word<'m>, OutOfMemory> {
        self.spill(m, self.arguments().len())?;
        let [winds, handlers, parameters, _] = self.dynamic;
        Ok(Value::Continuation(
            m.try_alloc(Continuation { older: self.older, dynamic: [winds, handlers, parameters] })?,
        )
        .word())
    }

    /// Copies frames back under the only one, which is returning. Says whether there were any.
    pub(super) fn refill(&mut self) -> bool {
        let OlderFrames { segment: Some(segment), length, link: top_link, .. } = self.older else { return false };
        let mut start = length - unlink(top_link).1;
        while start > 0 && length - start < self.refill_words {
            start -= unlink(segment.tail[start]).1;
        }
        let result = self.stack[1];
        self.frame = length - start;
        self.refill_words = MAX_REFILL_WORDS.min(2 * self.frame);
        self.make_room(0);
        self.stack[..self.frame].copy_from_slice(&segment.tail[start..length]);
        (self.stack[0], self.stack[self.frame], self.stack[self.frame + 1]) = (link(0, 0), top_link, result);
        self.older = if start == 0 {
            segment.head
        } else {
            OlderFrames { length: start, link: segment.tail[start], ..self.older }
        };
        true
    }

    /// Drops every frame, and starts one that will return into `older`.
    pub(super) fn replace_frames(&mut self, older: OlderFrames<'m>) {
        (self.stack[0], self.frame, self.older, self.refill_words) = (link(0, 0), 0, older, 0);
    }

    /// The callers of the current frame, newest first: each one's name and where it made the call.
    pub(super) fn callers(&self) -> impl Iterator<Item = (&'m str, Location)> {
        let (mut words, mut link, mut older) = (&self.stack[..self.frame], self.stack[self.frame], self.older);
        std::iter::from_fn(move || {
            if words.is_empty() {
                let segment = Gc::as_ref(older.segment?);
                (words, link, older) = (&segment.tail[..older.length], older.link, segment.head);
            }
            let (pc, distance) = unlink(link);
            let (older, frame) = words.split_at(words.len() - distance);
            (words, link) = (older, frame[0]);
            let signature = &code_of(frame).head;
            Some((Gc::as_ref(signature.name), signature.locations[pc - 1]))
        })
    }
}
