//! Loom models of the races between workers, and between the marker and a mutator, on a real heap of a few objects.

use std::sync::Arc;
use std::time::Duration;

use super::carryover::Carryover;
use super::evacuator::{Evacuator, Plan, WorkerOutput};
use super::marker::{Marker, Marking};
use super::{Destinations, Generation, Queues, Spill, Tracing, Workers, run_together};
use crate::Field;
use crate::address::{Address, Span, WORD};
use crate::memory::{CardState, Label, Memory, Space};
use crate::mutator::{Local, Stop, World};
use crate::object::{self, Descriptor, Header, Kind, ObjectRef, Part, Slot, SlotKind, TypeName};
use crate::options::Options;
use crate::sync::modelled::mapped::watch;
use crate::sync::modelled::{model, spawn};

const NAME: TypeName = TypeName::Rust(|| "model");
static NUMBER: Descriptor = Descriptor::fixed(NAME, Kind::Strong, WORD, Part::of::<u64>());
static HOLDER: Descriptor = Descriptor::fixed(NAME, Kind::Strong, WORD, Part::of::<[Field<'static, u64>; 3]>());

fn region(memory: &Memory, index: usize) -> Span {
    Span::at(memory.span.start + index * memory.region_size(), memory.region_size())
}

/// A heap whose first region is old, and whose second is young.
fn world() -> Arc<World> {
    let memory = Memory::for_test(1 << 20);
    memory.commit(memory.span).unwrap();
    memory.label(region(&memory, 1), Label::Young);
    Arc::new(World::new(Options::from_flags("-Xmx1m"), memory))
}

/// Writes an object whose payload is `words`, and watches each word of it.
fn place(address: Address, descriptor: &'static Descriptor, words: &[usize]) -> ObjectRef {
    // SAFETY: the callers give free, committed memory, and words that suit the descriptor.
    unsafe {
        address.pointer::<Header>().write(Header::new(descriptor));
        (address + WORD).pointer::<usize>().copy_from(words.as_ptr(), words.len());
        (0..=words.len()).for_each(|index| watch::<u64>(address + index * WORD));
        ObjectRef::new(address)
    }
}

fn slot_of(holder: ObjectRef, index: usize) -> Slot {
    // SAFETY: a holder is three wide slots.
    unsafe { Slot::new(holder.address() + (1 + index) * WORD, SlotKind::Wide) }
}

/// One worker's own space, so that the forwarding is all that orders two of them.
struct OwnSpace<'a>(&'a Memory, Space);

impl Destinations for OwnSpace<'_> {
    fn allocate(&self, _: Generation, least: usize, desired: usize) -> Option<Span> {
        self.1.allocate_growing(self.0, Label::Survivor, least, desired)
    }

    fn give_back(&self, _: Generation, unused: Span) -> bool {
        self.1.give_back(unused)
    }

    fn old_space_at(&self, _: Address) -> Option<Span> {
        None
    }
}

/// Updates `slot` as one of several workers, with `room` to copy to. Returns its output and the bytes of the objects
/// that it has left there. A copy that lost as the first of its buffer must have become a filler.
fn evacuate(world: &World, slot: Slot, room: Span) -> (WorkerOutput, usize) {
    let (spaces, queues) = (OwnSpace(&world.memory, Space::default()), Queues::new(1, 2));
    spaces.1.reset(room);
    let plan = Plan { world, spaces: &spaces, remembered: None, tenuring_threshold: 1, workers: 2, clears_soft: false };
    let mut evacuator = Evacuator::<false>::new(&plan, queues.join(0).unwrap(), false);
    evacuator.work::<true>(0);
    evacuator.update_in_heap(slot);
    let output = evacuator.finish();
    // SAFETY: the worker has retired its buffers, so its space is walkable.
    (output, unsafe { object::objects(spaces.1.used()) }.map(|(_, _, size)| size).sum())
}

/// Two workers reach one young object from old slots on different cards.
fn race_to_forward(has_room: [bool; 2]) {
    let world = world();
    let memory = &world.memory;
    let object = place(region(memory, 1).start, &NUMBER, &[42]);
    let slots = [0, 4096].map(|at| slot_of(place(memory.span.start + at, &HOLDER, &[object.address().get(), 0, 0]), 0));
    let rooms = [0, 1].map(|worker| region(memory, 2 + worker));
    let labels = memory.region_table.labels();
    for room in rooms {
        // SAFETY: this is the region's entry in the table of labels.
        unsafe { watch::<u8>(Address::new(labels.biased_base.wrapping_add(room.start.get() >> labels.shift))) };
    }
    let workers = [0, 1].map(|worker| {
        let (world, room) = (Arc::clone(&world), if has_room[worker] { rooms[worker] } else { Span::EMPTY });
        spawn(move || evacuate(&world, slots[worker], room))
    });
    let [(first, first_used), (second, second_used)] = workers.map(|worker| worker.join().unwrap());

    let [target, other] = slots.map(|slot| slot.load(&memory.encoding).unwrap());
    assert_eq!(target, other, "the object has split in two");
    // SAFETY: a number's second word is its value.
    assert_eq!(unsafe { (target.address() + WORD).pointer::<u64>().read() }, 42);
    let (copied, retained) = if target == object { (0, 1) } else { (NUMBER.fixed_size, 0) };
    assert_eq!((first.ages[1] + second.ages[1], first_used + second_used), (copied, copied));
    assert_eq!(first.unscanned.len() + second.unscanned.len(), retained);
    assert_eq!((object.header().is_retained(), memory.marks.is_marked(object.address())), (retained > 0, retained > 0));
    assert!(slots.iter().all(|slot| memory.cards.is(slot.address(), CardState::Dirty)), "a card is forgotten");
}

