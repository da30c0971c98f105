//! The one thread that looks after all the process's heaps while their own threads do not.
//!
//! It *visits* each heap that has an appointment, and the visit says when to come again. The thread starts with the
//! first appointment and leaves after the last. A forked child starts with none.
//!
//! A visit owns no share of its heap, so that the heap still ends when and where its last handle does. Instead the
//! handles share a [`Lease`], whose end cancels the appointment and waits for the visit. The exception is a last handle
//! that a visit's own listener or drop lets go of: the heap then ends after that visit.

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

/// How long an exiting process waits for a visit to end.
const EXIT_GRACE: Duration = Duration::from_secs(1);

static TIMER: LazyLock<PerProcess<Timer>> = LazyLock::new(PerProcess::default);
static STOPS_AT_EXIT: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The heap that this thread is visiting, and the share in it of a lease that has ended meanwhile.
    static VISITING: Cell<Option<Host>> = const { Cell::new(None) };
    static LAST_SHARE: Cell<Option<ManuallyDrop<Arc<Runtime>>>> = const { Cell::new(None) };
}

/// A heap to visit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Host(NonNull<Runtime>);

// SAFETY: it stands for a shared reference, and a `Runtime` is `Sync`.
unsafe impl Send for Host {}

impl Host {
    pub fn of(runtime: &Runtime) -> Self {
        Self(NonNull::from(runtime))
    }

    /// # Safety
    /// The end of the heap's lease waits for this call, unless it comes on this thread.
    pub unsafe fn visit<R>(self, work: impl FnOnce(&Runtime) -> R) -> (R, Option<Arc<Runtime>>) {
        VISITING.set(Some(self));
        // SAFETY: by the caller; a lease that ends on this thread leaves its share behind.
        let result = work(unsafe { self.0.as_ref() });
        VISITING.set(None);
        (result, LAST_SHARE.take().map(ManuallyDrop::into_inner))
    }

    /// Whether this thread is in a visit to the heap.
    pub fn is_being_visited_here(self) -> bool {
        VISITING.get() == Some(self)
    }
}

#[derive(Default)]
struct Timer {
    diary: Mutex<Diary>,
    has_changed: Condvar,
}

#[derive(Default)]
struct Diary {
    /// The same appointments, by time and by heap.
    by_time: BTreeSet<(Instant, Host)>,
    by_host: HashMap<Host, Instant>,
    /// The heap that is being visited, and the thread's id.
    visiting: Option<(Host, u64)>,
    /// The latest thread, which may have left.
    thread: Option<os::Thread>,
    /// The number of the thread on duty. Any other leaves.
    on_duty: Option<u64>,
    threads: u64,
    is_exiting: bool,
}

impl Diary {
    /// Makes an appointment, unless the heap has an earlier one.
    fn book(&mut self, host: Host, after: Duration) {
        let time = Instant::now() + after;
        let time = self.cancel(host).map_or(time, |booked| booked.min(time));
        self.by_time.insert((time, host));
        self.by_host.insert(host, time);
    }

    fn cancel(&mut self, host: Host) -> Option<Instant> {
        self.by_host.remove(&host).inspect(|&time| _ = self.by_time.remove(&(time, host)))
    }
}

/// Has the heap visited `after` some time. If no thread can be started, it waits for the next heap to try.
///
/// # Safety
/// The heap's lease has not ended.
pub(super) unsafe fn book(runtime: &Runtime, after: Duration) {
    // A child must not inherit the timer half made.
    let _shield = os::Shield::new();
    if !STOPS_AT_EXIT.swap(true, Relaxed) {
        LazyLock::force(&TIMER);
        os::at_exit(stop);
    }
    let (host, mut diary) = (Host::of(runtime), lock_unshielded(&TIMER.diary));
    diary.book(host, after);
    if diary.on_duty.is_none() && !diary.is_exiting {
        diary.threads += 1;
        let number = diary.threads;
        // A thread that is off duty needs the lock no more.
        diary.thread.take().into_iter().for_each(os::Thread::join);
        diary.thread = os::spawn(c"tenure-timer", move || TIMER.serve(number)).ok();
        diary.on_duty = diary.thread.is_some().then_some(number);
    } else if diary.by_time.first().is_some_and(|&(_, first)| first == host) {
        TIMER.has_changed.notify_all();
    }
}

/// Keeps pauses away from the frames and callbacks of a process that is being taken down.
extern "C" fn stop() {
    let (mut diary, me) = (lock_unshielded(&TIMER.diary), os::thread_id());
    (diary.is_exiting, diary.on_duty) = (true, None);
    let is_visiting = |diary: &mut Diary| diary.visiting.is_some_and(|(_, by)| by != me);
    TIMER.has_changed.notify_all();
    drop(TIMER.has_changed.wait_timeout_while(diary, EXIT_GRACE, is_visiting));
}

impl Timer {
    fn serve(&self, number: u64) {
        let mut diary = lock_unshielded(&self.diary);
        while diary.on_duty == Some(number) {
            let Some(&(time, host)) = diary.by_time.first() else {
                return diary.on_duty = None;
            };
            if let Some(wait) = time.checked_duration_since(Instant::now()) {
                diary = self.has_changed.wait_timeout(diary, wait).unwrap_or_else(PoisonError::into_inner).0;
                continue;
            }
            diary.cancel(host);
            diary.visiting = Some((host, os::thread_id()));
            drop(diary);
            // SAFETY: it had an appointment, so its lease had not ended, and the end now waits for `visiting`.
            let (again, last_share) = unsafe { host.visit(Runtime::receive_timer) };
            diary = lock_unshielded(&self.diary);
            diary.visiting = None;
            self.has_changed.notify_all();
            if last_share.is_some() {
                drop(diary);
                drop(last_share);
                diary = lock_unshielded(&self.diary);
            } else if let Some(after) = again {
                diary.book(host, after);
            }
        }
    }

    /// Makes sure that the heap is not visited again, and ends a thread that has no other heap.
    fn forget(&self, host: Host) {
        let me = os::thread_id();
        let is_visited = |diary: &mut Diary| diary.visiting.is_some_and(|(visited, by)| visited == host && by != me);
        let waited = self.has_changed.wait_while(lock_unshielded(&self.diary), is_visited);
        let mut diary = waited.unwrap_or_else(PoisonError::into_inner);
        diary.cancel(host);
        if diary.by_time.is_empty() && diary.visiting.is_none() {
            let thread = diary.thread.take();
            *diary = Diary { threads: diary.threads, is_exiting: diary.is_exiting, ..Diary::default() };
            drop(diary);
            self.has_changed.notify_all();
            thread.into_iter().for_each(os::Thread::join);
        }
    }
}

/// What lets the library's own threads use a heap. All the handles to the heap share it.
pub(crate) struct Lease(pub Arc<Runtime>);

impl Drop for Lease {
    fn drop(&mut self) {
        let host = Host::of(&self.0);
        if self.0.was_ever_watched() {
            TIMER.forget(host);
            self.0.join_dropper();
        }
        if host.is_being_visited_here() {
            LAST_SHARE.set(Some(ManuallyDrop::new(Arc::clone(&self.0))));
        }
    }
}
