//! The one thread that looks after all the process's heaps while their own threads do not.
//!
//! It runs a *tick* of each heap in its schedule, and the tick says when the next is due. The thread starts with the
//! first heap that is scheduled and leaves after the last. A forked child starts with none.
//!
//! A tick only borrows its heap, so that the heap still ends when and where its last handle does. Instead the
//! handles share a [`Lease`], whose end cancels the next tick and waits for a running one. The exception is a last
//! handle that a tick's own listener or drop lets go of: the heap then ends after that tick.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use super::Runtime;
use crate::os::{self, Instant, PerProcess};
use crate::sync::lock_unshielded;

/// How long an exiting process waits for a tick to end. Longer lets a stuck tick delay the exit; shorter exits under
/// one that is at work.
const EXIT_GRACE: Duration = Duration::from_secs(1);

static TIMER: LazyLock<PerProcess<Timer>> = LazyLock::new(PerProcess::default);
static STOPS_AT_EXIT: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The heap that this thread has borrowed, and the share in it of a lease that has ended meanwhile.
    static BORROWED: Cell<Option<HeapPointer>> = const { Cell::new(None) };
    static LAST_SHARE: Cell<Option<ManuallyDrop<Arc<Runtime>>>> = const { Cell::new(None) };
}

/// A heap that a thread of the library may borrow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct HeapPointer(NonNull<Runtime>);

// SAFETY: it stands for a shared reference, and a `Runtime` is `Sync`.
unsafe impl Send for HeapPointer {}

impl HeapPointer {
    pub fn of(runtime: &Runtime) -> Self {
        Self(NonNull::from(runtime))
    }

    /// # Safety
    /// The end of the heap's lease waits for this call, unless it comes on this thread.
    pub unsafe fn borrow<R>(self, work: impl FnOnce(&Runtime) -> R) -> (R, Option<Arc<Runtime>>) {
        BORROWED.set(Some(self));
        // SAFETY: by the caller; a lease that ends on this thread leaves its share behind.
        let result = work(unsafe { self.0.as_ref() });
        BORROWED.set(None);
        (result, LAST_SHARE.take().map(ManuallyDrop::into_inner))
    }

    /// Whether this thread has borrowed the heap.
    pub fn is_borrowed_here(self) -> bool {
        BORROWED.get() == Some(self)
    }
}

#[derive(Default)]
struct Timer {
    schedule: Mutex<Schedule>,
    has_changed: Condvar,
}

#[derive(Default)]
struct Schedule {
    /// The same ticks, by time and by heap.
    by_time: BTreeSet<(Instant, HeapPointer)>,
    by_heap: HashMap<HeapPointer, Instant>,
    /// The heap whose tick is running, and the thread's id.
    ticking: Option<(HeapPointer, u64)>,
    /// The latest thread, which may have left.
    thread: Option<os::Thread>,
    /// The number of the thread on duty. Any other leaves.
    on_duty: Option<u64>,
    threads: u64,
    is_exiting: bool,
}

impl Schedule {
    /// Schedules a tick, unless the heap has an earlier one.
    fn add(&mut self, heap: HeapPointer, after: Duration) {
        let time = Instant::now() + after;
        let time = self.cancel(heap).map_or(time, |earlier| earlier.min(time));
        self.by_time.insert((time, heap));
        self.by_heap.insert(heap, time);
    }

    fn cancel(&mut self, heap: HeapPointer) -> Option<Instant> {
        self.by_heap.remove(&heap).inspect(|&time| _ = self.by_time.remove(&(time, heap)))
    }
}

