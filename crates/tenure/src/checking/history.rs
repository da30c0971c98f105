//! What used to be at an address, for the message about a stale reference to it.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, Weak};

use super::Resident;
use crate::address::{Address, POINTER, Span, WORD};
use crate::mutator::World;
use crate::object::{Descriptor, ObjectRef};
use crate::os::{self, Mapping};
use crate::sync::{fatal, lock};

pub(super) const MISSING_ROOT: &str = "Most likely a root is missing: the reference was kept across a call that may \
    collect, in a place that no frame, handle, root callback or slot of a layout covers.";

/// The runs that are remembered, beyond those of the last pause. It trades memory against how old a stale reference can
/// be and still be explained.
const MOST_RUNS: usize = 1 << 20;
/// Poison points into the inaccessible *trap* of its object's type. Past this many types, they share traps.
const TRAPS: usize = 1024;
const TRAP: usize = 64 << 10;

/// Every checked heap, for the handler of faults.
static HISTORIES: Mutex<Vec<Weak<History>>> = Mutex::new(Vec::new());

pub(super) struct History {
    /// It keeps the types.
    world: Arc<World>,
    traps: Mapping,
    records: Mutex<Records>,
}

#[derive(Default)]
struct Records {
    /// For each pause, the latest first, the runs of objects of one type that it found, in address order.
    pauses: VecDeque<Vec<(Span, &'static Descriptor)>>,
    runs: usize,
    trapped_types: Vec<&'static Descriptor>,
    /// What the last pause has poisoned, and with what.
    poisoned: Vec<(Resident, Address)>,
}

impl History {
    pub fn new(world: Arc<World>) -> io::Result<Arc<Self>> {
        let history = Arc::new(Self { world, traps: Mapping::reserve(TRAPS * TRAP, 1)?, records: Mutex::default() });
        let mut histories = lock(&HISTORIES);
        histories.retain(|history| history.strong_count() > 0);
        histories.push(Arc::downgrade(&history));
        os::watch_faults(explain_fault);
        Ok(history)
    }

    pub fn traps(&self) -> Span {
        Span::at(Address::new(self.traps.start()), TRAPS * TRAP)
    }

    /// Takes note of what a pause has found, and poisons what it has left behind in the regions that are `kept`.
    ///
    /// # Safety
    /// The pause is over but for this. It found `before` and has left `after`, and all three lists are in address order.
    pub unsafe fn record(&self, before: &[Resident], after: &[Resident], kept: &[Span]) {
        let records = &mut *lock(&self.records);
        let runs = before.chunk_by(|a, b| a.span.end == b.span.start && std::ptr::eq(a.descriptor, b.descriptor));
        let runs = runs.map(|run| (Span::new(run[0].span.start, run[run.len() - 1].span.end), run[0].descriptor));
        while records.runs > MOST_RUNS {
            records.runs -= records.pauses.pop_back().map_or(0, |runs| runs.len() + 1);
        }
        records.pauses.push_front(runs.collect());
        records.runs += records.pauses[0].len() + 1;

        records.poisoned.clear();
        for &left in before.iter().filter(|resident| resident.span.overlaps_any(kept)) {
            let has_stayed = after.binary_search_by_key(&left.object, |resident| resident.object).is_ok();
            if has_stayed || self.world.memory.undropped.any_in(left.span) {
                continue;
            }
            let poison = self.traps().start + records.trap_of(left.descriptor) * TRAP;
            // The rest of the object is in regions that are inaccessible by now.
            let near = &kept[kept.partition_point(|run| run.end <= left.span.start)..];
            for span in near.iter().take_while(|run| run.start < left.span.end).map(|&run| left.span.within(run)) {
                os::set_poisoned(span.range(), false);
                // SAFETY: by the caller nothing lives there. A filler's header must stay.
                let is_filler = unsafe { ObjectRef::new(span.start) }.header().filler_size().is_some();
                for word in span.pieces(POINTER).skip(usize::from(is_filler) * WORD / POINTER) {
                    // SAFETY: as above.
                    unsafe { word.start.pointer::<Address>().write(poison) };
                }
                records.poisoned.push((Resident { span, ..left }, poison));
            }
        }
    }

    /// Checks that the poison is intact, wherever no object has been put since.
    pub fn check_poison(&self, residents: &[Resident]) -> Result<(), String> {
        for &(Resident { span, descriptor, .. }, poison) in &lock(&self.records).poisoned {
            let near = &residents[residents.partition_point(|resident| resident.span.end < span.start)..];
            let mut near = near.iter().take_while(|resident| resident.span.start <= span.end);
            // An aligned object comes with a filler on one side.
            let is_reused =
                near.any(|resident| resident.descriptor.phase.is_some() || resident.span.overlaps_any(&[span]));
            // SAFETY: its region has been committed since the last pause.
            let mut words = unsafe { os::any_words((span.start + WORD).get()..span.end.get()) };
            if !is_reused && words.any(|word| word != poison.get() as u64) {
                let name = descriptor.name();
                return Err(format!("a `{name}` was written through a stale reference. {MISSING_ROOT}"));
            }
        }
        Ok(())
    }

    /// Words for what a stale `address`, in the heap or in a trap, was a reference to.
    pub fn describe(&self, address: Address) -> Option<String> {
        let records = lock(&self.records);
        if self.traps().contains(address) {
            let name = records.trapped_types.get((address - self.traps().start) / TRAP)?.name();
            return Some(format!("a word that was read from a `{name}` after it had moved or died"));
        }
        records.pauses.iter().enumerate().find_map(|(age, runs)| {
            let &(run, descriptor) = runs.get(runs.partition_point(|(run, _)| run.end <= address))?;
            let when = if age == 0 { "in the last collection".into() } else { format!("{} collections ago", age + 1) };
            run.contains(address)
                .then(|| format!("a stale reference to a `{}` that moved or died {when}", descriptor.name()))
        })
    }
}

impl Records {
    fn trap_of(&mut self, descriptor: &'static Descriptor) -> usize {
        let known = self.trapped_types.iter().position(|&other| std::ptr::eq(other, descriptor));
        known.unwrap_or_else(|| {
            self.trapped_types.truncate(TRAPS - 1);
            self.trapped_types.push(descriptor);
            self.trapped_types.len() - 1
        })
    }
}

/// Ends the process if the fault is in a checked heap. It runs in a signal handler, but only for a fault of the thread's
/// own, which holds none of these locks while it touches an object.
fn explain_fault(address: usize) {
    let address = Address::new(address);
    for history in lock(&HISTORIES).iter().filter_map(Weak::upgrade) {
        if history.world.memory.span.contains(address) || history.traps().contains(address) {
            let what = history.describe(address).unwrap_or_else(|| "an address where no recent object was".into());
            fatal(&format!("the program has used {what}, at {address:?}. {MISSING_ROOT}"));
        }
    }
}
