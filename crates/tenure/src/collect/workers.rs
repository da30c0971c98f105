//! The threads that help with a pause.
//!
//! The caller is worker 0 and starts alone. It *recruits* only once it has seen enough work to pay for waking others,
//! and when it is done it closes the job, so that it never waits for a helper that has not started. Threads are
//! created on first need and leave after a second of idleness: a small or idle heap has none, nor has a forked
//! child. Worker 0 starts only one, and each new thread starts the next two.

mod assists;

use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::faults::{Fault, Hooks};
use crate::os::{self, PerProcess};
use crate::small::IS_SMALL;
use crate::sync::on_demand::IDLE_LIFE;
use crate::sync::{Padded, abort_on_panic, lock_unshielded};

type Job<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Default)]
struct JobState {
    /// The open job. It is taken down, and its helpers waited for, before the borrow behind it ends.
    job: Option<Job<'static>>,
    /// The indices that it has handed out, worker 0's included.
    joined: usize,
    /// Those that assisting mutators have.
    assisting: Vec<usize>,
    /// Threads that are waiting for a job or running one.
    threads: usize,
    handles: Vec<os::Thread>,
    closing: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<JobState>,
    /// Helpers and assisting mutators inside the job, and whether there is one. Written under the lock.
    running: AtomicUsize,
    is_open: AtomicBool,
    /// Whether worker 0 is waiting for them to leave.
    is_closing_job: AtomicBool,
    posted: Condvar,
    finished: Condvar,
}

pub(crate) struct Workers {
    shared: PerProcess<Arc<Shared>>,
    count: usize,
    /// The same with assisting mutators, and whether one has asked since the last job.
    capacity: usize,
    expects_assists: AtomicBool,
    /// Set by worker 0, for a pause that is too short for helpers.
    is_alone: AtomicBool,
    name: &'static CStr,
    hooks: Hooks,
}

/// Worker 0's means of calling the others.
pub(crate) struct Recruiter<'a> {
    workers: &'a Workers,
    job: Option<Job<'a>>,
}

impl Workers {
    pub fn new(count: usize, name: &'static CStr, hooks: Hooks) -> Self {
        let (expects_assists, is_alone) = Default::default();
        Self { shared: PerProcess::default(), count, capacity: count, expects_assists, is_alone, name, hooks }
    }

    /// Runs `work`, in which no job calls a helper if `is_alone`.
    pub fn alone_if<R>(&self, is_alone: bool, work: impl FnOnce() -> R) -> R {
        self.is_alone.store(is_alone, Relaxed);
        let result = work();
        self.is_alone.store(false, Relaxed);
        result
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Runs `job` as worker 0, and as each helper that it recruits. Returns their results, worker 0's first.
    pub fn run<R: Send>(&self, job: impl Fn(usize, &mut Recruiter<'_>) -> R + Sync) -> Vec<R> {
        self.run_filtered(|index, recruiter| Some(job(index, recruiter)))
    }

    /// As `run`, where a worker may have no result.
    pub fn run_filtered<R: Send>(&self, job: impl Fn(usize, &mut Recruiter<'_>) -> Option<R> + Sync) -> Vec<R> {
        if !os::HAS_THREADS {
            return job(0, &mut Recruiter { workers: self, job: None }).map_or_else(Vec::new, |own| vec![own]);
        }
        abort_on_panic(|| {
            let results = Mutex::new(Vec::new());
            let help = |index| {
                let result = job(index, &mut Recruiter { workers: self, job: None });
                if let Some(result) = result.filter(|_| index < self.count) {
                    lock_unshielded(&results).push(result);
                }
            };
            let has_helpers = self.capacity > 1 && !self.is_alone.load(Relaxed);
            let mut recruiter = Recruiter { workers: self, job: has_helpers.then_some(&help) };
            let own = job(0, &mut recruiter);
            if has_helpers && recruiter.job.is_none() {
                self.close_job();
            }
            self.expects_assists.store(false, Relaxed);
            own.into_iter().chain(results.into_inner().unwrap_or_else(PoisonError::into_inner)).collect()
        })
    }

    /// Hands out `items` one at a time, to helpers too if `is_long`. Each worker folds its own into a fresh state.
    pub fn fold<T: Sync, S: Default + Send>(
        &self,
        items: &[T],
        is_long: bool,
        step: impl Fn(&mut S, &T) + Sync,
    ) -> Vec<S> {
        if IS_SMALL {
            let mut state = S::default();
            items.iter().for_each(|item| step(&mut state, item));
            return vec![state];
        }
        let batches = Batches::new(items, 1);
        self.run(|_, recruiter| {
            if is_long && items.len() > 1 {
                recruiter.recruit();
            }
            let mut state = S::default();
            while let Some([item]) = batches.claim() {
                step(&mut state, item);
            }
            state
        })
    }

    /// As `fold`, for items that are used up. With none, there are no states.
    pub fn consume<T: Send, S: Default + Send>(
        &self,
        items: Vec<T>,
        is_long: bool,
        step: impl Fn(&mut S, T) + Sync,
    ) -> Vec<S> {
        if items.is_empty() {
            return Vec::new();
        }
        // Each lock is taken once, by the worker that has claimed its item.
        let items: Vec<Mutex<Option<T>>> = items.into_iter().map(|item| Mutex::new(Some(item))).collect();
        self.fold(&items, is_long, |state, item| {
            lock_unshielded(item).take().into_iter().for_each(|item| step(state, item))
        })
    }

    fn close_job(&self) {
        let shared = &**self.shared;
        shared.post(None);
        shared.is_closing_job.store(true, Relaxed);
        let is_running = || shared.running.load(Relaxed) > 0;
        // The helpers ran out of work when we did, so they are a moment behind.
        for _ in (0..200).take_while(|_| is_running()) {
            std::thread::yield_now();
        }
        drop(shared.finished.wait_while(shared.state(), |_| is_running()));
        shared.is_closing_job.store(false, Relaxed);
    }
}

impl Recruiter<'_> {
    /// Whether there are helpers that have not been called, or mutators that wait to assist.
    pub fn can_recruit(&self) -> bool {
        os::HAS_THREADS && self.job.is_some() && (self.workers.count > 1 || self.workers.expects_assists.load(Relaxed))
    }

    /// Wakes the helpers. If a thread cannot be started, the others do its share.
    pub fn recruit(&mut self) {
        let Some(job) = self.job.take().filter(|_| os::HAS_THREADS) else { return };
        let Workers { shared, count, name, hooks, .. } = self.workers;
        // SAFETY: only the lifetime changes, and `run` calls `close_job` before it ends, or aborts.
        shared.post(Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) }));
        shared.posted.notify_all();
        Shared::start_one(shared, HelperSetup { count: *count, name, hooks: hooks.clone() });
    }
}

