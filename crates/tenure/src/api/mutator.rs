//! A thread's access to a heap, and the calls that may collect.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LockResult, Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use super::{Gc, Heap};
use crate::error::{AlreadyActive, Need, OutOfMemory};
use crate::events::Cause;
use crate::heap::{Effort, Runtime};
use crate::mutator::{Active, Admission, Barrier, CREDIT, Local};
use crate::object::IdentityHashes;

/// A mutator's state, and the handle that keeps its heap alive.
struct Attachment {
    local: Arc<Local>,
    heap: Heap,
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.heap.0.note_activity();
        self.heap.0.drop_mail();
        self.heap.0.unregister(&self.local);
    }
}

/// One thread's access to a heap.
///
/// Objects move only while every mutator is parked or inside a call that takes `&mut Mutator`, and every [`Gc`] borrows
/// `&Mutator`. So a function that cannot collect takes `&'m Mutator` and deals in `Gc<'m, _>`, and a function that may
/// collect takes `&mut Mutator` and deals in [`Root`](super::Root)s.
///
/// An active mutator holds up every collection until it reaches a [`safepoint`](Self::safepoint), so it should poll
/// often, and wait for things only inside [`blocking`](Self::blocking).
pub struct Mutator {
    // It is dropped first, while the attachment still keeps its state alive.
    pub(crate) active: Active,
    admission: Admission,
    attachment: Attachment,
}

impl Mutator {
    /// The bytes that cannot fail to be allocated after [`safepoint`](Self::safepoint) returns `Ok`, whatever other
    /// threads do. So it is after every other call that may collect, and on becoming active, unless live objects fill
    /// the heap. Where pins leave no piece of the heap this long, it holds for objects that fit between them.
    ///
    /// An object takes 8 bytes more than its value, a slice 16, and each is rounded up to a multiple of 8. One that is
    /// aligned to 16 takes another 8.
    pub const CREDIT: usize = CREDIT;

    /// The heap that it belongs to.
    pub fn heap(&self) -> &Heap {
        self.active.assert_at_home();
        &self.attachment.heap
    }

    #[inline(always)]
    pub(crate) fn local(&self) -> &Local {
        self.active.local()
    }

    #[inline(always)]
    pub(crate) fn barrier(&self) -> &Barrier {
        &self.active.barrier
    }

    #[inline(always)]
    pub(crate) fn stamp(&self) -> u64 {
        self.active.stamp
    }

    #[inline(always)]
    pub(crate) fn runtime(&self) -> &Runtime {
        &self.heap().0
    }

    pub(crate) fn runtime_and_active(&mut self) -> (&Runtime, &mut Active) {
        self.active.assert_at_home();
        (&self.attachment.heap.0, &mut self.active)
    }

    /// Whether [`safepoint`](Self::safepoint) has work to do: one load.
    #[inline(always)]
    pub fn safepoint_due(&self) -> bool {
        self.local().is_polled()
    }

    /// Collects, or waits for another thread's collection, if one is due.
    ///
    /// A collection is asked for while there is still room, so a program that polls never fails on garbage alone.
    ///
    /// # Errors
    /// If a full collection left too little free. The heap stays usable.
    #[inline(always)]
    pub fn safepoint(&mut self) -> Result<(), OutOfMemory> {
        if self.safepoint_due() { self.serve(0) } else { Ok(()) }
    }

