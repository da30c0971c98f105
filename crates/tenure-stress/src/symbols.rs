//! An interner and its model, which the safe and the local programs both keep beside their graphs.
//!
//! Most symbols die at once, and some are held for a while. Looking up one that has died but is not yet cleared brings it
//! back, which a marking cycle must see. Each symbol has a serial number, so one that was wrongly made twice shows.

use std::hash::{BuildHasherDefault, DefaultHasher};

use fastrand::Rng;
use tenure::collections::Interner;
use tenure::{Field, Gc, GcRoot, Mutator, OutOfMemory, TailedStr, Trace};

use crate::program::Program;
use crate::tally::Happening;

const HELD: usize = 64;
/// Few enough that the table is a small part of the smallest heap.
const MOST_NAMES: usize = 512;

/// The serial number, and the name.
type Symbol = TailedStr<u64>;

#[derive(Trace)]
struct Table<'m> {
    /// Its hasher has no seed, so that a round can be repeated.
    interner: Interner<'m, Symbol, BuildHasherDefault<DefaultHasher>>,
    held: [Field<'m, Symbol>; HELD],
}

pub struct Symbols {
    table: Option<GcRoot<Table<'static>>>,
    /// The name in each field of `Table::held`.
    held: [Option<usize>; HELD],
    /// For each name, the serial number of its latest symbol; 0 if it has none that could be found.
    latest: Vec<u64>,
    serial: u64,
    random: Rng,
}

fn spell(name: usize) -> String {
    format!("{name:_>width$}", width = name % 40)
}

impl Symbols {
    pub fn new(mut random: Rng) -> Self {
        Self { table: None, held: [None; HELD], latest: vec![0; random.usize(1..=MOST_NAMES)], serial: 0, random }
    }

    /// Interns a name, and may hold its symbol. An error changes nothing.
    pub fn step(&mut self, m: &Mutator, program: &Program<'_>) -> Result<(), OutOfMemory> {
        let table = match &self.table {
            Some(table) => table.get(m),
            None => {
                let table = Table { interner: Interner::default(), held: std::array::from_fn(|_| Field::null()) };
                self.table.insert(m.root(m.try_alloc(table)?)).get(m)
            }
        };
        let (name, serial) = (self.random.usize(..self.latest.len()), self.serial + 1);
        let text = spell(name);
        let symbol = table.interner.intern(m, &*text, || m.try_alloc_tailed_str(serial, &[&text]))?;
        if symbol.head == serial {
            assert!(!self.held.contains(&Some(name)), "the symbol {text} is held, and was made again");
            program.tally.add(Happening::SymbolCleared, (self.latest[name] != 0).into());
            (self.serial, self.latest[name]) = (serial, serial);
        } else if !self.held.contains(&Some(name)) {
            program.tally.add(Happening::SymbolRevived, 1);
        }
        self.compare(name, symbol);

        let index = self.random.usize(..HELD);
        match self.random.u16(..2000) {
            0 => (self.table, self.held, self.latest) = (None, [None; HELD], vec![0; self.latest.len()]),
            1..20 => self.audit(m),
            20..400 => (table.held[index].set(m, symbol), self.held[index] = Some(name)).0,
            400..500 => (table.held[index].set(m, None), self.held[index] = None).0,
            _ => {}
        }
        Ok(())
    }

    #[track_caller]
    fn compare(&self, name: usize, symbol: Gc<'_, Symbol>) {
        assert_eq!((symbol.head, &symbol.tail), (self.latest[name], &*spell(name)), "a symbol is not its name's");
    }

    /// Checks that each held symbol is intact, and is the interner's.
    fn audit(&self, m: &Mutator) {
        let Some(table) = self.table.as_ref().map(|table| table.get(m)) else { return };
        for (field, name) in table.held.iter().zip(self.held) {
            assert_eq!(field.get(m).is_some(), name.is_some(), "a field that holds a symbol has changed");
            if let Some((symbol, name)) = field.get(m).zip(name) {
                self.compare(name, symbol);
                let found = table.interner.get(m, &symbol.tail);
                assert!(found.is_some_and(|found| Gc::ptr_eq(found, symbol)), "the interner has lost a held symbol");
            }
        }
    }

    /// After a full collection, also checks that the interner has no others.
    pub fn audit_exactly(&self, m: &Mutator, program: &Program<'_>) {
        self.audit(m);
        let Some(table) = self.table.as_ref().filter(|_| !program.is_conservative) else { return };
        for name in (0..self.latest.len()).filter(|&name| !self.held.contains(&Some(name))) {
            assert!(table.get(m).interner.get(m, &*spell(name)).is_none(), "a full collection left a dead symbol");
        }
    }
}
