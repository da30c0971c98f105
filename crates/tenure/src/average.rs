//! Decaying averages, from which every policy predicts.

/// A mean and a mean deviation that forget old samples.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Average {
    mean: f64,
    deviation: f64,
    /// The share of the newest sample, from 0 to 1.
    weight: f64,
    samples: u32,
}

impl Average {
    /// An average that reads `guess` until its first sample.
    pub const fn new(guess: f64, weight: f64) -> Self {
        Self { mean: guess, deviation: 0.0, weight, samples: 0 }
    }

    pub fn sample(&mut self, value: f64) {
        self.samples = self.samples.saturating_add(1);
        // The first few samples count equally, so that the guess does not linger.
        let weight = self.weight.max(1.0 / f64::from(self.samples));
        self.mean += weight * (value - self.mean);
        self.deviation += weight * ((value - self.mean).abs() - self.deviation);
    }

    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// The mean plus some deviations: a value that the next sample is unlikely to pass.
    pub fn padded(&self, deviations: f64) -> f64 {
        self.mean + deviations * self.deviation
    }

    pub fn samples(&self) -> u32 {
        self.samples
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_sample_replaces_the_guess_and_later_ones_decay() {
        let mut average = Average::new(100.0, 0.5);
        average.sample(8.0);
        assert_eq!(average.padded(3.0), 8.0);
        [4.0, 2.0].into_iter().for_each(|value| average.sample(value));
        assert_eq!((average.mean(), average.padded(1.0)), (4.0, 5.5));
    }
}
