//! Threads. Windows sends them no signals.

use std::ffi::CStr;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};

pub struct Handle(JoinHandle<()>);

impl Handle {
    pub fn spawn(name: &'static CStr, body: Box<dyn FnOnce() + Send>) -> io::Result<Self> {
        let run = || catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| std::process::abort());
        thread::Builder::new().name(name.to_string_lossy().into_owned()).spawn(run).map(Self)
    }

    pub fn join(self) {
        if self.0.thread().id() != thread::current().id() {
            let _ = self.0.join();
        }
    }

    pub fn detach(self) {}
}

/// Windows cancels no threads.
pub fn without_cancellation<R>(work: impl FnOnce() -> R) -> R {
    work()
}
