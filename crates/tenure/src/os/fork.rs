//! Surviving `fork`, which copies every heap but only the calling thread.
//!
//! The child needs three things: no lock held by a thread that it lacks, no change left half made, and no wait for such
//! a thread. So before the system call the forking thread goes through these steps.
//!
//! 1. It announces the fork. Background work lets go, and each [`Participant`] brings its threads to rest. A thread that
//!    does not answer within [`GRACE`] is left running, for it may be waiting for the one that forks.
//! 2. It waits until no other thread holds a [`Shield`], and keeps new ones from being raised. Every lock of the library
//!    comes with one, and so does a pause.
//!
//! Afterwards the parent lets everyone go on. The child tells its participants, and starts no thread: it may be about to
//! call `exec`, or `unshare`. What belongs to a thread is kept in a [`PerProcess`], which the child starts afresh.

mod per_process;
mod shield;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError, Weak};
use std::thread::sleep;
use std::time::{Duration, Instant};

pub use per_process::PerProcess;
pub use shield::Shield;

use super::HAS_THREADS;

/// How long a fork waits for a running thread to come to rest. Longer stalls the fork on a thread that never will;
/// shorter leaves more threads running.
const GRACE: Duration = Duration::from_millis(100);
/// How long it waits for a pause that is inside one call to the host, which may want a lock that the forking thread
/// has. The trade is the same.
const CALLOUT_GRACE: Duration = Duration::from_secs(1);
/// How long it sleeps between two looks. It trades wake-ups against a prompt fork.
const STEP: Duration = Duration::from_micros(50);

/// Held by the forking thread from before step 1 until after the system call.
static FORKING: Mutex<()> = Mutex::new(());
static IS_PENDING: AtomicBool = AtomicBool::new(false);
/// The threads that are waiting out a fork. The next lets them go on first.
static WAITING: AtomicUsize = AtomicUsize::new(0);
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// The calls to the host from inside pauses: those begun, and those ended.
static CALLOUTS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
static PARTICIPANTS: Mutex<BTreeMap<u64, Weak<dyn Participant>>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// This thread's fork, between its handlers. It has no destructor, so an exiting thread can fork too.
    static FORK: Cell<Option<ManuallyDrop<Fork>>> = const { Cell::new(None) };
}

/// How near a participant's threads are to rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Motion {
    AtRest,
    /// Some thread has yet to answer.
    Running,
    /// Work is under way that ends by itself, and must.
    Pausing,
}

/// The owner of threads that run the host's code. Every method is called on the forking thread.
pub trait Participant: Send + Sync {
    /// Keeps other forks from waiting for this thread, which is about to wait for them.
    fn excuse_this_thread(&self);
    /// Asks the other threads to call [`wait_for_fork`].
    fn settle(&self) -> Motion;
    /// Keeps later forks from waiting for the threads that have not answered, until they do.
    fn excuse_the_rest(&self);
    /// Forgets the other threads. Unless `is_whole`, their locks and changes are as they left them, and so is any pause.
    fn continue_in_child(&self, is_whole: bool);
}

/// A participant's place in the process's forks, given up on drop.
pub struct Participation(u64);

impl Participation {
    /// `None` where there are no threads to bring to rest.
    pub fn new(participant: &Arc<impl Participant + 'static>) -> Option<Self> {
        HAS_THREADS.then(|| Self::add(Arc::downgrade(participant) as _))
    }

    fn add(participant: Weak<dyn Participant>) -> Self {
        super::system::watch_forks();
        let _shield = Shield::new();
        let mut participants = lock(&PARTICIPANTS);
        let key = participants.last_key_value().map_or(0, |(last, _)| last + 1);
        participants.insert(key, participant);
        Self(key)
    }
}

impl Drop for Participation {
    fn drop(&mut self) {
        if HAS_THREADS {
            let _shield = Shield::new();
            lock(&PARTICIPANTS).remove(&self.0);
        }
    }
}

/// A number that is higher in a child than in its parent, and otherwise never changes.
#[inline]
pub fn fork_generation() -> u64 {
    if HAS_THREADS { GENERATION.load(Relaxed) } else { 0 }
}

/// Whether some thread is about to fork, and wants the others to [`wait_for_fork`].
#[inline]
pub fn fork_is_pending() -> bool {
    // A thread that makes itself active and then asks, and a fork that announces itself and then looks, cannot both miss.
    HAS_THREADS && IS_PENDING.load(SeqCst)
}

