//! One heap, wired together: its memory and mutators, its collector, and those who watch it.

mod assist;
mod drops;
mod headroom;
mod idle;
mod inspection;
mod ladder;
mod observers;
mod pause;
mod reducer;
mod safepoint;
#[cfg(all(test, not(loom), not(target_arch = "wasm32")))]
mod scaling;
mod survey;
mod timer;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use self::drops::Drops;
use self::headroom::Headroom;
use self::idle::Monitor;
use self::observers::Observers;
use self::pause::PauseState;
pub(crate) use self::safepoint::Effort;
pub(crate) use self::timer::Lease;
use crate::address::{Span, WORD};
use crate::checking::Checking;
use crate::collect::{Collector, Engine, Scope, Workers, drop_object};
use crate::error::{BuildError, OutOfMemory, Reason};
use crate::events::{Cause, Statistics, Usage};
use crate::faults::Fault;
use crate::g1::G1;
use crate::inspect::profiler::Profiler;
use crate::memory::Memory;
use crate::mutator::{Allocator, CREDIT, Grant, Local, SpareCredits, World};
use crate::object::TagScheme;
use crate::options::{self, Options};
use crate::os::{self, Instant};
use crate::parallel::Parallel;
use crate::small::optional;
use crate::sync::lock;

/// The bytes that one worker pre-touches at a time. It trades even shares against the number of items, and is HotSpot's
/// figure.
const PRE_TOUCH_STEP: usize = 4 << 20;

pub(crate) struct Runtime {
    pub world: Arc<World>,
    pub drops: Drops,
    pub spare_credits: SpareCredits,
    headroom: Headroom,
    monitor: Monitor,
    /// Taken only when the heap is dropped.
    collector: Option<Box<dyn Collector>>,
    /// Locked by whoever runs a pause.
    pauses: Mutex<PauseState>,
    /// After a stop has timed out, when to try again unless memory runs out first.
    retry_stop_at: Mutex<Option<Instant>>,
    /// Whether running out of memory has led to a heap dump, which it does once.
    has_dumped: AtomicBool,
    observers: Observers,
    profiler: Option<Profiler>,
    _forks: Option<os::Participation>,
}

impl Runtime {
    #[inline(never)]
    pub fn new(options: Options, tags: TagScheme) -> Result<Self, BuildError> {
        os::stay_loaded();
        let created = Instant::now();
        let memory = Memory::reserve(&options, tags).map_err(BuildError::Memory)?;
        let world = Arc::new(World::new(options, memory));
        let collector: Box<dyn Collector> = match world.options.collector {
            _ if !os::SHARES_ADDRESS_SPACE && world.options.checks_roots_and_barriers => {
                Box::new(Checking::new(Arc::clone(&world)).map_err(BuildError::Memory)?)
            }
            options::Collector::Parallel => {
                optional::PARALLEL.assert_enabled();
                Box::new(Parallel::new(Arc::clone(&world)))
            }
            options::Collector::G1 => Box::new(G1::new(Arc::clone(&world)).map_err(BuildError::Memory)?),
        };
        let engine = Engine::new(&world).map_err(BuildError::Memory)?;
        commit_budget(&world, &*collector, &engine.workers).map_err(BuildError::Memory)?;

        let usage = collector.usage();
        let pauses = PauseState::new(&world, engine);
        world.first_tlab_size.store(pauses.tlabs.first_size(usage.eden.capacity), Relaxed);
        let observers = Observers::open(&world, created, usage, collector.region_size()).map_err(BuildError::Output)?;
        Ok(Self {
            _forks: os::Participation::new(&world),
            monitor: Monitor::new(&world.options, collector.is_concurrent()),
            drops: Drops::new(world.owner.home),
            profiler: world.options.profile_interval.map(|_| {
                optional::PROFILER.assert_enabled();
                Profiler::default()
            }),
            world,
            spare_credits: SpareCredits::default(),
            headroom: Headroom::default(),
            collector: Some(collector),
            pauses: Mutex::new(pauses),
            retry_stop_at: Mutex::default(),
            has_dumped: AtomicBool::new(false),
            observers,
        })
    }

    fn collector(&self) -> &dyn Collector {
        self.collector.as_deref().expect("the heap has not been dropped")
    }

    /// Has objects scanned only in pauses from now on. The next pause takes over any cycle that is running.
    pub fn scan_only_in_pauses(&self) {
        self.world.is_scanned_in_pauses.store(true, Relaxed);
        self.collector().await_concurrent_work();
    }

    /// An inactive mutator's state, to be given back with `unregister`.
    pub fn register(&self) -> Arc<Local> {
        self.spare_credits.mutators.fetch_add(1, Relaxed);
        // SAFETY: the world is in an `Arc`, and owns the state.
        let local = self.world.safepoints.register(|id| unsafe { Local::new(&self.world, id) });
        local.set_owned(true);
        local
    }

    pub fn unregister(&self, local: &Local) {
        self.spare_credits.mutators.fetch_sub(1, Relaxed);
        local.set_owned(false);
        self.world.safepoints.unregister(local.id);
    }

