//! Predicts an evacuating pause from its parts: bytes to copy, cards to scan, and roots and other fixed work.

use std::time::Duration;

use crate::average::Average;

/// The weight of the newest sample.
const WEIGHT: f64 = 0.3;
/// Predictions are this many deviations above the mean.
const CAUTION: f64 = 1.5;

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
    pub other_time: Duration,
    pub is_mixed: bool,
    pub failed: bool,
}

/// Times are in seconds.
pub(super) struct Predictor {
    /// For young pauses and for mixed ones: old objects are colder, and often of other sizes.
    per_byte: [Average; 2],
    per_card: Average,
    other: Average,
    survival: Average,
    cards_per_eden_byte: Average,
}

impl Default for Predictor {
    fn default() -> Self {
        Self {
            per_byte: [Average::new(1e-9, WEIGHT), Average::new(1.5e-9, WEIGHT)],
            per_card: Average::new(150e-9, WEIGHT),
            other: Average::new(100e-6, WEIGHT),
            survival: Average::new(1.0, WEIGHT),
            cards_per_eden_byte: Average::new(0.0, WEIGHT),
        }
    }
}

impl Predictor {
    pub fn learn(&mut self, sample: &Sample) {
        // Small amounts are mostly overhead, and a failed pause is unlike the next.
        let (mut other, is_typical) = (sample.other_time, !sample.failed);
        if sample.copied >= 256 << 10 && is_typical {
            self.per_byte[usize::from(sample.is_mixed)].sample(sample.copy_time.as_secs_f64() / sample.copied as f64);
        } else {
            other += sample.copy_time;
        }
        if sample.scanned_cards >= 512 {
            self.per_card.sample(sample.card_time.as_secs_f64() / sample.scanned_cards as f64);
        } else {
            other += sample.card_time;
        }
        if is_typical {
            self.other.sample(other.as_secs_f64());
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

    /// Roots, weak references, and the bookkeeping.
    pub fn other(&self) -> f64 {
        self.other.padded(CAUTION)
    }

    /// The largest eden that a pause can evacuate in `time`, along with `survivors` bytes. It assumes that at least half
    /// survives, so that a program's change of phase overshoots the goal by a bounded factor.
    pub fn eden_within(&self, time: f64, survivors: usize, is_mixed: bool) -> usize {
        let per_eden_byte =
            self.copying(self.survival().max(0.5), is_mixed) + self.scanning(self.cards_per_eden_byte.mean());
        ((time - self.other() - self.copying(survivors as f64, is_mixed)) / per_eden_byte) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An eden of a million bytes that all survive, at 2 ns a byte.
    fn sample(cards: usize, other_time: Duration) -> Sample {
        let (card_time, copy_time) = (Duration::from_nanos(100) * cards as u32, Duration::from_millis(2));
        let bytes = 1_000_000;
        let sample = Sample {
            eden: bytes,
            eden_survivors: bytes,
            copied: bytes,
            card_time,
            copy_time,
            other_time,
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
        assert_eq!(eden_for_10_ms(sample(0, Duration::from_millis(8))), 1000);
        assert_eq!(eden_for_10_ms(sample(0, Duration::from_millis(11))), 0);
    }
}
