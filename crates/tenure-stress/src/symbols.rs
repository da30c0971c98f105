//! An interner and its model, which the safe and the local programs both keep beside their graphs.
//!
//! Most symbols die at once. Some are held in fields, which let go of them and take them back, each at its own pace. So some
//! grow old, die, and are found again before a marking cycle has cleared them, which that cycle must see. Each symbol has a
//! serial number, so one that was wrongly made twice shows.

use std::hash::{BuildHasherDefault, DefaultHasher};

use fastrand::Rng;
use tenure::collections::Interner;
use tenure::{Field, Gc, GcRoot, Mutator, OutOfMemory, TailedStr, Trace};

use crate::program::Program;
use crate::tally::Happening;

/// Each row of fields is written half as often as the one before.
const ROWS: usize = 12;
const COLUMNS: usize = 16;
const HELD: usize = ROWS * COLUMNS;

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
    /// Whether each of the first names is in its field of `Table::held`.
    is_held: [bool; HELD],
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
        // The more names come and go, the more often the table is purged, which keeps its symbols through that cycle.
        let names = HELD + (1 << random.u32(..9));
        Self { table: None, is_held: [false; HELD], latest: vec![0; names], serial: 0, random }
    }

    /// Interns a name. If it has a field, that lets go of its symbol or takes it. An error changes nothing.
    pub fn step(&mut self, m: &Mutator, program: &Program<'_>) -> Result<(), OutOfMemory> {
        let table = match &self.table {
            Some(table) => table.get(m),
            None => {
                let table = Table { interner: Interner::default(), held: std::array::from_fn(|_| Field::null()) };
                self.table.insert(m.root(m.try_alloc(table)?)).get(m)
            }
        };
        let name = match self.random.u32(..).trailing_zeros() as usize {
            row @ 1..=ROWS => (row - 1) * COLUMNS + self.random.usize(..COLUMNS),
            _ => self.random.usize(HELD..self.latest.len()),
        };
        let (text, serial) = (spell(name), self.serial + 1);
        let symbol = table.interner.intern(m, &*text, || m.try_alloc_tailed_str(serial, &[&text]))?;
        if symbol.head == serial {
            assert!(!self.holds(name), "the symbol {text} is held, and was made again");
            program.tally.add(Happening::SymbolCleared, (self.latest[name] != 0).into());
            (self.serial, self.latest[name]) = (serial, serial);
        } else if !self.holds(name) {
            program.tally.add(Happening::SymbolRevived, 1);
        }
        self.compare(name, symbol);

        if let Some(is_held) = self.is_held.get_mut(name) {
            *is_held = !*is_held;
            table.held[name].set(m, is_held.then_some(symbol));
        }
        if self.random.u16(..4096) == 0 {
            self.audit(m);
        }
        Ok(())
    }

    fn holds(&self, name: usize) -> bool {
        self.is_held.get(name) == Some(&true)
    }

    #[track_caller]
    fn compare(&self, name: usize, symbol: Gc<'_, Symbol>) {
        assert_eq!((symbol.head, &symbol.tail), (self.latest[name], &*spell(name)), "a symbol is not its name's");
    }

    /// Checks that each held symbol is intact, and is the interner's.
    fn audit(&self, m: &Mutator) {
        let Some(table) = self.table.as_ref().map(|table| table.get(m)) else { return };
        for (name, field) in table.held.iter().enumerate() {
            assert_eq!(field.get(m).is_some(), self.holds(name), "a field that holds a symbol has changed");
            if let Some(symbol) = field.get(m) {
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
        for name in (0..self.latest.len()).filter(|&name| !self.holds(name)) {
            assert!(table.get(m).interner.get(m, &*spell(name)).is_none(), "a full collection left a dead symbol");
        }
    }
}
