//! A table that holds its symbols weakly, and drops cleared entries as it meets them. A quarter of the new symbols are
//! kept for long and the rest briefly. Recent names are interned again, whether or not their symbols have died; a symbol
//! that is still held must be found. A latency workload.

use tenure::{Ephemeron, Gc, Mutator, NarrowField, OutOfMemory, Trace};

use super::polling::repeat;
use super::{Array, Checksum, Outcome, Scale, SplitMix64, Stalls, follow, null_array, text};

const BUCKETS: usize = 1 << 20;
const HELD_LONG: usize = 500_000;
const HELD_BRIEFLY: usize = 4096;
const BATCHES: usize = 80_000;
const SYMBOLS_PER_BATCH: usize = 64;
const REPEATS_PER_BATCH: usize = 16;

#[derive(Trace)]
struct Symbol<'m> {
    id: u64,
    name: NarrowField<'m, [u8]>,
}

#[derive(Trace)]
struct Entry<'m> {
    hash: u32,
    /// What a `Weak` refers to, by a narrow reference.
    symbol: NarrowField<'m, Ephemeron<'m, Symbol<'m>, ()>>,
    next: NarrowField<'m, Entry<'m>>,
}

/// The references that the loops keep in locals.
#[derive(Clone, Copy, Trace)]
struct Table<'m> {
    buckets: Array<'m, Entry<'m>>,
    lasting: Array<'m, Symbol<'m>>,
    brief: Array<'m, Symbol<'m>>,
}

pub fn run(m: &mut Mutator, mut random: SplitMix64, scale: Scale) -> Result<Outcome, OutOfMemory> {
    let mut checksum = Checksum::default();
    let held_long = scale.count(HELD_LONG);
    let table = m.retry(|m| {
        let buckets = null_array(m, 1 << scale.count(BUCKETS).ilog2())?;
        Ok(m.root(Table { buckets, lasting: null_array(m, held_long)?, brief: null_array(m, HELD_BRIEFLY)? }))
    })?;
    m.safepoint()?;

    let mut stalls = Stalls::start();
    let mut created = 0;
    for _ in 0..scale.count(BATCHES) {
        repeat(m, &table, SYMBOLS_PER_BATCH, |m, table, index| {
            let id = created + index;
            let symbol = table.intern(m, id);
            checksum.fold(text::digest(&follow(m, &symbol.name)));
            let slot = if id % 4 == 0 { &table.lasting[id / 4 % held_long] } else { &table.brief[id % HELD_BRIEFLY] };
            slot.set(m, symbol);
        })?;
        created += SYMBOLS_PER_BATCH;
        repeat(m, &table, REPEATS_PER_BATCH, |m, table, _| {
            let symbol = table.intern(m, created - 1 - random.below(created.min(4 * HELD_BRIEFLY)));
            checksum.fold(text::digest(&follow(m, &symbol.name)));
        })?;
        table.get(m).check(m, random.below(held_long), &mut checksum);
        stalls.end_batch();
    }

    repeat(m, &table, held_long, |m, table, slot| table.check(m, slot, &mut checksum))?;
    Ok(Outcome::new(checksum, Some(stalls)))
}

impl<'m> Table<'m> {
    /// Looks up the lasting symbol in `slot`, if there is one.
    #[inline(always)]
    fn check(self, m: &'m Mutator, slot: usize, checksum: &mut Checksum) {
        if let Some(held) = self.lasting[slot].get(m) {
            checksum.fold(if Gc::ptr_eq(self.intern(m, held.id as usize), held) { held.id } else { u64::MAX });
        }
    }

    /// An id is its own hash.
    #[inline(always)]
    fn intern(self, m: &'m Mutator, id: usize) -> Gc<'m, Symbol<'m>> {
        let bucket = &Gc::as_ref(self.buckets)[id & (self.buckets.len() - 1)];
        let (mut link, mut next) = (bucket, bucket.get(m));
        while let Some(entry) = next {
            next = entry.next.get(m);
            match follow(m, &entry.symbol).get(m) {
                None => link.set(m, next),
                Some((symbol, ())) if entry.hash == id as u32 => return symbol,
                Some(_) => link = &Gc::as_ref(entry).next,
            }
        }
        let bits = SplitMix64::mix(id as u64);
        let name = text::of(m, 8 + (bits >> 59) as usize, bits);
        let symbol = m.alloc(Symbol { id: id as u64, name: NarrowField::new(m, name) });
        let weak = NarrowField::new(m, Ephemeron::new(m, symbol, ()));
        bucket.set(m, m.alloc(Entry { hash: id as u32, symbol: weak, next: NarrowField::new(m, bucket.get(m)) }));
        symbol
    }
}
