//! One collection at a time, grown to the size at which it is in pieces or moves in steps, beside a list of its stamps.
//!
//! The graphs' collections stay small. This one is overwritten, read and shortened while it grows, between the program's
//! other steps, so that pauses and marking meet it at every stage of a move. A full-grown one then rests, since the marker
//! reads a lock cell only if no mutator has taken it first.

use std::hash::{BuildHasherDefault, DefaultHasher};

use fastrand::Rng;
use tenure::collections::{GcMap, GcVec, WeakMap};
use tenure::{Gc, GcRoot, Lock, Mutator, OutOfMemory, Trace, local};

use crate::program::Program;
use crate::tally::Happening;

/// It has no seed, so that a round can be repeated.
type Hasher = BuildHasherDefault<DefaultHasher>;
type Stamp<'m> = Gc<'m, u64>;
/// The local collections go by bytes, and few of these make many.
type Wide<'m> = (Option<Stamp<'m>>, [u64; 31]);

type Map<'m> = GcMap<'m, u32, Stamp<'m>, Hasher>;
type Cell<'m> = Lock<Vec<Stamp<'m>>>;
type LocalVector<'m> = local::RefCell<local::GcVec<'m, Wide<'m>>>;
type LocalMap<'m> = local::RefCell<local::GcMap<'m, usize, Wide<'m>, Hasher>>;

#[derive(Trace)]
struct Keyed<'m> {
    keys: GcVec<'m, Gc<'m, u64>>,
    map: WeakMap<'m, u64, Stamp<'m>>,
}

