//! Following the sampled objects (see `mutator::sampler`), and adding them up by stack and type.
//!
//! Each pause adopts the mutators' new samples. From then on a sample is a weak slot of one root, which the collectors
//! keep up to date and clear as they do a root callback's. So they have no code for this, and a pause pays a load for each
//! sample that is alive.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use super::walk::{ByType, type_name};
use crate::address::{Address, WORD};
use crate::mutator::{Local, NewSample, Pause, Reporter, Rooted, World};
use crate::object::{ObjectRef, Slot, SlotKind, Tracer};
use crate::profile::{Estimate, Profile, Site, StackId};
use crate::small::optional;
use crate::sync::{lock, lock_unshielded};

#[derive(Default)]
pub(crate) struct Profiler {
    /// Only pauses lock it.
    followed: Arc<Mutex<Followed>>,
    root: OnceLock<Rooted<Reporter>>,
}

#[derive(Default)]
struct Followed {
    /// It changes only between collections, which keep the slots' addresses for as long as they run.
    samples: Vec<Sample>,
    /// How many at its start have survived, and how many did when those that had died since were last removed.
    survivors: usize,
    swept: usize,
    /// Each type's number and name.
    types: ByType<(usize, Arc<str>)>,
    site_numbers: HashMap<(StackId, usize), usize>,
    sites: Vec<Totals>,
}

struct Sample {
    /// A weak slot.
    object: AtomicU64,
    site: usize,
    amount: Amount,
}

#[derive(Clone, Copy, Default)]
struct Amount {
    objects: f64,
    bytes: f64,
}

impl Amount {
    fn add(&mut self, other: Self) {
        *self = Self { objects: self.objects + other.objects, bytes: self.bytes + other.bytes };
    }

    fn rounded(self) -> Estimate {
        Estimate { objects: self.objects.round() as u64, bytes: self.bytes.round() as u64 }
    }
}

struct Totals {
    stack: StackId,
    type_name: Arc<str>,
    allocated: Amount,
    survived: Amount,
}

impl Sample {
    fn is_alive(&self) -> bool {
        self.object.load(Relaxed) != 0
    }
}

impl Profiler {
    /// Comes before the mutators hand over their logs, since it may make a root.
    pub fn begin_pause(&self, pause: &Pause<'_>, local: &Local) {
        optional::PROFILER.assert_enabled();
        let new = pause.members.iter().flat_map(|(member, _)| member.sampler.take_new());
        // A fork may have caught a mutator between taking memory and writing a header.
        let is_torn = local.world().is_torn.load(Relaxed);
        let followed = &mut *lock(&self.followed);
        new.filter(|_| !is_torn).for_each(|sample| followed.adopt(sample));
        self.root.get_or_init(|| {
            let followed = Arc::clone(&self.followed);
            let report = move |tracer: &mut Tracer<'_>| {
                for sample in &lock_unshielded(&followed).samples {
                    // SAFETY: it holds null or an object's address, and stays where it is until the collection ends.
                    tracer.0.weak_slot(unsafe { Slot::new(Address::of(&sample.object), SlotKind::Wide) });
                }
            };
            Rooted::reporting(local, Box::new(report))
        });
    }

    /// For after a collection that has emptied eden.
    pub fn count_survivors(&self, _pause: &Pause<'_>) {
        optional::PROFILER.assert_enabled();
        let Followed { samples, survivors, swept, sites, .. } = &mut *lock(&self.followed);
        samples.extract_if(*survivors.., |sample| !sample.is_alive()).for_each(drop);
        samples[*survivors..].iter().for_each(|sample| sites[sample.site].survived.add(sample.amount));
        if samples.len() > *swept + *swept / 4 {
            samples.retain(Sample::is_alive);
            *swept = samples.len();
        }
        *survivors = samples.len();
    }

    /// For the pause of a full collection, once that is over.
    pub fn profile(&self, world: &World) -> Profile {
        let (Followed { samples, sites, .. }, stacks) = (&*lock(&self.followed), lock(&world.stacks));
        let mut alive = vec![Amount::default(); sites.len()];
        samples.iter().filter(|sample| sample.is_alive()).for_each(|sample| alive[sample.site].add(sample.amount));
        let site = |(totals, alive): (&Totals, Amount)| Site {
            stack: stacks.frames(totals.stack),
            type_name: Arc::clone(&totals.type_name),
            allocated: totals.allocated.rounded(),
            survived: totals.survived.rounded(),
            alive: alive.rounded(),
        };
        let mut sites: Vec<_> = sites.iter().zip(alive).map(site).collect();
        sites.sort_by_key(|site| Reverse((site.alive.bytes, site.allocated.bytes)));
        Profile { interval: world.options.profile_interval.unwrap_or(0), sites }
    }
}

impl Followed {
    fn adopt(&mut self, NewSample { memory, size, weight, stack }: NewSample) {
        // SAFETY: the memory was allocated since the last pause, and its mutator has since made it an object or a filler.
        let at = |offset| unsafe { ObjectRef::new(memory + offset) };
        // An object that is aligned to 16 may lie a word in. An array whose initialiser panicked is all filler.
        let object = at(if size > WORD && at(0).header().filler_size() == Some(WORD) { WORD } else { 0 });
        let header = object.header();
        if header.filler_size().is_some() {
            return;
        }
        let (descriptor, next) = (header.descriptor(), self.types.values.len());
        let (type_number, type_name) = self.types.entry(descriptor, || (next, type_name(descriptor).into()));
        let site = *self.site_numbers.entry((stack, *type_number)).or_insert_with(|| {
            let (type_name, none) = (Arc::clone(type_name), Amount::default());
            self.sites.push(Totals { stack, type_name, allocated: none, survived: none });
            self.sites.len() - 1
        });
        let amount = Amount { objects: weight, bytes: weight * object.size(header) as f64 };
        self.sites[site].allocated.add(amount);
        self.samples.push(Sample { object: AtomicU64::new(object.address().get() as u64), site, amount });
    }
}
