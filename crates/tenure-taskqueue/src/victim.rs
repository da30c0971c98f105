//! Choosing whom to steal from.

use crate::ring::Ring;

pub(crate) struct VictimPicker {
    thief: usize,
    /// The queue that the last attempt robbed, if it succeeded.
    pub(crate) last_success: Option<usize>,
    /// The state of a linear congruential generator.
    seed: u64,
}

impl VictimPicker {
    pub(crate) fn new(thief: usize) -> Self {
        VictimPicker { thief, last_success: None, seed: thief as u64 }
    }

    /// The fuller of two other rings, one of them the last success. If both are empty, any other ring with a task, so
    /// that `None` means that all were seen empty.
    pub(crate) fn pick(&mut self, rings: &[Ring]) -> Option<usize> {
        let count = rings.len();
        let mut start = self.thief;
        if count > 2 {
            let first = self.last_success.unwrap_or_else(|| self.random_peer(count));
            let second = self.random_peer(count);
            let (first_len, second_len) = (rings[first].len(), rings[second].len());
            if first_len > 0 || second_len > 0 {
                return Some(if first_len >= second_len { first } else { second });
            }
            start = second;
        }
        (start + 1..count).chain(0..start).find(|&index| index != self.thief && rings[index].len() > 0)
    }

    fn random_peer(&mut self, count: usize) -> usize {
        // Knuth's MMIX constants. Only the high bits are any good.
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let peer = (self.seed >> 33) as usize % (count - 1);
        peer + usize::from(peer >= self.thief)
    }
}