enum Collection {
    Map(GcRoot<Map<'static>>),
    WeakMap(GcRoot<Keyed<'static>>),
    Cell(GcRoot<Cell<'static>>),
    LocalVector(GcRoot<LocalVector<'static>>),
    LocalMap(GcRoot<LocalMap<'static>>),
}

#[derive(Clone, Copy)]
struct Kind {
    new: fn(&Mutator) -> Result<Collection, OutOfMemory>,
    is_local: bool,
    /// The length that takes it through its steps, and the least heap that can spare the memory.
    length: usize,
    mebibytes: usize,
    grown: Happening,
}

const KINDS: [Kind; 5] = [
    Kind {
        new: |m| Ok(Collection::Cell(m.root(m.try_alloc(Cell::new(Vec::new()))?))),
        is_local: false,
        length: 6000,
        mebibytes: 6,
        grown: Happening::LargeCell,
    },
    Kind {
        new: |m| Ok(Collection::Map(m.root(m.try_alloc(Map::with_hasher(Hasher::default()))?))),
        is_local: false,
        length: 8000,
        mebibytes: 8,
        grown: Happening::LargeMap,
    },
    Kind {
        new: |m| Ok(Collection::WeakMap(m.root(m.try_alloc(Keyed { keys: GcVec::new(), map: WeakMap::new() })?))),
        is_local: false,
        length: 10_000,
        mebibytes: 8,
        grown: Happening::LargeWeakMap,
    },
    Kind {
        new: |m| Ok(Collection::LocalVector(m.root(m.try_alloc(LocalVector::default())?))),
        is_local: true,
        length: 3000,
        mebibytes: 8,
        grown: Happening::LargeLocalVector,
    },
    Kind {
        new: |m| Ok(Collection::LocalMap(m.root(m.try_alloc(LocalMap::default())?))),
        is_local: true,
        length: 12_000,
        mebibytes: 16,
        grown: Happening::LargeLocalMap,
    },
];

impl Collection {
    fn get(&self, m: &Mutator, index: usize) -> Option<u64> {
        let stamp = match self {
            Self::Map(map) => map.get(m).get(m, index as u32),
            Self::WeakMap(keyed) => keyed.get(m).map.get(m, keyed.get(m).keys.get(m, index)?),
            Self::Cell(cell) => cell.get(m).lock(m).get(index).copied(),
            Self::LocalVector(vector) => vector.get(m).borrow().get(index)?.0,
            Self::LocalMap(map) => map.get(m).borrow().get(&index)?.0,
        };
        stamp.map(|stamp| *stamp)
    }

    /// Replaces an element, or adds one at the end. An error changes nothing that `get` shows.
    fn put(&self, m: &Mutator, index: usize, stamp: u64) -> Result<(), OutOfMemory> {
        let object = m.try_alloc(stamp)?;
        let wide = (Some(object), [stamp; 31]);
        match self {
            Self::Map(map) => map.get(m).insert(m, index as u32, object).map(drop),
            Self::WeakMap(keyed) => {
                // The entry of the key before is left to die.
                let (Keyed { keys, map }, key) = (Gc::as_ref(keyed.get(m)), m.try_alloc(stamp)?);
                map.insert(m, key, object)?;
                keys.replace(m, index, key).map_or_else(|| keys.push(m, key), |_| Ok(()))
            }
            Self::Cell(cell) => {
                let stamps = &mut *Gc::as_ref(cell.get(m)).lock(m);
                stamps.push(object);
                if index + 1 < stamps.len() {
                    stamps.swap_remove(index);
                }
                Ok(())
            }
            Self::LocalVector(vector) => {
                let vector = &mut *Gc::as_ref(vector.get(m)).borrow_mut(m);
                match (index < vector.len(), stamp % 2) {
                    (false, _) => vector.push(m, wide)?,
                    (true, 0) => vector.set(m, index, wide),
                    (true, _) => vector.slice_mut(m, index..=index)[0] = wide,
                }
                Ok(())
            }
            Self::LocalMap(map) => map.get(m).borrow_mut(m).insert(m, index, wide).map(drop),
        }
    }

    fn remove_last(&self, m: &Mutator, index: usize) {
        let was_there = match self {
            Self::Map(map) => map.get(m).remove(m, index as u32).is_some(),
            Self::WeakMap(keyed) => keyed.get(m).keys.pop(m).and_then(|key| keyed.get(m).map.remove(m, key)).is_some(),
            Self::Cell(cell) => cell.get(m).lock(m).pop().is_some(),
            Self::LocalVector(vector) => vector.get(m).borrow_mut(m).pop(m).is_some(),
            Self::LocalMap(map) => map.get(m).borrow_mut(m).remove(m, &index).is_some(),
        };
        assert!(was_there, "a large collection has lost its last element");
    }
}

pub struct Large {
    kinds: Vec<Kind>,
    current: Option<(Kind, Collection)>,
    stamps: Vec<u64>,
    /// The last that was grown in full.
    resting: Option<(Collection, Vec<u64>)>,
    random: Rng,
}

impl Large {
    pub fn new(program: &Program<'_>, is_local: bool, random: Rng) -> Self {
        let mebibytes = (program.heap / program.threads) >> 20;
        let kinds = KINDS.into_iter().filter(|kind| kind.mebibytes <= mebibytes && kind.is_local == is_local);
        Self { kinds: kinds.collect(), current: None, stamps: Vec::new(), resting: None, random }
    }

    /// Makes one change. If memory has run out, it lets go of the collection.
    pub fn step(&mut self, m: &Mutator, program: &Program<'_>) -> Result<(), OutOfMemory> {
        self.try_step(m, program).inspect_err(|_| self.give_up(m))
    }

    fn try_step(&mut self, m: &Mutator, program: &Program<'_>) -> Result<(), OutOfMemory> {
        let Some((kind, collection)) = &self.current else {
            let kind = self.random.choice(&self.kinds);
            self.current = kind.map(|&kind| (kind.new)(m).map(|collection| (kind, collection))).transpose()?;
            return Ok(());
        };
        let (length, stamp) = (self.stamps.len(), self.random.u64(..));
        let index = self.random.usize(..=length);
        assert_eq!(collection.get(m, index), self.stamps.get(index).copied(), "element {index} of a large collection");
        match self.random.u8(..16) {
            0 if length > 0 => {
                collection.remove_last(m, length - 1);
                self.stamps.pop();
            }
            1..4 if index < length => collection.put(m, index, stamp).map(|()| self.stamps[index] = stamp)?,
            _ => collection.put(m, length, stamp).map(|()| self.stamps.push(stamp))?,
        }
        if self.stamps.len() == kind.length {
            program.tally.add(kind.grown, 1);
            self.rest(m);
        }
        Ok(())
    }

    /// Has the current collection take the place of the resting one, all of which is compared.
    fn rest(&mut self, m: &Mutator) {
        let next = self.current.take().map(|(_, collection)| (collection, std::mem::take(&mut self.stamps)));
        if let Some((collection, stamps)) = std::mem::replace(&mut self.resting, next) {
            let wrong = (0..=stamps.len()).find(|&index| collection.get(m, index) != stamps.get(index).copied());
            assert_eq!(wrong, None, "an element of a large collection has changed");
        }
    }

    /// Compares both collections, and lets go of them.
    pub fn give_up(&mut self, m: &Mutator) {
        (0..2).for_each(|_| self.rest(m));
    }
}
