//! The entries of a large map, which no insertion moves more than about a thousand of.
//!
//! They lie in chunks at their positions, so new ones share cards and iteration is a sweep. An index finds them by hash.
//! When that is three quarters full, or most positions are gaps, it is *renewed*, a step every few insertions, and stays
//! in use meanwhile:
//!
//! 1. The next index is allocated, a piece at each step. It has room for half as many entries again as there are.
//! 2. A sweep slides the entries down over the gaps in their order, and adds each to the next index.
//! 3. When the sweep has caught up with the insertions, the next index takes over, and the emptied chunks go.
//!
//! ```text
//! 0                     swept          unswept                  end
//! [ in both indexes     | vacant       | in the present index   ]
//! ```
//!
//! The steps are sized to finish before either index is seven eighths full. A lookup knows nothing of all this.
//!
//! Only where an insertion would otherwise fail are all the gaps closed at once, which takes no memory.

use super::chunks::Chunks;
use super::index::{FILLED, KeyHash, MOST_POSITIONS};
use super::large_index::{LargeIndex, PIECE};
use super::table::{Extent, MOST_BYTES, Stored};
use super::tags::GROUP;
use crate::api::Mutator;
use crate::api::collections::growth;
use crate::error::OutOfMemory;
use crate::object::Trace;

/// How many insertions a group takes, on average, before its index is renewed. More leave less time to renew it in;
/// fewer take more memory.
const RENEWED_AT: usize = GROUP / 4 * 3;
/// The insertions between two steps. More make each step longer; fewer make more of them.
const STEP: usize = 64;
/// The fewest positions that are swept for each insertion. More slow those insertions; fewer keep two indexes for
/// longer.
const LEAST_PACE: usize = 16;
/// One position in this many must be a gap to pay for closing them all at once. Asking for more fails sooner in a full
/// heap; fewer move every entry for little room.
const GAP_SHARE: usize = 8;

#[derive(crate::Trace)]
pub(super) struct LargeTable<'m, K, V> {
    /// The last chunk's worth is spare.
    entries: Chunks<'m, Option<Stored<K, V>>>,
    index: LargeIndex<'m>,
    /// It has no groups between renewals.
    next: LargeIndex<'m>,
    /// Both are 0 unless a sweep is under way.
    swept: usize,
    unswept: usize,
    /// In a renewal, the `end` up to which both indexes have room.
    deadline: usize,
    /// Whether the last step found no memory.
    is_starved: bool,
}

/// An index that takes `positions` before it is renewed.
fn index_for<'m>(m: &Mutator, positions: usize) -> Result<LargeIndex<'m>, OutOfMemory> {
    let groups = positions.div_ceil(RENEWED_AT).next_power_of_two().max(PIECE);
    if groups > MOST_POSITIONS / FILLED {
        return Err(growth::too_large(m, positions.saturating_mul(size_of::<u64>())));
    }
    Ok(LargeIndex::unallocated(groups))
}

impl<K, V> LargeTable<'_, K, V> {
    const SPARE: usize = Chunks::<Option<Stored<K, V>>>::CHUNK;
    /// So many gaps are not worth a renewal, however few the entries.
    const FEW_GAPS: usize = MOST_BYTES / size_of::<Option<Stored<K, V>>>();

    /// The entry with this hash whose key passes `test`, and its position.
    #[inline(always)]
    pub fn find(&self, hash: KeyHash, test: impl Fn(&K) -> bool) -> Option<(usize, &Stored<K, V>)> {
        let entry = |position| Some((position, self.at(position).filter(|entry| test(&entry.key))?));
        self.index.find(hash, entry).map(|(_, found)| found)
    }

    #[inline(always)]
    pub fn at(&self, position: usize) -> Option<&Stored<K, V>> {
        self.entries.get(position).as_ref()
    }

    /// The positions that it can use without allocating, the spare ones included.
    pub fn positions(&self) -> usize {
        self.index.room().min(self.entries.len())
    }

    /// Whether `additional` insertions would start a renewal.
    pub fn is_due(&self, extent: &Extent, additional: usize) -> bool {
        let end = extent.end as usize;
        let is_sparse = end > 2 * extent.length as usize + Self::FEW_GAPS;
        self.next.groups() == 0 && (is_sparse || end.saturating_add(additional) > self.index.groups() * RENEWED_AT)
    }

    /// The positions that the index is to have if a renewal starts now.
    fn next_positions(&self, extent: &Extent, additional: usize) -> usize {
        let (end, length) = (extent.end as usize, extent.length as usize);
        // An earlier reservation may be counting on the positions that are left.
        let promised = self.positions() - end;
        // The sweep takes as many insertions as it would have from three quarters full.
        let meanwhile = (self.index.room() - end).min(end * (FILLED - RENEWED_AT) / RENEWED_AT);
        length.saturating_add(additional.max(length / 2).max(promised).max(meanwhile))
    }

    /// Whether closing the gaps would make room for `additional` entries, and pay.
    fn is_worth_compacting(&self, extent: &Extent, additional: usize) -> bool {
        let (end, length) = (extent.end as usize, extent.length as usize);
        end - length >= end / GAP_SHARE && additional <= self.positions() - length
    }

    /// The first position at which an insertion must call `make_room`, unless a renewal is under way.
    pub fn limit(&self) -> usize {
        self.entries.len().saturating_sub(Self::SPARE).min(self.index.groups() * RENEWED_AT)
    }
}

