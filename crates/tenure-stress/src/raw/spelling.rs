//! The bits that stand for an edge in a slot.

use std::sync::atomic::AtomicU64;

use tenure::raw::{Ref, SlotKind};

use super::binding::{Binding, bits_of, object_at};
use super::graph::Stage;
use super::model::Edge;
use super::parts::Slot;

/// A static object, such as a runtime's `nil`.
static NIL: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];

/// A slot's own bits, and those of its union's tag.
pub type Spelling = (u64, u64);

impl<B: Binding> Stage<'_, B> {
    /// `target` is where the edge's target is, if it has one.
    pub fn spell(&self, m: &B, slot: Slot, edge: Edge, target: Option<Ref>) -> Spelling {
        let tag = |is_reference, salt| slot.tag.map_or(0, |tag| tag.spell(is_reference, salt));
        let reference = |at: Option<Ref>, salt: u32| match slot.kind {
            SlotKind::Wide => bits_of(at),
            SlotKind::Narrow => m.compress(at).into(),
            _ => self.tagging.reference(at, salt),
        };
        let salt = match edge {
            Edge::Zero => return (0, 0),
            Edge::To(id) => return (reference(target, id), tag(true, id)),
            Edge::Cleared(id) => return (reference(None, id), tag(true, id)),
            Edge::Blank(salt) => salt,
        };
        let in_heap = m.heap_span().start + u64::from(salt) * 8 % (self.size as u64 & !7);
        let nil = NIL.as_ptr().expose_provenance() as u64;
        let bits = match (slot.kind, salt % 4) {
            (_, 0 | 1) if slot.tag.is_some() => return (reference(object_at(in_heap), salt), tag(false, salt)),
            (SlotKind::Wide | SlotKind::Tagged, 2) => reference(object_at(nil), salt),
            // As a pointer to a function or to a string may be.
            (SlotKind::Wide, 3) => nil + u64::from(salt / 4 % 8),
            (SlotKind::Tagged, _) => self.tagging.immediate(in_heap),
            _ => 0,
        };
        (bits, tag(true, salt))
    }

    /// The object in the bits of a reference.
    pub fn referent(&self, m: &B, kind: SlotKind, bits: u64) -> Option<Ref> {
        match kind {
            SlotKind::Wide => object_at(bits),
            SlotKind::Narrow => m.expand(bits as u32),
            _ => self.tagging.referent(bits),
        }
    }
}
