//! Threads. Windows sends them no signals.
//!
//! The destructors of thread-locals run under the loader's lock, and while that is held no thread can start or end. One
//! of them may drop a heap, which joins its threads. So a join settles for the end of the thread's body, and runs the
//! body itself if the thread never gets to it. The library is pinned, so its code outlasts the rest of the thread.

use std::ffi::CStr;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{HANDLE, LocalFree, WAIT_TIMEOUT};
use windows_sys::Win32::System::Threading::{GetCurrentThread, GetThreadId, WaitForSingleObject};
use windows_sys::core::{HRESULT, PWSTR};

/// Scan and root callbacks, which are the host's, run on these stacks too. More takes address space. It is the default
/// of Rust's own threads.
const STACK_SIZE: usize = 2 << 20;
/// How often a join looks whether it waits only for the loader.
const POLL_MILLISECONDS: u32 = 10;
/// How long a join waits for the thread to start.
const PATIENCE: Duration = Duration::from_secs(1);

struct Task {
    body: Mutex<Option<Box<dyn FnOnce() + Send>>>,
    is_done: AtomicBool,
}

impl Task {
    /// Does nothing if another thread has taken the body.
    fn run(&self) {
        let Some(body) = self.body.lock().unwrap_or_else(PoisonError::into_inner).take() else { return };
        catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| std::process::abort());
        // Pairs with the load in `join`.
        self.is_done.store(true, Release);
    }
}

/// A thread that has been neither joined nor detached.
pub struct Handle {
    thread: JoinHandle<()>,
    task: Arc<Task>,
}

impl Handle {
    pub fn spawn(name: &'static CStr, body: Box<dyn FnOnce() + Send>) -> io::Result<Self> {
        let task = Arc::new(Task { body: Mutex::new(Some(body)), is_done: AtomicBool::new(false) });
        let builder = thread::Builder::new().name(name.to_string_lossy().into_owned()).stack_size(STACK_SIZE);
        let shared = Arc::clone(&task);
        Ok(Self { thread: builder.spawn(move || shared.run())?, task })
    }

    pub fn join(self) {
        let (handle, started) = (self.thread.as_raw_handle(), Instant::now());
        // SAFETY: `self` keeps the handle open.
        if u64::from(unsafe { GetThreadId(handle) }) == super::thread_id() {
            return;
        }
        // SAFETY: as above.
        while unsafe { WaitForSingleObject(handle, POLL_MILLISECONDS) } == WAIT_TIMEOUT {
            if started.elapsed() > PATIENCE {
                self.task.run();
            }
            // Pairs with the store in `run`.
            if self.task.is_done.load(Acquire) {
                break;
            }
        }
    }

    pub fn detach(self) {}
}

/// Windows cancels no threads.
pub fn without_cancellation<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// What `SetThreadDescription` has called this thread. It may be empty.
pub fn thread_name() -> String {
    type Describe = unsafe extern "system" fn(thread: HANDLE, description: *mut PWSTR) -> HRESULT;
    // SAFETY: that is the function's type.
    let describe = unsafe { super::loader::GET_THREAD_DESCRIPTION.get::<Describe>() };
    let mut text = null_mut();
    // SAFETY: on success the call leaves a string that ends in a NUL, for its caller to free.
    unsafe {
        if describe.is_none_or(|describe| describe(GetCurrentThread(), &mut text) < 0) {
            return String::new();
        }
        let length = (0..).take_while(|&index| *text.add(index) != 0).count();
        let name = String::from_utf16_lossy(std::slice::from_raw_parts(text, length));
        LocalFree(text.cast());
        name
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};

    use super::*;

    #[test]
    fn a_thread_knows_its_name_while_another_holds_the_loaders_lock() {
        struct OnExit(Box<dyn Fn()>);
        impl Drop for OnExit {
            fn drop(&mut self) {
                self.0();
            }
        }
        thread_local!(static ON_EXIT: std::cell::Cell<Option<OnExit>> = const { std::cell::Cell::new(None) });
        crate::os::stay_loaded();
        let ((ask, asked), (answer, answers), (report, reports)) = (channel(), channel(), channel());
        let serve = move || asked.iter().for_each(|()| _ = answer.send(thread_name()));
        crate::os::spawn(c"tenure-test", serve).unwrap();
        let exits = move || {
            let get_name = move || {
                ask.send(()).unwrap();
                report.send(answers.recv_timeout(Duration::from_secs(60))).unwrap();
            };
            // The first answer shows that the other thread has started.
            get_name();
            ON_EXIT.set(Some(OnExit(Box::new(get_name))));
        };
        thread::spawn(exits).join().unwrap();
        assert_eq!(Vec::from_iter(reports.try_iter().flatten()), ["tenure-test"; 2]);
    }

    #[test]
    fn a_destructor_under_the_loaders_lock_joins_a_thread_that_cannot_start() {
        struct Joins(Sender<()>);
        impl Drop for Joins {
            fn drop(&mut self) {
                let sender = self.0.clone();
                crate::os::spawn(c"test", move || sender.send(()).unwrap()).unwrap().join();
            }
        }
        thread_local!(static JOINS: std::cell::Cell<Option<Joins>> = const { std::cell::Cell::new(None) });
        let (sender, receiver) = channel();
        thread::spawn(|| JOINS.set(Some(Joins(sender)))).join().unwrap();
        assert_eq!(receiver.try_recv(), Ok(()));
    }
}
