//! A vector's storage: one array while it is short, and then *chunks* of one size, so that growth copies nothing.

use std::ops::Range;

use super::element::{Element, Place, word};
use super::growth::{self, SLACK, spare};
use crate::api::{Cell, Field, Gc, Mutator, Tailed};
use crate::error::OutOfMemory;

/// The most places in one array. More lengthens the copy when it grows; fewer give more vectors the indirection of
/// chunks.
const MOST_FLAT: usize = 1 << 16;
/// The places in a chunk. It takes more than the credit, so that growth never uses that up. Larger chunks leave more
/// unused.
const CHUNK: usize = 1 << 13;
/// The spare places of a vector in chunks.
const SPARE: usize = CHUNK / 2;

type Chunk<'m, T> = Field<'m, [Place<'m, T>]>;

#[derive(crate::Trace)]
struct Spine<'m, T> {
    /// The chunks that it has. After a race some may be missing.
    count: Cell<usize>,
    chunks: Field<'m, [Chunk<'m, T>]>,
}

/// One word, which refers to nothing, to an array of places, or to a `Tailed` that has a `Spine` and no elements. That
/// reads as an empty array, which no other is, so a short vector pays nothing for the difference.
#[derive(crate::Trace)]
pub(super) struct Storage<'m, T> {
    array: Field<'m, [Place<'m, T>]>,
}

impl<T> Storage<'_, T> {
    pub fn new() -> Self {
        Self { array: Field::null() }
    }
}

/// The places that a vector had at one time. A race may have lost some.
pub(super) struct Places<'m, T> {
    flat: &'m [Place<'m, T>],
    chunks: &'m [Chunk<'m, T>],
}

