//! One mutator's state, and the rule that a thread has at most one active.

use std::cell::{Cell, OnceCell, RefCell};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::credit::Intentions;
use super::roots::LocalRoots;
use super::safepoint::{MemberId, Poll};
use super::tlab::Tlab;
use super::{Barrier, Pause, Reporter, RootNode, Rooted, World};
use crate::address::{Address, Span};
use crate::error::AlreadyActive;
use crate::faults::Fault;
use crate::memory::Card;
use crate::object::{ObjectRef, TagScheme};
use crate::sync::fatal;

thread_local! {
    /// The library's only global state. It has no destructor, so other thread-locals' destructors can still read it.
    static ACTIVE: Cell<Option<NonNull<Local>>> = const { Cell::new(None) };
}

/// What a mutator has done since the last pause that the next one must know.
#[derive(Default)]
pub(crate) struct Logs {
    /// Cards that it dirtied.
    pub cards: Vec<Card>,
    /// Roots that it created or may have written.
    pub roots: Vec<RootNode>,
    /// Old memory that it allocated in, where initialising stores ran no barrier.
    pub old_allocations: Vec<Span>,
    /// New objects that need dropping.
    pub droppables: Vec<ObjectRef>,
    /// References that it overwrote during concurrent marking.
    pub overwritten: Vec<ObjectRef>,
}

/// A mutator's state. Its owner uses it while active; a pause uses it otherwise. It shares no cache line.
///
/// C and generated code see its start, up to the buffer's watermark, as a `raw::Context`.
#[repr(C, align(128))]
pub(crate) struct Local {
    /// The C library's own, and the embedder's.
    pub binding: Cell<Address>,
    pub user_data: Cell<Address>,
    /// The newest frame of the shadow stack.
    pub frames: Cell<Address>,
    pub tags: TagScheme,
    pub barrier: Cell<Barrier>,
    /// Non-zero when a safepoint has work to do.
    pub poll: AtomicU32,
    pub tlab: Tlab,
    pub(super) roots: LocalRoots,
    /// Memory set aside so that the allocations after a safepoint cannot fail.
    pub(super) credit: Cell<Span>,
    pub intentions: Intentions,
    pub(super) logs: RefCell<Logs>,
    /// How long to wait at the next safepoint.
    pub delay_nanos: AtomicU64,
    pub id: MemberId,
    world: NonNull<World>,
    /// The root that stands for `frames`, once they have been used.
    pub shadow_stack: OnceCell<Rooted<Reporter>>,
}

// SAFETY: the cells are used by one thread at a time, the active owner or a pause, and the safepoint lock orders the
// two. Other threads touch only the atomics.
unsafe impl Sync for Local {}
// SAFETY: as above; nothing in it belongs to a particular thread.
unsafe impl Send for Local {}

impl Poll for Local {
    #[inline]
    fn set_poll(&self, raised: bool) {
        self.poll.store(u32::from(raised), Relaxed);
    }
}

impl Local {
    /// # Safety
    /// `world` stays where it is for as long as the result is used.
    pub unsafe fn new(world: &World, id: MemberId) -> Self {
        Self {
            binding: Cell::default(),
            user_data: Cell::default(),
            frames: Cell::default(),
            tags: world.memory.encoding.tags,
            tlab: Tlab::new(world),
            poll: AtomicU32::new(1),
            barrier: Cell::new(Barrier::new(world)),
            roots: LocalRoots::new(&world.roots),
            credit: Cell::new(Span::EMPTY),
            intentions: Intentions::default(),
            logs: RefCell::default(),
            delay_nanos: AtomicU64::new(0),
            id,
            world: NonNull::from(world),
            shadow_stack: OnceCell::new(),
        }
    }

    #[inline(always)]
    pub fn world(&self) -> &World {
        // SAFETY: by `new`.
        unsafe { self.world.as_ref() }
    }

    #[inline(always)]
    pub fn is_polled(&self) -> bool {
        self.poll.load(Relaxed) != 0
    }

    pub fn raise_poll(&self) {
        self.set_poll(true);
    }

    /// Calls `visit` on this thread's active mutator, if it has one.
    #[inline(always)]
    pub fn with_active<R>(visit: impl FnOnce(Option<&Local>) -> R) -> R {
        // SAFETY: an `Active` is alive, or was forgotten; either way its heap keeps the state.
        visit(ACTIVE.get().map(|local| unsafe { local.as_ref() }))
    }

    #[inline]
    pub fn register_droppable(&self, object: ObjectRef) {
        self.logs.borrow_mut().droppables.push(object);
    }

    /// Makes this mutator's memory walkable, and moves its logs to `all`.
    pub fn hand_over(&self, _pause: &Pause<'_>, all: &mut Logs) {
        self.retire_buffers();
        self.drain_logs(all);
    }

    /// For a pause, or the heap's last owner.
    pub fn drain_logs(&self, all: &mut Logs) {
        let logs = &mut *self.logs.borrow_mut();
        all.cards.append(&mut logs.cards);
        all.roots.append(&mut logs.roots);
        all.old_allocations.append(&mut logs.old_allocations);
        all.droppables.append(&mut logs.droppables);
        all.overwritten.append(&mut logs.overwritten);
    }
}

/// This thread's claim to run on a mutator. It holds up every pause until it polls or is dropped.
///
/// It holds no cell, so the compiler may keep `barrier` in registers for as long as a shared borrow lasts.
pub(crate) struct Active {
    local: NonNull<Local>,
    pub barrier: Barrier,
}

impl Active {
    /// # Safety
    /// The caller owns `local`, and keeps it and its heap alive for longer than the result.
    pub unsafe fn enter(local: &Local) -> Result<Self, AlreadyActive> {
        if ACTIVE.get().is_some() {
            return Err(AlreadyActive);
        }
        let mut active = Self { local: NonNull::from(local), barrier: Barrier::new(local.world()) };
        active.step_in();
        Ok(active)
    }

    #[inline(always)]
    pub fn local(&self) -> &Local {
        // SAFETY: by `enter`.
        unsafe { self.local.as_ref() }
    }

    fn step_in(&mut self) {
        let local = self.local();
        local.world().safepoints.enter(local.id);
        local.world().memory.hooks.delay(Fault::HandshakeDelay);
        ACTIVE.set(Some(self.local));
        self.refresh();
    }

    /// Catches up with any pause that has run. Every call that may collect ends with this.
    pub fn refresh(&mut self) {
        self.barrier = Barrier::new(self.local().world());
        let (local, world) = (self.local(), self.local().world());
        local.barrier.set(self.barrier);
        if !local.has_credit(super::CREDIT) || world.is_pause_requested() || world.options.collect_at_every_safepoint {
            local.raise_poll();
        }
    }

    fn step_out(&self) {
        ACTIVE.set(None);
        self.local().world().safepoints.leave(self.local().id);
    }

    /// Runs `work` inactive.
    pub fn blocking<R>(&mut self, work: impl FnOnce() -> R) -> R {
        struct Return<'a>(&'a mut Active);
        impl Drop for Return<'_> {
            fn drop(&mut self) {
                // Two active mutators would let references of two heaps meet, and unwinding cannot undo that.
                if ACTIVE.get().is_some() {
                    fatal("`blocking` ended while its thread had another active mutator");
                }
                self.0.step_in();
            }
        }
        self.step_out();
        let _return = Return(self);
        work()
    }
}

impl Drop for Active {
    fn drop(&mut self) {
        self.step_out();
    }
}
