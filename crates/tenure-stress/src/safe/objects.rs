//! The kinds of object that the programs allocate, and how each is read and written.

use std::ops::Range;

use tenure::{
    Cell, Ephemeron, External, Field, Gc, Lock, Mutator, NarrowField, Object, Opaque, OutOfMemory, PackedField, Soft,
    Tailed, Trace, Weak,
};

use super::collections::{self, KeyedWeakly, Map, Vector};
use super::parcel::{BRANCH_BYTES, Parcel, next_stamp};
use super::slots::{Body, Choice, Edge, Slot, Sprawl, Value};
use super::tokens::{Token, TokenIssuer, Witness};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A struct with a slot of each simple sort.
    Record,
    /// A trait object.
    Dynamic,
    /// A vector in a lock cell, with a token and some external memory.
    Owner,
    WideArray,
    NarrowArray,
    PackedArray,
    FixedArray,
    LockArray,
    ChoiceArray,
    SprawlArray,
    Vector,
    Map,
    KeyedWeakly,
    /// One edge, held weakly.
    Weak,
    Soft,
    /// A key and a mutable value.
    Ephemeron,
    /// An object of no size.
    Empty,
    Text,
    Bytes,
    /// Plain words under a token.
    Blob,
    Parcel,
}

/// What an object is, apart from its edges. It never changes.
#[derive(Debug, Clone, Copy)]
pub struct Recipe {
    pub kind: Kind,
    /// The object's plain data follows from this.
    pub stamp: u64,
    /// Its elements, if its kind has any.
    pub length: usize,
}

impl Kind {
    /// The heap that an element takes.
    pub fn stride(self) -> usize {
        match self {
            Self::WideArray | Self::PackedArray | Self::FixedArray | Self::Blob => 8,
            Self::NarrowArray => 4,
            Self::LockArray => size_of::<Lock<Edge<'_>>>(),
            Self::ChoiceArray => size_of::<Choice<'_>>(),
            Self::SprawlArray => size_of::<Sprawl<'_>>(),
            Self::Vector | Self::Map | Self::KeyedWeakly => collections::ELEMENT_BYTES,
            Self::Text | Self::Bytes => 1,
            Self::Parcel => BRANCH_BYTES,
            Self::Record | Self::Dynamic | Self::Owner | Self::Weak | Self::Soft | Self::Ephemeron | Self::Empty => 0,
        }
    }

    /// Whether the collector may clear its edges.
    pub fn is_weak(self) -> bool {
        matches!(self, Self::Weak | Self::Soft | Self::Ephemeron)
    }
}

