//! Reads garbage collection logs in the JDK's unified format, Tenure's own among them, and draws them on one
//! self-contained HTML page. This is the library behind `tenure report`.
//!
//! ```
//! let log = "[0.531s][info][gc] GC(0) Pause Young (Allocation Failure) 25M->4M(92M) 43.830ms\n";
//! let runs = tenure_report::read_log("gc.log", log.as_bytes())?;
//! assert_eq!(runs[0].pauses[0].millis, 43.83);
//! assert!(tenure_report::page(&runs)?.contains("43.8 ms"));
//! # Ok::<(), tenure_report::Error>(())
//! ```

#![forbid(unsafe_code)]

mod advice;
mod charts;
mod log;
mod page;
mod run;
mod summary;
mod units;

pub use log::read_log;
pub use page::page;
pub use run::{Change, Pause, PauseKind, Phase, Run};
pub use summary::Summary;

/// The most runs that one page shows.
pub const MAX_RUNS: usize = 16;

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The log could not be read.
    #[error(transparent)]
    Read(#[from] std::io::Error),
    /// No line of the log is a finished pause.
    #[error(
        "no GC events: expected lines such as `GC(0) Pause Young (Allocation Failure) 25M->4M(92M) 43.830ms`, \
         which -Xlog:gc* writes once the program has collected"
    )]
    NoEvents,
    /// The log is of a collector whose pauses have another form.
    #[error("this is a log of {0}; the report reads those of the Parallel, G1 and Serial collectors")]
    UnsupportedCollector(&'static str),
    /// The logs hold more than [`MAX_RUNS`] runs.
    #[error("more than {MAX_RUNS} runs, which is the most that fit on a page; report on fewer at a time")]
    TooManyRuns,
    /// The plotting library or the template engine failed.
    #[error("cannot draw the page: {0}")]
    Draw(String),
}
