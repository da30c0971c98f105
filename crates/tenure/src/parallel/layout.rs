//! Where eden and the to-space go, given their sizes. Whatever lies below eden is the old generation's.

use super::policy::Sizes;
use crate::address::{Address, Span};

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub eden: Span,
    /// The bytes of eden that ask for a pause; the rest is headroom.
    pub trigger: usize,
    pub to: Span,
}

impl Layout {
    /// `free` is everything above the old generation, and holds `from`. Eden can take `need` bytes, if they fit at all.
    pub fn new(
        free: Span,
        from: Span,
        previous_bottom: Address,
        sizes: Sizes,
        need: usize,
        region_size: usize,
    ) -> Self {
        let from = if from.is_empty() { Span::at(free.end, 0) } else { from.align_outward(region_size) };
        let (below, above) = (Span::new(free.start, from.start), Span::new(from.end, free.end));
        let need = need.next_multiple_of(region_size);

        // The survivor spaces take turns at the top of the heap, where they are in nobody's way.
        let survivor = sizes.survivor.next_multiple_of(region_size);
        let spare = (below.len().saturating_sub(need) / 3 / region_size * region_size).min(survivor);
        let to = if above.len() >= spare {
            Span::new(above.end - above.len().min(survivor), above.end)
        } else {
            Span::new(below.end - spare, below.end)
        };
        let room = Span::new(free.start, below.end.min(to.start));

        let headroom = (sizes.eden / 8).min(room.len() / 16);
        let wanted = (sizes.eden + headroom).next_multiple_of(region_size).max(need).min(room.len());
        let slack = room.len() - wanted;
        let promotion = sizes.promotion.min(slack);
        // Eden stays where it is while it can, and so stays committed and cached. It gets a share of the slack, since a
        // large object that dies there needs no full collection.
        let acceptable = room.start + promotion.max(slack / 2)..=room.start + slack;
        let preferred = (room.start + promotion.max(slack / 4 * 3)).align_up(region_size);
        let eden = Span::new(if acceptable.contains(&previous_bottom) { previous_bottom } else { preferred }, room.end);
        Self { eden, trigger: sizes.eden.min(eden.len() - eden.len() / 16), to }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn span(start: usize, end: usize) -> Span {
        Span::new(Address::new(start * MIB), Address::new(end * MIB))
    }

    fn sizes(eden: usize, survivor: usize) -> Sizes {
        Sizes { eden: eden * MIB, survivor: survivor * MIB, promotion: MIB, next_is_full: false }
    }

    #[test]
    fn the_survivor_spaces_alternate_and_eden_stays_put() {
        let first = Layout::new(span(10, 110), Span::EMPTY, Address::NULL, sizes(8, 2), 0, MIB);
        assert_eq!(first, Layout { eden: span(77, 108), trigger: 8 * MIB, to: span(108, 110) });
        let second = Layout::new(span(11, 110), span(108, 109), first.eden.start, sizes(8, 2), 0, MIB);
        assert_eq!((second.eden, second.to), (span(77, 106), span(106, 108)));
        let third = Layout::new(span(12, 110), span(106, 107), second.eden.start, sizes(8, 2), 0, MIB);
        assert_eq!((third.eden, third.to), (span(77, 106), span(108, 110)));
    }

    #[test]
    fn an_object_that_needs_all_the_free_memory_gets_it() {
        let layout = Layout::new(span(10, 110), Span::EMPTY, Address::NULL, sizes(8, 2), 100 * MIB, MIB);
        assert_eq!((layout.eden, layout.to.len()), (span(10, 110), 0));
    }
}
