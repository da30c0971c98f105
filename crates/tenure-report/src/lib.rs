//! Reads garbage collection logs in the JDK's unified format, Tenure's own among them, and draws them on one
//! self-contained HTML page. This is the library behind `tenure report`. It makes such pages of [heap dumps](read_dump)
//! and of [allocation profiles](read_profile) too.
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
mod dump;
mod input;
mod log;
mod page;
mod profile;
mod run;
mod summary;
mod units;

pub use dump::{Dump, dump_page, read_dump};
pub use input::{Format, Input};
pub use log::{read_log, read_logs};
pub use page::page;
pub use profile::{Profile, profile_page, read_profile};
pub use run::{Change, Pause, PauseKind, Phase, Reclamation, Run, Wait};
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
    /// The log is of a collector that has no pauses.
    #[error("this is a log of {0}, which never collects")]
    UnsupportedCollector(&'static str),
    /// The log has pause lines, and none is in a form that is known.
    #[error(
        "line {line} tells of a pause in a form that cannot be read, and the log has no other: `{text}`. If something \
         has rewritten the lines, report on the file as the program wrote it"
    )]
    #[non_exhaustive]
    UnreadPause {
        /// The first of them, counted from 1.
        line: u64,
        /// How it starts.
        text: String,
    },
    /// The log is from before the unified format.
    #[error(
        "this is a log of JDK 8 or earlier (-Xloggc, -XX:+PrintGC); the report reads the unified format that \
         -Xlog:gc* writes in JDK 9 and later"
    )]
    Jdk8,
    /// The log is that of another virtual machine.
    #[error("this log is in {0}; the report reads the unified format that -Xlog:gc* writes in Tenure and HotSpot")]
    OtherLog(&'static str),
    /// The file is packed in a way that is not read.
    #[error("this is a {0} archive; unpack it, and name the files in it. Only gzip is read as it is")]
    Archive(&'static str),
    /// The heap dump is damaged or cut short.
    #[error("cannot read the heap dump: {0}")]
    BadDump(String),
    /// The profile is damaged, or is not one of allocations.
    #[error("cannot read the profile: {0}")]
    BadProfile(String),
    /// The file is for another of the readers.
    #[error("this is a {found}, where a {wanted} was expected; a page shows files of one kind")]
    #[non_exhaustive]
    OtherFormat {
        /// What it is.
        found: Format,
        /// What the reader takes.
        wanted: Format,
    },
    /// One of several files has an error.
    #[error("{name}: {cause}")]
    #[non_exhaustive]
    InFile {
        /// The file.
        name: String,
        /// Its error.
        cause: Box<Error>,
    },
    /// The logs hold more than [`MAX_RUNS`] runs.
    #[error("more than {MAX_RUNS} runs, which is the most that fit on a page; report on fewer at a time")]
    TooManyRuns,
    /// The plotting library or the template engine failed.
    #[error("cannot draw the page: {0}")]
    Draw(String),
}

impl Error {
    fn in_file(self, name: &str) -> Self {
        if matches!(self, Self::TooManyRuns) { self } else { Self::InFile { name: name.into(), cause: Box::new(self) } }
    }
}
