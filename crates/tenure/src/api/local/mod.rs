//! For a runtime that runs on one thread: cheap cells, collections of any value, and host data that is not `Send`.
//!
//! These types go only into a heap that keeps other threads out, and allocating or rooting one in any other panics.
//! Every other type works in such a heap as it does elsewhere.
//!
//! | Heap | Entered by | Takes |
//! |---|---|---|
//! | [`build_local`](crate::HeapBuilder::build_local) | the thread that built it | everything here |
//! | [`build_exclusive`](crate::HeapBuilder::build_exclusive) | one thread at a time | all but [`Untraced`] and [`DynBox`] |
//!
//! ```
//! use std::rc::Rc;
//! use tenure::local::{GcVec, RefCell, Untraced};
//! use tenure::{Gc, Heap, Trace};
//!
//! #[derive(Clone, Copy, Default, Trace)]
//! enum Value<'m> {
//!     #[default]
//!     Nil,
//!     Integer(i64),
//!     List(Gc<'m, RefCell<GcVec<'m, Value<'m>>>>),
//!     Host(Gc<'m, Untraced<Rc<str>>>),
//! }
//!
//! let m = &mut Heap::builder().build_local()?.attach()?;
//! let list = m.alloc(RefCell::new(GcVec::new()));
//! let host = Value::Host(m.alloc(Untraced(Rc::from("window"))));
//! list.borrow_mut(m).extend_from_slice(m, &[Value::Integer(1), Value::List(list), host])?;
//!
//! let list = m.root(list);
//! m.collect();
//! assert!(matches!(list.get(m).borrow()[..], [Value::Integer(1), Value::List(_), Value::Host(_)]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod barrier;
mod buffer;
mod cell;
mod chunks;
mod dyn_box;
mod entry;
mod index;
mod large_index;
mod large_table;
mod map;
mod migration;
mod places;
mod ref_cell;
mod table;
mod tags;
mod untraced;
mod vector;

pub use cell::Cell;
pub use dyn_box::DynBox;
pub use entry::{Entry, OccupiedEntry, VacantEntry};
pub use map::GcMap;
pub use ref_cell::{Ref, RefCell, RefMut};
pub use untraced::Untraced;
pub use vector::GcVec;
