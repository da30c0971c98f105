//! What an object is: its header, its type's descriptor, and the slots in it that refer to other objects.

mod descriptor;
mod fixed;
mod hash;
mod header;
mod outline;
mod reference;
mod scan;
mod shape;
mod slot;
mod special;
mod trace;

pub(crate) use crate::options::Confinement;
pub(crate) use descriptor::{ARRAY_PAYLOAD, Descriptor, Kind, Part, Placing, TypeName, WEAK_VALUE};
pub(crate) use fixed::write_whole;
pub(crate) use hash::{IdentityHashes, Origins, Reader};
pub(crate) use header::{HashState, Header, MAX_AGE};
pub(crate) use outline::{Contents, Numeric, VariantFn};
pub use outline::{Member, Number, Outline};
pub(crate) use reference::{ObjectRef, fill, objects, shift_to_phase};
pub(crate) use scan::{CellCard, EachSlot, Flattened, LockedCell, Traced, Values, Visitor};
pub use shape::Shape;
pub(crate) use shape::SlotMap;
pub(crate) use slot::{Encoding, PACKED_REFERENCE, Slot, SlotKind, TagScheme};
pub(crate) use special::{Entry, SpecialSlot, Specials, Tag};
pub use trace::{Trace, Tracer};
pub(crate) use trace::{TraceFn, drop_erased, measure_erased, trace_erased};
