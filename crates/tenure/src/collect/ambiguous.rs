//! Conservative roots: pinning whatever an ambiguous word points into, before a pause moves anything.
//!
//! 1. The words come from the members' stacks (see `mutator::native_stack`), and from ranges that root callbacks report.
//! 2. They are sorted, and each is looked up by a short walk: from a start that was recorded nearby, in the table for
//!    young memory or in that for old. A word counts if it points anywhere into an object, or just past an array.
//! 3. The objects are pinned until the next look at the same words. From here on the pause knows only of pins.
//!
//! A stale word may find a dead object. That is harmless if the object's references are still good, and they are:
//!
//! - A dead young object has seen no pause that moved or freed anything that it refers to. Each leaves only fillers
//!   beside the objects that stay, and marking keeps all that the mutators have held since it began.
//! - A dead old object has its references kept up to date, because cards and remembered sets do not know that it is dead.
//!   While marking runs, it is handed to the marker.
//! - Between the end of marking and the sweep, the unmarked are *doomed*: what they refer to may have gone. No word that
//!   the program still uses can point at one, so they are ignored.

use super::{Collection, Collector, Phase};
use crate::address::{Address, POINTER, Span, WORD};
use crate::faults::Rare;
use crate::memory::{CARD, Memory};
use crate::mutator::World;
use crate::object::{Encoding, ObjectRef, Slot, Values, Visitor};
use crate::os;
use crate::sync::fatal;

pub(crate) fn pin_ambiguous(collection: &mut Collection<'_>, collector: &dyn Collector) {
    let (world, pause, memory) = (&**collection.world, collection.pause, &collection.world.memory);
    let mut reported = Ranges { encoding: &memory.encoding, addresses: Vec::new(), words: 0 };
    collection.carryover.reporters().for_each(|root| root.scan(&mut reported));
    let mut on_stacks = vec![Vec::new(); pause.members.len()];
    let members = pause.members.iter().zip(&mut on_stacks);
    let stack_words: usize = members.map(|((member, _), addresses)| member.stack_words(pause, addresses)).sum();
    collection.report.visits.ambiguous_words = reported.words + stack_words;

    let all = on_stacks.iter().flatten().chain(&reported.addresses);
    let mut probes: Vec<Address> = all.flat_map(|&address| [address, byte_before(address)]).collect();
    probes.retain(|&probe| memory.span.contains(probe));
    probes.sort_unstable();
    let spaces = collector.spaces_at(pause, &probes);
    let located = locate(memory, &spaces, &collector.unswept(pause), &probes);

    let mut new = world.pins.replace_found(&mut collection.carryover.found, objects_at(&located, &reported.addresses));
    for ((member, _), addresses) in pause.members.iter().zip(&on_stacks) {
        new.append(&mut member.pin_found(pause, objects_at(&located, addresses)));
    }
    if world.snapshot.cycle().is_some() {
        new.retain(|object| memory.is_unmarked_in_snapshot(object.address()));
        memory.hooks.count_if(Rare::FoundWhileMarking, || !new.is_empty());
        world.snapshot.put(new);
    }
    collection.end_phase(Phase::ConservativeRoots);
}

/// For a pause that meets an ambiguous range while it follows the roots.
pub(super) fn require_conservative_roots(world: &World) {
    if !world.options.conservative_roots {
        fatal("a root callback has reported ambiguous memory, which needs -XX:+UseConservativeRoots");
    }
}

/// For a pause that meets one while it scans an object. By then, what the words point into may have moved.
pub(super) fn refuse_in_object() -> ! {
    fatal("an object's scan callback has reported ambiguous memory, which only a root callback may")
}

/// Where to look for an array that ends at `address`.
fn byte_before(address: Address) -> Address {
    if address == address.align_down(WORD) { address - 1 } else { address }
}

/// The objects that hold a probe, in address order as everything else here is.
fn locate(memory: &Memory, spaces: &[Span], unswept: &[Span], probes: &[Address]) -> Vec<Span> {
    let (mut objects, mut walked) = (Vec::new(), Address::NULL);
    for &probe in probes {
        let Some(space) = (probe >= walked).then(|| Span::holder(spaces, probe)).flatten() else { continue };
        if !memory.region_table.is_committed(probe) {
            continue;
        }
        let known = walked.max(space.start);
        let near = if memory.region_table.label_of(probe).is_young() {
            memory.young_starts.as_ref().map_or(known, |young_starts| young_starts.before(probe, known))
        } else {
            memory.starts.before(probe.align_down(CARD), space.start).max(known)
        };
        // SAFETY: a space is walkable in a pause, and each of those is the start of an object or a filler in it.
        let (span, is_filler) = unsafe { walk(near, probe) };
        walked = span.end;
        if is_filler {
            continue;
        }
        if Span::holder(unswept, span.start).is_some() && memory.is_unmarked_in_snapshot(span.start) {
            memory.hooks.count(Rare::DoomedIgnored);
        } else {
            objects.push(span);
        }
    }
    objects
}

/// What holds `address`, and whether it is a filler.
///
/// # Safety
/// An object or a filler starts at `start`, and they follow each other from there past `address`.
unsafe fn walk(mut start: Address, address: Address) -> (Span, bool) {
    // SAFETY: by the caller.
    let at = |start| unsafe { ObjectRef::new(start) };
    loop {
        let header = at(start).header();
        let size = header.filler_size().unwrap_or_else(|| at(start).size(header));
        let is_fixed = header.filler_size().is_some() || header.descriptor().stride == 0;
        // Among objects of one type, the next address then waits for no load.
        loop {
            if address < start + size {
                return (Span::at(start, size), header.filler_size().is_some());
            }
            start += size;
            if !is_fixed || at(start).header() != header {
                break;
            }
        }
    }
}

/// Those of the located objects that `addresses` keep, in address order.
fn objects_at(located: &[Span], addresses: &[Address]) -> Vec<ObjectRef> {
    // SAFETY: it has been located, and nothing has moved since.
    let holder = |address| Span::holder(located, address).map(|span| unsafe { ObjectRef::new(span.start) });
    let ending_at = |address| holder(byte_before(address)).filter(|object| object.header().descriptor().is_array);
    let mut objects: Vec<ObjectRef> =
        addresses.iter().flat_map(|&address| [holder(address), ending_at(address)]).flatten().collect();
    objects.sort_unstable();
    objects.dedup();
    objects
}

/// Reads the ambiguous ranges of roots, and passes over their slots.
struct Ranges<'a> {
    encoding: &'a Encoding,
    addresses: Vec<Address>,
    words: usize,
}

impl Visitor for Ranges<'_> {
    fn slot(&mut self, _: Slot) {}

    fn values(&mut self, _: Values) {}

    fn ambiguous(&mut self, memory: Span) {
        self.words += memory.len() / POINTER;
        // SAFETY: the callback vouches for the memory while it reports it.
        self.addresses.extend(unsafe { os::any_words(memory.range()) }.filter_map(|word| self.encoding.guess(word)));
    }
}
