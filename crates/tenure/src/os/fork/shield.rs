//! The sections that a fork must not cut through.
//!
//! A thread counts itself in and then looks whether the gate is closed; a fork closes the gate and then looks at the
//! counts. Both are sequentially consistent, so one sees the other. A thread inside may be waiting for one at the gate,
//! as a pause does for its helpers, so a fork that is kept waiting opens the gate for a moment and tries again.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::{HAS_THREADS, STEP, lock};

/// The longest that the gate stays closed on threads that are still inside. Longer stalls those outside; shorter takes
/// more tries.
const LONGEST_TRY: Duration = Duration::from_millis(32);

#[repr(align(128))]
struct Count(AtomicUsize);

/// The threads inside. Threads are dealt out over the counts, so that few share a cache line.
static INSIDE: [Count; 64] = [const { Count(AtomicUsize::new(0)) }; 64];
static DEALT: AtomicUsize = AtomicUsize::new(0);
static IS_CLOSED: AtomicBool = AtomicBool::new(false);
/// Held while the gate is closed, for threads to sleep on.
static GATE: Mutex<()> = Mutex::new(());

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static OWN_COUNT: Cell<Option<&'static Count>> = const { Cell::new(None) };
}

fn own_count() -> &'static AtomicUsize {
    let count = OWN_COUNT.get().unwrap_or_else(|| &INSIDE[DEALT.fetch_add(1, Relaxed) % INSIDE.len()]);
    OWN_COUNT.set(Some(count));
    &count.0
}

/// While it lives, no other thread forks. So it must not be held while waiting for the host. Shields nest for free.
pub struct Shield(PhantomData<*const ()>);

impl Shield {
    #[inline]
    pub fn new() -> Self {
        if HAS_THREADS && DEPTH.replace(DEPTH.get() + 1) == 0 {
            pass_gate();
        }
        Self(PhantomData)
    }

    pub(super) fn is_raised() -> bool {
        DEPTH.get() > 0
    }
}

fn pass_gate() {
    let count = own_count();
    loop {
        count.fetch_add(1, SeqCst);
        if !IS_CLOSED.load(SeqCst) {
            return;
        }
        count.fetch_sub(1, Relaxed);
        drop(lock(&GATE));
    }
}

impl Drop for Shield {
    #[inline]
    fn drop(&mut self) {
        if !HAS_THREADS {
            return;
        }
        if DEPTH.get() == 1 {
            // Release pairs with the loads in `close_gate`.
            own_count().fetch_sub(1, Release);
        }
        DEPTH.set(DEPTH.get() - 1);
    }
}

/// No other thread has a shield, or can raise one, until this is dropped.
pub(super) struct ClosedGate {
    _sleepers: MutexGuard<'static, ()>,
    /// Lets this thread through.
    _shield: Shield,
}

/// Waits for the other threads to drop their shields, unless it `gives_up`. This thread has none.
pub(super) fn close_gate(mut gives_up: impl FnMut() -> bool) -> Option<ClosedGate> {
    let mut patience = 8 * STEP;
    while !gives_up() {
        let gate = ClosedGate { _shield: Shield::new(), _sleepers: lock(&GATE) };
        IS_CLOSED.store(true, SeqCst);
        let deadline = Instant::now() + patience;
        loop {
            if INSIDE.iter().map(|count| count.0.load(SeqCst)).sum::<usize>() == 1 {
                return Some(gate);
            }
            if Instant::now() > deadline {
                break;
            }
            sleep(STEP);
        }
        drop(gate);
        sleep(patience / 2);
        patience = LONGEST_TRY.min(2 * patience);
    }
    None
}

impl Drop for ClosedGate {
    fn drop(&mut self) {
        IS_CLOSED.store(false, SeqCst);
    }
}

/// For a child. Even behind a closed gate, a count may hold a thread that was about to turn back.
pub(super) fn forget_other_threads() {
    INSIDE.iter().for_each(|count| count.0.store(0, Relaxed));
    own_count().store(Shield::is_raised().into(), Relaxed);
    IS_CLOSED.store(false, Relaxed);
}