impl<'m, T: Element<'m>> Storage<'m, T> {
    pub fn clear(&self, m: &Mutator) {
        self.array.set(m, None);
    }

    /// All the places of a short vector, and none of a long one.
    #[inline(always)]
    fn flat(&self, m: &'m Mutator) -> &'m [Place<'m, T>] {
        self.array.get(m).map_or(&[], Gc::as_ref)
    }

    #[inline(always)]
    fn spine(&self, m: &'m Mutator) -> Option<&'m Spine<'m, T>> {
        let array = self.array.get(m).filter(|array| array.is_empty())?;
        // SAFETY: only `add_chunks` stores an array without elements, and that is of this type.
        Some(&Gc::as_ref(unsafe { Gc::<Tailed<Spine<'m, T>, Place<'m, T>>>::from_object(array.object()) }).head)
    }

    #[inline]
    pub fn places(&self, m: &'m Mutator) -> Places<'m, T> {
        let Some(spine) = self.spine(m) else { return Places { flat: self.flat(m), chunks: &[] } };
        let chunks = spine.chunks.get(m).map_or(&[][..], Gc::as_ref);
        Places { flat: &[], chunks: &chunks[..spine.count.get().min(chunks.len())] }
    }

    #[inline(always)]
    pub fn get(&self, m: &'m Mutator, index: usize) -> Option<&'m Place<'m, T>> {
        self.flat(m).get(index).or_else(|| {
            let chunk = Gc::as_ref(self.spine(m)?.chunks.get(m)?).get(index / CHUNK)?.get(m)?;
            Gc::as_ref(chunk).get(index % CHUNK)
        })
    }

    /// The place at `index`, unless the vector must try to grow before it uses that.
    #[inline(always)]
    pub fn get_before_spare(&self, m: &'m Mutator, index: usize) -> Option<&'m Place<'m, T>> {
        let flat = self.flat(m);
        if index < flat.len() - spare(flat.len()) {
            return flat.get(index);
        }
        if index + SPARE < self.spine(m)?.count.get() * CHUNK { self.get(m, index) } else { None }
    }

    /// Makes room to go from one length to another.
    #[inline]
    pub fn reserve(&self, m: &'m Mutator, lengths: Range<usize>) -> Result<(), OutOfMemory> {
        let places = self.flat(m).len();
        if lengths.end <= places - spare(places) { Ok(()) } else { self.grow(m, lengths) }
    }

    #[inline(never)]
    pub fn grow(&self, m: &'m Mutator, lengths: Range<usize>) -> Result<(), OutOfMemory> {
        let old = self.places(m);
        let doubled = growth::doubled(old.flat.len(), lengths.end);
        if doubled > MOST_FLAT || !old.chunks.is_empty() {
            return self.grow_in_chunks(m, lengths);
        }
        let grow = || Self::array(m, old.flat, doubled).map(|array| self.array.set(m, array));
        growth::attempt(m, old.flat.len(), lengths, grow).map(drop)
    }

    #[inline(never)]
    fn grow_in_chunks(&self, m: &'m Mutator, lengths: Range<usize>) -> Result<(), OutOfMemory> {
        let old = self.places(m);
        let count = lengths.end.max(old.flat.len()).saturating_add(SPARE).div_ceil(CHUNK);
        if count <= old.chunks.len() {
            return Ok(());
        }
        let places = old.flat.len() + old.chunks.len() * CHUNK;
        growth::attempt(m, places, lengths, || self.add_chunks(m, &old, count)).map(drop)
    }

    /// `length` places, which begin as `old` does.
    #[inline(always)]
    fn array(m: &'m Mutator, old: &[Place<'m, T>], length: usize) -> Result<Gc<'m, [Place<'m, T>]>, OutOfMemory> {
        m.try_alloc_slice(length, |index| Place::new(old.get(index).map_or(word(None), |place| place.get(m))))
    }

    /// Brings the chunks up to `count`, or changes nothing.
    fn add_chunks(&self, m: &'m Mutator, old: &Places<'m, T>, count: usize) -> Result<(), OutOfMemory> {
        let added = old.chunks.len()..count;
        let bytes = added.len().saturating_mul(CHUNK * size_of::<Place<'m, T>>() + SLACK);
        let bytes = bytes.saturating_add(2 * (count * size_of::<Chunk<'m, T>>() + SLACK));
        growth::in_all(m, bytes, || {
            let chunk = |index: usize| Self::array(m, old.flat.get(index * CHUNK..).unwrap_or(&[]), CHUNK);
            let new = added.clone().map(chunk).collect::<Result<Vec<_>, _>>()?;
            let spine = self.spine(m);
            let chunks = match spine.and_then(|spine| spine.chunks.get(m)) {
                Some(chunks) if chunks.len() >= count => chunks,
                _ => m.try_alloc_slice(count.next_power_of_two(), |index| {
                    Field::new(m, old.chunks.get(index).and_then(|chunk| chunk.get(m)))
                })?,
            };
            chunks[added].iter().zip(new).for_each(|(slot, chunk)| slot.set(m, chunk));
            if let Some(spine) = spine {
                spine.chunks.set(m, chunks);
                spine.count.set(count);
            } else {
                let spine = Spine { count: Cell::new(count), chunks: Field::new(m, chunks) };
                let holder = m.try_alloc_tailed(spine, 0, |_| Place::<T>::new(word(None)))?;
                // SAFETY: its length says that it has no elements, so nothing reads its head as some.
                self.array.set(m, unsafe { Gc::from_object(holder.object()) });
            }
            Ok(())
        })
    }
}

impl<'m, T: Element<'m>> Places<'m, T> {
    /// The places of a range, in the runs that lie side by side. None is empty.
    #[inline]
    pub fn runs(&self, m: &'m Mutator, range: Range<usize>) -> Runs<'m, T> {
        Runs { places: Self { ..*self }, mutator: m, range }
    }
}

pub(super) struct Runs<'m, T> {
    places: Places<'m, T>,
    mutator: &'m Mutator,
    range: Range<usize>,
}

impl<'m, T: Element<'m>> Runs<'m, T> {
    /// The part of the range that lies in the array with this index.
    #[inline(always)]
    fn around(&self, index: usize) -> Option<&'m [Place<'m, T>]> {
        let (array, first) = match self.places.chunks {
            [] => (self.places.flat, 0),
            chunks => (Gc::as_ref(chunks.get(index / CHUNK)?.get(self.mutator)?), index / CHUNK * CHUNK),
        };
        let part = self.range.start.saturating_sub(first)..self.range.end.saturating_sub(first).min(array.len());
        array.get(part).filter(|run| !run.is_empty())
    }
}

impl<'m, T: Element<'m>> Iterator for Runs<'m, T> {
    type Item = &'m [Place<'m, T>];

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.around(self.range.start).inspect(|run| self.range.start += run.len())
    }
}

impl<'m, T: Element<'m>> DoubleEndedIterator for Runs<'m, T> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.around(self.range.end.checked_sub(1)?).inspect(|run| self.range.end -= run.len())
    }
}
