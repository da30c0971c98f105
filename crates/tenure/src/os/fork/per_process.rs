//! State that a child must not inherit.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::{HAS_THREADS, fork_generation};

/// A value that starts from its default in each process: a thread's handle, its queue, and the lock that it sleeps on.
///
/// A child never touches its parent's value, not even to drop it, so that may be in any state at a fork.
pub struct PerProcess<T> {
    current: AtomicPtr<Stamped<T>>,
    owned: PhantomData<std::sync::Arc<T>>,
}

struct Stamped<T> {
    generation: u64,
    value: T,
}

#[inline]
fn is_current(generation: u64) -> bool {
    !HAS_THREADS || generation == fork_generation()
}

impl<T: Default> PerProcess<T> {
    fn fresh() -> *mut Stamped<T> {
        Box::into_raw(Box::new(Stamped { generation: fork_generation(), value: T::default() }))
    }

    #[cold]
    fn replace(&self, inherited: *mut Stamped<T>) -> *mut Stamped<T> {
        let fresh = Self::fresh();
        // Publishes the value to the load in `deref`, or acquires that of the thread which came first.
        match self.current.compare_exchange(inherited, fresh, AcqRel, Acquire) {
            Ok(_) => fresh,
            Err(first) => {
                // SAFETY: no other thread has seen it.
                drop(unsafe { Box::from_raw(fresh) });
                first
            }
        }
    }
}

impl<T: Default> Default for PerProcess<T> {
    fn default() -> Self {
        Self { current: AtomicPtr::new(Self::fresh()), owned: PhantomData }
    }
}

impl<T: Default> Deref for PerProcess<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // Acquire pairs with the exchange in `replace`.
        let current = self.current.load(Acquire);
        // SAFETY: a value that has been published is freed only with `self`.
        unsafe { &(*if is_current((*current).generation) { current } else { self.replace(current) }).value }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.current.get_mut();
        // SAFETY: it is from `fresh`, and every borrow of it has ended.
        unsafe {
            if is_current((*current).generation) {
                drop(Box::from_raw(current));
            }
        }
    }
}
