//! What observers need to know of a new heap, beyond its options.

use crate::events::Usage;
use crate::os::Instant;

/// A heap as it was built.
#[derive(Debug, Clone, Copy)]
pub(crate) struct HeapFacts {
    pub created: Instant,
    /// The limit, after the collector's rounding.
    pub max_heap: usize,
    /// `None` under the Parallel collector.
    pub region_size: Option<usize>,
    pub usage: Usage,
}