impl Recipe {
    /// At least the heap that the object takes, and at least what it owns outside.
    pub fn bytes(self) -> usize {
        let (least, external) =
            (size_of::<Owner<'_>>() + 8, if self.kind == Kind::Owner { self.external() } else { 0 });
        least + external + self.length * self.kind.stride()
    }

    fn external(self) -> usize {
        if self.stamp.is_multiple_of(4) { self.length * 64 } else { 0 }
    }

    pub fn edges(self) -> usize {
        match self.kind {
            Kind::Empty | Kind::Text | Kind::Bytes | Kind::Blob | Kind::Parcel => 0,
            Kind::Weak | Kind::Soft => 1,
            Kind::Ephemeron | Kind::Dynamic => 2,
            Kind::Record => 4,
            _ => self.length,
        }
    }

    /// The plain word, or the salt, at an index.
    pub fn word(self, index: usize) -> u64 {
        next_stamp(self.stamp ^ index as u64)
    }

    fn letter(self, index: usize) -> u8 {
        b'a' + (self.word(index) % 26) as u8
    }

    /// Allocates the object. One of a weak kind needs a first edge that is not null.
    pub fn allocate<'m>(
        self,
        m: &'m Mutator,
        issuer: &TokenIssuer,
        edge: &dyn Fn(usize) -> Edge<'m>,
    ) -> Result<(Gc<'m, Opaque>, Option<Witness>), OutOfMemory> {
        let (Self { stamp, length, .. }, mut witness) = (self, None);
        let mut token = || {
            let token = issuer.issue();
            witness = Some(token.witness());
            token
        };
        let key = || edge(0).expect("a weak object has a key");
        let object = match self.kind {
            Kind::Record => Gc::erase(m.try_alloc(Record {
                stamp: Cell::new(stamp),
                fixed: edge(0),
                wide: Field::new(m, edge(1)),
                narrow: Field::new(m, edge(2)),
                packed: Slot::holding(m, edge(3), stamp),
            })?),
            Kind::Dynamic => {
                let couple = Couple { first: Slot::holding(m, edge(0), stamp), stamp, second: Field::new(m, edge(1)) };
                Gc::erase(m.try_alloc_dyn::<dyn Body<'m>, _>(couple)?)
            }
            Kind::Owner => {
                let external = External::new(m, self.external()).ok();
                let edges = Lock::new((0..length).map(edge).collect());
                Gc::erase(m.try_alloc(Owner { stamp, token: token(), external, edges })?)
            }
            Kind::WideArray => self.array::<Field<'m, Opaque>>(m, edge)?,
            Kind::NarrowArray => self.array::<NarrowField<'m, Opaque>>(m, edge)?,
            Kind::PackedArray => self.array::<PackedField<'m, Value<'m>>>(m, edge)?,
            Kind::FixedArray => self.array::<Edge<'m>>(m, edge)?,
            Kind::LockArray => self.array::<Lock<Edge<'m>>>(m, edge)?,
            Kind::ChoiceArray => self.array::<Choice<'m>>(m, edge)?,
            Kind::SprawlArray => self.array::<Sprawl<'m>>(m, edge)?,
            Kind::Vector => collections::vector((m, stamp, length, edge))?,
            Kind::Map => collections::map((m, stamp, length, edge))?,
            Kind::KeyedWeakly => collections::keyed_weakly((m, stamp, length, edge))?,
            Kind::Weak => Gc::erase(m.try_alloc((stamp, Weak::try_new(m, key())?))?),
            Kind::Soft => Gc::erase(m.try_alloc((stamp, Soft::try_new(m, key())?))?),
            Kind::Ephemeron => Gc::erase(Entry::try_new(m, key(), (stamp, Field::new(m, edge(1))))?),
            Kind::Empty => Gc::erase(m.try_alloc(())?),
            Kind::Text => {
                Gc::erase(m.try_alloc_str(&String::from_iter((0..length).map(|index| self.letter(index) as char)))?)
            }
            Kind::Bytes => Gc::erase(m.try_alloc_slice(length, |index| self.letter(index))?),
            Kind::Blob => Gc::erase(m.try_alloc_tailed(token(), length, |index| self.word(index))?),
            Kind::Parcel => Gc::erase(Parcel::new(m, stamp, length, token())?),
        };
        Ok((object, witness))
    }

    fn array<'m, S: Slot<'m>>(
        self,
        m: &'m Mutator,
        edge: &dyn Fn(usize) -> Edge<'m>,
    ) -> Result<Gc<'m, Opaque>, OutOfMemory> {
        m.try_alloc_tailed(self.stamp, self.length, |index| S::holding(m, edge(index), self.word(index))).map(Gc::erase)
    }

