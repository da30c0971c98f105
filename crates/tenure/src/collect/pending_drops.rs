//! Dead objects whose Rust data has yet to be dropped. A pause finds them, and they are dropped after it.
//!
//! They are copied out, which frees their memory at once, for as long as the copies take little room. The rest, and the
//! immovable ones, are dropped where they lie, and hold up the reuse of their regions until then (see
//! `memory::undropped`).

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::address::{Address, Span, WORD};
use crate::faults::{Fault, Rare};
use crate::mutator::{Home, RootValue, World};
use crate::object::{self, Confinement, Header, ObjectRef, Placing};
use crate::small::optional;
use crate::sync::contain_panic;

const MIB: usize = 1 << 20;
/// Immovable objects are dropped in place as a matter of course. While their regions are under this share of the limit,
/// they can wait for a collection that has another reason. It trades the memory that they hold against further
/// collections.
const SMALL_SHARE: usize = 16;

/// Dropping it runs the drops: each once, and all of them even if some panic.
#[derive(Default)]
pub(crate) struct PendingDrops {
    groups: Vec<DropGroup>,
    /// The values of roots that were dropped on inactive threads.
    pub root_values: Vec<RootValue>,
}

/// Objects that were added together.
struct DropGroup {
    objects: DeadObjects,
    world: Arc<World>,
}

enum DeadObjects {
    /// One after another.
    Copied(Vec<MaybeUninit<AtomicU64>>),
    InPlace {
        objects: Vec<ObjectRef>,
        /// A header for each run of objects of one type, and the run's length.
        types: Vec<(Header, usize)>,
        /// The regions that are claimed for them.
        extents: Vec<Span>,
        /// Whether they could have been copied, given the room.
        is_overflow: bool,
    },
}

/// The most that the copies may take: a small share of the limit, or some of what the heap has left of it.
fn room_for_copies(world: &World) -> usize {
    let uncommitted = world.max_heap().saturating_sub(world.memory.region_table.committed_bytes());
    4 * MIB + uncommitted.min(64 * MIB).max(world.max_heap() / 32)
}

impl PendingDrops {
    /// Takes over dead objects. Each leaves a filler, so that no card scan finds what has been dropped.
    ///
    /// # Safety
    /// Nothing else uses the objects, now or later, and nothing is walking their memory.
    pub unsafe fn add(&mut self, world: &Arc<World>, mut dead: Vec<ObjectRef>) {
        optional::DROPS.assert_enabled();
        let is_immovable = |object: &mut ObjectRef| object.header().descriptor().placing == Placing::Immovable;
        let immovable = dead.extract_if(.., is_immovable).collect();
        // SAFETY: by the caller.
        unsafe {
            self.add_group(world, immovable, false);
            self.add_group(world, dead, true);
        }
    }

    /// # Safety
    /// As for `add`.
    unsafe fn add_group(&mut self, world: &Arc<World>, dead: Vec<ObjectRef>, may_copy: bool) {
        if dead.is_empty() {
            return;
        }
        let (memory, room) = (&world.memory, room_for_copies(world));
        let bytes: usize = dead.iter().map(|object| object.header().descriptor().room_for(object.span().len())).sum();
        let within_room = |copied: usize| Some(copied + bytes).filter(|&copied| copied <= room);
        let is_copied = may_copy
            && !memory.hooks.strikes(Fault::CopyForDrop)
            && world.pending_drop_bytes.fetch_update(Relaxed, Relaxed, within_room).is_ok();
        let objects = if is_copied {
            let mut words: Vec<MaybeUninit<AtomicU64>> = Vec::with_capacity(bytes / WORD);
            let mut next = Address::of(words.as_mut_ptr());
            // SAFETY: by the caller. The vector has room for each object, and between them they and their fillers fill it.
            unsafe {
                for object in dead {
                    let (descriptor, span) = (object.header().descriptor(), object.span());
                    let copy = descriptor.place_in(next, span.len());
                    copy.pointer::<u8>().copy_from_nonoverlapping(span.start.pointer(), span.len());
                    next += descriptor.room_for(span.len());
                    object::fill(span);
                }
                words.set_len(bytes / WORD);
            }
            DeadObjects::Copied(words)
        } else {
            memory.hooks.count(Rare::DropInPlace);
            let extent = |object: &ObjectRef| object.span().align_outward(memory.region_size());
            let extents: Vec<Span> = dead.chunk_by(|a, b| extent(a) == extent(b)).map(|run| extent(&run[0])).collect();
            memory.undropped.claim(&extents);
            let runs = dead.chunk_by(|a, b| std::ptr::eq(a.header().descriptor(), b.header().descriptor()));
            let types = runs.map(|run| (run[0].header(), run.len())).collect();
            // SAFETY: by the caller. This writes only the header.
            dead.iter().for_each(|object| unsafe { object::fill(object.span()) });
            DeadObjects::InPlace { objects: dead, types, extents, is_overflow: may_copy }
        };
        self.groups.push(DropGroup { objects, world: Arc::clone(world) });
    }