    /// A safepoint after which the next `bytes` of allocation cannot fail, up to the next call that may collect.
    ///
    /// # Errors
    /// If a full collection could not free that much in one piece.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        if self.safepoint_due() || !self.local().has_reserved(bytes) { self.serve(bytes) } else { Ok(()) }
    }

    #[cold]
    #[inline(never)]
    fn serve(&mut self, need: usize) -> Result<(), OutOfMemory> {
        let (runtime, active) = self.runtime_and_active();
        runtime.safepoint(active, need)
    }

    /// Collects the whole heap now, runs the drops of what it finds dead, and gives the free memory back.
    ///
    /// If another thread does not stop in time, nothing is collected, and the log and the listeners name that thread.
    /// The user's `-XX:+DisableExplicitGC` makes it a safepoint, and `-XX:+ExplicitGCInvokesConcurrent` a marking cycle.
    pub fn collect(&mut self) {
        // If that leaves no credit, the next safepoint says so.
        let _ = match self.runtime().effort_on_request() {
            Some(effort) => self.collect_with(effort, Cause::Requested, Need::default()),
            None => self.safepoint(),
        };
    }

    /// Collects the young generation now, on the same terms as [`collect`](Self::collect).
    pub fn collect_young(&mut self) {
        let _ = self.collect_with(Effort::Young, Cause::Requested, Need::default());
    }

    /// Offers `time` that the program has no use for, as an event loop has between events. Says whether more would be used.
    ///
    /// It does what fits of the work that would otherwise come at a worse moment: a young pause that is near, waiting
    /// drops, and the steps of giving memory back. It returns by about the end of the time, and at once if there is
    /// nothing to do. An offer of a second or more means that the program is quiet, and so all that is free goes back.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let m = &mut tenure::Heap::builder().build()?.attach()?;
    /// # let has_event = || false;
    /// while !has_event() && m.collect_idle(Duration::from_millis(5)) {}
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn collect_idle(&mut self, time: Duration) -> bool {
        let (runtime, active) = self.runtime_and_active();
        runtime.collect_idle(active, time)
    }

    pub(crate) fn collect_with(&mut self, effort: Effort, cause: Cause, need: Need) -> Result<(), OutOfMemory> {
        let (runtime, active) = self.runtime_and_active();
        runtime.collect_now(active, effort, cause, need)
    }

    /// Runs `attempt`, and again after ever more thorough collections for as long as it runs out of memory.
    ///
    /// The attempt reads its inputs from roots, and should have no effect before its last allocation.
    ///
    /// # Errors
    /// If it still fails after the most thorough.
    pub fn retry<R>(&mut self, mut attempt: impl FnMut(&Mutator) -> Result<R, OutOfMemory>) -> Result<R, OutOfMemory> {
        match self.attempt(true, &mut attempt) {
            Err(error) => self.collect_and_retry(error, &mut attempt),
            success => success,
        }
    }

    #[inline]
    fn attempt<R>(&self, is_first: bool, attempt: impl FnOnce(&Mutator) -> R) -> R {
        struct Attempt<'a>(&'a Local);
        impl Drop for Attempt<'_> {
            fn drop(&mut self) {
                self.0.intentions.will_retry.set(false);
                self.0.intentions.gives_way.set(false);
            }
        }
        self.local().intentions.will_retry.set(true);
        self.local().intentions.gives_way.set(is_first);
        let _attempt = Attempt(self.local());
        attempt(self)
    }

    #[cold]
    fn collect_and_retry<R>(
        &mut self,
        mut error: OutOfMemory,
        mut attempt: impl FnMut(&Mutator) -> Result<R, OutOfMemory>,
    ) -> Result<R, OutOfMemory> {
        const EFFORTS: [Effort; 3] = [Effort::Young, Effort::Full, Effort::LastResort];
        // Only the request that failed is set aside, so other threads may keep taking what the rest of the attempt
        // needs. Further rounds set ever more aside.
        let further_rounds = if self.runtime().spare_credits.mutators.load(Relaxed) > 1 { 24 } else { 0 };
        let world = Arc::clone(&self.runtime().world);
        let _wait = world.external.await_room(error.need().map_or(0, |need| need.external.min(world.max_heap())));
        let first = EFFORTS.into_iter().map(|effort| (effort, 0));
        for (effort, doublings) in first.chain((1..=further_rounds).map(|round| (Effort::Young, 2 * round))) {
            let Some(need) = error.need() else { break };
            let need = Need { heap: need.heap.saturating_mul(1 << doublings), ..need };
            if let Err(shortage) = self.collect_with(effort, Cause::Allocation, need) {
                error = if doublings == 0 || need.heap == 0 { shortage } else { error };
                break;
            }
            match self.attempt(false, &mut attempt) {
                Err(next) => error = next,
                success => return success,
            }
        }
        let (runtime, active) = self.runtime_and_active();
        runtime.note_out_of_memory(active, &error);
        Err(error)
    }

    /// Asks the next safepoint to make room for a request that has failed, if it can.
    #[cold]
    pub(crate) fn wish_for(&self, error: &OutOfMemory) {
        if let Some(need) = error.need().filter(|_| !self.local().intentions.will_retry.get()) {
            self.local().intentions.wish.update(|wish| wish.max(need.heap));
            self.local().raise_poll();
        }
    }

    /// For a collection whose growth has failed, and that has `left` spare places: whether to try again now. It does
    /// each time that half have gone, so that a heap that really is full is not collected for each.
    #[inline]
    pub(crate) fn should_try_growth(&self, left: usize) -> bool {
        left.is_power_of_two() || self.local().has_credit(CREDIT + 1)
    }

    /// Runs `work` without holding up collections: for I/O, sleeping, joining, and long computations off the heap.
    ///
    /// The thread is not active meanwhile, so it may attach to any heap.
    ///
    /// # Panics
    /// If it is still attached when `work` ends. This mutator can then only be parked or dropped. Every call that may
    /// collect does the same if a `Drop` leaves the thread attached.
    pub fn blocking<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.runtime().note_activity();
        self.attachment.heap.0.on_leave(&mut self.active);
        let result = self.active.blocking(work);
        let (runtime, active) = self.runtime_and_active();
        runtime.on_enter(active);
        result
    }

    /// Takes a lock without holding up collections while it waits, so that the lock's holder may collect.
    ///
    /// # Errors
    /// As [`Mutex::lock`].
    pub fn lock<'l, T: ?Sized>(&mut self, mutex: &'l Mutex<T>) -> LockResult<MutexGuard<'l, T>> {
        match mutex.try_lock() {
            Ok(guard) => Ok(guard),
            Err(TryLockError::Poisoned(poisoned)) => Err(poisoned),
            Err(TryLockError::WouldBlock) => self.blocking(|| mutex.lock()),
        }
    }

    /// A well-mixed hash of the object's identity, which stays the same however often it moves.
    pub fn identity_hash<T: ?Sized>(&self, object: Gc<'_, T>) -> u64 {
        identity_hash(self.local(), object)
    }

    /// Leaves the heap, until [`Parked::enter`] or [`Parked::unpark`].
    pub fn park(self) -> Parked {
        let Self { mut active, admission, attachment } = self;
        attachment.heap.0.on_leave(&mut active);
        active.local().copy_stack_words();
        attachment.heap.0.spare_credits.take_from(active.local());
        drop((active, admission));
        attachment.heap.0.note_activity();
        attachment.heap.0.drop_mail();
        Parked(Some(attachment))
    }
}

