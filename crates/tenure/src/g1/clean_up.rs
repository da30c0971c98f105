//! What the clean-up pause does with each scrubbed region: frees it, proposes it for evacuation, or offers its holes.

use super::allocate::RegionAllocator;
use super::candidates::Candidate;
use super::sets::make_free;
use super::walks::Stretch;
use crate::address::{Address, Span};
use crate::collect::Collection;
use crate::memory::{RegionKind, RegionList, Tally};

/// The regions in a work item.
const ITEM: usize = 64;

/// One worker's share. Its tallies are proxies for the sets, which it may not change.
#[derive(Default)]
struct Cleaned {
    old: Tally,
    humongous: Tally,
    freed: Vec<RegionList>,
    sparse: Vec<Candidate>,
    holes: Vec<Span>,
    dead: usize,
}

/// Returns the regions that are worth evacuating, and the dead bytes in the others that remain.
///
/// While eden is promoted in place, regions die whole. The little that is copied would do no good in their holes, and
/// would outlive them, so only the holes beside pins are offered.
pub(super) fn free_regions(
    collection: &Collection<'_>,
    allocator: &RegionAllocator,
    scrubbed: Vec<Stretch>,
    is_promoting_in_place: bool,
) -> (Vec<Candidate>, usize) {
    let (world, memory, regions) = (&**collection.world, &collection.world.memory, allocator.regions());
    let sparse_limit = regions.size() / 100 * world.options.mixed_live_threshold_percent;
    let mut sets = allocator.sets();
    let (old, humongous) = (&sets.old, &sets.humongous);
    let items: Vec<&[Stretch]> = scrubbed.chunks(ITEM).collect();
    let results = collection.workers.fold(&items, items.len() > 4, |cleaned: &mut Cleaned, stretches| {
        for stretch in *stretches {
            let index = regions.index_of(stretch.space.start);
            let (live, extent) = (regions[index].space.used().len() - stretch.dead, regions.extent(index));
            memory.mark_limits.over(extent).iter().for_each(|limit| limit.set(Address::NULL));
            let (is_old, has_graves) = (regions[index].kind() == RegionKind::Old, memory.graves.any_in(extent));
            let could_be_freed = || is_old && !has_graves && !allocator.is_filling(index) && !world.pins.any_in(extent);
            let holes = if !is_promoting_in_place || world.pins.any_in(extent) { &stretch.holes[..] } else { &[] };
            if live == 0 && !has_graves {
                let (set, proxy) = if is_old { (old, &mut cleaned.old) } else { (humongous, &mut cleaned.humongous) };
                set.remove_with_proxy(regions, index, proxy);
                cleaned.freed.push(make_free(memory, regions, extent));
            } else if live < sparse_limit && could_be_freed() {
                cleaned.sparse.push(Candidate { region: extent, live, holes: holes.to_vec() });
            } else {
                cleaned.holes.extend(holes);
                cleaned.dead += stretch.dead;
            }
        }
    });
    let (mut sparse, mut dead) = (Vec::new(), 0);
    for mut cleaned in results {
        sets.old.update_from_proxy(cleaned.old);
        sets.humongous.update_from_proxy(cleaned.humongous);
        cleaned.freed.into_iter().for_each(|freed| sets.free.add(regions, freed));
        memory.offer(&cleaned.holes);
        sparse.append(&mut cleaned.sparse);
        dead += cleaned.dead;
    }
    allocator.forget_freed(&mut sets);
    (sparse, dead)
}
