//! The stack, which is also the continuation (Hieb, Dybvig and Bruggeman's segmented stack, with copying).
//!
//! The newest frames are in a `Vec` in the machine's root, where writes need no barrier. Every collection scans that
//! `Vec`, so it is kept short: when it fills, or when `call/cc` wants it, all frames but the newest move to an
//! immutable segment in the heap. Returning into a segment copies back one frame, and then twice as much each time.
//! So deep recursion costs a young collection nothing, and a capture costs only the frames used since the last one.

use tenure::{Gc, Int48, Mutator, OutOfMemory, Tailed, Trace};

use super::code::{ARGUMENTS, Code, PROCEDURE};
use super::machine::Machine;
use crate::expand::tree::Location;
use crate::value::{self, Value, Word};

/// How many words of frames stay outside the heap.
pub const SEGMENT_WORDS: usize = 16 << 10;
/// How many words of frames a thread may have in all.
pub const MAX_STACK_WORDS: usize = 64 << 20;
/// About the most words that come back from a segment at a time.
const MAX_REFILL_WORDS: usize = 512;

/// The frames under those in the machine: a prefix of a segment, and then that segment's own `Rest`.
#[derive(Clone, Copy, Trace)]
pub struct Rest<'m> {
    segment: Option<Gc<'m, Tailed<Rest<'m>, Word<'m>>>>,
    length: usize,
    /// Returns into the last frame of the prefix.
    link: Word<'m>,
    /// The words in the segments under this one.
    below: usize,
}

#[derive(Trace)]
pub struct Continuation<'m> {
    pub rest: Rest<'m>,
    pub dynamic: [Word<'m>; 3],
}

impl Rest<'_> {
    pub fn empty() -> Self {
        Rest { segment: None, length: 0, link: link(0, 0), below: 0 }
    }

    pub fn words(&self) -> usize {
        self.below + self.length
    }
}

/// A return link: where the caller goes on, and how far down its frame starts. The oldest frame's distance is 0.
#[inline(always)]
pub fn link<'m>(pc: usize, distance: u16) -> Word<'m> {
    let bits = i64::from(pc as u32 & (u32::MAX >> 1)) << 16 | i64::from(distance);
    Value::Int(Int48::new(bits).expect("47 bits")).word()
}

#[inline(always)]
pub fn unlink(link: Word<'_>) -> (usize, usize) {
    let Value::Int(bits) = link.unpack() else { unreachable!("a frame starts with a link") };
    ((bits.get() >> 16) as usize, usize::from(bits.get() as u16))
}

/// The code that runs in the frame at the start of `registers`.
#[inline(always)]
pub fn code_of<'m>(registers: &[Word<'m>]) -> &'m Code<'m> {
    let Value::Closure(closure) = registers[usize::from(PROCEDURE)].unpack() else { unreachable!("only closures run") };
    Gc::as_ref(closure.head)
}

impl<'m> Machine<'m> {
    /// The words that must exist above the start of any frame: the largest, and a call to report an error in it.
    pub(super) fn room(&self) -> usize {
        self.image.largest_frame + 8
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

    /// Moves all frames to the heap except the current one, which has `count` arguments.
    pub(super) fn spill(&mut self, m: &'m Mutator, count: usize) -> Result<(), OutOfMemory> {
        let (stack, frame) = (&mut self.stack[..], self.frame);
        if frame > 0 {
            let segment = Some(m.try_alloc_tailed(self.rest, frame, |index| stack[index])?);
            self.rest = Rest { segment, length: frame, link: stack[frame], below: self.rest.words() };
            stack.copy_within(frame + 1..frame + usize::from(ARGUMENTS) + count, 1);
            (stack[0], self.frame, self.refill_words) = (link(0, 0), 0, 0);
        }
        Ok(())
    }

    /// Copies frames back under the only one, which is returning. Says whether there were any.
    pub(super) fn refill(&mut self) -> bool {
        let Rest { segment: Some(segment), length, link: top_link, .. } = self.rest else { return false };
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
        self.rest =
            if start == 0 { segment.head } else { Rest { length: start, link: segment.tail[start], ..self.rest } };
        true
    }

    /// Drops every frame, and starts one that will return into `rest`.
    pub(super) fn replace_frames(&mut self, rest: Rest<'m>) {
        (self.stack[0], self.frame, self.rest, self.refill_words) = (link(0, 0), 0, rest, 0);
    }

    /// The callers of the current frame, newest first: each one's name and where it made the call.
    pub(super) fn callers(&self) -> impl Iterator<Item = (&'m str, Location)> {
        let (mut words, mut link, mut rest) = (&self.stack[..self.frame], self.stack[self.frame], self.rest);
        std::iter::from_fn(move || {
            if words.is_empty() {
                let segment = Gc::as_ref(rest.segment?);
                (words, link, rest) = (&segment.tail[..rest.length], rest.link, segment.head);
            }
            let (pc, distance) = unlink(link);
            let (older, frame) = words.split_at(words.len() - distance);
            (words, link) = (older, frame[0]);
            let signature = &code_of(frame).head;
            Some((Gc::as_ref(signature.name), signature.locations[pc - 1]))
        })
    }
}
