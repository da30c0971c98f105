//! A graph's ambiguous words: on the native stack of whichever thread has its mutator, and in a range that its callback
//! reports. Some hold an object, which must then stay alive and in place. The rest are planted, and promise nothing.
//!
//! Between turns a stack's words are only in a copy that no pause reads, so they count because they did at the parking.

use std::ptr::NonNull;

use fastrand::Rng;

use super::binding::{Binding, Visit};
use super::graph::Graph;
use super::model::Id;
use super::rust::Shared;

/// The words of a bank. A graph may use only the first few, or in a small heap every region would always have a pin.
const BANK: usize = 96;
/// How many past addresses a graph remembers.
const MEMORY: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
pub enum Bank {
    /// On the stack of the graph's own mutator.
    Own,
    Reported,
    /// On the stack of a visitor.
    Visitor,
}

#[derive(Clone, Copy, Default)]
struct Word {
    bits: u64,
    /// With its address.
    object: Option<(Id, u64)>,
}

pub struct Words {
    /// A third of each hold objects. They are empty without conservative roots.
    banks: [Vec<Word>; 3],
    /// Never freed.
    range: Shared<[u64; BANK]>,
    /// The bank that is on the running thread's stack.
    frame: Option<(Bank, Shared<[u64; BANK]>)>,
    /// Whether the tally counts the stack of the graph's own mutator among those with planted words.
    is_counted: bool,
    /// Where objects used to be, and their sizes.
    past: Vec<(u64, usize)>,
    /// About one step in this many changes words.
    pub steps_apart: u32,
    /// The count of marking's turning points at the graph's last step.
    pub turning_points: u64,
}

/// A word that the running thread may write.
#[derive(Clone, Copy)]
pub struct Cell(pub Bank, usize);

impl Words {
    pub fn draw(random: &mut Rng, is_conservative: bool) -> Self {
        let width = if is_conservative { [6, 24, BANK][random.usize(..3)] } else { 0 };
        Self {
            banks: std::array::from_fn(|_| vec![Word::default(); width]),
            range: Shared(NonNull::from(Box::leak(Box::new([0; BANK])))),
            frame: None,
            is_counted: false,
            past: Vec::new(),
            steps_apart: [8, 32, 256][random.usize(..3)],
            turning_points: 0,
        }
    }

    pub fn reported(&self) -> Visit {
        Visit::Ambiguous { start: self.range.get().cast(), bytes: size_of::<[u64; BANK]>() }
    }

    pub fn width(&self) -> usize {
        self.banks[0].len()
    }

    pub fn held(&self) -> impl Iterator<Item = (Id, u64)> {
        self.banks.iter().flatten().filter_map(|word| word.object)
    }

    pub fn object_in(&self, Cell(bank, index): Cell) -> Option<(Id, u64)> {
        self.banks[bank as usize][index].object
    }

    fn stack(&self) -> &(Bank, Shared<[u64; BANK]>) {
        self.frame.as_ref().expect("every turn has words on its stack")
    }

    /// The later words of a bank are chosen seldom, and so last through many pauses.
    pub fn choose(&self, random: &mut Rng, is_for_holding: bool) -> Cell {
        let bank = if random.u8(..3) == 0 { Bank::Reported } else { self.stack().0 };
        let bound = random.usize(..self.width() / 3);
        Cell(bank, 3 * random.usize(..=bound) + if is_for_holding { 0 } else { random.usize(1..3) })
    }

    pub fn set(&mut self, Cell(bank, index): Cell, bits: u64, object: Option<(Id, u64)>) {
        self.banks[bank as usize][index] = Word { bits, object };
        let words = if bank == Bank::Reported { &self.range } else { &self.stack().1 };
        // SAFETY: both arrays are there, and only a pause reads them, which cannot run while this thread is active.
        unsafe { (&raw mut (*words.get())[index]).write_volatile(bits) };
    }

    /// Zeroes all that the running thread may.
    pub fn clear(&mut self) {
        for bank in [Bank::Reported, self.stack().0] {
            (0..self.width()).for_each(|index| self.set(Cell(bank, index), 0, None));
        }
    }

    /// Takes note of an object that is about to die or to move, or has.
    pub fn remember(&mut self, random: &mut Rng, address: u64, size: usize) {
        if self.past.len() == MEMORY {
            self.past[random.usize(..MEMORY)] = (address, size);
        } else if self.width() > 0 {
            self.past.push((address, size));
        }
    }

    pub fn recall(&self, random: &mut Rng) -> Option<(u64, usize)> {
        random.choice(&self.past).copied()
    }
}

impl<B: Binding> Graph<'_, B> {
    /// Runs `work` with a bank on this thread's stack. A visitor's words go with its thread.
    pub fn with_words<R>(&mut self, bank: Bank, work: impl FnOnce(&mut Self) -> R) -> R {
        let mut frame = [0; BANK];
        frame.iter_mut().zip(&self.words.banks[bank as usize]).for_each(|(bits, word)| *bits = word.bits);
        let outer = self.words.frame.replace((bank, Shared(std::hint::black_box(NonNull::from(&mut frame)))));
        self.count_stack();
        let result = work(self);
        self.words.frame = outer;
        self.count_stack();
        if bank == Bank::Visitor {
            self.words.banks[bank as usize].fill(Word::default());
        }
        result
    }

    /// Follows a change to the words on the stack.
    pub fn count_stack(&mut self) {
        let words = &mut self.words;
        let is_planted = |word: &Word| word.bits != 0 && word.object.is_none();
        let has_words = words.frame.is_some() && words.banks[Bank::Own as usize].iter().any(is_planted);
        if std::mem::replace(&mut words.is_counted, has_words) != has_words {
            self.stage.tally.note_planted_stack(has_words);
        }
    }
}
