//! Every way for an object to hold one reference, behind one trait; and the trait of objects that hold some.

use std::ops::Range;

use tenure::{Field, Gc, Int48, Lock, Mutator, Opaque, Pack, Packed, PackedField, Trace, Width, dyn_object};

/// A reference to any object, or null.
pub type Edge<'m> = Option<Gc<'m, Opaque>>;

/// An object with edges.
pub trait Body<'m> {
    /// `None` for an ephemeron that has been cleared.
    fn stamp(&self, m: &'m Mutator) -> Option<u64>;

    fn load(&self, m: &'m Mutator, index: usize) -> Edge<'m>;

    /// Says whether that edge can be changed.
    fn store(&self, _: &'m Mutator, _index: usize, _: Edge<'m>) -> bool {
        false
    }

    /// Whether that edge was in a weak map, which no longer has its key.
    fn has_lost(&self, _: &'m Mutator, _index: usize) -> bool {
        false
    }

    /// Copies a range of edges in bulk, to start at another index. Says whether it can.
    fn copy_within(&self, _: &'m Mutator, _from: Range<usize>, _to: usize) -> bool {
        false
    }
}
dyn_object!(Body<'m>);

pub trait Slot<'m>: Trace<'m> {
    /// `salt` chooses among the forms that the slot can take.
    fn holding(m: &'m Mutator, edge: Edge<'m>, salt: u64) -> Self;

    fn load(&self, m: &'m Mutator) -> Edge<'m>;

    /// Says whether the slot is mutable.
    fn store(&self, m: &'m Mutator, edge: Edge<'m>) -> bool;

    /// Copies slots in bulk, and says whether this sort can be.
    fn copy(_: &'m Mutator, _from: &[Self], _to: &[Self]) -> bool {
        false
    }
}

impl<'m> Slot<'m> for Edge<'m> {
    fn holding(_: &'m Mutator, edge: Edge<'m>, _: u64) -> Self {
        edge
    }

    fn load(&self, _: &'m Mutator) -> Edge<'m> {
        *self
    }

    fn store(&self, _: &'m Mutator, _: Edge<'m>) -> bool {
        false
    }
}

impl<'m, W: Width> Slot<'m> for Field<'m, Opaque, W> {
    fn holding(m: &'m Mutator, edge: Edge<'m>, _: u64) -> Self {
        Self::new(m, edge)
    }

    fn load(&self, m: &'m Mutator) -> Edge<'m> {
        self.get(m)
    }

    fn store(&self, m: &'m Mutator, edge: Edge<'m>) -> bool {
        self.set(m, edge);
        true
    }

    fn copy(m: &'m Mutator, from: &[Self], to: &[Self]) -> bool {
        m.copy_fields(from, to);
        true
    }
}

#[derive(Clone, Copy, Trace, Pack)]
pub enum Value<'m> {
    Float(f64),
    Integer(Int48),
    Nil,
    First(Gc<'m, Opaque>),
    Second(Gc<'m, Opaque>),
}

impl<'m> Value<'m> {
    /// Null becomes an immediate; among them are NaNs with the bits of a reference.
    pub fn of(edge: Edge<'m>, salt: u64) -> Self {
        match (edge, salt % 4) {
            (Some(object), 0 | 1) => Self::First(object),
            (Some(object), _) => Self::Second(object),
            (None, 0) => Self::Float(f64::from_bits(salt | 0xfff8 << 48)),
            (None, 1) => Self::Float(f64::from_bits(salt)),
            (None, 2) => Self::Integer((salt as u32).into()),
            (None, _) => Self::Nil,
        }
    }

    pub fn edge(self) -> Edge<'m> {
        match self {
            Self::First(object) | Self::Second(object) => Some(object),
            _ => None,
        }
    }
}

impl<'m> Slot<'m> for PackedField<'m, Value<'m>> {
    fn holding(_: &'m Mutator, edge: Edge<'m>, salt: u64) -> Self {
        Self::new(Packed::new(Value::of(edge, salt)))
    }

    fn load(&self, m: &'m Mutator) -> Edge<'m> {
        self.get(m).unpack().edge()
    }

    fn store(&self, m: &'m Mutator, edge: Edge<'m>) -> bool {
        self.set(m, Packed::new(Value::of(edge, self.get(m).to_bits() >> 48)));
        true
    }

    fn copy(m: &'m Mutator, from: &[Self], to: &[Self]) -> bool {
        m.copy_fields(from, to);
        true
    }
}

impl<'m> Slot<'m> for Lock<Edge<'m>> {
    fn holding(_: &'m Mutator, edge: Edge<'m>, _: u64) -> Self {
        Self::new(edge)
    }

    fn load(&self, m: &'m Mutator) -> Edge<'m> {
        *self.lock(m)
    }

    fn store(&self, m: &'m Mutator, edge: Edge<'m>) -> bool {
        *self.lock(m) = edge;
        true
    }
}

/// An enum whose size does not divide a card's, so that in an array many lie across two.
#[derive(Trace)]
pub enum Choice<'m> {
    Wide(u32, Field<'m, Opaque>),
    Narrow(tenure::NarrowField<'m, Opaque>),
    Packed(u64, PackedField<'m, Value<'m>>),
    Locked(u64, Lock<Edge<'m>>),
    Boxed(Lock<Box<Edge<'m>>>),
}

impl<'m> Slot<'m> for Choice<'m> {
    fn holding(m: &'m Mutator, edge: Edge<'m>, salt: u64) -> Self {
        match salt % 13 {
            0..4 => Self::Wide(salt as u32, Slot::holding(m, edge, salt)),
            4..8 => Self::Narrow(Slot::holding(m, edge, salt)),
            8..11 => Self::Packed(salt, Slot::holding(m, edge, salt)),
            11 => Self::Locked(salt, Lock::new(edge)),
            _ => Self::Boxed(Lock::new(Box::new(edge))),
        }
    }

    fn load(&self, m: &'m Mutator) -> Edge<'m> {
        match self {
            Self::Wide(_, slot) => slot.load(m),
            Self::Narrow(slot) => slot.load(m),
            Self::Packed(_, slot) => slot.load(m),
            Self::Locked(_, slot) => slot.load(m),
            Self::Boxed(cell) => **cell.lock(m),
        }
    }

    fn store(&self, m: &'m Mutator, edge: Edge<'m>) -> bool {
        match self {
            Self::Wide(_, slot) => slot.store(m, edge),
            Self::Narrow(slot) => slot.store(m, edge),
            Self::Packed(_, slot) => slot.store(m, edge),
            Self::Locked(_, slot) => slot.store(m, edge),
            Self::Boxed(cell) => {
                **cell.lock(m) = edge;
                true
            }
        }
    }
}

/// An enum larger than a card, whose tag is one of its references.
#[derive(Trace)]
pub enum Sprawl<'m> {
    /// The same reference throughout.
    Fixed(Gc<'m, Opaque>, [Edge<'m>; 80]),
    /// The same reference in the first and the last.
    Mutable([Field<'m, Opaque>; 75]),
}

impl<'m> Slot<'m> for Sprawl<'m> {
    fn holding(m: &'m Mutator, edge: Edge<'m>, salt: u64) -> Self {
        match edge {
            Some(object) if salt.is_multiple_of(2) => Self::Fixed(object, [edge; 80]),
            _ => Self::Mutable(std::array::from_fn(|index| Field::new(m, edge.filter(|_| index % 74 == 0)))),
        }
    }

    fn load(&self, m: &'m Mutator) -> Edge<'m> {
        let (first, last) = match self {
            Self::Fixed(object, copies) => (Some(*object), copies[79]),
            Self::Mutable([first, .., last]) => (first.get(m), last.get(m)),
        };
        assert!(is_same(first, last), "two references to one object have come apart");
        first
    }

    fn store(&self, m: &'m Mutator, edge: Edge<'m>) -> bool {
        matches!(self, Self::Mutable([first, .., last]) if first.store(m, edge) && last.store(m, edge))
    }
}

pub fn is_same<'m>(a: Edge<'m>, b: Edge<'m>) -> bool {
    a.zip(b).map_or(a.is_none() && b.is_none(), |(a, b)| Gc::ptr_eq(a, b))
}
