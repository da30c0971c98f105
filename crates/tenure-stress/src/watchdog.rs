//! Turning a hang into a failure.
//!
//! One step can take many pauses: a large request may wait for all the mixed pauses of a cycle, and under a sanitizer it
//! takes seconds to verify each. So pauses count as progress too, but only so many in a row.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

/// The pauses without a step that are taken for a livelock. More are slower to report one; fewer may not see a cycle
/// through. It is one for each of the smallest regions in a heap of 64 MiB.
const MOST_PAUSES: u64 = 1024;

/// What the program has done so far.
#[derive(Clone, Copy)]
pub struct Progress {
    pub steps: u64,
    pub pauses: u64,
}

/// Runs `work`. Another thread looks at its `progress` after each period of `patience`, and panics if it has hung.
pub fn watch(patience: Duration, progress: impl Fn() -> Progress + Send, work: impl FnOnce()) {
    thread::scope(|scope| {
        let (_working, done) = channel::<()>();
        scope.spawn(move || {
            let is_working = || done.recv_timeout(patience) == Err(RecvTimeoutError::Timeout);
            judge(progress(), std::iter::from_fn(|| is_working().then(&progress)), patience);
        });
        work();
    });
}

fn judge(mut before: Progress, looks: impl Iterator<Item = Progress>, patience: Duration) {
    let mut fruitless = 0;
    for now in looks {
        if now.steps == before.steps {
            assert!(now.pauses > before.pauses, "the round has hung: there was no step and no pause for {patience:?}");
            fruitless += now.pauses - before.pauses;
            assert!(fruitless <= MOST_PAUSES, "the round has hung: no thread has taken a step in {fruitless} pauses");
        } else {
            fruitless = 0;
        }
        before = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOTHING: Progress = Progress { steps: 0, pauses: 0 };

    fn judge_all(looks: &[(u64, u64)]) {
        judge(NOTHING, looks.iter().map(|&(steps, pauses)| Progress { steps, pauses }), Duration::ZERO);
    }

    #[test]
    #[should_panic(expected = "a scoped thread panicked")]
    fn work_that_takes_no_step_is_noticed() {
        // The work waits for the watchdog to end, which drops the sender.
        let (watching, ended) = channel();
        let progress = move || watching.send(()).map(|()| NOTHING).unwrap();
        watch(Duration::from_millis(1), progress, || ended.iter().for_each(drop));
    }

    #[test]
    #[should_panic(expected = "no step and no pause")]
    fn slow_pauses_that_cease_are_a_hang() {
        judge_all(&[(0, 60), (0, 120), (0, 120)]);
    }

    #[test]
    #[should_panic(expected = "in 1025 pauses")]
    fn pauses_are_progress_until_too_many_have_passed_since_a_step() {
        judge_all(&[(0, 60), (0, 1024), (1, 5000), (1, 6000), (1, 6025)]);
    }
}
