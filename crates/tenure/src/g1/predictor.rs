//! Predicts an evacuating pause from its parts: bytes to copy, cards to scan, bookkeeping that follows eden, and
//! fixed work, such as a deep stack, that no size of eden changes.

use std::time::Duration;

use crate::average::Average;

/// The weight of the newest sample. More follows noise; less is slow to follow a change of phase.
const WEIGHT: f64 = 0.3;
/// Predictions are this many deviations above the mean. More makes eden smaller; less overshoots the goal more often.
/// HotSpot's G1 takes 0.5.
const CAUTION: f64 = 1.5;
/// Fewer bytes than this say little about the time for each. A higher bar learns from fewer pauses.
const SMALL_AMOUNT: usize = 256 << 10;
/// However much of a pause is fixed, the rest may take this share as long again. Less would hardly shorten the pause,
/// and would have the fixed part paid that much more often. More overshoots the goal further.
const LEAST_BESIDE_FIXED: f64 = 0.5;

/// One evacuating pause's measurements.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Sample {
    pub eden: usize,
    /// The bytes copied from eden.
    pub eden_survivors: usize,
    pub copied: usize,
    /// The effort that the young generation took, in bytes copied.
    pub work: usize,
    /// The cards that were dirty, and those that were scanned, remembered sets included.
    pub dirty_cards: usize,
    pub scanned_cards: usize,
    pub card_time: Duration,
    pub copy_time: Duration,
    /// For small roots and the side lists.
    pub bookkeeping_time: Duration,
    /// With the time that the mutators took to stop.
    pub fixed_time: Duration,
    pub is_mixed: bool,
    pub failed: bool,
}

/// Times are in seconds.
pub(super) struct Predictor {
    /// For young pauses and for mixed ones: old objects are colder, and often of other sizes.
    per_byte: [Average; 2],
    per_card: Average,
    /// Seconds of bookkeeping for each byte of eden.
    per_eden_byte: Average,
    fixed: Average,
    survival: Average,
    cards_per_eden_byte: Average,
}

impl Default for Predictor {
    fn default() -> Self {
        Self {
            // Guesses, each of which lasts until its first sample.
            per_byte: [Average::new(1e-9, WEIGHT), Average::new(1.5e-9, WEIGHT)],
            per_card: Average::new(150e-9, WEIGHT),
            per_eden_byte: Average::new(0.0, WEIGHT),
            fixed: Average::new(100e-6, WEIGHT),
            survival: Average::new(1.0, WEIGHT),
            cards_per_eden_byte: Average::new(0.0, WEIGHT),
        }
    }
}

impl Predictor {
    pub fn learn(&mut self, sample: &Sample) {
        // Small amounts are mostly overhead, and a failed pause is unlike the next.
        let (mut fixed, mut copy_time, is_typical) = (sample.fixed_time, sample.copy_time, !sample.failed);
        if sample.is_mixed {
            // The side lists of the old regions go with their bytes.
            copy_time += sample.bookkeeping_time;
        } else if sample.eden >= SMALL_AMOUNT && is_typical {
            self.per_eden_byte.sample(sample.bookkeeping_time.as_secs_f64() / sample.eden as f64);
        }
        if sample.copied >= SMALL_AMOUNT && is_typical {
            self.per_byte[usize::from(sample.is_mixed)].sample(copy_time.as_secs_f64() / sample.copied as f64);
        } else {
            fixed += copy_time;
        }
        if sample.scanned_cards >= 512 {
            self.per_card.sample(sample.card_time.as_secs_f64() / sample.scanned_cards as f64);
        } else {
            fixed += sample.card_time;
        }
        if is_typical {
            self.fixed.sample(fixed.as_secs_f64());
        }
        if sample.eden > 0 {
            self.survival.sample(if is_typical { sample.eden_survivors as f64 / sample.eden as f64 } else { 1.0 });
            self.cards_per_eden_byte.sample(sample.dirty_cards as f64 / sample.eden as f64);
        }
    }

    /// The share of eden that will survive.
    pub fn survival(&self) -> f64 {
        self.survival.padded(CAUTION).min(1.0)
    }

    pub fn copying(&self, bytes: f64, is_mixed: bool) -> f64 {
        bytes * self.per_byte[usize::from(is_mixed)].padded(CAUTION)
    }

    pub fn scanning(&self, cards: f64) -> f64 {
        cards * self.per_card.padded(CAUTION)
    }

    pub fn bookkeeping(&self, eden: f64) -> f64 {
        eden * self.per_eden_byte.padded(CAUTION)
    }

    /// What a pause that should take `time` has for the work that can be made less.
    pub fn beside_fixed(&self, time: f64) -> f64 {
        (time - self.fixed.padded(CAUTION)).max(self.fixed.mean() * LEAST_BESIDE_FIXED)
    }

    /// The largest eden that a pause can evacuate in `time`, along with `survivors` bytes. It assumes that at least
    /// half survives, so that a program's change of phase overshoots the goal by a bounded factor. Assuming more would
    /// keep eden small where little survives.
    pub fn eden_within(&self, time: f64, survivors: usize, is_mixed: bool) -> usize {
        let per_eden_byte = self.copying(self.survival().max(0.5), is_mixed)
            + self.scanning(self.cards_per_eden_byte.mean())
            + self.bookkeeping(1.0);
        ((self.beside_fixed(time) - self.copying(survivors as f64, is_mixed)) / per_eden_byte) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An eden of a million bytes that all survive, at 2 ns a byte.
    fn sample(cards: usize, fixed_time: Duration) -> Sample {
        let (card_time, copy_time) = (Duration::from_nanos(100) * cards as u32, Duration::from_millis(2));
        let bytes = 1_000_000;
        let sample = Sample {
            eden: bytes,
            eden_survivors: bytes,
            copied: bytes,
            card_time,
            copy_time,
            fixed_time,
            ..Sample::default()
        };
        Sample { dirty_cards: cards, scanned_cards: cards, ..sample }
    }

    fn eden_for_10_ms(sample: Sample) -> usize {
        let mut predictor = Predictor::default();
        predictor.learn(&sample);
        (predictor.eden_within(0.01, 0, false) + 500) / 1000
    }

    #[test]
    fn copying_cards_and_roots_each_take_their_share_of_the_goal() {
        assert_eq!(eden_for_10_ms(sample(0, Duration::ZERO)), 5000);
        assert_eq!(eden_for_10_ms(sample(20_000, Duration::ZERO)), 2500);
        assert_eq!(eden_for_10_ms(sample(0, Duration::from_millis(6))), 2000);
        assert_eq!(
            eden_for_10_ms(Sample { bookkeeping_time: Duration::from_millis(3), ..sample(0, Duration::ZERO) }),
            2000
        );
    }

    #[test]
    fn eden_grows_with_a_fixed_cost_that_leaves_too_little_of_the_goal() {
        assert_eq!(
            [8, 20, 200].map(|fixed| eden_for_10_ms(sample(0, Duration::from_millis(fixed)))),
            [2000, 5000, 50_000]
        );
    }
}