    pub fn append(&mut self, mut other: Self) {
        if optional::DROPS.is_enabled() {
            self.groups.append(&mut other.groups);
        }
        self.root_values.append(&mut other.root_values);
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.root_values.is_empty()
    }

    /// Whether much of the heap is free only once these are dropped, and a further pause has run.
    pub fn holds_heap_memory(&self) -> bool {
        let is_much = |world: &World| {
            let regions: usize = world.memory.undropped.extents().iter().map(|extent| extent.len()).sum();
            regions >= world.max_heap() / SMALL_SHARE
        };
        let groups = optional::DROPS.items(&self.groups);
        let mut in_place = groups.iter().filter(|group| matches!(group.objects, DeadObjects::InPlace { .. }));
        in_place.clone().any(|group| matches!(group.objects, DeadObjects::InPlace { is_overflow: true, .. }))
            || in_place.next().is_some_and(|group| is_much(&group.world))
    }
}

impl Drop for DropGroup {
    fn drop(&mut self) {
        optional::DROPS.assert_enabled();
        let (home, mut owned) = (self.world.owner.home, 0isize);
        // SAFETY: each arm says why it may.
        let mut drop_one = |object, header| owned = owned.wrapping_add(unsafe { drop_object(object, header, home) });
        match &mut self.objects {
            DeadObjects::Copied(words) => {
                let copies = Span::at(Address::of(words.as_mut_ptr()), words.len() * WORD);
                // SAFETY: `add` laid whole objects end to end, and these copies own their values.
                unsafe { object::objects(copies).for_each(|(object, header, _)| drop_one(object, header)) };
                self.world.pending_drop_bytes.fetch_sub(copies.len(), Relaxed);
            }
            DeadObjects::InPlace { objects, types, extents, .. } => {
                let headers = types.iter().flat_map(|&(header, count)| std::iter::repeat_n(header, count));
                // The claim has kept all but their headers as they were.
                objects.iter().zip(headers).for_each(|(&object, header)| drop_one(object, header));
                self.world.memory.undropped.release(extents);
            }
        }
        self.world.external.change_owned(owned.wrapping_neg());
    }
}

/// Drops what a dead object holds. `Trace` promises that this reads none of its stale references.
/// Returns the bytes that it owned. What must stay on another thread is leaked.
///
/// # Safety
/// The object had this header, and its value is not used again.
pub(crate) unsafe fn drop_object(object: ObjectRef, header: Header, home: Home) -> isize {
    optional::DROPS.assert_enabled();
    let descriptor = header.descriptor();
    if descriptor.confinement() == Confinement::OneThread && !home.is_here() {
        return 0;
    }
    // SAFETY: by the caller.
    let owned = unsafe { object.owned_bytes(descriptor) };
    if let Some(destroy) = descriptor.destroy {
        // SAFETY: by the caller.
        contain_panic(|| unsafe { destroy(descriptor, object) });
    }
    if let Some(drop) = descriptor.head.drop {
        // SAFETY: by the caller.
        contain_panic(|| unsafe { drop(object.address() + descriptor.head_offset) });
    }
    if let Some(drop) = descriptor.element.drop {
        for index in 0..object.length() {
            // SAFETY: by the caller.
            contain_panic(|| unsafe { drop(object.address() + descriptor.fixed_size + index * descriptor.stride) });
        }
    }
    owned
}
