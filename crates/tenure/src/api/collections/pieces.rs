//! A hash table in pieces of a bounded size, so that no insertion rebuilds more than one.
//!
//! This is extendible hashing (Fagin, Nievergelt, Pippenger and Strong, 1979). A small table is one *piece*. A large one
//! has a *directory*, a power of two of slots that the hashes are spread over, and each piece fills an aligned run of
//! them. A piece that outgrows the bound is copied into two, which take half of its run each; if the run is one slot, the
//! directory doubles first. Pieces never merge, but each shrinks by itself.
//!
//! Each directory spreads the hashes in a way of its own, so that the order of one table says nothing about another's.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use super::growth::SLACK;
use crate::api::{Cell, Field, Gc, Mutator, Tailed};
use crate::error::OutOfMemory;
use crate::object::Trace;

/// Set in the salt of a directory, and in no piece's.
const IS_DIRECTORY: u32 = 1;

#[derive(crate::Trace)]
#[repr(C)]
pub(super) struct Head<H> {
    salt: u32,
    /// The table's own count. A race may make it too low.
    pub used: Cell<u32>,
    pub rest: H,
}

impl<H> Head<H> {
    /// For a piece.
    pub fn new(salt: u32, rest: H) -> Self {
        Self { salt: salt & !IS_DIRECTORY, used: Cell::new(0), rest }
    }

    #[inline(always)]
    pub fn salt(&self) -> u64 {
        self.salt.into()
    }
}

pub(super) fn random_salt() -> u32 {
    RandomState::new().hash_one(()) as u32
}

pub(super) type Piece<'m, H, E> = Gc<'m, Tailed<Head<H>, E>>;
type Slot<'m, H, E> = Field<'m, Tailed<Head<H>, E>>;
type Directory<'m, H, E> = Piece<'m, (), Slot<'m, H, E>>;

/// Where a hash lies among a power of two of slots. Among twice as many, it is one of the two that take that one's place.
#[inline(always)]
fn place(salt: u32, hash: u64, slots: usize) -> usize {
    let mixed = (hash ^ u64::from(salt)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((u128::from(mixed) * slots as u128) >> 64) as usize
}

/// The piece in a slot, and the run of slots that it fills.
fn run_at<'m, H, E>(m: &'m Mutator, slots: &[Slot<'m, H, E>], index: usize) -> Option<(Piece<'m, H, E>, Range<usize>)> {
    let (piece, mut length) = (slots.get(index)?.get(m)?, 1);
    let holds_it = |slot: &Slot<'m, H, E>| slot.get(m).is_some_and(|other| Gc::ptr_eq(other, piece));
    while slots.get(index ^ length).is_some_and(holds_it) {
        length *= 2;
    }
    let start = index & !(length - 1);
    Some((piece, start..start + length))
}

/// The first piece in some slots, and how many it fills. It is out of line, to keep the loops over elements tight.
#[cold]
#[inline(never)]
fn first_run<'m, H, E>(m: &'m Mutator, slots: &[Slot<'m, H, E>]) -> Option<(Piece<'m, H, E>, usize)> {
    run_at(m, slots, 0).map(|(piece, run)| (piece, run.len()))
}

/// How one piece divides into two.
pub(super) struct Fork<'m, H: 'm, E: 'm> {
    salt: u32,
    /// The present directory's slots, or the table's one.
    old: Option<Directory<'m, H, E>>,
    /// How many slots there will be, and the piece's among them.
    slots: usize,
    run: Range<usize>,
}

impl<H, E> Fork<'_, H, E> {
    /// Which of the two a hash goes to.
    #[inline]
    pub fn side(&self, hash: u64) -> usize {
        usize::from(place(self.salt, hash, self.slots) & (self.run.len() / 2) != 0)
    }

    /// How many of the hashes go to each; `None` if they are so alike that dividing would gain little.
    pub fn count(&self, hashes: impl Iterator<Item = u64>) -> Option<[usize; 2]> {
        let (all, second) = hashes.fold((0, 0), |(all, second), hash| (all + 1, second + self.side(hash)));
        (second.min(all - second) >= all / 4).then_some([all - second, second])
    }

    /// At least what the directory needs for it.
    pub fn bytes(&self) -> usize {
        self.slots * size_of::<usize>() + SLACK
    }
}

/// One word, which refers to nothing, to the only piece or to a directory. `H` is aligned to at most a word.
#[derive(crate::Trace)]
pub(super) struct Pieces<'m, H, E> {
    /// Only `open` reads it, since a directory has another type.
    root: Field<'m, Tailed<Head<H>, E>>,
}

enum Root<'m, H: 'm, E: 'm> {
    Whole(Option<Piece<'m, H, E>>),
    Divided(Directory<'m, H, E>),
}

impl<H, E> Pieces<'_, H, E> {
    pub fn new() -> Self {
        Self { root: Field::null() }
    }

    pub fn clear(&self, m: &Mutator) {
        self.root.set(m, None);
    }
}

