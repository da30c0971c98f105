//! What allocates: a profile of the bytes that each place in a program has allocated, and of those that are still alive.
//!
//! A heap that [profiles](crate::HeapBuilder::profile_allocations) samples one byte in 256 KiB, at random, and follows
//! the object that the byte is in. The runtime says where its program is, either from a
//! [callback](crate::HeapBuilder::stack_callback) or [just afterwards](crate::Mutator::report_stack).
//!
//! ```
//! let builder = tenure::Heap::builder().flag("-XX:ProfileInterval=1")?;
//! let heap = builder.stack_callback(|stack| stack.push("main", "main.lua", 7)).build()?;
//! let m = &mut heap.attach()?;
//! let kept = m.root(m.alloc(1_u64));
//! m.alloc(2_u64);
//!
//! let profile = m.allocation_profile()?;
//! let site = &profile.sites[0];
//! assert_eq!((&*site.stack[0].function, site.allocated.objects, site.alive.objects), ("main", 2, 1));
//! profile.write_pprof(std::io::sink())?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod pprof;
mod stack;

use std::sync::Arc;

pub use stack::Stack;
pub(crate) use stack::{StackId, Stacks};

/// What a heap has allocated, by stack and type, from [`Mutator::allocation_profile`](crate::Mutator::allocation_profile).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The mean bytes from one sample to the next; 0 if the heap does not profile.
    pub interval: usize,
    /// Those with the most bytes alive first, and then those that have allocated most.
    pub sites: Vec<Site>,
}

/// The objects of one type that were allocated under one stack.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Site {
    /// The innermost frame first. It is empty if the runtime gave none.
    pub stack: Vec<Arc<Frame>>,
    /// As in a [histogram](crate::TypeCount::name).
    pub type_name: Arc<str>,
    /// All of them.
    pub allocated: Estimate,
    /// Those that outlived the first collection of the young generation that they met.
    pub survived: Estimate,
    /// Those that are in the heap now.
    pub alive: Estimate,
}

/// A call in the runtime's own language.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// The function that is running.
    pub function: String,
    /// Its file; empty for the runtime's own functions.
    pub file: String,
    /// The line that it has reached, or 0.
    pub line: u32,
}

/// What some samples stand for. For `n` intervals of bytes, the standard error is at most one part in the root of `n`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Estimate {
    /// The number of objects.
    pub objects: u64,
    /// Their bytes, headers included.
    pub bytes: u64,
}
