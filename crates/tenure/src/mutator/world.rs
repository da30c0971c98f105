//! What all of a heap's mutators share.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::external::ExternalMemory;
use super::finalizers::{Cancellations, ReadyQueues};
use super::mailbox::Mailbox;
use super::owner::Owner;
use super::pins::Pins;
use super::pretenure::OldAllowance;
use super::root_table::RootTable;
use super::safepoint::Safepoints;
use super::snapshot::Snapshot;
use super::{Announcements, Local};
use crate::events::Cause;
use crate::faults::Fault;
use crate::memory::Memory;
use crate::object::{Confinement, IdentityHashes};
use crate::options::Options;
use crate::profile::Stacks;
use crate::sync::{Padded, lock};

pub(crate) struct World {
    pub options: Options,
    pub owner: Owner,
    pub memory: Memory,
    pub safepoints: Safepoints<Local>,
    pub roots: Arc<RootTable>,
    pub snapshot: Snapshot,
    pub pretenuring: OldAllowance,
    pub pins: Pins,
    pub mailbox: Arc<Mailbox>,
    pub external: ExternalMemory,
    pub hashes: IdentityHashes,
    pub ready_queues: ReadyQueues,
    pub cancellations: Cancellations,
    /// The bytes of dead objects that have been copied out of the heap, and have yet to be dropped.
    pub pending_drop_bytes: AtomicUsize,
    /// The types that were described at run time. Headers point into them until the heap is gone.
    pub types: Mutex<Vec<Arc<dyn Send + Sync>>>,
    /// Whether one of them decides its slots by words that change, so that only pauses may scan.
    pub is_scanned_in_pauses: AtomicBool,
    /// Whether the last full collection met an immovable object.
    pub has_immovables: AtomicBool,
    /// Those of the profiler's samples.
    pub stacks: Mutex<Stacks>,
    /// For the checking collector.
    pub announcements: Option<Mutex<Announcements>>,
    /// The safepoints so far, if each is to collect.
    stressed_safepoints: AtomicU64,
    /// Whether much is free between pins, but no credit fits there even after a full collection. Written in pauses.
    pub is_fragmented: AtomicBool,
    /// The pauses so far.
    pub pauses: AtomicU64,
    /// The size of a new thread's first buffer. Written in pauses.
    pub first_tlab_size: AtomicUsize,
    /// The cards logged since the last pause, counted in batches, and the number that asks for the next.
    pub(super) logged_cards: Padded<AtomicUsize>,
    card_limit: AtomicUsize,
    /// Why a pause has been asked for.
    request: Mutex<Option<Cause>>,
    is_requested: AtomicBool,
    /// Whether a fork caught a mutator running, so that only a full collection can make sense of the heap.
    pub is_torn: AtomicBool,
}

impl World {
    #[inline(never)]
    pub fn new(options: Options, memory: Memory) -> Self {
        let owner = Owner::new(options.confinement);
        Self {
            external: ExternalMemory::new(memory.limit, options.confinement != Confinement::None),
            first_tlab_size: AtomicUsize::new(options.tlab.min_size),
            pins: Pins::new(memory.region_size()),
            announcements: options.checks_roots_and_barriers.then(Mutex::default),
            options,
            memory,
            safepoints: Safepoints::default(),
            roots: Arc::new(RootTable::new(owner.home)),
            owner,
            snapshot: Snapshot::default(),
            pretenuring: OldAllowance::default(),
            mailbox: Arc::default(),
            hashes: IdentityHashes::default(),
            ready_queues: ReadyQueues::default(),
            cancellations: Cancellations::default(),
            pending_drop_bytes: AtomicUsize::new(0),
            types: Mutex::default(),
            stacks: Mutex::default(),
            is_scanned_in_pauses: AtomicBool::new(false),
            has_immovables: AtomicBool::new(false),
            stressed_safepoints: AtomicU64::new(0),
            is_fragmented: AtomicBool::new(false),
            pauses: AtomicU64::new(0),
            logged_cards: Padded::default(),
            card_limit: AtomicUsize::new(usize::MAX),
            request: Mutex::new(None),
            is_requested: AtomicBool::new(false),
            is_torn: AtomicBool::new(false),
        }
    }

    /// The heap's limit.
    pub fn max_heap(&self) -> usize {
        self.memory.limit
    }

    /// What the limit leaves for objects, once the memory that they own elsewhere is counted.
    pub fn room_for_objects(&self) -> usize {
        self.max_heap().saturating_sub(self.external.bytes())
    }

    /// Asks that the next thread to reach a safepoint run a pause. The first cause stands.
    pub fn request_pause(&self, cause: Cause) {
        if !self.is_pause_requested() {
            let mut request = lock(&self.request);
            request.get_or_insert(cause);
            self.is_requested.store(true, Relaxed);
            drop(request);
            self.memory.hooks.delay(Fault::HandshakeDelay);
            self.safepoints.raise_polls();
        }
    }

    /// Counts a safepoint, and says whether the options want it to collect.
    pub fn is_stress_due(&self) -> bool {
        self.options.collect_at_every_safepoint
            && (self.stressed_safepoints.fetch_add(1, Relaxed) + 1).is_multiple_of(self.options.check_interval)
    }

    pub fn is_pause_requested(&self) -> bool {
        self.is_requested.load(Relaxed)
    }

    pub fn requested_pause(&self) -> Option<Cause> {
        self.is_pause_requested().then(|| *lock(&self.request)).flatten()
    }

    pub fn withdraw_request(&self) {
        let mut request = lock(&self.request);
        *request = None;
        self.is_requested.store(false, Relaxed);
    }

    /// [Holds back](Local::hold_back) every running thread.
    pub fn slow_down(&self, least: Duration) {
        self.safepoints.for_each_running(|local| local.hold_back(least));
    }

    /// Starts the count of logged cards anew; `limit` more of them ask for a pause.
    pub fn allow_cards(&self, limit: usize) {
        self.logged_cards.store(0, Relaxed);
        self.card_limit.store(limit, Relaxed);
    }

    /// Asks for a pause on account of what has been written, unless the next is to be a full collection.
    #[cold]
    pub fn request_young_pause(&self) {
        if self.card_limit.load(Relaxed) != usize::MAX {
            self.request_pause(Cause::DirtyCards);
        }
    }

    pub(super) fn count_cards(&self, cards: usize) {
        if self.logged_cards.fetch_add(cards, Relaxed) + cards > self.card_limit.load(Relaxed) {
            self.request_pause(Cause::DirtyCards);
        }
    }
}
