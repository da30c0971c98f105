//! The public API, from one thread up to many more threads than cores.
#![cfg(not(loom))]

mod contention;
mod rounds;
mod smoke;
mod stats;

use std::iter;

use tenure_taskqueue::Worker;

fn pop_all(worker: &mut Worker<'_, usize>) -> Vec<usize> {
    iter::from_fn(|| worker.pop()).collect()
}

fn steal_all(worker: &mut Worker<'_, usize>) -> Vec<usize> {
    iter::from_fn(|| worker.steal()).collect()
}
