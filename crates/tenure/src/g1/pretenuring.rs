//! When to do without a young generation, and how to find out that it would pay again.
//!
//! Where most of eden survives, copying only delays what marking must do anyway. New objects are then *pretenured* (see
//! `mutator::pretenure`), which measures nothing. So now and then there is a *probe*: one eden, evacuated as usual.
//! Objects may die soon or only after a long while, so probes come in several sizes, up to the largest eden that there
//! could be. Each size is tried after many times its bytes have been allocated, which bounds what probes cost.

/// Probes differ in size by this factor. More may skip the size that would pay; less makes more probes.
const SIZE_FACTOR: usize = 4;
/// A probe is first due after this many times its size, and then ever more rarely, up to the second figure. They trade
/// the copying of probes against the time until a change of phase is noticed.
const SPACING: (u64, u64) = (16, 128);
/// If so much of even a small eden survives, the program is building something, and a larger one would be copied too. A
/// higher share copies more before pretenuring; a lower one sends more garbage to the old generation.
const BUILDING: f64 = 0.85;
/// With fewer survivors than this, a young generation is kept whatever it costs, for the sake of its compact copies.
/// More keeps costly pauses; less gives up locality sooner.
const LEAST_SURVIVAL: f64 = 0.15;
/// The seconds that it costs the program to write a byte of memory that is not in the cache, over one that is. More
/// favours an eden, and less pretenuring.
const COLD_WRITE: f64 = 0.05e-9;

/// What one evacuation has shown.
#[derive(Debug, Clone, Copy)]
pub(super) struct Evidence {
    pub survival: f64,
    /// In seconds for each byte of eden.
    pub pause_cost: f64,
    /// The same for each byte that cycles must reclaim.
    pub marking_cost: f64,
}

impl Evidence {
    /// Whether the pause cost more than leaving its garbage to marking would have.
    fn is_against_copying(self) -> bool {
        self.survival >= BUILDING
            || self.survival >= LEAST_SURVIVAL
                && self.pause_cost > (1.0 - self.survival) * self.marking_cost + COLD_WRITE
    }
}

/// When one size of probe is next due, in bytes since the last, and by what multiple of its size.
#[derive(Clone, Copy)]
struct Schedule {
    since: u64,
    spacing: u64,
}

#[derive(Default)]
pub(super) struct Pretenuring {
    /// For each size, from the smallest. Empty while it is off.
    schedules: Vec<Schedule>,
    /// The position and the size of the probe that is being filled.
    probe: Option<(usize, usize)>,
}

impl Pretenuring {
    /// Enough sizes for any heap.
    const SIZES: usize = 8;

    pub fn is_on(&self) -> bool {
        !self.schedules.is_empty()
    }

    pub fn start(&mut self) {
        self.schedules.resize(Self::SIZES, Schedule { since: 0, spacing: SPACING.0 });
    }

    pub fn end(&mut self) {
        *self = Self::default();
    }

    pub fn note_allocation(&mut self, bytes: usize) {
        self.schedules.iter_mut().for_each(|schedule| schedule.since = schedule.since.saturating_add(bytes as u64));
    }

    pub fn probe(&self) -> Option<usize> {
        self.probe.map(|(_, size)| size)
    }

    pub fn cancel_probe(&mut self) {
        self.probe = None;
    }

    /// Makes the next eden the largest probe that is due, of those from `smallest` to `largest` bytes.
    pub fn plan_probe(&mut self, smallest: usize, largest: usize) {
        let next = |&size: &usize| (size < largest).then(|| size.saturating_mul(SIZE_FACTOR).min(largest));
        let sizes = std::iter::successors(Some(smallest.min(largest)), next).zip(&self.schedules).enumerate();
        let due = sizes.filter(|(_, (size, schedule))| schedule.since / schedule.spacing >= *size as u64);
        self.probe = due.last().map(|(position, (size, _))| (position, size));
    }

    /// Learns from an eden of about the planned size. `is_largest` if a larger one was not to be had.
    pub fn note_evacuation(&mut self, evidence: Evidence, is_largest: bool) {
        if !evidence.is_against_copying() {
            self.end();
        } else if let Some((position, _)) = self.probe.take() {
            // A smaller one would have fared no better.
            for schedule in &mut self.schedules[..=position] {
                *schedule = Schedule { since: 0, spacing: (2 * schedule.spacing).min(SPACING.1) };
            }
        } else if is_largest || evidence.survival >= BUILDING {
            self.start();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn surviving(survival: f64) -> Evidence {
        Evidence { survival, pause_cost: survival * 1e-9, marking_cost: 0.3e-9 }
    }

    #[test]
    fn it_starts_when_nearly_all_survives_or_when_the_largest_eden_costs_more_than_marking() {
        let starts = |evidence, is_largest| {
            let mut pretenuring = Pretenuring::default();
            pretenuring.note_evacuation(evidence, is_largest);
            pretenuring.is_on()
        };
        assert!(starts(surviving(0.9), false) && !starts(surviving(0.6), false));
        assert!(starts(surviving(0.4), true) && !starts(surviving(0.25), true));
        assert!(!starts(Evidence { marking_cost: 2e-9, ..surviving(0.6) }, true));
    }

    #[test]
    fn a_probe_comes_due_after_more_bytes_than_32_bits_count() {
        let mut pretenuring = Pretenuring::default();
        pretenuring.start();
        (0..SPACING.0).for_each(|_| pretenuring.note_allocation(1 << 30));
        pretenuring.plan_probe(1 << 30, 1 << 30);
        assert_eq!(pretenuring.probe(), Some(1 << 30));
    }

    #[test]
    fn probes_of_every_size_go_on_for_ever_and_take_a_small_share() {
        let (mut pretenuring, mut probes) = (Pretenuring::default(), Vec::new());
        pretenuring.start();
        for _ in 0..1_000_000 {
            pretenuring.note_allocation(1);
            pretenuring.plan_probe(2, 100);
            probes.extend(pretenuring.probe());
            pretenuring.probe().inspect(|_| pretenuring.note_evacuation(surviving(1.0), false));
        }
        assert!([2, 8, 32, 100].iter().all(|size| probes[probes.len() - 200..].contains(size)));
        assert!(probes.iter().sum::<usize>() < 1_000_000 / 30);
    }
}
