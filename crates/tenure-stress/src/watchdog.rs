//! Turning a hang into a failure.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

/// Runs `work`. Another thread panics if `steps` stays the same for a whole period of `patience`.
pub fn watch(patience: Duration, steps: impl Fn() -> u64 + Send, work: impl FnOnce()) {
    thread::scope(|scope| {
        let (_working, done) = channel::<()>();
        scope.spawn(move || {
            let mut before = steps();
            while done.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
                let now = steps();
                assert!(now != before, "the round has hung: no thread has taken a step for {patience:?}");
                before = now;
            }
        });
        work();
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "a scoped thread panicked")]
    fn work_that_takes_no_step_is_noticed() {
        // The work waits for the watchdog to end, which drops the sender.
        let (watching, ended) = channel();
        watch(Duration::from_millis(1), move || watching.send(()).map_or(1, |()| 0), || ended.iter().for_each(drop));
    }
}
