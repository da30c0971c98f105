//! The tenuring threshold: how many collections an object sits out in a survivor space before it is promoted.
//!
//! Keeping an object young pays only if it is likely to die there. So the threshold is the first age at which objects
//! stop dying, or at which the survivor space gets too full; failing both, it rises by one, to try the next age.

use crate::events::AgeReport;
use crate::object::MAX_AGE;
use crate::options::Options;

type Ages = [usize; MAX_AGE as usize + 1];

pub(crate) struct Tenuring {
    threshold: u8,
    max_threshold: u8,
    target_percent: usize,
    /// The survivor space after the last pause, in bytes by age.
    previous: Ages,
}

impl Tenuring {
    pub fn new(options: &Options) -> Self {
        Self {
            threshold: options.initial_tenuring_threshold,
            max_threshold: options.max_tenuring_threshold,
            target_percent: options.target_survivor_ratio,
            previous: Ages::default(),
        }
    }

    pub fn threshold(&self) -> u8 {
        self.threshold
    }

    /// The survivor space has been emptied by other means.
    pub fn forget_survivors(&mut self) {
        self.previous = Ages::default();
    }

    /// Learns from a pause that left `ages` in the survivor space and promoted `promoted` bytes.
    pub fn adapt(&mut self, ages: Ages, promoted: usize, survivor_capacity: usize) -> AgeReport {
        let desired_survivor_size = survivor_capacity / 100 * self.target_percent;
        let previous = std::mem::replace(&mut self.previous, ages);
        let mut cumulative = 0;
        let stop = (1..=self.threshold).find(|&age| {
            let (index, is_last) = (usize::from(age), age == self.threshold);
            let outlived = if is_last { promoted } else { ages[index + 1] };
            cumulative += ages[index];
            // An age has stopped dying if three quarters outlive it. More copies for longer; less promotes garbage.
            cumulative > desired_survivor_size || previous[index] > 0 && outlived >= previous[index] / 4 * 3
        });
        self.threshold = stop.unwrap_or(self.threshold + 1).min(self.max_threshold);
        AgeReport { bytes: ages, threshold: self.threshold, max_threshold: self.max_threshold, desired_survivor_size }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ages(bytes: &[usize]) -> Ages {
        std::array::from_fn(|age| age.checked_sub(1).and_then(|index| bytes.get(index)).copied().unwrap_or(0))
    }

    #[test]
    fn the_threshold_climbs_to_its_limit_while_survivors_keep_dying() {
        let mut tenuring = Tenuring::new(&Options::default());
        let thresholds = [(); 10].map(|()| tenuring.adapt(ages(&[1000, 100]), 0, 100_000).threshold);
        assert_eq!(thresholds, [8, 9, 10, 11, 12, 13, 14, 15, 15, 15]);
    }

    #[test]
    fn it_drops_to_the_age_at_which_objects_stop_dying() {
        let mut tenuring = Tenuring::new(&Options::default());
        tenuring.adapt(ages(&[1000, 400]), 0, 100_000);
        assert_eq!(tenuring.adapt(ages(&[1000, 400, 390]), 0, 100_000).threshold, 2);
    }

    #[test]
    fn it_drops_to_the_age_that_overfills_the_survivor_space() {
        let mut tenuring = Tenuring::new(&Options::default());
        assert_eq!(tenuring.adapt(ages(&[300, 150, 100, 10]), 0, 1000).threshold, 3);
    }
}
