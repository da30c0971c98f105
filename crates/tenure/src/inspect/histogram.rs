//! Live objects, counted by type.

use std::cmp::Reverse;
use std::fmt;

use super::walk::{ByType, LiveHeap, type_name};

/// The live objects of a heap by type, from [`Mutator::histogram`](crate::Mutator::histogram).
///
/// It displays as the table of `jmap -histo`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Histogram {
    /// The types that have live objects, those with the most bytes first.
    pub types: Vec<TypeCount>,
}

/// One row of a [`Histogram`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TypeCount {
    /// The type's name, as [`std::any::type_name`] spells it; for a trait object, `Type as dyn Trait`; for a
    /// type of the raw API, its layout's.
    pub name: String,
    /// Its live objects.
    pub instances: usize,
    /// Their bytes in the heap, headers included.
    pub bytes: usize,
}

impl Histogram {
    pub(crate) fn of(heap: &LiveHeap<'_>) -> Self {
        let mut counts = ByType::default();
        for (_, descriptor, size) in heap.objects() {
            let count = counts.entry(descriptor, || TypeCount { name: type_name(descriptor), instances: 0, bytes: 0 });
            count.instances += 1;
            count.bytes += size;
        }
        let mut types = counts.values;
        types.sort_by(|a, b| (Reverse(a.bytes), &a.name).cmp(&(Reverse(b.bytes), &b.name)));
        Self { types }
    }
}

impl fmt::Display for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, " num     #instances         #bytes  class name\n{}", "-".repeat(46))?;
        for (rank, TypeCount { name, instances, bytes }) in (1..).zip(&self.types) {
            writeln!(f, "{rank:>4}: {instances:>13} {bytes:>14}  {name}")?;
        }
        let sum = |figure: fn(&TypeCount) -> usize| self.types.iter().map(figure).sum::<usize>();
        write!(f, "Total {:>13} {:>14}", sum(|count| count.instances), sum(|count| count.bytes))
    }
}