#[test]
fn two_workers_that_copy_an_object_agree_on_one_copy_and_both_see_that_it_is_young() {
    model(|| race_to_forward([true, true]));
}

#[test]
fn an_object_is_copied_or_retained_but_never_both() {
    model(|| race_to_forward([true, false]));
    model(|| race_to_forward([false, false]));
}

fn watch_marks(memory: &Memory, address: Address) {
    // SAFETY: this is the bitmap's word for the address.
    unsafe { watch::<u64>(Address::of(memory.marks.cell(address))) };
}

#[test]
fn of_two_markers_one_wins_an_object_and_neither_loses_a_neighbour() {
    model(|| {
        let world = world();
        let start = world.memory.span.start;
        watch_marks(&world.memory, start);
        let markers = [1, 2].map(|own| {
            let world = Arc::clone(&world);
            spawn(move || [own, 0].map(|index| world.memory.marks.mark::<true>(start + index * 16, 16)))
        });
        let mut won = markers.map(|marker| marker.join().unwrap());
        won.sort_unstable();
        assert_eq!((won, world.memory.marks.block(start)), ([[true, false], [true, true]], 0b11_1111));
    });
}

/// Marks until the queue and the full buffers are empty.
fn mark(world: &World, is_concurrent: bool) {
    let marking = Marking {
        world,
        spill: &Spill::new(world),
        workers: 1,
        clears_soft: false,
        is_concurrent,
        shares_marks: false,
        reaches: None,
    };
    let (workers, queues) = (Workers::new(1, c"model", world.memory.hooks.clone()), Queues::new(1, 2));
    run_together(&workers, &queues, &|| false, |queue, driver| {
        assert!(driver.finish(&mut Marker::<true, true>::new(marking, queue)))
    });
}

#[test]
fn what_a_mutator_overwrites_reaches_the_marker_by_a_full_buffer_or_at_the_remark() {
    model(|| {
        let world = world();
        let (memory, old) = (&world.memory, region(&world.memory, 0));
        let [garbage, numbers @ ..] = [0, 1, 2, 3].map(|index| place(old.start + index * 16, &NUMBER, &[index]));
        let holder = place(old.start + 64, &HOLDER, &numbers.map(|number| number.address().get()));
        watch_marks(memory, old.start);
        memory.mark_limits.at(old.start).set(old.end);
        world.snapshot.set_cycle(Some(1));
        world.snapshot.put(vec![holder]);
        // SAFETY: the world is in an `Arc`, and owns the state.
        let [mutator, remarker] = [(); 2].map(|()| world.safepoints.register(|id| unsafe { Local::new(&world, id) }));

        world.safepoints.enter(mutator.id);
        let mutator = spawn(move || {
            // Two of these fill a buffer, and the third stays with the mutator.
            for slot in (0..3).map(|index| slot_of(holder, index)) {
                mutator.keep_referent(slot);
                slot.clear(&mutator.world().memory.encoding);
            }
            mutator.world().safepoints.poll(mutator.id);
            mutator.world().safepoints.leave(mutator.id);
        });
        mark(&world, true);

        world.safepoints.enter(remarker.id);
        let Stop::Stopped(pause) = world.safepoints.stop(remarker.id, Duration::MAX) else { unreachable!() };
        let mut carryover = Carryover::default();
        pause.members.iter().for_each(|(member, _)| member.hand_over(&pause, &mut carryover.logs));
        carryover.absorb_logs(&world);
        mark(&world, false);
        assert_eq!(numbers.map(|number| memory.marks.is_marked(number.address())), [true; 3]);
        assert!(!memory.marks.is_marked(garbage.address()));
        drop(pause);
        mutator.join().unwrap();
    });
}

#[test]
fn a_dead_weak_slot_is_never_read_and_a_store_to_it_is_never_lost() {
    model(|| {
        let world = world();
        let (memory, old) = (&world.memory, region(&world.memory, 0));
        let [dead, alive] = [0, 1].map(|index| place(old.start + index * 16, &NUMBER, &[index]));
        let slot = slot_of(place(old.start + 64, &HOLDER, &[dead.address().get(), 0, 0]), 0);
        memory.marks.mark::<false>(alive.address(), 16);
        memory.mark_limits.at(old.start).set(old.end);
        world.snapshot.start_clearing();
        // SAFETY: the world is in an `Arc`, and owns the state.
        let mutator = world.safepoints.register(|id| unsafe { Local::new(&world, id) });
        let mutator = spawn(move || {
            let encoding = &mutator.world().memory.encoding;
            mutator.before_weak_read(slot);
            assert_eq!(slot.load(encoding), None);
            slot.redirect(encoding, alive.address());
        });
        memory.clear_if_dead(slot);
        mutator.join().unwrap();
        assert_eq!(slot.load(&memory.encoding), Some(alive));
    });
}
