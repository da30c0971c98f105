//! The loop that every trace runs: drain, share, steal, and offer to finish.
//!
//! Worker 0 starts *alone*, with plain stores in place of atomic read-modify-writes, and with its tasks on a private
//! stack. Between two slices of work it may *go shared*, once: when it has done enough to suggest that more is coming,
//! and has tasks to spare. A list never has, so it never pays for helpers that it could not use.

use std::time::Duration;

use tenure_taskqueue::Termination;

use super::task::{Queue, Queues};
use super::workers::{Recruiter, Workers};
use crate::events::{QueueReport, WorkerReport};
use crate::os::{self, Instant};
use crate::small::IS_SMALL;

/// The tasks between two looks at the outside world. More leaves idle workers and pauses waiting; fewer look more
/// often. Whippet looks as often whether to wake its helpers.
const SLICE: usize = 128;
/// The slices that worker 0 does alone: about as long as a helper takes to wake. Fewer wake helpers for short pauses;
/// more keep them from long ones.
const SLICES_ALONE: usize = 64;

/// One worker's side of a trace.
pub(crate) trait Tracing<'q> {
    fn queue(&mut self) -> &mut Queue<'q>;

    /// Does about `tasks` of its private tasks, and says whether there may be more. `SHARED` if others are tracing.
    fn work<const SHARED: bool>(&mut self, tasks: usize) -> bool;

    /// Finds work that is on no queue, and says whether there was any.
    fn replenish(&mut self) -> bool {
        false
    }
}

/// A worker's place in a trace.
pub(crate) struct Driver<'a, 'c> {
    workers: &'a Workers,
    recruiter: Option<&'a mut Recruiter<'c>>,
    is_shared: bool,
    slices: usize,
    should_yield: &'a (dyn Fn() -> bool + Sync),
    pub report: WorkerReport,
}

impl Driver<'_, '_> {
    /// Whether other workers may be running.
    pub fn is_shared(&self) -> bool {
        os::HAS_THREADS && self.is_shared
    }

    /// Calls the helpers now, for work that is known to be long.
    pub fn go_shared(&mut self) {
        if let Some(recruiter) = self.recruiter.take_if(|recruiter| recruiter.can_recruit()) {
            self.is_shared = true;
            recruiter.recruit();
        }
    }

    /// Gives up the means of calling the helpers.
    pub fn stay_alone(&mut self) {
        self.recruiter = None;
    }

    /// Works until its own queue is empty, and says whether it got there without having to yield.
    pub fn drain<'q>(&mut self, tracing: &mut impl Tracing<'q>) -> bool {
        loop {
            let has_more = if self.is_shared() { tracing.work::<true>(SLICE) } else { tracing.work::<false>(SLICE) };
            let queue = tracing.queue();
            if !has_more {
                let Some(task) = queue.pop() else { return true };
                queue.push_private(task);
            }
            if (self.should_yield)() {
                return false;
            }
            self.slices += 1;
            if self.slices >= SLICES_ALONE && queue.private_len() > 1 {
                self.go_shared();
            }
            if self.is_shared() {
                queue.share();
            }
        }
    }

    /// Works until no worker has anything left, and says whether it got there without having to yield.
    pub fn finish<'q>(&mut self, tracing: &mut impl Tracing<'q>) -> bool {
        let (start, mut idle) = (Instant::now(), Duration::ZERO);
        let finished = loop {
            if !self.drain(tracing) || (self.should_yield)() {
                break false;
            }
            if tracing.replenish() {
                continue;
            }
            // With one thread, there is nobody to steal from or to wait for.
            if IS_SMALL {
                break true;
            }
            let queue = tracing.queue();
            if let Some(task) = queue.steal() {
                queue.push_private(task);
                // If it is alone, this was left from an earlier round, and so is likely one of many.
                self.go_shared();
                continue;
            }
            // Waiting for more could outlast the assist.
            if Workers::is_assisting() {
                break false;
            }
            let offered = Instant::now();
            let outcome = queue.offer_termination(self.should_yield);
            idle += offered.elapsed();
            // An assisting mutator has abandoned the round by leaving, and a helper that followed could not come back.
            if outcome == Termination::Exited && queue.index() > 0 && self.workers.has_had_assists() {
                std::thread::yield_now();
            } else if outcome != Termination::WorkAppeared {
                break outcome == Termination::Finished;
            }
        };
        self.report.termination += idle;
        self.report.tracing += start.elapsed().saturating_sub(idle);
        self.report.queue = tracing.queue().take_stats().map(|stats| QueueReport {
            pushes: stats.pushes,
            pops: stats.pops,
            slow_pops: stats.slow_pops,
            steal_attempts: stats.steal_attempts,
            steals: stats.steals,
            overflow_pushes: stats.overflow_pushes,
            longest_overflow: stats.longest_overflow,
        });
        finished
    }
}

/// Runs a round of `trace` on worker 0 and on the helpers that it calls. Returns their results, worker 0's first.
pub(crate) fn run_together<'q, R: Send>(
    workers: &Workers,
    queues: &'q Queues,
    should_yield: &(dyn Fn() -> bool + Sync),
    trace: impl Fn(Queue<'q>, &mut Driver<'_, '_>) -> R + Sync,
) -> Vec<R> {
    queues.reset();
    workers.run_filtered(|index, recruiter| {
        let queue = queues.join(index)?;
        let mut driver = Driver {
            workers,
            recruiter: Some(recruiter),
            is_shared: index > 0,
            slices: 0,
            should_yield,
            report: WorkerReport::default(),
        };
        Some(trace(queue, &mut driver))
    })
}
