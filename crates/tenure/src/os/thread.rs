//! The library's own threads. Every one of them is started here.

use std::ffi::CStr;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::system::thread::Handle;
use super::{HAS_THREADS, Instant, fork_generation, system};

/// A thread of the library's. Dropping this lets it run on. To a forked child, which lacks the thread, it has finished.
pub struct Thread {
    /// `None` once it has been joined.
    handle: Option<Handle>,
    generation: u64,
    is_finished: Arc<AtomicBool>,
}

/// Waits for at most `time` without going to sleep. It does not yield either: on a busy machine, that would give away a
/// whole time slice.
pub fn spin_until(time: Duration, is_over: impl Fn() -> bool) {
    let mut started = None;
    while HAS_THREADS && !is_over() && started.get_or_insert_with(Instant::now).elapsed() < time {
        std::hint::spin_loop();
    }
}

/// The threads that have been started, and have yet to allocate.
static STARTING: AtomicUsize = AtomicUsize::new(0);

/// Starts a thread that takes none of the process's signals. The system keeps 15 bytes of the name. A panic aborts.
///
/// It fails if the process is so near a limit that the thread, or the host after it, might be refused memory.
pub fn spawn(name: &'static CStr, body: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    if !HAS_THREADS {
        return Err(io::ErrorKind::Unsupported.into());
    }
    if !system::has_room_for_threads(STARTING.load(Relaxed) + 1) {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    let is_finished = Arc::new(AtomicBool::new(false));
    let finished = Arc::clone(&is_finished);
    let run = move || {
        drop(std::hint::black_box(Box::new(0)));
        STARTING.fetch_sub(1, Relaxed);
        body();
        finished.store(true, Relaxed);
    };
    STARTING.fetch_add(1, Relaxed);
    let handle = Handle::spawn(name, Box::new(run)).inspect_err(|_| _ = STARTING.fetch_sub(1, Relaxed))?;
    Ok(Thread { handle: Some(handle), generation: fork_generation(), is_finished })
}

/// For a forked child.
pub(super) fn forget_starting_threads() {
    STARTING.store(0, Relaxed);
}

impl Thread {
    fn is_inherited(&self) -> bool {
        self.generation != fork_generation()
    }

    /// Whether its body has returned.
    pub fn is_finished(&self) -> bool {
        self.is_inherited() || self.is_finished.load(Relaxed)
    }

    /// Waits for it to end. Called on the thread itself, it returns at once.
    pub fn join(mut self) {
        if !self.is_inherited() {
            self.handle.take().into_iter().for_each(Handle::join);
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // In a child, the handle may by now be that of another thread.
        if !self.is_inherited() {
            self.handle.take().into_iter().for_each(Handle::detach);
        }
    }
}
