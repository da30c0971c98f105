//! What the heap holds: a histogram by type, and a dump for the JVM's heap analysers.

use std::io;
use std::path::Path;

use super::Mutator;
use crate::error::SafepointTimedOut;
use crate::inspect::histogram::Histogram;

impl Mutator {
    /// Collects the whole heap, and counts what is left by type.
    ///
    /// ```
    /// let m = &mut tenure::Heap::builder().build()?.attach()?;
    /// let kept = m.root(m.alloc_str("kept"));
    /// m.alloc_str("garbage");
    ///
    /// let histogram = m.histogram()?;
    /// assert_eq!((histogram.types[0].name.as_str(), histogram.types[0].instances), ("str", 1));
    /// println!("{histogram}");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If another thread does not stop in time.
    pub fn histogram(&mut self) -> Result<Histogram, SafepointTimedOut> {
        let (runtime, active) = self.runtime_and_active();
        runtime.inspect(active, Histogram::of)
    }

    /// Collects the whole heap, and writes what is left to a new file in HPROF, which VisualVM opens.
    ///
    /// Every mutator stays stopped until the file is written. On Unix only its owner may read it.
    ///
    /// # Errors
    /// If the file exists or cannot be written, or another thread does not stop in time. No partial file is left.
    pub fn dump_heap(&mut self, path: impl AsRef<Path>) -> io::Result<()> {
        let (runtime, active) = self.runtime_and_active();
        runtime.dump(active, path.as_ref())
    }
}
