//! Data that must stay on one thread, inside objects that any thread may reach.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::rc::{self, Rc};
use std::sync::Arc;
use std::thread::{self, ThreadId};

use super::Mutator;
use crate::mutator::Mailbox;
use crate::object::{Shape, Trace, Tracer};

/// What a [`ThreadBound`] can hold: data that is not `Send`, and yet has nothing of a heap in it.
///
/// That is an `Rc` of anything `Send` (such as `Rc<RefCell<T>>`), a raw pointer, and the usual containers of those.
///
/// # Safety
/// No value of the type owns or borrows a [`Gc`](crate::Gc), a slot or a [`Mutator`]. A [`Root`](crate::Root) is fine.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not known to be free of heap references",
    note = "data that is `Send + Sync` goes in `Untraced`; for a type of your own, see the contract of `ThreadData`"
)]
pub unsafe trait ThreadData: 'static {}

macro_rules! thread_data {
    ($([$($parameters:tt)*] $type:ty;)+) => { $(
        // SAFETY: each part is `Send`, which no reference, slot or mutator is, or makes the same promise, or is a raw
        // pointer, which owns nothing.
        unsafe impl<$($parameters)*> ThreadData for $type {}
    )+ };
}

thread_data! {
    [T: ?Sized + Send + 'static] Rc<T>;
    [T: ?Sized + Send + 'static] rc::Weak<T>;
    [T: ?Sized + 'static] *const T;
    [T: ?Sized + 'static] *mut T;
    [T: ?Sized + 'static] NonNull<T>;
    [T: ?Sized + ThreadData] Box<T>;
    [T: ThreadData] Cell<T>;
    [T: ThreadData] RefCell<T>;
    [T: ThreadData] Option<T>;
    [T: ThreadData] Vec<T>;
    [T: ThreadData] VecDeque<T>;
    [K: Send + 'static, T: ThreadData, S: Send + 'static] HashMap<K, T, S>;
    [A: ThreadData, B: ThreadData] (A, B);
}

/// Lets an object hold an `Rc` or the like. Only the thread that made it can use the value, and only that one drops it.
///
/// If another thread finds it dead, the value waits until its owner next takes part in a collection, or enters or
/// leaves the heap. If the owner never does, the value leaks.
///
/// ```
/// use std::{cell::RefCell, rc::Rc};
/// use tenure::{Heap, ThreadBound};
///
/// let m = &mut Heap::builder().build()?.attach()?;
/// let console = Rc::new(RefCell::new(String::new()));
/// m.alloc(ThreadBound::new(m, Rc::clone(&console))).borrow_mut().push_str("hello");
/// m.collect();
/// assert_eq!((Rc::strong_count(&console), console.take()), (1, "hello".to_owned()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// It cannot hide a reference from the collector, whatever its lifetime, nor keep a mutator:
///
/// ```compile_fail,E0277
/// # use tenure::{Gc, Mutator, ThreadBound};
/// fn hide(m: &Mutator, object: Gc<'static, u8>) {
///     ThreadBound::new(m, std::rc::Rc::new(object));
/// }
/// ```
///
/// ```compile_fail,E0277
/// # use tenure::{Mutator, ThreadBound};
/// fn keep(m: &Mutator) {
///     ThreadBound::new(m, std::cell::RefCell::new(None::<Mutator>));
/// }
/// ```
pub struct ThreadBound<T: ThreadData> {
    /// Boxed, so that it stays in place when another thread moves the object.
    value: ManuallyDrop<Box<T>>,
    owner: ThreadId,
    mailbox: Arc<Mailbox>,
    invariant: PhantomData<fn(T) -> T>,
}

// SAFETY: only the owner reaches the value, and only the owner drops it.
unsafe impl<T: ThreadData> Send for ThreadBound<T> {}
// SAFETY: as above.
unsafe impl<T: ThreadData> Sync for ThreadBound<T> {}

impl<T: ThreadData> ThreadBound<T> {
    /// Binds `value` to this thread.
    pub fn new(m: &Mutator, value: T) -> Self {
        Self {
            value: ManuallyDrop::new(Box::new(value)),
            owner: thread::current().id(),
            mailbox: Arc::clone(&m.runtime().world.mailbox),
            invariant: PhantomData,
        }
    }

    /// The value; `None` on any thread but its owner.
    pub fn try_get(this: &Self) -> Option<&T> {
        (thread::current().id() == this.owner).then(|| &**this.value)
    }
}

impl<T: ThreadData> Deref for ThreadBound<T> {
    type Target = T;

    /// # Panics
    /// On any thread but the owner.
    #[track_caller]
    fn deref(&self) -> &T {
        let Some(value) = Self::try_get(self) else {
            panic!("a `ThreadBound` that belongs to {:?} was used on {:?}", self.owner, thread::current().id());
        };
        value
    }
}

impl<T: ThreadData> Drop for ThreadBound<T> {
    fn drop(&mut self) {
        // Asking may panic while a thread exits, which must leak the value and not drop it here.
        let is_foreign = thread::current().id() != self.owner;
        // SAFETY: the field is not used again.
        let value = unsafe { ManuallyDrop::take(&mut self.value) };
        if is_foreign {
            // SAFETY: that is the thread that it came from.
            unsafe { self.mailbox.post(self.owner, value) };
        }
    }
}

impl<T: ThreadData> fmt::Debug for ThreadBound<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadBound").field("owner", &self.owner).finish_non_exhaustive()
    }
}

// SAFETY: it is `Send + Sync + 'static`, and by `ThreadData` holds no reference.
unsafe impl<T: ThreadData> Trace<'_> for ThreadBound<T> {
    type At<'a> = Self;
    const SHAPE: Shape = Shape::LEAF;

    unsafe fn trace(_: *const Self, _: &mut Tracer<'_>) {}
}
