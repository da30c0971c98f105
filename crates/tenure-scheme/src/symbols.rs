//! The symbol table that all threads share. It is weak: a symbol that nothing else refers to is collected.

use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use tenure::{Field, Gc, GcRoot, Mutator, OutOfMemory, Trace, Weak};

use crate::sync::lock;

#[derive(Trace)]
struct Entry<'m> {
    symbol: Weak<'m, str>,
    next: Option<Gc<'m, Entry<'m>>>,
}

type Buckets<'m> = [Field<'m, Entry<'m>>];

#[derive(Default)]
struct Table {
    buckets: Option<GcRoot<Buckets<'static>>>,
    /// How many more entries may be added before the table is rebuilt without its dead ones.
    room: usize,
}

#[derive(Default)]
pub struct Symbols {
    /// A plain `lock` is enough: the holder has only `&Mutator`, so it cannot be waiting for a collection.
    table: Mutex<Table>,
    hasher: RandomState,
}

impl Symbols {
    /// The one symbol with this name.
    pub fn intern<'m>(&self, m: &'m Mutator, name: &str) -> Result<Gc<'m, str>, OutOfMemory> {
        let mut table = lock(&self.table);
        let buckets = match &table.buckets {
            Some(buckets) if table.room > 0 => buckets.get(m),
            _ => self.rebuild(m, &mut table)?,
        };
        let bucket = self.bucket(&buckets, name);
        if let Some((symbol, _)) = living(m, bucket).find(|(symbol, _)| **symbol == *name) {
            return Ok(symbol);
        }
        let symbol = m.try_alloc_str(name)?;
        bucket.set(m, m.try_alloc(Entry { symbol: Weak::try_new(m, symbol)?, next: bucket.get(m) })?);
        table.room -= 1;
        Ok(symbol)
    }

    fn bucket<'b, 'm>(&self, buckets: &'b Buckets<'m>, name: &str) -> &'b Field<'m, Entry<'m>> {
        &buckets[self.hasher.hash_one(name) as usize % buckets.len()]
    }

    fn rebuild<'m>(&self, m: &'m Mutator, table: &mut Table) -> Result<Gc<'m, Buckets<'m>>, OutOfMemory> {
        let old = table.buckets.as_ref().map_or(&[][..], |buckets| Gc::as_ref(buckets.get(m)));
        let survivors: Vec<_> = old.iter().flat_map(|bucket| living(m, bucket)).collect();
        let buckets = m.try_alloc_slice(2 * survivors.len() + 256, |_| Field::null())?;
        for &(name, symbol) in &survivors {
            let bucket = self.bucket(&buckets, &name);
            bucket.set(m, m.try_alloc(Entry { symbol, next: bucket.get(m) })?);
        }
        *table = Table {
            room: buckets.len() - survivors.len(),
            buckets: Some(m.root(buckets).named(m, "the symbol table")),
        };
        Ok(buckets)
    }
}

fn living<'m>(
    m: &'m Mutator,
    bucket: &Field<'m, Entry<'m>>,
) -> impl Iterator<Item = (Gc<'m, str>, Weak<'m, str>)> + use<'m> {
    std::iter::successors(bucket.get(m), |entry| entry.next)
        .filter_map(|entry| Some((entry.symbol.get(m)?, entry.symbol)))
}
