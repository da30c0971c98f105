//! Checks that every slot, in the roots and in all objects, refers to the start of an object.

use super::Resident;
use super::history::{History, MISSING_ROOT};
use crate::address::{Address, Span, WORD};
use crate::collect::Collection;
use crate::memory::Memory;
use crate::object::{EachSlot, Encoding, Slot, SlotKind};

/// The residents are in address order.
pub(super) fn check(collection: &Collection<'_>, history: &History, residents: &[Resident]) -> Result<(), String> {
    let memory = &collection.world.memory;
    let traps = Encoding::new(memory.encoding.base, history.traps().into(), memory.encoding.tags, 0);
    let checker = Checker { memory, history, residents, traps };
    residents.iter().for_each(|resident| _ = memory.marks.mark::<false>(resident.span.start, WORD));
    let mut mistake = None;
    for root in collection.world.roots.in_use(collection.pause) {
        let place = if root.is_reporter() { "a slot of a frame or a root callback" } else { "a handle" };
        root.for_each_slot(|slot| checker.check(slot, || place.into(), &mut mistake));
    }
    for Resident { object, descriptor, span } in residents {
        let mut check =
            EachSlot(|slot| checker.check(slot, || place_in(*span, descriptor.name(), slot.address()), &mut mistake));
        object.scan(descriptor, &mut check);
    }
    residents.iter().for_each(|resident| memory.marks.clear(Span::at(resident.span.start, WORD)));
    mistake.map_or(Ok(()), Err)
}

/// Words for a slot that the scan of an object has found.
pub(super) fn place_in(object: Span, name: &str, slot: Address) -> String {
    if object.contains(slot) {
        format!("the slot at offset {} of a `{name}`", slot - object.start)
    } else {
        format!("a slot in the memory that a `{name}` owns")
    }
}

struct Checker<'a> {
    /// Its marks are the starts of the residents.
    memory: &'a Memory,
    history: &'a History,
    residents: &'a [Resident],
    /// Reads poison, which would otherwise pass for a reference to a static object.
    traps: Encoding,
}

impl Checker<'_> {
    #[inline]
    fn check(&self, slot: Slot, place: impl FnOnce() -> String, mistake: &mut Option<String>) {
        let may_be_poison = matches!(slot.kind(), SlotKind::Wide | SlotKind::Tagged);
        let target = slot.target(&self.memory.encoding).or_else(|| slot.target(&self.traps).filter(|_| may_be_poison));
        let is_object = |&target: &Address| {
            self.memory.span.contains(target)
                && target == target.align_down(WORD)
                && self.memory.marks.is_marked(target)
        };
        if let Some(target) = target.filter(|target| !is_object(target)) {
            mistake.get_or_insert_with(|| format!("{} holds {}", place(), self.explain(target)));
        }
    }

    #[cold]
    fn explain(&self, target: Address) -> String {
        let next = self.residents.get(self.residents.partition_point(|resident| resident.span.end <= target));
        if let Some(Resident { span, descriptor, .. }) = next.filter(|resident| resident.span.contains(target)) {
            let (offset, name) = (target - span.start, descriptor.name());
            format!("a pointer {offset} bytes into a `{name}`. A slot must refer to the start of its object.")
        } else if let Some(stale) = self.history.describe(target) {
            format!("{stale}. {MISSING_ROOT}")
        } else {
            format!("{target:?}, where no recent object was. Most likely it is uninitialised, or is no slot at all.")
        }
    }
}