    fn usage(&self) -> Usage {
        Usage { external: self.world.external.all_bytes(), ..self.collector().usage() }
    }

    pub fn statistics(&self) -> Statistics {
        self.observers.statistics(|| self.usage())
    }

    /// Learns from a request for `bytes` that cannot collect if it fails.
    #[inline]
    pub fn note_request(&self, local: &Local, bytes: usize) {
        if bytes > CREDIT && bytes <= self.world.max_heap() && !local.intentions.will_retry.get() {
            self.headroom.note_request(bytes, self.world.max_heap());
        }
    }

    /// What the memory that objects own elsewhere leaves of the limit, if there is any.
    fn room_beside_external(&self) -> usize {
        let room = || self.world.room_for_objects().saturating_sub(self.collector().usage().used());
        if self.world.external.bytes() > 0 { room() } else { usize::MAX }
    }

    /// What a request of more than a credit could use, of the bytes that are `available`.
    fn for_large_requests(&self, available: usize) -> usize {
        available.saturating_sub(self.world.external.bytes() + self.world.memory.batches.bytes())
    }

    /// The bytes that could still be allocated before the limit, toward which external ones count.
    pub fn available(&self) -> usize {
        self.collector().available().saturating_sub(self.world.external.bytes())
    }

    /// Asks for a pause if the next large request might not fit.
    fn guard_headroom(&self) {
        if self.headroom.wants_pause(|| self.for_large_requests(self.collector().available())) {
            self.world.request_pause(Cause::LargeAllocation);
        }
    }

    /// Counts `bytes` that are owned outside the heap toward its limit.
    pub fn add_external(&self, local: &Local, bytes: usize) -> Result<(), OutOfMemory> {
        self.note_request(local, bytes);
        let world = &self.world;
        let awaited = if local.intentions.gives_way.get() { world.external.awaited() } else { 0 };
        let room = world.max_heap().saturating_sub(self.collector().usage().used()).saturating_sub(awaited);
        let is_added = world.external.try_add(bytes, room);
        let has_grown = world.external.wants_young_pause() || world.memory.hooks.strikes(Fault::ExternalLimit);
        if has_grown || !is_added && bytes <= world.max_heap() {
            world.request_pause(Cause::ExternalMemory);
        }
        self.guard_headroom();
        self.note_growth(if is_added { bytes } else { 0 });
        if is_added { Ok(()) } else { Err(OutOfMemory::new(bytes, world.max_heap(), Reason::External)) }
    }
}

/// Commits what the heap's size stands for. Under `AlwaysPreTouch`, the workers share the touching.
fn commit_budget(world: &World, collector: &dyn Collector, workers: &Workers) -> std::io::Result<()> {
    let untouched = collector.commit_budget()?;
    if world.options.pre_touch {
        optional::PRE_TOUCH.assert_enabled();
        let steps: Vec<Span> = untouched.iter().flat_map(|span| span.pieces(PRE_TOUCH_STEP)).collect();
        workers.fold(&steps, steps.len() > 4, |(): &mut (), &step| world.memory.pre_touch(step));
    }
    Ok(())
}

impl Allocator for Runtime {
    fn allocate(&self, least: usize, desired: usize) -> Option<Grant> {
        if self.room_beside_external() < least {
            return None;
        }
        self.observers.refresh(|| self.usage());
        let grant = self.collector().allocate(least, desired)?;
        self.guard_headroom();
        self.note_growth(grant.span.len());
        Some(grant)
    }

    fn old_buffer(&self, least: usize, desired: usize, may_use_reserve: bool) -> Option<Span> {
        let room = self.room_beside_external() / WORD * WORD;
        (room >= least).then(|| self.collector().old_buffer(least, desired.min(room), may_use_reserve))?
    }

    fn note_pretenured(&self, bytes: usize) -> usize {
        let room = self.room_beside_external();
        if room == 0 {
            self.world.request_pause(Cause::Allocation);
        }
        self.observers.refresh(|| self.usage());
        self.guard_headroom();
        self.note_growth(bytes);
        self.collector().note_pretenured(bytes).min(room / 2)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        drop(self.drops.take_waiting());
        // This also ends concurrent marking, which could be reading what is about to be dropped.
        self.collector = None;
        let carryover = &mut self.pauses.get_mut().unwrap_or_else(PoisonError::into_inner).engine.carryover;
        if optional::DROPS.is_enabled() {
            self.world.safepoints.members().iter().for_each(|local| local.drain_logs(&mut carryover.logs));
            let new = std::mem::take(&mut carryover.logs.droppables).into_chunks();
            let listed = lock(&carryover.registrations).droppables.take(Scope::All);
            for object in listed.into_iter().chain(new).flatten() {
                // SAFETY: with the last handle and mutator gone, no object can be reached again.
                unsafe { drop_object(object, object.header(), self.world.owner.home) };
            }
        }
        self.world.roots.close();
    }
}
