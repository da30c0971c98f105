//! One mutator's state.

use std::cell::{Cell, OnceCell, RefCell};
use std::ptr::NonNull;
use std::sync::Weak;
use std::sync::atomic::Ordering::{self, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use super::credit::Intentions;
use super::fork::CallbackThread;
use super::native_stack::NativeStack;
use super::pretenure::OldBuffers;
use super::roots::LocalRoots;
use super::safepoint::{MemberId, Poll};
use super::sampler::Sampler;
use super::tlab::Tlab;
use super::{Barrier, Chunks, Finalizable, Pause, Reporter, RootNode, Rooted, World};
use crate::address::{Address, Span};
use crate::memory::Card;
use crate::object::{ObjectRef, TagScheme};
use crate::os;
use crate::small::optional;

/// What a mutator has done since the last pause that the next one must know.
#[derive(Default)]
pub(crate) struct Logs {
    /// Cards that it dirtied.
    pub cards: Vec<Card>,
    /// Roots that it created or may have written.
    pub roots: Chunks<RootNode>,
    /// Old memory that it allocated in, where initialising stores ran no barrier.
    pub old_allocations: Vec<Span>,
    /// The large objects in it whose cards it has yet to dirty, and those for which it has.
    pub(super) new_arrays: Vec<Span>,
    pub scanned_arrays: Vec<ObjectRef>,
    /// New objects that need dropping.
    pub droppables: Chunks<ObjectRef>,
    /// Its registrations for finalization.
    pub finalizables: Chunks<Finalizable>,
    /// References that it overwrote during concurrent marking.
    pub overwritten: Vec<ObjectRef>,
}

/// How long a mutator must wait at its next safepoint: the nanoseconds and one more, or 0 if it need not.
#[derive(Default)]
pub(crate) struct Delay(AtomicU64);

impl Delay {
    pub fn take(&self) -> Option<Duration> {
        self.0.swap(0, Relaxed).checked_sub(1).map(Duration::from_nanos)
    }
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
    /// While it is pretenuring.
    pub(super) old_buffers: RefCell<Option<Box<OldBuffers>>>,
    /// Memory set aside so that the allocations after a safepoint cannot fail.
    pub(super) credit: Cell<Span>,
    /// Its further pieces, if it is scattered, and whether they make it whole.
    pub(super) scattered_credit: RefCell<Vec<Span>>,
    pub(super) has_scattered_credit: Cell<bool>,
    /// The largest size, up to a credit, that its slow path met before the last pause, and since.
    pub(super) largest_objects: Cell<[usize; 2]>,
    pub intentions: Intentions,
    pub(super) logs: RefCell<Logs>,
    /// The change in what objects own outside the heap that it has yet to report.
    pub(super) unreported: Cell<isize>,
    pub delay: Delay,
    pub id: MemberId,
    world: NonNull<World>,
    /// What owns the world. Set before it is first active.
    pub heap: OnceCell<Weak<dyn Send + Sync>>,
    /// Whether its frames, if any, would go with the thread that last ran on it.
    pub(super) has_frames_on_thread: Cell<bool>,
    pub callback_thread: CallbackThread,
    /// The root that stands for `frames`, once they have been used.
    pub shadow_stack: OnceCell<Rooted<Reporter>>,
    /// Whether other threads may store in its frames' slots while it is inactive, so that every pause must scan them.
    pub has_shared_frames: Cell<bool>,
    pub stack: NativeStack,
    pub sampler: Sampler,
}

// SAFETY: the cells are used by one thread at a time, the active owner or a pause, and the safepoint protocol orders the
// two. Other threads touch only the atomics.
unsafe impl Sync for Local {}
// SAFETY: as above; nothing in it belongs to a particular thread.
unsafe impl Send for Local {}

impl Poll for Local {
    #[inline]
    fn swap_poll(&self, raised: bool, order: Ordering) {
        self.poll.swap(u32::from(raised), order);
    }
}

impl Local {
    /// Has it wait at its next safepoint: at least this long, and while the collector is catching up.
    pub fn hold_back(&self, least: Duration) {
        self.delay.0.fetch_max(least.as_nanos() as u64 + 1, Relaxed);
        self.set_poll(true);
    }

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
            old_buffers: RefCell::default(),
            credit: Cell::new(Span::EMPTY),
            scattered_credit: RefCell::default(),
            has_scattered_credit: Cell::new(false),
            largest_objects: Cell::default(),
            intentions: Intentions::default(),
            logs: RefCell::default(),
            unreported: Cell::new(0),
            delay: Delay::default(),
            id,
            world: NonNull::from(world),
            heap: OnceCell::new(),
            has_frames_on_thread: Cell::new(false),
            callback_thread: CallbackThread::default(),
            shadow_stack: OnceCell::new(),
            has_shared_frames: Cell::new(false),
            stack: NativeStack::default(),
            sampler: Sampler::new(world),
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

    /// For its owner.
    pub fn raise_poll(&self) {
        if !self.is_polled() {
            self.set_poll(true);
        }
    }

    /// Whether its newest frame is on the calling thread's stack, and not on a fiber's.
    #[inline]
    pub fn has_frames_on_own_stack(&self) -> bool {
        self.frames.get() != Address::NULL && os::is_on_own_stack(self.frames.get().get())
    }

    #[inline]
    pub fn register_droppable(&self, object: ObjectRef) {
        optional::DROPS.enable();
        self.logs.borrow_mut().droppables.push(object);
    }

    pub fn register_finalizable(&self, entry: Finalizable) {
        optional::FINALIZERS.assert_enabled();
        self.world().cancellations.note_registration(entry);
        self.logs.borrow_mut().finalizables.push(entry);
    }

    /// Makes this mutator's memory walkable, and moves its logs to `all`.
    pub fn hand_over(&self, _pause: &Pause<'_>, all: &mut Logs) {
        self.retire_buffers();
        self.report_owned();
        let frames_rest = !self.has_shared_frames.get() || self.frames.get() == Address::NULL;
        self.shadow_stack.get().inspect(|frames| frames.list_reporter(self, frames_rest));
        self.drain_logs(all);
    }

    /// Hands over its new registrations for finalization, and nothing else.
    pub fn hand_over_finalizables(&self, _pause: &Pause<'_>, all: &mut Logs) {
        all.finalizables.append(&mut self.logs.borrow_mut().finalizables);
    }

    /// For a pause, or the heap's last owner.
    pub fn drain_logs(&self, all: &mut Logs) {
        let logs = &mut *self.logs.borrow_mut();
        all.cards.append(&mut logs.cards);
        all.roots.append(&mut logs.roots);
        all.old_allocations.append(&mut logs.old_allocations);
        logs.new_arrays.clear();
        all.scanned_arrays.append(&mut logs.scanned_arrays);
        if optional::DROPS.is_enabled() {
            all.droppables.append(&mut logs.droppables);
        }
        if optional::FINALIZERS.is_enabled() {
            all.finalizables.append(&mut logs.finalizables);
        }
        all.overwritten.append(&mut logs.overwritten);
    }
}
