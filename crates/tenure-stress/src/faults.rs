//! The faults that a round injects, in a build with the `fault-injection` feature.

use std::sync::Arc;

use fastrand::Rng;
use tenure::faults::{Fault, Probe};

/// For each fault, the rates that a round chooses from: once in so many chances, or with 0 never.
const RATES: [(Fault, &[u64]); 15] = [
    (Fault::Copy, &[0, 0, 0, 0, 0, 0, 50, 5000, 200_000]),
    (Fault::Destination, &[0, 0, 0, 0, 0, 0, 20, 1000]),
    (Fault::CopyForDrop, &[0, 0, 2, 20]),
    (Fault::WorkerStart, &[0, 0, 0, 0, 0, 1, 2]),
    (Fault::MarkerStart, &[0, 0, 0, 2, 1, 2]),
    (Fault::CardLimit, &[0, 0, 0, 2000]),
    (Fault::ExternalLimit, &[0, 0, 0, 500]),
    (Fault::ProcessingReferences, &[0, 2, 2]),
    (Fault::Pretenuring, &[0, 1, 4, 20]),
    (Fault::ForwardingDelay, &[0, 2000]),
    (Fault::HandshakeDelay, &[0, 0, 10]),
    (Fault::BufferDelay, &[0, 1]),
    (Fault::CellDelay, &[0, 20, 200]),
    (Fault::MarkerDelay, &[0, 1, 8]),
    (Fault::RememberedLimit, &[0, 0, 0, 1]),
];

/// A round's probe, and whether it refuses commits. Pretenuring would keep a round from the mixed pauses that it aims at.
pub fn draw(random: &mut Rng, aims_at_mixed: bool) -> (Arc<Probe>, bool) {
    let refuses_commits = random.u8(..5) == 0;
    let probe = Probe::new(random.u64(..)).with(Fault::Commit, if refuses_commits { random.u64(4..40) } else { 0 });
    let with_rate =
        |probe: Probe, (fault, rates): (Fault, &[u64])| probe.with(fault, rates[random.usize(..rates.len())]);
    let probe = RATES.into_iter().fold(probe, with_rate);
    (if aims_at_mixed { probe.with(Fault::Pretenuring, 0) } else { probe }.into(), refuses_commits)
}
