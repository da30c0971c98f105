//! The errors of a running heap.

use std::error::Error;
use std::{fmt, io};

use crate::options::OptionError;
use crate::small::IS_ALONE;

/// The heap is at its limit. The heap stays usable, and the error borrows nothing, so `?` takes it anywhere.
#[derive(Debug, Clone)]
pub struct OutOfMemory(Box<Shortage>);

#[derive(Debug, Clone)]
struct Shortage {
    requested: usize,
    limit: usize,
    reason: Reason,
}

/// Why a request could not be met.
#[derive(Debug, Clone)]
pub(crate) enum Reason {
    /// No heap of this size could hold it.
    TooLarge,
    /// Nothing was free, and the caller could not collect.
    NotCollected,
    /// The bytes are outside the heap, and would pass its limit.
    External,
    /// A full collection left too little.
    Live { bytes: usize },
    /// Dead objects may hold the memory, and the host holds their drops back.
    HeldDrops,
    /// Dead objects may hold the memory, and another thread did not finish their drops in time.
    SlowDrops,
    /// These threads kept a collection from starting.
    Blocked { threads: Vec<String> },
}

/// The bytes that a collection is to make room for.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Need {
    /// In the heap, in one piece.
    pub heap: usize,
    pub external: usize,
}

impl OutOfMemory {
    #[cold]
    pub(crate) fn new(requested: usize, limit: usize, reason: Reason) -> Self {
        let reason = if requested > limit { Reason::TooLarge } else { reason };
        Self(Box::new(Shortage { requested, limit, reason }))
    }

    /// The bytes that were asked for; `usize::MAX` if that number overflowed.
    pub fn requested(&self) -> usize {
        self.0.requested
    }

    /// The same failure, of a request that needs `bytes` more to be of use.
    pub(crate) fn plus(self, bytes: usize) -> Self {
        Self::new(self.0.requested.saturating_add(bytes), self.0.limit, self.0.reason)
    }

    /// What would satisfy the request; `None` if no collection can help.
    pub(crate) fn need(&self) -> Option<Need> {
        match self.0.reason {
            Reason::TooLarge => None,
            Reason::External => Some(Need { heap: 0, external: self.0.requested }),
            _ => Some(Need { heap: self.0.requested, external: 0 }),
        }
    }

    /// Whether the cause is threads that do not stop.
    pub(crate) fn is_blocked(&self) -> bool {
        matches!(self.0.reason, Reason::Blocked { .. })
    }

    /// The heap's limit in bytes.
    pub fn limit(&self) -> usize {
        self.0.limit
    }
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shortage { requested, limit, reason } = &*self.0;
        write!(f, "out of memory: asked for {requested} bytes of a heap limited to {limit}")?;
        match reason {
            Reason::TooLarge => write!(f, "; ask for less, or raise the limit (-Xmx)"),
            Reason::NotCollected => {
                write!(f, ", with no room before the next collection; poll safepoints more often, or reserve first")
            }
            Reason::External => write!(f, ", to be owned outside it; release some, or raise the limit (-Xmx)"),
            Reason::Live { bytes } => {
                write!(f, ", of which {bytes} are in use after a full collection; keep less, or raise the limit (-Xmx)")
            }
            Reason::HeldDrops => write!(f, ", while the drops of dead objects are held; call `HeldDrops::run`"),
            Reason::SlowDrops => write!(
                f,
                ", while another thread does not finish the drops of dead objects; hold no lock that they want, or \
                 raise -XX:SafepointTimeoutDelay"
            ),
            Reason::Blocked { .. } if IS_ALONE => unreachable!(),
            Reason::Blocked { threads } => write!(
                f,
                ", which cannot be collected because these threads reach no safepoint: {}; wait inside `blocking`",
                threads.join(", ")
            ),
        }
    }
}

impl Error for OutOfMemory {}

/// This thread already has an active [`Mutator`](crate::Mutator), of this heap or another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("this thread already has an active mutator; park it, drop it, or attach inside its `blocking`")]
#[non_exhaustive]
pub struct AlreadyActive;

/// The heap could not be inspected, because some threads did not stop in time.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("these threads reach no safepoint: {}; wait inside `blocking`", threads.join(", "))]
#[non_exhaustive]
pub struct SafepointTimedOut {
    /// Their names.
    pub threads: Vec<String>,
}

/// A heap could not be created.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The options contradict each other.
    #[error("{0}")]
    Options(OptionError),
    /// The system refused even the smallest heap that the options allow.
    #[error("the system refused the heap's initial memory ({0}); lower -Xms")]
    Memory(io::Error),
    /// The log or the counters file could not be opened.
    #[error("{0}")]
    Output(io::Error),
}

impl From<OptionError> for BuildError {
    fn from(error: OptionError) -> Self {
        Self::Options(error)
    }
}
