//! Who the calling thread is. These work until its very end, in the destructors of its keys too.

use std::cell::Cell;
use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::{self, Thread, ThreadId};

use super::system;

/// The key of the thread that the process began with.
const FIRST_THREAD: u64 = 1;

thread_local! {
    /// It is destroyed before the standard library's own handle, after which asking for that would panic. That leaves
    /// only a thread which comes here for the first time even later.
    static HANDLE: Option<Thread> = catch_unwind(thread::current).ok();
}

super::lasting::local! {
    static ID: Cell<Option<ThreadId>> = const { Cell::new(None) };
    static KEY: Cell<u64> = const { Cell::new(0) };
    static STACK: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// A number above zero that no other thread has had. It stays the same across a fork.
#[inline]
pub fn thread_key() -> u64 {
    #[cold]
    fn assign() -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(FIRST_THREAD + 1);
        KEY.set(if system::is_first_thread() { FIRST_THREAD } else { NEXT.fetch_add(1, Relaxed) });
        KEY.get()
    }
    match KEY.get() {
        0 => assign(),
        key => key,
    }
}

/// Whether that thread's stack stays as it is in a child that lacks the thread. The C library reuses the others.
pub fn stack_outlasts_fork(thread_key: u64) -> bool {
    thread_key == FIRST_THREAD
}

/// This thread's handle, unless it is exiting.
pub fn current_thread() -> Option<Thread> {
    let thread = HANDLE.try_with(Clone::clone).ok().flatten()?;
    ID.set(Some(thread.id()));
    Some(thread)
}

/// This thread's id, unless it was exiting already when it first asked.
pub fn current_thread_id() -> Option<ThreadId> {
    ID.get().or_else(|| Some(current_thread()?.id()))
}

/// The stack that this thread was given, if the system says.
pub fn own_stack() -> Option<Range<usize>> {
    let (start, end) = STACK.get().unwrap_or_else(|| system::own_stack().map_or((0, 0), |it| (it.start, it.end)));
    STACK.set(Some((start, end)));
    (start < end).then_some(start..end)
}

/// Whether `address` is on that stack. If the system does not say, everything counts as on it.
pub fn is_on_own_stack(address: usize) -> bool {
    own_stack().map_or(address != 0, |stack| stack.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg_attr(target_arch = "wasm32", ignore = "it needs threads")]
    fn a_thread_knows_its_own_stack_from_the_heap_and_from_another_threads() {
        let (local, boxed) = (0u8, Box::new(0u8));
        let [local, boxed] = [&local, &*boxed].map(|byte| std::ptr::from_ref(byte).addr());
        assert!(is_on_own_stack(local) && !is_on_own_stack(boxed) && !is_on_own_stack(0));
        let (is_on_other_stack, other_key) =
            thread::spawn(move || (is_on_own_stack(local), thread_key())).join().unwrap();
        assert!(!is_on_other_stack && other_key != thread_key());
    }
}
