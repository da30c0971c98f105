//! `Trace` for other crates' collections, each behind a feature of the crate's name.
//!
//! Like a `Vec`, one that holds references changes only in a cell or a `Root`.

use crate::object::{Shape, Trace, Tracer};

#[cfg(feature = "hashbrown")]
mod with_hashbrown {
    use hashbrown::{HashMap, HashSet, HashTable};

    use super::{Shape, Trace, Tracer};
    use crate::api::std_types::collection;

    collection!([T] HashTable<T> => HashTable<T::At<'a>>, capacity, |element| element);
    collection!([T; S] HashSet<T, S> => HashSet<T::At<'a>, S>, capacity, |element| element);
    collection!([K, V; S] HashMap<K, V, S> => HashMap<K::At<'a>, V::At<'a>, S>, capacity, |(key, value)| key, value);
}

#[cfg(feature = "indexmap")]
mod with_indexmap {
    use indexmap::{IndexMap, IndexSet};

    use super::{Shape, Trace, Tracer};
    use crate::api::std_types::collection;

    collection!([T; S] IndexSet<T, S> => IndexSet<T::At<'a>, S>, capacity, |element| element);
    collection!([K, V; S] IndexMap<K, V, S> => IndexMap<K::At<'a>, V::At<'a>, S>, capacity, |(key, value)| key, value);
}

// SAFETY: it visits every element, wherever that lies now. Its shape is that of the spilled form, the stricter of the
// two, so it is only ever scanned whole, by this function, at the place that it has moved to.
#[cfg(feature = "smallvec")]
unsafe impl<'m, T: Trace<'m>, const N: usize> Trace<'m> for smallvec::SmallVec<[T; N]> {
    type At<'a> = smallvec::SmallVec<[T::At<'a>; N]>;
    const SHAPE: Shape = Shape::LEAF.owning(T::SHAPE);

    #[inline]
    fn owned_bytes(this: &Self) -> usize {
        if this.spilled() { this.capacity() * size_of::<T>() } else { 0 }
    }

    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller. Inline elements are rewritten, so no borrow of the vector lasts across a visit.
        unsafe {
            tracer.values(std::ptr::slice_from_raw_parts((*this).as_ptr(), (*this).len()));
        }
    }
}