/// Waits out a pending fork, and runs `resume` before the next can begin. The caller holds no lock of the library's.
#[cold]
pub fn wait_for_fork<R>(resume: impl FnOnce() -> R) -> R {
    if Shield::is_raised() {
        return resume(); // The fork is this thread's own, or is waiting for it.
    }
    WAITING.fetch_add(1, Relaxed);
    drop(lock(&FORKING));
    let result = resume();
    WAITING.fetch_sub(1, Relaxed);
    result
}

/// Runs the host's code, which does not unwind, from inside a pause.
pub fn call_out(call: impl FnOnce()) {
    let [begun, ended] = &CALLOUTS;
    begun.fetch_add(1, Relaxed);
    call();
    ended.fetch_add(1, Relaxed);
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn participants() -> Vec<Arc<dyn Participant>> {
    let _shield = Shield::new();
    lock(&PARTICIPANTS).values().filter_map(Weak::upgrade).collect()
}

/// Notices a call to the host that does not return.
struct CalloutWatch {
    ended: u64,
    since: Instant,
}

impl CalloutWatch {
    fn is_stuck(&mut self) -> bool {
        let [begun, ended] = CALLOUTS.each_ref().map(|count| count.load(Relaxed));
        if begun <= ended || ended != self.ended {
            *self = Self { ended, since: Instant::now() };
        }
        self.since.elapsed() > CALLOUT_GRACE
    }
}

/// What the forking thread holds across the system call, in the order of letting go.
struct Fork {
    /// `None` if some shield could not be waited for.
    closed_gate: Option<shield::ClosedGate>,
    /// `None` for a fork from inside the library, which another fork may be waiting for.
    turn: Option<MutexGuard<'static, ()>>,
    participants: Vec<Arc<dyn Participant>>,
}

impl Fork {
    fn prepare() -> Self {
        if Shield::is_raised() {
            // A listener or a signal handler is forking. The locks that it holds may include the list's.
            let listed = PARTICIPANTS.try_lock().map(|all| all.values().filter_map(Weak::upgrade).collect());
            return Self { closed_gate: None, turn: None, participants: listed.unwrap_or_default() };
        }
        let known = participants();
        known.iter().for_each(|participant| participant.excuse_this_thread());
        let turn = Some(Self::take_turn());
        IS_PENDING.store(true, SeqCst);
        let mut callouts = CalloutWatch { ended: 0, since: Instant::now() };
        let mut deadline = Instant::now() + GRACE;
        loop {
            match known.iter().map(|participant| participant.settle()).max() {
                Some(Motion::Pausing) if !callouts.is_stuck() => deadline = Instant::now() + GRACE,
                Some(Motion::Running) if Instant::now() < deadline => {}
                Some(Motion::Pausing | Motion::Running) => {
                    break known.iter().for_each(|participant| participant.excuse_the_rest());
                }
                Some(Motion::AtRest) | None => break,
            }
            sleep(STEP);
        }
        let closed_gate = shield::close_gate(|| callouts.is_stuck());
        // Heaps may have been made meanwhile. The first list goes last, since it may hold a heap's last reference.
        let mut participants = participants();
        participants.extend(known.into_iter().filter(|participant| Arc::strong_count(participant) == 1));
        Self { closed_gate, turn, participants }
    }

    fn take_turn() -> MutexGuard<'static, ()> {
        loop {
            if WAITING.load(Relaxed) == 0 {
                match FORKING.try_lock() {
                    Ok(turn) => return turn,
                    Err(TryLockError::Poisoned(turn)) => return turn.into_inner(),
                    Err(TryLockError::WouldBlock) => {}
                }
            }
            sleep(STEP);
        }
    }

    fn take() -> Option<Self> {
        FORK.take().map(ManuallyDrop::into_inner)
    }
}

impl Drop for Fork {
    fn drop(&mut self) {
        if self.turn.is_some() {
            IS_PENDING.store(false, Relaxed);
        }
    }
}

/// The handlers for `pthread_atfork`.
#[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has a fork"))]
pub(super) mod handlers {
    use super::*;

    pub extern "C" fn prepare() {
        FORK.set(Some(ManuallyDrop::new(crate::os::without_cancellation(Fork::prepare))));
    }

    pub extern "C" fn in_parent() {
        drop(Fork::take());
    }

    pub extern "C" fn in_child() {
        let Some(fork) = Fork::take() else { return };
        GENERATION.fetch_add(1, Relaxed);
        IS_PENDING.store(false, Relaxed);
        WAITING.store(0, Relaxed);
        CALLOUTS[1].store(CALLOUTS[0].load(Relaxed), Relaxed);
        shield::forget_other_threads();
        crate::os::thread::forget_starting_threads();
        fork.participants.iter().for_each(|participant| participant.continue_in_child(fork.closed_gate.is_some()));
    }
}