/// These change none of the references that lie in the table itself.
impl<'m, K: Trace<'m> + Copy, V: Trace<'m> + Copy> LargeTable<'m, K, V> {
    /// Adds an entry at the position that it names, which is the end.
    #[inline(never)]
    pub fn push(&mut self, m: &Mutator, entry: Stored<K, V>) {
        self.entries.set(m, entry.position as usize, Some(entry));
        self.index.insert(m, entry.hash.widen(), entry.position as usize);
    }

    #[inline(never)]
    pub fn replace(&mut self, m: &Mutator, position: usize, value: V) {
        let old = *self.at(position).expect("the position has an entry");
        self.entries.set(m, position, Some(Stored { value, ..old }));
    }

    #[inline(never)]
    pub fn value_mut(&mut self, m: &Mutator, position: usize) -> &mut V {
        &mut self.entries.get_mut(m, position).as_mut().expect("the position has an entry").value
    }

    pub fn remove(&mut self, m: &Mutator, extent: &mut Extent, position: usize) {
        let hash = self.at(position).expect("the position has an entry").hash.widen();
        self.index.remove(m, hash, position);
        if position < self.swept {
            self.next.remove(m, hash, position);
        }
        self.entries.set(m, position, None);
        extent.length -= 1;
        if position == extent.first as usize {
            let mut later = (position..self.swept).chain(position.max(self.unswept)..extent.end as usize);
            extent.first = later.find(|&next| self.at(next).is_some()).map_or(extent.end, |next| next as u32);
        }
    }
}

impl<'m, K: Trace<'m> + Copy, V: Trace<'m> + Copy> LargeTable<'m, K, V> {
    /// An empty table with room for `entries`, and an index for `positions`.
    pub fn new(m: &'m Mutator, entries: usize, positions: usize) -> Result<Self, OutOfMemory> {
        let (index, next) = (index_for(m, positions)?, LargeIndex::NONE);
        let mut table =
            Self { entries: Chunks::EMPTY, index, next, swept: 0, unswept: 0, deadline: 0, is_starved: false };
        let (entries, groups) = (entries + Self::SPARE, table.index.groups());
        growth::in_all(
            m,
            table.entries.bytes_to_reach(entries).saturating_add(table.index.bytes_to_reach(groups)),
            || {
                table.entries.grow(m, entries, None)?;
                table.index.allocate(m, groups)
            },
        )?;
        Ok(table)
    }

    /// Makes sure of room for `additional` more entries, by work in proportion to that, and sets the limit.
    pub fn make_room(&mut self, m: &'m Mutator, extent: &mut Extent, additional: usize) -> Result<(), OutOfMemory> {
        let places = self.entries.len();
        let mut result = self.add_chunks(m, extent, additional);
        if result.is_ok() {
            // A renewal may have ended before another failed, so the limit is set anew either way.
            result = self.renew(m, extent, additional).inspect_err(|_| self.entries.truncate(m, places));
        } else if !self.is_worth_compacting(extent, additional) {
            return result;
        }
        if result.is_err() && self.is_worth_compacting(extent, additional) {
            self.compact(m, extent, additional);
            result = Ok(());
        }
        let paid_for = if result.is_ok() { additional.max(STEP) } else { 0 };
        let next_step = match self.next.groups() {
            0 => self.limit(),
            _ if self.is_starved => 0,
            _ => (extent.end as usize + paid_for).min(self.deadline),
        };
        extent.limit = next_step.min(self.entries.len().saturating_sub(Self::SPARE)) as u32;
        result
    }

    /// Makes sure of places for `additional` more entries, if only spare ones.
    fn add_chunks(&mut self, m: &'m Mutator, extent: &Extent, additional: usize) -> Result<(), OutOfMemory> {
        let (places, end) = (self.entries.len(), extent.end as usize);
        let lengths = end..end.saturating_add(additional);
        let wanted = lengths.end.saturating_add(Self::SPARE);
        if wanted <= places {
            return Ok(());
        }
        let mut bytes = self.entries.bytes_to_reach(wanted);
        // The chunks would be of no use without an index for them.
        if lengths.end > self.index.room() && (extent.length as usize).saturating_add(additional) > self.next.room() {
            let index = index_for(m, self.next_positions(extent, additional))?;
            bytes = bytes.saturating_add(index.bytes_to_reach(index.groups()));
        }
        let grow = || growth::in_all(m, bytes, || self.entries.grow(m, wanted, None));
        growth::attempt(m, places, lengths, grow).map(drop)
    }

