//! Fault injection and counts of rare paths, for testing the collector itself: the `fault-injection` feature.
//! They follow the engine, so they are no part of the API.
//!
//! A [`Probe`] belongs to one heap. Its choices follow from its seed and the order in which it is asked, so a heap with
//! one thread and one worker meets the same faults every time. Queue overflow needs no probe: `-XX:TaskQueueSize=2`.
//!
//! Without the feature, the engine's hooks have no size and compile to nothing.

#[cfg(feature = "fault-injection")]
pub use probe::Probe;

macro_rules! named {
    ($(#[$doc:meta])* $visibility:vis enum $type:ident { $($variant:ident $name:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        $visibility enum $type { $(#[doc = concat!("Counted as \"", $name, "\".")] $variant),+ }

        #[cfg(feature = "fault-injection")]
        impl $type {
            const NAMES: &[&str] = &[$($name),+];
        }
    };
}

named! {
    /// Something that can go wrong, or slowly, in a correct heap.
    pub enum Fault {
        Copy "injected: no room for a copy",
        Destination "injected: a generation refuses a promotion buffer",
        CopyForDrop "injected: no room to copy dead objects out",
        Commit "injected: the system refuses a commit",
        WorkerStart "injected: a worker cannot be started",
        MarkerStart "injected: the marking thread cannot be started",
        CardLimit "injected: too many dirty cards",
        ExternalLimit "injected: too much new external memory",
        RememberedLimit "injected: small remembered sets",
        ProcessingReferences "injected: no time for a stage of reference processing",
        Pretenuring "injected: pretenuring that nothing calls for",
        ForwardingDelay "injected: delay between copy and forwarding swap",
        HandshakeDelay "injected: delay in the safepoint handshake",
        BufferDelay "injected: delay in the hand-over of a marking buffer",
        CellDelay "injected: delay inside a lock cell",
        MarkerDelay "injected: delay of the marking thread",
    }
}

named! {
    /// A path that no event shows.
    pub(crate) enum Rare {
        LostForwardingRace "lost forwarding race",
        OtherGeneration "copy sent to the other generation",
        SecondRound "second round after a failure",
        RunSteppedOver "space that flows round objects in place",
        HoleUsed "allocation in a hole",
        PretenuredInHole "pretenuring into a short hole",
        TinyHoleUsed "pretenuring into a tiny hole",
        NewArrayScanned "new old array scanned by its mutator",
        PromotionInBatchedHole "promotion into a short hole",
        LentWhileScrubbing "holes lent before scrubbing has ended",
        PromotionInHole "promotion into a hole",
        RetainedAged "pinned region that becomes old",
        RetainedMadeYoung "pinned region that a compaction makes young",
        DropInPlace "dead objects left in place to be dropped",
        TightPacking "compaction that packs across regions",
        StraddlerUnderLock "straddling value under its lock",
        CreditSpent "allocation saved by the credit",
        CreditScattered "credit scattered between pins",
        Uncommit "memory given back",
        Spill "mark stack that spills",
        UnitStays "unit that stays in a compaction",
        UnitSkipped "unit that a compaction need not update",
        YoungPauseSkipped "young pause skipped for a full one",
        BackgroundStep "step on the marking thread",
        BufferHandedOver "full marking buffer handed over",
        WalkOvertaken "root changed before marking has read it",
        ContendedCell "lock cell contended in marking",
        ReferencesUnfinished "reference processing that outlasts a pause",
        ClearedByReader "dead weak reference cleared by its reader",
        EntryClearedConcurrently "entry of a weak table cleared beside the mutators",
        RemarkUnfinished "remark that goes back to marking",
        CandidateGivenUp "candidate given up for its cards",
        HumongousGivenUp "humongous object left to marking",
        ReclaimDuringMarking "eager reclaim during marking",
        Throttled "mutator throttled",
        Assisted "mutator that helps with a cycle",
        CycleAwaited "cycle awaited in place of a full collection",
        CellScanResumed "lock cell that the marker reads in several steps",
        FoundWhileMarking "ambiguous word that finds an unmarked object",
        DoomedIgnored "ambiguous word ignored in unswept memory",
    }
}

/// The engine's side of a probe.
#[derive(Clone, Default)]
pub(crate) struct Hooks(#[cfg(feature = "fault-injection")] Option<std::sync::Arc<Probe>>);

#[cfg(not(feature = "fault-injection"))]
impl Hooks {
    #[inline(always)]
    pub fn strikes_if(&self, _: Fault, _: impl FnOnce() -> bool) -> bool {
        false
    }

    #[inline(always)]
    pub fn delay(&self, _: Fault) {}

    #[inline(always)]
    pub fn count_if(&self, _: Rare, _: impl FnOnce() -> bool) {}
}

impl Hooks {
    /// Whether the fault happens now.
    #[inline(always)]
    pub fn strikes(&self, fault: Fault) -> bool {
        self.strikes_if(fault, || true)
    }

    #[inline(always)]
    pub fn count(&self, path: Rare) {
        self.count_if(path, || true);
    }

    /// Runs a system call, unless the fault makes it fail.
    #[inline(always)]
    pub fn attempt<T>(&self, fault: Fault, call: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<T> {
        if self.strikes(fault) { Err(std::io::ErrorKind::OutOfMemory.into()) } else { call() }
    }
}

#[cfg(feature = "fault-injection")]
mod probe {
    use std::hash::{DefaultHasher, Hash, Hasher};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    use std::time::Duration;

    use super::{Fault, Hooks, Rare};

    /// Long enough for another thread to get the processor and do something with it.
    const DELAY: Duration = Duration::from_micros(100);

    /// Injects faults into a heap, and counts them and the rare paths that it takes.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use tenure::faults::{Fault, Probe};
    ///
    /// let probe = Arc::new(Probe::new(42).with(Fault::Copy, 1));
    /// let m = &mut tenure::Heap::builder().probe(Arc::clone(&probe)).build()?.attach()?;
    /// let kept = m.root(m.alloc(7));
    /// m.collect_young();
    /// assert_eq!(*kept.get(m), 7);
    /// assert!(probe.counts().contains(&("injected: no room for a copy", 1)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[derive(Debug)]
    pub struct Probe {
        seed: u64,
        faults: [Schedule; Fault::NAMES.len()],
        paths: [AtomicU64; Rare::NAMES.len()],
    }

    #[derive(Debug, Default)]
    struct Schedule {
        /// 0 for never.
        one_in: u64,
        chances: AtomicU64,
        strikes: AtomicU64,
    }

    impl Probe {
        /// A probe that only counts.
        pub fn new(seed: u64) -> Self {
            Self { seed, faults: Default::default(), paths: [const { AtomicU64::new(0) }; _] }
        }

        /// Makes `fault` happen at one chance in `one_in`, on average; with 0, never.
        #[must_use]
        pub fn with(mut self, fault: Fault, one_in: u64) -> Self {
            self.faults[fault as usize].one_in = one_in;
            self
        }

        /// How often each rare path has run, and each fault has happened.
        pub fn counts(&self) -> Vec<(&'static str, u64)> {
            let counts = self.paths.iter().chain(self.faults.iter().map(|schedule| &schedule.strikes));
            Rare::NAMES
                .iter()
                .chain(Fault::NAMES)
                .zip(counts)
                .map(|(&name, count)| (name, count.load(Relaxed)))
                .collect()
        }

        /// All of it is relaxed, so that a probe orders nothing and hides no race.
        fn draw(&self, fault: Fault, is_possible: impl FnOnce() -> bool) -> bool {
            let schedule = &self.faults[fault as usize];
            if schedule.one_in == 0 || !is_possible() {
                return false;
            }
            let mut hasher = DefaultHasher::new();
            (self.seed, fault as u8, schedule.chances.fetch_add(1, Relaxed)).hash(&mut hasher);
            let strikes = hasher.finish().is_multiple_of(schedule.one_in);
            if strikes {
                schedule.strikes.fetch_add(1, Relaxed);
            }
            strikes
        }
    }

    impl Hooks {
        pub fn new(probe: Arc<Probe>) -> Self {
            Self(Some(probe))
        }

        /// Whether the fault happens now, where it `is_possible` at all.
        pub fn strikes_if(&self, fault: Fault, is_possible: impl FnOnce() -> bool) -> bool {
            self.0.as_ref().is_some_and(|probe| probe.draw(fault, is_possible))
        }

        pub fn delay(&self, fault: Fault) {
            if self.strikes(fault) {
                crate::os::sleep(DELAY);
            }
        }

        pub fn count_if(&self, path: Rare, is_taken: impl FnOnce() -> bool) {
            if let Some(probe) = self.0.as_ref().filter(|_| is_taken()) {
                probe.paths[path as usize].fetch_add(1, Relaxed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(not(feature = "fault-injection"))]
    #[test]
    fn without_the_feature_the_hooks_have_no_size() {
        assert_eq!(size_of::<Hooks>(), 0);
    }

    #[cfg(feature = "fault-injection")]
    #[test]
    fn faults_follow_the_seed_and_come_at_their_rate() {
        let strikes = |seed, fault| {
            let hooks = Hooks::new(Probe::new(seed).with(Fault::Copy, 10).into());
            Vec::from_iter((0..10_000).filter(|_| hooks.strikes(fault)))
        };
        assert_eq!(strikes(1, Fault::Copy), strikes(1, Fault::Copy));
        assert_ne!(strikes(1, Fault::Copy), strikes(2, Fault::Copy));
        assert!((900..1100).contains(&strikes(1, Fault::Copy).len()));
        assert_eq!(strikes(1, Fault::Commit), []);
    }
}
