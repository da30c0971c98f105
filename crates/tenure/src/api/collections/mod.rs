//! Collections whose storage is in the heap, and that threads may share. For one thread, see also [`local`](crate::local).
//!
//! A `Lock<Vec<Gc>>` is rescanned whole after any write, and its buffer is outside the heap. These are made
//! of slots, so a pause scans only the cards that were written.
//!
//! Each is a few words that lie in an object, on their own or as a field, and that allocate nothing while empty. Growth
//! allocates before it changes anything, so an error leaves the collection as it was and suits [`Mutator::retry`].
//!
//! A large one lies in pieces of under 200 KiB, and adding an entry allocates or rebuilds only one or two. So
//! a collection of any size grows without a long stall.
//!
//! They take no lock. Any number of threads may read one. Calls that race with a write may miss, lose, repeat or mix up
//! entries, but are memory-safe, and neither panic nor hang; for more than that, hold a [`Lock`] of `()` around them.
//!
//! ```
//! use tenure::collections::{GcMap, GcVec};
//!
//! let m = &mut tenure::Heap::builder().build()?.attach()?;
//! let lines_by_word = m.alloc(GcMap::new());
//! for (line, word) in [(1, "to"), (1, "be"), (2, "to")] {
//!     let lines = match lines_by_word.lookup(m, word) {
//!         Some((_, lines)) => lines,
//!         None => m.alloc(GcVec::new()),
//!     };
//!     lines.push(m, line)?;
//!     lines_by_word.insert(m, m.alloc_str(word), lines)?;
//! }
//! let (_, lines) = lines_by_word.lookup(m, "to").unwrap();
//! assert_eq!(lines.iter(m).collect::<Vec<u32>>(), [1, 2]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Lock`]: crate::Lock
//! [`Mutator::retry`]: crate::Mutator::retry

mod element;
pub(super) mod growth;
mod hasher;
mod interner;
mod key;
mod map;
mod pieces;
mod places;
mod table;
mod vector;
mod weak_map;
mod weak_set;
mod weak_table;

pub use element::Element;
pub use hasher::{SeededHasher, SeededState};
pub use interner::Interner;
pub use key::{Identity, Key};
pub use map::GcMap;
pub use vector::GcVec;
pub use weak_map::WeakMap;
pub use weak_set::WeakSet;