/// What a thread needs to start others.
#[derive(Clone)]
struct HelperSetup {
    count: usize,
    name: &'static CStr,
    hooks: Hooks,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, JobState> {
        lock_unshielded(&self.state)
    }

    fn post(&self, job: Option<Job<'static>>) {
        let state = &mut *self.state();
        (state.job, state.joined) = (job, 1);
        self.is_open.store(job.is_some(), Relaxed);
    }

    /// Runs the open job without the lock.
    fn help<'a>(&'a self, state: MutexGuard<'a, JobState>, job: Job<'_>, index: usize) -> MutexGuard<'a, JobState> {
        self.running.fetch_add(1, Relaxed);
        drop(state);
        abort_on_panic(|| job(index));
        let state = self.state();
        if self.running.fetch_sub(1, Relaxed) == 1 && state.job.is_none() {
            self.finished.notify_one();
        }
        state
    }

    /// Starts a helper, if one is missing.
    fn start_one(this: &Arc<Self>, setup: HelperSetup) {
        let mut state = this.state();
        if state.threads + 1 >= setup.count || state.closing {
            return;
        }
        state.threads += 1;
        state.handles.retain(|handle| !handle.is_finished());
        drop(state);
        let (shared, own) = (Arc::clone(this), setup.clone());
        let serve = move || {
            (0..2).for_each(|_| Self::start_one(&shared, own.clone()));
            shared.serve(own.count);
        };
        match setup.hooks.attempt(Fault::WorkerStart, || os::spawn(setup.name, serve)) {
            Ok(handle) => this.state().handles.push(handle),
            Err(_) => this.state().threads -= 1,
        }
    }

    fn serve(&self, count: usize) {
        let mut state = self.state();
        loop {
            let is_idle = |state: &mut JobState| !state.closing && (state.job.is_none() || state.joined == count);
            state = self.posted.wait_timeout_while(state, IDLE_LIFE, is_idle).unwrap_or_else(PoisonError::into_inner).0;
            let Some(job) = state.job.filter(|_| state.joined < count) else { break };
            let index = state.joined;
            state.joined += 1;
            state = self.help(state, job, index);
        }
        state.threads -= 1;
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        if !os::HAS_THREADS {
            return;
        }
        self.shared.state().closing = true;
        self.shared.posted.notify_all();
        // A thread lists those that it starts before it ends.
        std::iter::from_fn(|| self.shared.state().handles.pop()).for_each(os::Thread::join);
    }
}

/// A list that workers take from in batches, each item going to exactly one.
pub(crate) struct Batches<'a, T> {
    items: &'a [T],
    size: usize,
    next: Padded<AtomicUsize>,
}

impl<'a, T> Batches<'a, T> {
    pub fn new(items: &'a [T], size: usize) -> Self {
        Self { items, size, next: Padded::default() }
    }

    pub fn claim(&self) -> Option<&'a [T]> {
        let start = self.next.fetch_add(self.size, Relaxed);
        self.items.get(start..self.items.len().min(start + self.size)).filter(|batch| !batch.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_recruits_nobody_starts_no_thread() {
        let workers = Workers::new(4, c"test", Hooks::default());
        assert_eq!(workers.run(|index, _| index), [0]);
        assert_eq!(workers.shared.state().handles.len(), 0);
    }

    #[test]
    #[cfg_attr(target_arch = "wasm32", ignore = "it needs threads")]
    fn recruited_helpers_get_distinct_indices_job_after_job() {
        let workers = Workers::new(4, c"test", Hooks::default());
        for _ in 0..20 {
            let everyone = std::sync::Barrier::new(4);
            let mut indices = workers.run(|index, recruiter| {
                recruiter.recruit();
                everyone.wait();
                index
            });
            indices[1..].sort_unstable();
            assert_eq!(indices, [0, 1, 2, 3]);
        }
    }

    #[test]
    fn every_item_is_folded_once() {
        let items: Vec<u64> = (1..=10_000).collect();
        let sums = Workers::new(3, c"test", Hooks::default()).fold(&items, true, |sum: &mut u64, item| *sum += item);
        assert_eq!(sums.iter().sum::<u64>(), 50_005_000);
    }
}
