//! The library's own threads. Every one of them is started here.

use std::ffi::CStr;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::fork_generation;
use super::system::thread::Handle;

/// A thread of the library's. Dropping this lets it run on. To a forked child, which lacks the thread, it has finished.
pub struct Thread {
    /// `None` once it has been joined.
    handle: Option<Handle>,
    generation: u64,
    is_finished: Arc<AtomicBool>,
}

/// Starts a thread that takes none of the process's signals. The system keeps 15 bytes of the name. A panic aborts.
pub fn spawn(name: &'static CStr, body: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let is_finished = Arc::new(AtomicBool::new(false));
    let finished = Arc::clone(&is_finished);
    let run = move || {
        body();
        finished.store(true, Relaxed);
    };
    Ok(Thread { handle: Some(Handle::spawn(name, Box::new(run))?), generation: fork_generation(), is_finished })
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