    /// Closes every gap without allocating, and gives up any renewal.
    #[cold]
    fn compact(&mut self, m: &Mutator, extent: &mut Extent, additional: usize) {
        (self.next, self.swept, self.unswept, self.is_starved) = (LargeIndex::NONE, 0, 0, false);
        self.index.clear(m);
        let (end, mut to) = (extent.end as usize, 0);
        for from in extent.first as usize..end {
            let Some(&entry) = self.at(from) else { continue };
            self.entries.set(m, from, None);
            self.push(m, Stored { position: to, ..entry });
            to += 1;
        }
        (extent.first, extent.end) = (0, to);
        // It keeps what was promised, and room to double. The heap needs the rest.
        let (length, promised) = (to as usize, self.entries.len() - end);
        self.entries.truncate(m, length + promised.max(additional).max(length) + Self::SPARE);
    }

    /// Takes the steps that `additional` insertions owe, and more if the index has no room for them.
    fn renew(&mut self, m: &'m Mutator, extent: &mut Extent, additional: usize) -> Result<(), OutOfMemory> {
        loop {
            let (end, length) = (extent.end as usize, extent.length as usize);
            let must_grow = end + additional > self.index.room();
            if self.next.groups() == 0 {
                if !self.is_due(extent, additional) {
                    return Ok(());
                }
                match index_for(m, self.next_positions(extent, additional)) {
                    Ok(next) => self.next = next,
                    Err(error) => return if must_grow { Err(error) } else { Ok(()) },
                }
                self.deadline = self.index.room().min(end + self.next.room() - length);
            }
            let room = self.deadline;
            let (left, is_urgent) = (room - end, end + additional > room);
            let insertions = additional.max(STEP);
            if !self.next.is_allocated() {
                let groups = if is_urgent { usize::MAX } else { insertions / STEP * PIECE };
                let (was_starved, lengths) = (self.is_starved, end..end + additional);
                let allocate = || self.next.allocate(m, groups);
                let step = if was_starved { growth::attempt } else { growth::attempt_now }(m, room, lengths, allocate);
                self.is_starved = matches!(step, Ok(None));
                if let Err(error) = step {
                    self.next = LargeIndex::NONE;
                    return if must_grow { Err(error) } else { Ok(()) };
                }
            }
            if self.next.is_allocated() {
                let share = (end - self.unswept).saturating_mul(insertions).div_ceil(left.max(1));
                self.sweep(m, extent, share.max(LEAST_PACE * insertions));
            }
            if !is_urgent {
                return Ok(());
            }
        }
    }

    /// Sweeps up to `count` positions, and ends the renewal if they are the last.
    fn sweep(&mut self, m: &Mutator, extent: &mut Extent, count: usize) {
        let (start, end) = (self.unswept.max(extent.first as usize), extent.end as usize);
        self.unswept = start.saturating_add(count).min(end);
        for from in start..self.unswept {
            let Some(&entry) = self.at(from) else { continue };
            let (hash, to) = (entry.hash.widen(), self.swept);
            if from != to {
                self.entries.set(m, to, Some(Stored { position: to as u32, ..entry }));
                self.entries.set(m, from, None);
                self.index.relocate(m, hash, from, to);
                extent.first = extent.first.min(to as u32);
            }
            self.next.insert(m, hash, to);
            self.swept += 1;
        }
        if self.unswept == end {
            self.entries.truncate(m, self.entries.len() - (end - self.swept));
            self.index = std::mem::replace(&mut self.next, LargeIndex::NONE);
            (extent.first, extent.end) = (extent.first.min(self.swept as u32), self.swept as u32);
            (self.swept, self.unswept) = (0, 0);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::hash::BuildHasher;

    use super::*;
    use crate::api::local::index::ShortHash;
    use crate::collections::SeededState;

    #[test]
    fn no_insertion_sweeps_more_than_a_thousand_or_so_positions() {
        let m = &crate::Heap::builder().max_heap(256 << 20).build_local().unwrap().attach().unwrap();
        let (mut table, hasher) = (LargeTable::<u32, ()>::new(m, 0, 0).unwrap(), SeededState::default());
        let (mut extent, mut renewals) = (Extent { first: 0, end: 0, limit: 0, length: 0 }, 0);
        for key in 0..1_000_000u32 {
            if extent.end >= extent.limit {
                let (end, unswept, room) = (extent.end as usize, table.unswept, table.index.room());
                table.make_room(m, &mut extent, 1).unwrap();
                let has_ended = table.unswept < unswept || table.index.room() != room;
                let swept = if has_ended { end } else { table.unswept } - unswept;
                assert!(swept <= LEAST_PACE * STEP, "{swept} of {end}");
                renewals += usize::from(has_ended);
            }
            let hash = ShortHash::of(KeyHash(hasher.hash_one(key)));
            table.push(m, Stored { key, value: (), hash, position: extent.end });
            (extent.end, extent.length) = (extent.end + 1, extent.length + 1);
            if key % 3 == 2 {
                let last = extent.end as usize - 1;
                table.remove(m, &mut extent, last);
            }
        }
        assert!(renewals >= 4 && extent.end < 900_000, "{renewals} renewals left {} positions", extent.end);
    }
}