    fn typed<'m, T: ?Sized + Object<'m>>(self, object: Gc<'m, Opaque>) -> Gc<'m, T> {
        Gc::downcast(object)
            .unwrap_or_else(|| panic!("the object at {object:p} should be {self:?}, and is of another type"))
    }

    /// Lends the edges of an object that has some, once it has proved to be this one.
    pub fn open<'m, R>(self, m: &'m Mutator, object: Gc<'m, Opaque>, visit: impl FnOnce(&dyn Body<'m>) -> R) -> R {
        let visit = |body: &dyn Body<'m>| {
            let stamp = body.stamp(m).unwrap_or(self.stamp);
            assert_eq!(stamp, self.stamp, "the object at {object:p} should be {self:?}, and is another");
            visit(body)
        };
        match self.kind {
            Kind::Record => visit(&*self.typed::<Record<'m>>(object)),
            Kind::Dynamic => visit(&*self.typed::<dyn Body<'m>>(object)),
            Kind::Owner => visit(&*self.typed::<Owner<'m>>(object)),
            Kind::WideArray => visit(&self.typed::<Tailed<u64, Field<'m, Opaque>>>(object)),
            Kind::NarrowArray => visit(&self.typed::<Tailed<u64, NarrowField<'m, Opaque>>>(object)),
            Kind::PackedArray => visit(&self.typed::<Tailed<u64, PackedField<'m, Value<'m>>>>(object)),
            Kind::FixedArray => visit(&self.typed::<Tailed<u64, Edge<'m>>>(object)),
            Kind::LockArray => visit(&self.typed::<Tailed<u64, Lock<Edge<'m>>>>(object)),
            Kind::ChoiceArray => visit(&self.typed::<Tailed<u64, Choice<'m>>>(object)),
            Kind::SprawlArray => visit(&self.typed::<Tailed<u64, Sprawl<'m>>>(object)),
            Kind::Vector => visit(&*self.typed::<Vector<'m>>(object)),
            Kind::Map => visit(&*self.typed::<Map<'m>>(object)),
            Kind::KeyedWeakly => visit(&*self.typed::<KeyedWeakly<'m>>(object)),
            Kind::Weak => visit(&*self.typed::<(u64, Weak<'m, Opaque>)>(object)),
            Kind::Soft => visit(&*self.typed::<(u64, Soft<'m, Opaque>)>(object)),
            Kind::Ephemeron => visit(&*self.typed::<Entry<'m>>(object)),
            Kind::Empty | Kind::Text | Kind::Bytes | Kind::Blob | Kind::Parcel => unreachable!("{self:?} has no edges"),
        }
    }

    /// Checks everything in an object but its edges.
    pub fn assert_intact<'m>(self, m: &'m Mutator, object: Gc<'m, Opaque>) {
        match self.kind {
            Kind::Empty => drop(self.typed::<()>(object)),
            Kind::Text => self.assert_letters(self.typed::<str>(object).as_bytes()),
            Kind::Bytes => self.assert_letters(&self.typed::<[u8]>(object)),
            Kind::Blob => {
                let blob = self.typed::<Tailed<Token, u64>>(object);
                blob.head.assert_undropped();
                assert!(blob.tail.iter().copied().eq((0..self.length).map(|at| self.word(at))), "{self:?} is damaged");
            }
            Kind::Parcel => {
                let parcel = self.typed::<Parcel<'m>>(object);
                assert_eq!((parcel.stamp, parcel.branches), (self.stamp, self.length), "a parcel has been replaced");
                parcel.assert_intact();
            }
            _ => self.open(m, object, |_| ()),
        }
    }

    pub fn assert_letters(self, letters: &[u8]) {
        assert!(letters.iter().copied().eq((0..self.length).map(|index| self.letter(index))), "{self:?} is damaged");
    }
}

#[derive(Trace)]
struct Record<'m> {
    stamp: Cell<u64>,
    fixed: Edge<'m>,
    wide: Field<'m, Opaque>,
    narrow: NarrowField<'m, Opaque>,
    packed: PackedField<'m, Value<'m>>,
}

impl<'m> Body<'m> for Record<'m> {
    fn stamp(&self, _: &'m Mutator) -> Option<u64> {
        Some(self.stamp.get())
    }

    fn load(&self, m: &'m Mutator, index: usize) -> Edge<'m> {
        match index {
            0 => self.fixed,
            1 => self.wide.load(m),
            2 => self.narrow.load(m),
            _ => self.packed.load(m),
        }
    }

    fn store(&self, m: &'m Mutator, index: usize, edge: Edge<'m>) -> bool {
        match index {
            0 => false,
            1 => self.wide.store(m, edge),
            2 => self.narrow.store(m, edge),
            _ => self.packed.store(m, edge),
        }
    }
}

#[derive(Trace)]
struct Couple<'m> {
    first: Choice<'m>,
    stamp: u64,
    second: Field<'m, Opaque>,
}

impl<'m> Body<'m> for Couple<'m> {
    fn stamp(&self, _: &'m Mutator) -> Option<u64> {
        Some(self.stamp)
    }

    fn load(&self, m: &'m Mutator, index: usize) -> Edge<'m> {
        if index == 0 { self.first.load(m) } else { self.second.load(m) }
    }

    fn store(&self, m: &'m Mutator, index: usize, edge: Edge<'m>) -> bool {
        if index == 0 { self.first.store(m, edge) } else { self.second.store(m, edge) }
    }
}

#[derive(Trace)]
struct Owner<'m> {
    stamp: u64,
    token: Token,
    external: Option<External>,
    edges: Lock<Vec<Edge<'m>>>,
}

impl<'m> Body<'m> for Owner<'m> {
    fn stamp(&self, _: &'m Mutator) -> Option<u64> {
        self.token.assert_undropped();
        Some(self.stamp)
    }

    fn load(&self, m: &'m Mutator, index: usize) -> Edge<'m> {
        self.edges.lock(m)[index]
    }

    fn store(&self, m: &'m Mutator, index: usize, edge: Edge<'m>) -> bool {
        let mut edges = self.edges.lock(m);
        if index == 0 {
            // A new buffer, so that a collector which kept the old one's address reads freed memory.
            *edges = edges.clone();
        }
        edges[index] = edge;
        true
    }
}

impl<'m, S: Slot<'m>> Body<'m> for Gc<'m, Tailed<u64, S>> {
    fn stamp(&self, _: &'m Mutator) -> Option<u64> {
        Some(self.head)
    }

    fn load(&self, m: &'m Mutator, index: usize) -> Edge<'m> {
        self.tail[index].load(m)
    }

    fn store(&self, m: &'m Mutator, index: usize, edge: Edge<'m>) -> bool {
        self.tail[index].store(m, edge)
    }

    fn copy_within(&self, m: &'m Mutator, from: Range<usize>, to: usize) -> bool {
        S::copy(m, &self.tail[from.clone()], &self.tail[to..][..from.len()])
    }
}

impl<'m> Body<'m> for (u64, Weak<'m, Opaque>) {
    fn stamp(&self, _: &'m Mutator) -> Option<u64> {
        Some(self.0)
    }

    fn load(&self, m: &'m Mutator, _: usize) -> Edge<'m> {
        self.1.get(m)
    }
}

impl<'m> Body<'m> for (u64, Soft<'m, Opaque>) {
    fn stamp(&self, _: &'m Mutator) -> Option<u64> {
        Some(self.0)
    }

    fn load(&self, m: &'m Mutator, _: usize) -> Edge<'m> {
        self.1.get(m)
    }
}

type Entry<'m> = Ephemeron<'m, Opaque, (u64, Field<'m, Opaque>)>;

impl<'m> Body<'m> for Entry<'m> {
    fn stamp(&self, m: &'m Mutator) -> Option<u64> {
        self.get(m).map(|(_, value)| value.0)
    }

    fn load(&self, m: &'m Mutator, index: usize) -> Edge<'m> {
        self.get(m).and_then(|(key, value)| if index == 0 { Some(key) } else { value.1.get(m) })
    }

    fn store(&self, m: &'m Mutator, index: usize, edge: Edge<'m>) -> bool {
        index == 1 && self.get(m).is_some_and(|(_, value)| value.1.store(m, edge))
    }
}
