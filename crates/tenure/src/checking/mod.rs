//! The collector of `-XX:+CheckRootsAndBarriers`, whose purpose is to make mistakes fail.
//!
//! Every object is young. Each pause moves them all to memory that has not been used for as long as possible, and makes
//! the memory that they leave inaccessible. So a reference that no root updates is stale after one pause, and then:
//!
//! | The mistake | Is caught |
//! |---|---|
//! | using a stale reference | by the fault, whose address `history` puts a type to |
//! | storing one | by the next pause, which checks every slot (`references`) |
//! | leaving out a barrier | by the next pause, which compares the slots with what they were (`barriers`) |
//!
//! Memory beside an object that stays in place remains accessible. What has died or moved there is filled with pointers
//! that fault, and the next pause checks that it has not been written.

mod barriers;
mod history;
mod references;
mod rotation;

use std::io;
use std::sync::{Arc, Mutex};

use self::barriers::Shadow;
use self::history::History;
use self::rotation::Rotation;
use crate::address::{Address, Span};
use crate::collect::{Collection, Collector, Destinations, Evacuation, Generation, PausePlan, Phase, Shortfall};
use crate::events::{Cause, PauseKind, SpaceUsage, Usage};
use crate::memory::Label;
use crate::mutator::{Allocator, Grant, Pause, World};
use crate::object::{self, Descriptor, ObjectRef};
use crate::sync::{fatal, lock};

/// If safepoints do not collect sooner, the mutators may allocate this much, or as much as is alive. More runs faster;
/// less catches more mistakes.
const LEAST_EDEN: usize = 4 << 20;

/// An object as a walk found it.
#[derive(Clone, Copy)]
struct Resident {
    object: ObjectRef,
    descriptor: &'static Descriptor,
    span: Span,
}

/// # Safety
/// The spaces are walkable.
unsafe fn residents(spaces: &[Span]) -> Vec<Resident> {
    // SAFETY: by the caller.
    let objects = spaces.iter().flat_map(|&space| unsafe { object::objects(space) });
    let resident = |(object, header, size): (ObjectRef, object::Header, usize)| Resident {
        object,
        descriptor: header.descriptor(),
        span: Span::at(object.address(), size),
    };
    objects.map(resident).collect()
}

pub(crate) struct Checking {
    world: Arc<World>,
    memory: Mutex<State>,
    history: Arc<History>,
    shadow: Mutex<Shadow>,
}

struct State {
    rotation: Rotation,
    /// The bytes that the last pause left, and those allocated since.
    live: usize,
    allocated: usize,
}

impl State {
    fn eden(&self) -> usize {
        self.live.max(LEAST_EDEN)
    }
}

impl Checking {
    pub fn new(world: Arc<World>) -> io::Result<Self> {
        let memory = Mutex::new(State { rotation: Rotation::new(&world.memory), live: 0, allocated: 0 });
        Ok(Self { history: History::new(Arc::clone(&world))?, shadow: Mutex::default(), memory, world })
    }

    fn find_mistake(&self, collection: &Collection<'_>, residents: &[Resident]) -> Result<(), String> {
        self.history.check_poison(residents)?;
        references::check(collection, &self.history, residents)?;
        let announcements = self.world.announcements.as_ref().expect("this collector has them");
        lock(&self.shadow).check(&self.world.memory.encoding, &std::mem::take(&mut lock(announcements)))
    }

    /// Moves all that can move. Returns the regions in which something has stayed.
    fn evacuate(&self, collection: &mut Collection<'_>) -> Vec<Span> {
        let memory = &self.world.memory;
        let sources = lock(&self.memory).rotation.take_regions(memory);
        let evacuation = Evacuation {
            sources: &sources,
            referrers: &[],
            remembered: None,
            spaces: self,
            tenuring_threshold: 0,
            // With nothing to spare, regions do not age.
            old_bytes: Some(self.world.max_heap()),
        };
        let kept: Vec<Span> = evacuation.run(collection).kept.iter().map(|run| run.span).collect();
        lock(&self.memory).rotation.close(memory, &kept);
        collection.carryover.logs.cards.clear();
        memory.old_holes.clear();
        // SAFETY: all that lived there has been copied.
        sources.iter().flat_map(|source| source.without(&kept)).for_each(|left| unsafe { memory.uncommit(left) });
        kept
    }
}

impl Allocator for Checking {
    fn allocate(&self, least: usize, _desired: usize) -> Option<Grant> {
        let state = &mut *lock(&self.memory);
        if state.live + state.allocated + least > self.world.max_heap() {
            return None;
        }
        let span = state.rotation.allocate(&self.world.memory, Label::Young, least)?;
        state.allocated += least;
        if state.allocated > state.eden().min((self.world.max_heap() - state.live) / 2) {
            self.world.request_pause(Cause::Allocation);
        }
        Some(Grant { span, took_lock: true })
    }
}

impl Destinations for Checking {
    fn allocate(&self, _generation: Generation, _least: usize, desired: usize) -> Option<Span> {
        lock(&self.memory).rotation.allocate(&self.world.memory, Label::Survivor, desired)
    }

    fn give_back(&self, _generation: Generation, _unused: Span) -> bool {
        false
    }

    fn old_space_at(&self, _address: Address) -> Option<Span> {
        None
    }
}

impl Collector for Checking {
    fn plan(&self, _pause: &Pause<'_>, _cause: Cause) -> Option<PausePlan> {
        Some(PausePlan { kind: PauseKind::Young, empties_eden: true })
    }

    fn collect(&self, collection: &mut Collection<'_>) -> Result<(), Shortfall> {
        // SAFETY: the spaces are walkable in a pause, before an evacuation and after it.
        let census = |pause| unsafe { residents(&self.spaces(pause)) };
        let before = census(collection.pause);
        self.find_mistake(collection, &before).unwrap_or_else(|mistake| fatal(&mistake));
        collection.end_phase(Phase::Verify);

        let kept = self.evacuate(collection);
        let after = census(collection.pause);
        // SAFETY: these are the objects that were there and that are, and the regions are still committed.
        unsafe { self.history.record(&before, &after, &kept) };
        lock(&self.shadow).record(&self.world.memory.encoding, &after);
        let state = &mut *lock(&self.memory);
        (state.live, state.allocated) = (after.iter().map(|resident| resident.span.len()).sum(), 0);
        (collection.report.survived, collection.report.promoted) = (state.live, 0);
        (collection.has_judged_old, collection.spared_something) = (true, true);
        collection.end_phase(Phase::Resize);
        Ok(())
    }

    fn usage(&self) -> Usage {
        let (state, limit) = (lock(&self.memory), self.world.max_heap());
        let room = state.eden().min(limit.saturating_sub(state.live)).max(state.allocated);
        let eden = SpaceUsage { used: state.allocated, capacity: room, regions: 0 };
        let survivor = SpaceUsage { used: state.live, capacity: state.live, regions: 0 };
        Usage { eden, survivor, capacity: state.live + room, ..Usage::default() }
    }

    fn available(&self) -> usize {
        self.world.max_heap().saturating_sub(self.usage().used())
    }

    fn spaces(&self, _pause: &Pause<'_>) -> Vec<Span> {
        lock(&self.memory).rotation.spaces()
    }

    fn verify(&self, pause: &Pause<'_>) -> Result<(), String> {
        let spaces = self.spaces(pause);
        let stray = spaces.iter().find(|space| self.world.memory.region_table.label_of(space.start) != Label::Young);
        stray.map_or(Ok(()), |space| Err(format!("{space:?} holds objects, and is not young")))
    }
}
