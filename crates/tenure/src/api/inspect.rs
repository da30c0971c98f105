//! What the heap holds: a histogram by type, the path to an object, and a dump for the JVM's heap analysers.

use std::io;
use std::path::Path;

use super::{GcRoot, Mutator};
use crate::error::SafepointTimedOut;
use crate::inspect::histogram::Histogram;
use crate::inspect::path::RootPath;
use crate::mutator::Rooted;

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

    /// Collects the whole heap, and finds why an object is alive: a shortest path to it from any root but the one given.
    ///
    /// Weak references are no part of a path. `None` means that nothing else keeps it alive, unless a finalization does.
    ///
    /// ```
    /// let m = &mut tenure::Heap::builder().build()?.attach()?;
    /// let word = m.alloc_str("leaked");
    /// let cache = m.root(m.alloc((7, word))).named(m, "cache");
    ///
    /// let path = m.path_to(m.root(word))?.unwrap();
    /// assert_eq!((&*path.root, &*path.steps[1].field, &*path.steps[1].type_name), ("cache", "1", "str"));
    /// println!("{path}");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If another thread does not stop in time.
    ///
    /// # Panics
    /// If the root belongs to another heap.
    pub fn path_to<T: ?Sized>(&mut self, object: GcRoot<T>) -> Result<Option<RootPath>, SafepointTimedOut> {
        self.path_to_rooted(&object.0)
    }

    pub(crate) fn path_to_rooted<T>(&mut self, root: &Rooted<T>) -> Result<Option<RootPath>, SafepointTimedOut> {
        root.value(self.local());
        let (runtime, active) = self.runtime_and_active();
        runtime.inspect(active, |heap| RootPath::find(heap, root.node()))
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
