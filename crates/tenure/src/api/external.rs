//! Memory that an object owns outside the heap.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Mutator;
use crate::error::OutOfMemory;

/// A token for bytes outside the heap, to keep beside a buffer that
/// [`Trace::owned_bytes`](crate::Trace::owned_bytes) does not show.
///
/// Until it is dropped, its bytes count toward the heap's limit, and their growth brings collections on.
#[derive(Debug)]
pub struct External {
    counter: Arc<AtomicUsize>,
    bytes: usize,
}

impl External {
    /// Counts `bytes`.
    ///
    /// # Errors
    /// If they would pass the limit; [`Mutator::retry`] collects and tries again.
    pub fn new(m: &Mutator, bytes: usize) -> Result<Self, OutOfMemory> {
        m.runtime().add_external(m.local(), bytes)?;
        Ok(Self { counter: Arc::clone(&m.runtime().world.external.counter), bytes })
    }

    /// The bytes that it counts.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Counts `bytes` instead.
    ///
    /// # Errors
    /// If they would pass the limit. The token then stays as it was.
    ///
    /// # Panics
    /// If the mutator belongs to another heap.
    pub fn resize(&mut self, m: &Mutator, bytes: usize) -> Result<(), OutOfMemory> {
        assert!(
            Arc::ptr_eq(&self.counter, &m.runtime().world.external.counter),
            "a token was used with a mutator of another heap"
        );
        if bytes > self.bytes {
            m.runtime().add_external(m.local(), bytes - self.bytes)?;
        } else {
            self.counter.fetch_sub(self.bytes - bytes, Relaxed);
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for External {
    fn drop(&mut self) {
        self.counter.fetch_sub(self.bytes, Relaxed);
    }
}
