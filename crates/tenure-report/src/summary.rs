//! A run's totals and percentiles.

use std::fmt;

use crate::{Pause, Run, Wait, units};

/// A shorter wait for threads is not worth a word.
pub(crate) const NOTABLE_WAIT_MILLIS: f64 = 1.0;

/// The totals of one run. It displays as one line.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The summed duration of all pauses, in milliseconds.
    pub paused_millis: f64,
    /// The time from the log's start to the end of its last pause; `None` if the log cannot tell.
    pub seconds: Option<f64>,
    /// Bytes allocated.
    pub allocated: f64,
    /// Bytes that young pauses promoted; `None` if the log does not give the old generation's size.
    pub promoted: Option<f64>,
    /// The longest wait for threads to stop, if the log has any.
    pub longest_wait: Option<Wait>,
    sorted_millis: Vec<f64>,
}

impl Summary {
    /// Adds up a run.
    pub fn of(run: &Run) -> Self {
        let mut sorted_millis: Vec<f64> = run.pauses.iter().map(|pause| pause.millis).collect();
        sorted_millis.sort_unstable_by(f64::total_cmp);
        let seconds = run.start.map(|start| run.end() - start);
        let concurrently = run.reclamations.iter().map(|reclamation| reclamation.allocated);
        Self {
            paused_millis: sorted_millis.iter().fold(0.0, |sum, millis| sum + millis),
            seconds: seconds.filter(|seconds| *seconds > 0.0),
            allocated: run.pauses.iter().map(|pause| pause.allocated).chain(concurrently).sum(),
            longest_wait: run.waits.iter().max_by(|a, b| a.millis.total_cmp(&b.millis)).cloned(),
            promoted: run.pauses.iter().filter_map(Pause::promoted).reduce(|a, b| a + b),
            sorted_millis,
        }
    }

    /// The shortest pause that `percent` of all pauses do not exceed, in milliseconds.
    pub fn percentile(&self, percent: f64) -> f64 {
        // The nudge keeps a product such as 1000 × 99.9 / 100, which is whole, from being rounded up past itself.
        let rank = (self.sorted_millis.len() as f64 * percent / 100.0 - 1e-6).ceil() as usize;
        self.sorted_millis.get(rank.saturating_sub(1)).or(self.sorted_millis.last()).copied().unwrap_or(0.0)
    }

    /// The share of the run's time that was spent in pauses, from 0 to 1.
    pub fn paused_share(&self) -> Option<f64> {
        self.seconds
            .filter(|_| !self.sorted_millis.is_empty())
            .map(|seconds| units::share(self.paused_millis / 1e3, seconds))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pauses = units::counted(self.sorted_millis.len(), "pause");
        write!(
            formatter,
            "{pauses}, {:.3} ms in all, the longest {:.3} ms",
            self.paused_millis,
            self.percentile(100.0)
        )?;
        let Some(wait) = self.longest_wait.as_ref().filter(|wait| wait.millis >= NOTABLE_WAIT_MILLIS) else {
            return Ok(());
        };
        write!(formatter, "; the longest wait for threads to stop {:.3} ms", wait.millis)?;
        wait.thread.as_ref().map_or(Ok(()), |thread| write!(formatter, ", for {thread:?}"))
    }
}
