//! Putting a space in order after some of its objects could not be evacuated.

use crate::address::Span;
use crate::memory::{Card, Memory};
use crate::object;

/// Turns `span` into walkable old memory that holds its retained objects.
///
/// Their slots were updated without regard to cards, so all of those are dirtied, into `cards`; in memory that is still
/// labelled young that does nothing.
///
/// # Safety
/// The evacuation is over, `span` is committed, and the objects marked in it are the retained ones.
pub(crate) unsafe fn repair(memory: &Memory, span: Span, cards: &mut Vec<Card>) {
    for gap in memory.marks.gaps(span) {
        // SAFETY: what was not retained has been copied or is dead.
        unsafe { memory.fill_old(gap) };
    }
    // SAFETY: the gaps have just been filled.
    for (object, header, size) in unsafe { object::objects(span) } {
        object.set_header(header.with_retained(false));
        memory.starts.record(object.address(), size);
        if header.descriptor().has_references {
            memory.cards.dirty_span(Span::at(object.address(), size), cards);
        }
    }
    memory.marks.clear(span);
}