impl<'m, H: Trace<'m>, E: Trace<'m>> Pieces<'m, H, E> {
    #[inline(always)]
    fn open(&self, m: &'m Mutator) -> Root<'m, H, E> {
        let Some(root) = self.root.get(m) else { return Root::Whole(None) };
        // SAFETY: `repr(C)` makes every head begin as one without a rest does, and its salt tells which type it is.
        unsafe {
            if Gc::<Tailed<Head<()>, ()>>::from_object(root.object()).head.salt & IS_DIRECTORY == 0 {
                Root::Whole(Some(root))
            } else {
                Root::Divided(Gc::from_object(root.object()))
            }
        }
    }

    fn set_directory(&self, m: &'m Mutator, directory: Directory<'m, H, E>) {
        // SAFETY: it is not used as a piece, since `new_directory` has marked its salt.
        self.root.set(m, unsafe { Gc::from_object(directory.object()) });
    }

    fn new_directory(
        m: &'m Mutator,
        salt: u32,
        slots: usize,
        mut piece: impl FnMut(usize) -> Option<Piece<'m, H, E>>,
    ) -> Result<Directory<'m, H, E>, OutOfMemory> {
        let head = Head { salt: salt | IS_DIRECTORY, used: Cell::new(0), rest: () };
        m.try_alloc_tailed(head, slots, |index| Field::new(m, piece(index)))
    }

    /// The directory's own count and its number of slots, if there is one.
    #[inline]
    pub fn directory(&self, m: &'m Mutator) -> Option<(&'m Cell<u32>, usize)> {
        let Root::Divided(directory) = self.open(m) else { return None };
        Some((&Gc::as_ref(directory).head.used, directory.tail.len()))
    }

    /// The piece for a hash; `None` if the table has none.
    #[inline(always)]
    pub fn get(&self, m: &'m Mutator, hash: u64) -> Option<Piece<'m, H, E>> {
        match self.open(m) {
            Root::Whole(piece) => piece,
            Root::Divided(directory) => directory.tail[place(directory.head.salt, hash, directory.tail.len())].get(m),
        }
    }

    /// The elements of a piece for each hash, once. A piece that is replaced meanwhile comes either as it was, or as what
    /// replaced it.
    #[inline]
    pub fn elements(&self, m: &'m Mutator) -> impl Iterator<Item = &'m E> + Clone + use<'m, H, E> {
        let tail = |piece: Piece<'m, H, E>| &Gc::as_ref(piece).tail;
        let (mut elements, mut slots) = match self.open(m) {
            Root::Whole(piece) => (piece.map_or(&[][..], tail).iter(), &[][..]),
            Root::Divided(directory) => ([].iter(), &Gc::as_ref(directory).tail),
        };
        std::iter::from_fn(move || {
            loop {
                if let Some(element) = elements.next() {
                    return Some(element);
                }
                if slots.is_empty() {
                    return None;
                }
                let (piece, length) = first_run(m, slots)?;
                (elements, slots) = (tail(piece).iter(), slots.get(length..)?);
            }
        })
    }

    /// Makes the table these pieces, which are a power of two. Unless there is only one, they are empty.
    pub fn reset(&self, m: &'m Mutator, pieces: &[Piece<'m, H, E>]) -> Result<(), OutOfMemory> {
        match pieces {
            [only] => self.root.set(m, *only),
            _ => {
                self.set_directory(m, Self::new_directory(m, random_salt(), pieces.len(), |index| Some(pieces[index]))?)
            }
        }
        Ok(())
    }

    /// Puts a piece in the place of the one for `hash`.
    pub fn replace(&self, m: &'m Mutator, hash: u64, piece: Piece<'m, H, E>) {
        let Root::Divided(directory) = self.open(m) else { return self.root.set(m, piece) };
        let slots = &directory.tail;
        if let Some((_, run)) = run_at(m, slots, place(directory.head.salt, hash, slots.len())) {
            m.fill_fields(&slots[run], Some(piece));
        }
    }

    /// Replaces each piece by what `renew` makes of it, until that fails.
    pub fn replace_each(
        &self,
        m: &'m Mutator,
        mut renew: impl FnMut(Piece<'m, H, E>) -> Result<Piece<'m, H, E>, OutOfMemory>,
    ) -> Result<(), OutOfMemory> {
        match self.open(m) {
            Root::Whole(piece) => self.root.set(m, piece.map(renew).transpose()?),
            Root::Divided(directory) => {
                let mut next = 0;
                while let Some((piece, run)) = run_at(m, &directory.tail, next) {
                    next = run.end;
                    m.fill_fields(&directory.tail[run], Some(renew(piece)?));
                }
            }
        }
        Ok(())
    }

    /// How the piece for `hash` would divide.
    pub fn fork(&self, m: &'m Mutator, hash: u64) -> Fork<'m, H, E> {
        let Root::Divided(directory) = self.open(m) else {
            return Fork { salt: random_salt() | IS_DIRECTORY, old: None, slots: 2, run: 0..2 };
        };
        let (salt, old, slots) = (directory.head.salt, Some(directory), directory.tail.len());
        let index = place(salt, hash, slots);
        match run_at(m, &directory.tail, index) {
            Some((_, run)) if run.len() > 1 => Fork { salt, old, slots, run },
            _ => Fork { salt, old, slots: 2 * slots, run: 2 * index..2 * index + 2 },
        }
    }

    /// Puts two pieces in the place of one. `fill` fills them first, once nothing can fail.
    pub fn divide(
        &self,
        m: &'m Mutator,
        fork: &Fork<'m, H, E>,
        halves: [Piece<'m, H, E>; 2],
        fill: impl FnOnce(),
    ) -> Result<(), OutOfMemory> {
        let directory = match fork.old {
            Some(old) if old.tail.len() == fork.slots => old,
            old => Self::new_directory(m, fork.salt, fork.slots, |index| old?.tail[index / 2].get(m))?,
        };
        fill();
        let (first, second) = directory.tail[fork.run.clone()].split_at(fork.run.len() / 2);
        m.fill_fields(first, Some(halves[0]));
        m.fill_fields(second, Some(halves[1]));
        self.set_directory(m, directory);
        Ok(())
    }
}
