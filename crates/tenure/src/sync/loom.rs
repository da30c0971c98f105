//! Loom's primitives in the shapes that the engine uses, and the running of a model.

use std::sync::LockResult;
use std::time::Duration;

use loom::sync::MutexGuard;
pub(crate) use loom::sync::{Mutex, atomic};
use loom::thread::JoinHandle;
pub(crate) use loom::thread::yield_now;

pub(crate) use self::lock as lock_unshielded;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

pub(crate) struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub fn new() -> Self {
        Self(loom::sync::Condvar::new())
    }

    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    pub fn wait_while<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> LockResult<MutexGuard<'a, T>> {
        while condition(&mut guard) {
            guard = self.0.wait(guard)?;
        }
        Ok(guard)
    }

    /// A timeout of zero has always passed and no other ever does, so a lost wake-up is a deadlock.
    pub fn wait_timeout_while<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> LockResult<(MutexGuard<'a, T>, ())> {
        Ok((self.wait_while(guard, |value| !timeout.is_zero() && condition(value)).unwrap(), ()))
    }
}

/// Atomics in the heap and its side tables. Loom's cannot lie in mapped memory, so a model names the ones that it
/// [`watch`](mapped::watch)es, and each of those gets a twin that decides what is read. Writes also reach the memory.
pub(crate) mod mapped {
    use std::cell::RefCell;
    use std::collections::BTreeMap;
    use std::rc::Rc;
    use std::sync::atomic::Ordering::{self, Relaxed};

    use crate::address::Address;

    type Twin = loom::sync::atomic::AtomicU64;

    thread_local! {
        /// All of a model's threads run on one thread of the system.
        pub(super) static TWINS: RefCell<BTreeMap<Address, Rc<Twin>>> = RefCell::default();
    }

    /// Puts the `T` at `address` under loom's control, before any other thread has started.
    ///
    /// # Safety
    /// A `T` lies there.
    pub unsafe fn watch<T: Copy + Into<u64>>(address: Address) {
        // SAFETY: by the caller.
        let twin = Rc::new(Twin::new(unsafe { address.pointer::<T>().read() }.into()));
        TWINS.with_borrow_mut(|twins| twins.insert(address, twin));
    }

    macro_rules! mapped_atomic {
        ($name:ident, $integer:ty) => {
            #[repr(transparent)]
            pub struct $name(std::sync::atomic::$name);

            // SAFETY: it is an atomic integer.
            unsafe impl crate::memory::Zeroed for $name {}

            impl $name {
                /// # Safety
                /// As for the standard library's.
                pub unsafe fn from_ptr<'a>(pointer: *mut $integer) -> &'a Self {
                    // SAFETY: by the caller.
                    unsafe { &*pointer.cast() }
                }

                fn twin(&self) -> Option<Rc<Twin>> {
                    TWINS.with_borrow(|twins| twins.get(&Address::of(self)).cloned())
                }

                pub fn load(&self, order: Ordering) -> $integer {
                    self.twin().map_or_else(|| self.0.load(order), |twin| twin.load(order) as $integer)
                }

                pub fn store(&self, value: $integer, order: Ordering) {
                    self.twin().inspect(|twin| twin.store(value.into(), order));
                    self.0.store(value, order);
                }
            }
        };
    }

    mapped_atomic!(AtomicU8, u8);
    mapped_atomic!(AtomicU64, u64);

    impl AtomicU64 {
        pub fn compare_exchange(&self, old: u64, new: u64, success: Ordering, failure: Ordering) -> Result<u64, u64> {
            match self.twin() {
                Some(twin) => twin.compare_exchange(old, new, success, failure).inspect(|_| self.0.store(new, Relaxed)),
                None => self.0.compare_exchange(old, new, success, failure),
            }
        }

        pub fn compare_exchange_weak(&self, old: u64, new: u64, set: Ordering, fetch: Ordering) -> Result<u64, u64> {
            self.compare_exchange(old, new, set, fetch)
        }

        pub fn fetch_or(&self, bits: u64, order: Ordering) -> u64 {
            self.twin().inspect(|twin| _ = twin.fetch_or(bits, order));
            self.0.fetch_or(bits, order)
        }

        pub fn fetch_and(&self, bits: u64, order: Ordering) -> u64 {
            self.twin().inspect(|twin| _ = twin.fetch_and(bits, order));
            self.0.fetch_and(bits, order)
        }
    }
}

/// Runs `body` under every schedule with up to two preemptions, or as many as `LOOM_MAX_PREEMPTIONS` says.
pub(crate) fn model(body: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.check(move || {
        spawn(body).join().unwrap();
        mapped::TWINS.take();
    });
}

/// Starts a thread of a model, with a stack that unoptimised engine code fits in.
pub(crate) fn spawn<R: Send + 'static>(body: impl FnOnce() -> R + Send + 'static) -> JoinHandle<R> {
    loom::thread::Builder::new().stack_size(64 << 10).spawn(body).unwrap()
}
