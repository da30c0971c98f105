//! The stacks of samples: how a runtime gives one, and how a heap keeps each only once.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::Frame;

/// Receives the stack of a sample, from the innermost frame outwards.
#[derive(Default)]
pub struct Stack {
    /// Each frame's function and file, one after another.
    text: String,
    /// Where those end, and its line.
    frames: Vec<(usize, usize, u32)>,
    pushes: usize,
}

impl Stack {
    /// The most frames that count. A deeper stack ends in one called `(deeper)`. More make each sample dearer.
    const DEEPEST: usize = 128;

    /// Adds the caller of the frames so far. One that equals the last is left out, so a recursion is one frame.
    ///
    /// Give the runtime's own functions no `file`, and reports put their allocation down to the caller.
    pub fn push(&mut self, function: &str, file: &str, line: u32) {
        let frame = match self.pushes {
            ..Self::DEEPEST => (function, file, line),
            Self::DEEPEST => ("(deeper)", "", 0),
            _ => return,
        };
        self.pushes += 1;
        if self.frames.len().checked_sub(1).is_none_or(|last| self.frame(last) != frame) {
            self.text.extend([frame.0, frame.1]);
            self.frames.push((self.text.len() - frame.1.len(), self.text.len(), frame.2));
        }
    }

    /// Whether further frames would be ignored, so that a walk can stop. A stack that was cut ends in a frame called
    /// `(deeper)`.
    pub fn is_full(&self) -> bool {
        self.pushes > Self::DEEPEST
    }

    fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |last| self.frames[last].1)
    }

    fn frame(&self, index: usize) -> (&str, &str, u32) {
        let (middle, end, line) = self.frames[index];
        (&self.text[self.start_of(index)..middle], &self.text[middle..end], line)
    }

    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.frames.clear();
        self.pushes = 0;
    }
}

impl fmt::Debug for Stack {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries((0..self.frames.len()).map(|index| self.frame(index))).finish()
    }
}

/// A stack's number in its heap. The default is that of the empty one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct StackId(usize);

/// All the stacks that a heap's samples have had.
#[derive(Default)]
pub(crate) struct Stacks {
    frames: Vec<Arc<Frame>>,
    /// By the bytes of a frame's texts, the length of the first, and its line.
    frame_numbers: HashMap<Box<[u8]>, u32>,
    stacks: Vec<Arc<[u32]>>,
    ids: HashMap<Arc<[u32]>, StackId>,
    /// Scratch space.
    key: Vec<u8>,
    numbers: Vec<u32>,
}

impl Stacks {
    pub fn intern(&mut self, stack: &Stack) -> StackId {
        self.numbers.clear();
        for index in 0..stack.frames.len() {
            let number = self.number_of(stack.frame(index));
            self.numbers.push(number);
        }
        if self.numbers.is_empty() {
            return StackId::default();
        }
        self.ids.get(&self.numbers[..]).copied().unwrap_or_else(|| {
            let numbers = Arc::<[u32]>::from(&self.numbers[..]);
            self.stacks.push(Arc::clone(&numbers));
            *self.ids.entry(numbers).or_insert(StackId(self.stacks.len()))
        })
    }

    fn number_of(&mut self, (function, file, line): (&str, &str, u32)) -> u32 {
        self.key.clear();
        for part in [function.as_bytes(), file.as_bytes(), &function.len().to_le_bytes(), &line.to_le_bytes()] {
            self.key.extend_from_slice(part);
        }
        self.frame_numbers.get(&self.key[..]).copied().unwrap_or_else(|| {
            self.frames.push(Arc::new(Frame { function: function.into(), file: file.into(), line }));
            *self.frame_numbers.entry(self.key[..].into()).or_insert(self.frames.len() as u32 - 1)
        })
    }

    pub fn frames(&self, StackId(id): StackId) -> Vec<Arc<Frame>> {
        let numbers = id.checked_sub(1).map_or(&[][..], |index| &self.stacks[index]);
        numbers.iter().map(|&number| Arc::clone(&self.frames[number as usize])).collect()
    }
}
