//! What the compiler knows about where a type keeps its references.

use super::{Confinement, SlotKind};

/// Slot positions, one bit for each 4 bytes, so a map reaches 256 bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct SlotMap {
    pub narrow: u64,
    pub wide: u64,
    pub packed: u64,
    pub tagged: u64,
}

impl SlotMap {
    pub const EMPTY: Self = Self { narrow: 0, wide: 0, packed: 0, tagged: 0 };

    /// One slot at offset 0.
    pub const fn single(kind: SlotKind) -> Self {
        match kind {
            SlotKind::Narrow => Self { narrow: 1, ..Self::EMPTY },
            SlotKind::Wide => Self { wide: 1, ..Self::EMPTY },
            SlotKind::Packed => Self { packed: 1, ..Self::EMPTY },
            SlotKind::Tagged => Self { tagged: 1, ..Self::EMPTY },
        }
    }

    /// The slots of every kind.
    #[inline(always)]
    pub(super) const fn all(&self) -> u64 {
        self.narrow | self.wide | self.packed | self.tagged
    }

    #[inline(always)]
    pub const fn is_empty(&self) -> bool {
        self.all() == 0
    }

    /// These slots and those of `other`, which starts `offset` bytes in; `None` if one lies out of reach.
    pub const fn join(self, offset: usize, other: Self) -> Option<Self> {
        if other.is_empty() {
            return Some(self);
        }
        let shift = offset / 4;
        if shift > other.all().leading_zeros() as usize {
            return None;
        }
        Some(Self {
            narrow: self.narrow | other.narrow << shift,
            wide: self.wide | other.wide << shift,
            packed: self.packed | other.packed << shift,
            tagged: self.tagged | other.tagged << shift,
        })
    }
}

/// Where a [`Trace`](super::Trace) type keeps its references, and so where a value of it may live.
///
/// `#[derive(Trace)]` builds it from the shapes of the fields.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    /// The slots, if their places are the same in every value; else only `Trace::trace` can find them.
    pub(crate) map: Option<SlotMap>,
    /// A mutable slot or a lock cell lies inline. Its barrier works by address, so it must be in an object.
    pub(crate) has_slot: bool,
    /// It owns references outside itself, which no barrier watches, so it is scanned whole: in a root, a cell, or an object's one value.
    pub(crate) owns_references: bool,
    /// It is exactly one non-null reference, so `Option` stores `None` as null.
    pub(crate) is_reference: bool,
    /// The strictest of its parts'. A reference does not pass on that of its object.
    pub(crate) confinement: Confinement,
}

impl Shape {
    /// No references at all, and nothing that must stay on one thread.
    pub const LEAF: Self = Self {
        map: Some(SlotMap::EMPTY),
        has_slot: false,
        owns_references: false,
        is_reference: false,
        confinement: Confinement::None,
    };

    /// This shape, for a value that is at least so confined.
    pub(crate) const fn confined(self, confinement: Confinement) -> Self {
        Self { confinement: self.confinement.max(confinement), ..self }
    }

    /// One immutable reference.
    pub(crate) const fn reference(kind: SlotKind) -> Self {
        Self {
            map: Some(SlotMap::single(kind)),
            is_reference: matches!(kind, SlotKind::Wide | SlotKind::Narrow),
            ..Self::LEAF
        }
    }

    /// One mutable slot.
    pub(crate) const fn slot(kind: SlotKind) -> Self {
        Self { map: Some(SlotMap::single(kind)), has_slot: true, ..Self::LEAF }
    }

    /// A lock cell around a value of this shape.
    pub(crate) const fn cell(contents: Self) -> Self {
        contents.assert_fits_cell();
        let cell = Self::LEAF.confined(contents.confinement);
        if contents.has_references() { Self { map: None, has_slot: true, ..cell } } else { cell }
    }

    /// A value of this shape, `offset` bytes in, whose references are written where they lie.
    pub(crate) const fn mutable(offset: usize, contents: Self) -> Self {
        contents.assert_fits_cell();
        Self { has_slot: contents.has_references(), ..Self::LEAF.field(offset, contents) }
    }

    const fn assert_fits_cell(self) {
        assert!(
            !self.has_slot,
            "a `Field` or a cell of references cannot live in a `Lock` or another cell; use a plain `Gc` there"
        );
    }

    /// An `Option` of a value of this shape.
    pub(crate) const fn optional(self) -> Self {
        if self.is_reference { Self { is_reference: false, ..self } } else { Self::LEAF.variant_field(self) }
    }

    /// An array of `count` values of this shape, `stride` bytes apart.
    pub(crate) const fn repeated(self, count: usize, stride: usize) -> Self {
        let (mut array, mut index) = (Self::LEAF.confined(self.confinement), 0);
        while index < count && self.has_references() && array.map.is_some() {
            array = array.field(index * stride, self);
            index += 1;
        }
        array
    }

    /// Whether it is as [`LEAF`](Self::LEAF): without references, and free to go to any thread.
    #[inline(always)]
    pub const fn is_leaf(self) -> bool {
        !self.has_references() && matches!(self.confinement, Confinement::None)
    }

    #[inline(always)]
    pub(crate) const fn has_references(self) -> bool {
        !matches!(self.map, Some(map) if map.is_empty())
    }

    /// Whether it is right, if more than is needed, for a value whose own shape is `other`.
    pub(crate) const fn covers(self, other: Self) -> bool {
        let finds_all = match (self.map, other.map) {
            (Some(ours), Some(theirs)) => {
                ours.narrow == theirs.narrow
                    && ours.wide == theirs.wide
                    && ours.packed == theirs.packed
                    && ours.tagged == theirs.tagged
            }
            (ours, _) => ours.is_none(),
        };
        finds_all
            && (self.has_slot || !other.has_slot)
            && (self.owns_references || !other.owns_references)
            && self.confinement.covers(other.confinement)
    }

    /// Adds a field that every value has at `offset`.
    pub const fn field(self, offset: usize, field: Self) -> Self {
        let map = match (self.map, field.map) {
            (Some(ours), Some(theirs)) => ours.join(offset, theirs),
            _ => None,
        };
        Self {
            map,
            has_slot: self.has_slot || field.has_slot,
            owns_references: self.owns_references || field.owns_references,
            is_reference: false,
            confinement: self.confinement.max(field.confinement),
        }
    }

    /// Adds a field that only some values have, such as one of an enum's variant.
    pub const fn variant_field(self, field: Self) -> Self {
        self.field(0, if field.has_references() { Self { map: None, ..field } } else { field })
    }

    /// Adds values that are owned through a pointer, as by a `Vec` or a `Box`.
    ///
    /// # Panics
    /// At compile time, if they hold a mutable slot: outside an object it would have no barrier.
    pub const fn owning(self, element: Self) -> Self {
        assert!(
            !element.has_slot,
            "a `Field` or a cell of references cannot live in a `Vec`, `Box` or map; allocate it in an object"
        );
        self.variant_field(Self { owns_references: element.has_references(), ..element })
    }

    /// Refuses, at compile time, a value that cannot be an array's head or element.
    pub(crate) const fn assert_fits_array(self) {
        assert!(
            !self.owns_references,
            "a `Vec`, `Box` or map of references cannot be part of a slice or a `Tailed`; allocate it by itself"
        );
    }
}
