//! A streak of edens that are promoted in place, and how it finds out that they no longer survive.
//!
//! - Objects that die at once show in a *probe*: a small eden that is evacuated all the same.
//! - Objects that die a little later show only in an eden of full size, and evacuating one takes the whole pause goal.
//!   So a streak runs out, to let that happen now and then.
//! - Marking can tell the same for nothing. The regions that were promoted last before its snapshot are such an eden,
//!   the *trial*, and what is alive of them is what an evacuation would have copied.

use crate::memory::RegionIndex;

/// The edens in the first streak; each next one is this many times longer.
const GROWTH: usize = 4;
const MOST_EDENS: usize = 64;
/// One pause in this many is a probe.
const PROBE_INTERVAL: usize = 10;

/// A region, and some of its bytes.
pub(super) type RegionBytes = (RegionIndex, usize);

#[derive(Default)]
pub(super) struct Streak {
    /// Its length in edens, and the bytes that are left of it.
    edens: usize,
    bytes_left: usize,
    since_probe: usize,
    /// Since the last snapshot: the regions promoted, oldest first, and the largest eden that there could have been.
    promoted: Vec<RegionBytes>,
    full_eden: usize,
    /// In order of address.
    trial: Vec<RegionBytes>,
}

impl Streak {
    pub fn is_running(&self) -> bool {
        self.bytes_left > 0
    }

    pub fn probes_next(&self) -> bool {
        self.since_probe + 1 == PROBE_INTERVAL
    }

    /// Starts or prolongs the streak, since an eden of full size has survived.
    pub fn renew(&mut self, eden: usize) {
        self.edens = (GROWTH * self.edens).clamp(GROWTH, MOST_EDENS);
        self.bytes_left = self.edens * eden;
    }

    pub fn end(&mut self) {
        *self = Self::default();
    }

    /// Whether this eden belongs to the streak.
    pub fn take(&mut self, eden: usize) -> bool {
        self.since_probe = if self.is_running() { (self.since_probe + 1) % PROBE_INTERVAL } else { 0 };
        let takes = self.since_probe > 0;
        if takes {
            self.bytes_left = self.bytes_left.saturating_sub(eden);
        }
        takes
    }

    pub fn note_possible_eden(&mut self, bytes: usize) {
        self.full_eden = self.full_eden.max(bytes);
    }

    pub fn note_promoted(&mut self, used: impl Iterator<Item = RegionBytes>) {
        self.promoted.extend(used);
    }

    /// Chooses the trial, if enough has been promoted for one.
    pub fn note_snapshot(&mut self) {
        let (mut promoted, full_eden) = (std::mem::take(&mut self.promoted), std::mem::take(&mut self.full_eden));
        let mut bytes = 0;
        let oldest = promoted.iter().rposition(|&(_, used)| {
            bytes += used;
            bytes >= full_eden
        });
        self.trial = oldest.filter(|_| self.is_running()).map_or_else(Vec::new, |oldest| promoted.split_off(oldest));
        self.trial.sort_unstable();
    }

    /// The trial's bytes and its survivors, given the dead bytes of the snapshot's regions.
    pub fn finish_trial(&mut self, dead: &[RegionBytes]) -> Option<(usize, usize)> {
        let trial = std::mem::take(&mut self.trial);
        let eden: usize = trial.iter().map(|&(_, used)| used).sum();
        let is_on_trial = |index| trial.binary_search_by_key(&index, |&(index, _)| index).is_ok();
        let died: usize = dead.iter().filter(|&&(index, _)| is_on_trial(index)).map(|&(_, bytes)| bytes).sum();
        (eden > 0).then(|| (eden, eden.saturating_sub(died)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Promotes regions 9 down to 0, of 100 bytes each, and finds as many bytes dead in each as its number.
    fn trial_of(streak: &mut Streak, possible_edens: &[usize]) -> Option<(usize, usize)> {
        possible_edens.iter().for_each(|&eden| streak.note_possible_eden(eden));
        streak.note_promoted((0..10).rev().map(|index| (RegionIndex(index), 100)));
        streak.note_snapshot();
        streak.finish_trial(&(0..10).map(|index| (RegionIndex(index), index as usize)).collect::<Vec<_>>())
    }

    #[test]
    fn the_trial_is_the_newest_regions_that_make_the_largest_possible_eden() {
        let mut streak = Streak::default();
        assert_eq!(trial_of(&mut streak, &[100]), None);
        streak.renew(100);
        assert_eq!(trial_of(&mut streak, &[350, 100]), Some((400, 394)));
        assert_eq!(trial_of(&mut streak, &[200]), Some((200, 199)));
        assert_eq!(streak.finish_trial(&[]), None);
        assert_eq!(trial_of(&mut streak, &[1001]), None);
    }

    #[test]
    fn a_streak_that_ends_during_marking_forgets_its_trial() {
        let mut streak = Streak::default();
        streak.renew(100);
        streak.note_promoted([(RegionIndex(0), 100)].into_iter());
        streak.note_snapshot();
        streak.end();
        assert_eq!(streak.finish_trial(&[]), None);
    }
}