#[inline]
pub(super) fn identity_hash<T: ?Sized>(local: &Local, object: Gc<'_, T>) -> u64 {
    let (world, address) = (local.world(), object.object().address());
    if !world.memory.contains(address) {
        return IdentityHashes::of_static(address);
    }
    world.hashes.assign(object.object(), world.pauses.load(Relaxed))
}

impl fmt::Debug for Mutator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mutator").field("heap", self.heap()).finish_non_exhaustive()
    }
}

/// A mutator that holds up no collection. It is `Send`, and is what async code keeps across `.await`.
pub struct Parked(
    /// `None` only inside `enter`.
    Option<Attachment>,
);

impl Parked {
    pub(super) fn new(heap: Heap) -> Self {
        let local = heap.0.register();
        local.heap.get_or_init(|| Arc::<Runtime>::downgrade(&heap.0));
        Self(Some(Attachment { local, heap }))
    }

    /// Makes this thread active for the length of `work`: the way in from async code.
    ///
    /// # Errors
    /// If the thread is active already, in any heap.
    ///
    /// # Panics
    /// As [`Heap::attach`].
    pub fn enter<R>(&mut self, work: impl FnOnce(&mut Mutator) -> R) -> Result<R, AlreadyActive> {
        struct Repark<'a> {
            home: &'a mut Parked,
            mutator: Option<Mutator>,
        }
        impl Drop for Repark<'_> {
            fn drop(&mut self) {
                if let Some(mutator) = self.mutator.take() {
                    *self.home = mutator.park();
                }
            }
        }
        let mutator = self.activate()?;
        let mut repark = Repark { home: self, mutator: None };
        Ok(work(repark.mutator.insert(mutator)))
    }

    /// Makes this thread active.
    ///
    /// # Errors
    /// Hands `self` back if the thread is active already, in any heap.
    ///
    /// # Panics
    /// As [`Heap::attach`].
    pub fn unpark(mut self) -> Result<Mutator, Parked> {
        self.activate().map_err(|_| self)
    }

    fn activate(&mut self) -> Result<Mutator, AlreadyActive> {
        let attachment = self.0.as_ref().expect("it is not entered");
        let admission = attachment.heap.0.world.owner.admit();
        attachment.heap.0.drop_mail();
        // SAFETY: the attachment owns the state, keeps the heap alive, and goes into the same `Mutator`.
        let mut active = unsafe { Active::enter(&attachment.local) }?;
        active.arrive(|active| attachment.heap.0.on_enter(active));
        Ok(Mutator { active, admission, attachment: self.0.take().expect("it was there a moment ago") })
    }
}

impl fmt::Debug for Parked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parked").finish_non_exhaustive()
    }
}
