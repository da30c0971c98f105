//! Values that died on one thread and must be dropped on another.
//!
//! Whoever finds one dead posts it under its owner's id, which is never reused. The owner collects its mail in the
//! safepoint's slow path, and on entering and leaving the heap. Mail that is never collected leaks.

use std::any::Any;
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::ThreadId;

use crate::os;
use crate::small::optional;
use crate::sync::{contain_panic, lock};

/// A value that only its owner may touch.
struct Letter(ManuallyDrop<Box<dyn Any>>);

// SAFETY: other threads only move the pointer, or forget it.
unsafe impl Send for Letter {}

#[derive(Default)]
pub(crate) struct Mailbox {
    /// Spares the lock where nothing is ever posted. Written under it; a stale reading only delays the mail.
    has_letters: AtomicBool,
    letters: Mutex<HashMap<ThreadId, Vec<Letter>>>,
}

/// This thread's letters. Dropping it drops them all, even if some panic.
pub(crate) struct Mail(Vec<Box<dyn Any>>);

impl Mailbox {
    /// # Safety
    /// The value may be dropped on `owner`.
    pub unsafe fn post(&self, owner: ThreadId, value: Box<dyn Any>) {
        optional::MAIL.enable();
        let mut letters = lock(&self.letters);
        letters.entry(owner).or_default().push(Letter(ManuallyDrop::new(value)));
        self.has_letters.store(true, Relaxed);
    }

    /// What has been posted to this thread.
    #[inline]
    pub fn take(&self) -> Option<Mail> {
        if self.has_letters.load(Relaxed) { self.take_locked() } else { None }
    }

    #[cold]
    fn take_locked(&self) -> Option<Mail> {
        optional::MAIL.assert_enabled();
        let mut letters = lock(&self.letters);
        let ours = letters.remove(&os::current_thread_id()?)?;
        self.has_letters.store(!letters.is_empty(), Relaxed);
        Some(Mail(ours.into_iter().map(|letter| ManuallyDrop::into_inner(letter.0)).collect()))
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        drop(self.take());
    }
}

impl Drop for Mail {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|value| contain_panic(|| drop(value)));
    }
}