/// Schedules a tick of the heap `after` some time. If no thread can be started, it waits for the next heap to try.
///
/// # Safety
/// The heap's lease has not ended.
pub(super) unsafe fn schedule(runtime: &Runtime, after: Duration) {
    // A child must not inherit the timer half made.
    let _shield = os::Shield::new();
    if !STOPS_AT_EXIT.swap(true, Relaxed) {
        LazyLock::force(&TIMER);
        os::at_exit(stop);
    }
    let (heap, mut schedule) = (HeapPointer::of(runtime), lock_unshielded(&TIMER.schedule));
    schedule.add(heap, after);
    if schedule.on_duty.is_none() && !schedule.is_exiting {
        schedule.threads += 1;
        let number = schedule.threads;
        // A thread that is off duty needs the lock no more.
        schedule.thread.take().into_iter().for_each(os::Thread::join);
        schedule.thread = os::spawn(c"tenure-timer", move || TIMER.serve(number)).ok();
        schedule.on_duty = schedule.thread.is_some().then_some(number);
    } else if schedule.by_time.first().is_some_and(|&(_, first)| first == heap) {
        TIMER.has_changed.notify_all();
    }
}

/// Keeps pauses away from the frames and callbacks of a process that is being taken down.
extern "C" fn stop() {
    let (mut schedule, me) = (lock_unshielded(&TIMER.schedule), os::thread_id());
    (schedule.is_exiting, schedule.on_duty) = (true, None);
    let is_ticking = |schedule: &mut Schedule| schedule.ticking.is_some_and(|(_, by)| by != me);
    TIMER.has_changed.notify_all();
    drop(TIMER.has_changed.wait_timeout_while(schedule, EXIT_GRACE, is_ticking));
}

impl Timer {
    fn serve(&self, number: u64) {
        let mut schedule = lock_unshielded(&self.schedule);
        while schedule.on_duty == Some(number) {
            let Some(&(time, heap)) = schedule.by_time.first() else {
                return schedule.on_duty = None;
            };
            if let Some(wait) = time.checked_duration_since(Instant::now()) {
                schedule = self.has_changed.wait_timeout(schedule, wait).unwrap_or_else(PoisonError::into_inner).0;
                continue;
            }
            schedule.cancel(heap);
            schedule.ticking = Some((heap, os::thread_id()));
            drop(schedule);
            // SAFETY: it was scheduled, so its lease had not ended, and the end now waits for `ticking`.
            let (again, last_share) = unsafe { heap.borrow(Runtime::tick) };
            schedule = lock_unshielded(&self.schedule);
            schedule.ticking = None;
            self.has_changed.notify_all();
            if last_share.is_some() {
                drop(schedule);
                drop(last_share);
                schedule = lock_unshielded(&self.schedule);
            } else if let Some(after) = again {
                schedule.add(heap, after);
            }
        }
    }

    /// Makes sure that the heap gets no further tick, and ends a thread that has no other heap.
    fn forget(&self, heap: HeapPointer) {
        let me = os::thread_id();
        let is_ticking =
            |schedule: &mut Schedule| schedule.ticking.is_some_and(|(ticked, by)| ticked == heap && by != me);
        let waited = self.has_changed.wait_while(lock_unshielded(&self.schedule), is_ticking);
        let mut schedule = waited.unwrap_or_else(PoisonError::into_inner);
        schedule.cancel(heap);
        if schedule.by_time.is_empty() && schedule.ticking.is_none() {
            let thread = schedule.thread.take();
            *schedule = Schedule { threads: schedule.threads, is_exiting: schedule.is_exiting, ..Schedule::default() };
            drop(schedule);
            self.has_changed.notify_all();
            thread.into_iter().for_each(os::Thread::join);
        }
    }
}

/// What lets the library's own threads use a heap. All the handles to the heap share it.
pub(crate) struct Lease(pub Arc<Runtime>);

impl Drop for Lease {
    fn drop(&mut self) {
        let heap = HeapPointer::of(&self.0);
        if self.0.was_ever_scheduled() {
            TIMER.forget(heap);
            self.0.join_dropper();
        }
        if heap.is_borrowed_here() {
            LAST_SHARE.set(Some(ManuallyDrop::new(Arc::clone(&self.0))));
        }
    }
}
