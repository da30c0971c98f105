//! Dead objects whose Rust data has yet to be dropped. They are copied out in the pause, and dropped after it.

use std::mem::MaybeUninit;

use crate::address::{Address, Span, WORD};
use crate::mutator::RootValue;
use crate::object::{self, ObjectRef};
use crate::sync::contain_panic;

/// Dropping it runs the drops: each once, and all of them even if some panic.
#[derive(Default)]
pub(crate) struct Graveyard {
    /// The objects, one after another.
    words: Vec<MaybeUninit<u64>>,
    /// The values of roots that were dropped on inactive threads.
    pub root_values: Vec<RootValue>,
}

impl Graveyard {
    /// Moves a dead object here. It leaves a filler, so that no card scan finds what has been dropped.
    ///
    /// # Safety
    /// The object is not used again, and no mutator or worker is running.
    pub unsafe fn bury(&mut self, object: ObjectRef) {
        let span = object.span();
        // SAFETY: by the caller.
        unsafe {
            self.words.extend_from_slice(std::slice::from_raw_parts(span.start.pointer(), span.len() / WORD));
            object::fill(span);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty() && self.root_values.is_empty()
    }
}

impl Drop for Graveyard {
    fn drop(&mut self) {
        let copies = Span::at(Address::of(self.words.as_mut_ptr()), self.words.len() * WORD);
        // SAFETY: `bury` laid whole objects end to end.
        for (object, header, _) in unsafe { object::objects(copies) } {
            let descriptor = header.descriptor();
            if let Some(drop) = descriptor.head.drop {
                // SAFETY: this copy owns the value; `Trace` promises that dropping reads none of its stale references.
                contain_panic(|| unsafe { drop(object.address() + descriptor.head_offset) });
            }
            if let Some(drop) = descriptor.element.drop {
                for index in 0..object.length() {
                    // SAFETY: as above.
                    contain_panic(|| unsafe {
                        drop(object.address() + descriptor.fixed_size + index * descriptor.stride)
                    });
                }
            }
        }
    }
}
