//! A short round over each API under each collector, for the targets where building `tenure stress` takes too long for
//! every commit.

use std::time::{Duration, Instant};

use tenure_stress::Round;

#[test]
fn the_first_rounds_find_no_fault() {
    for seed in 0..14 {
        let round = Round::new(seed, None, &[]);
        println!("seed {seed}: {round}");
        let outcome = round.run(Some(Instant::now() + Duration::from_millis(700))).unwrap();
        // However slow the machine, a round ends by collecting and comparing the heap with its model.
        assert!(outcome.counts.iter().any(|&(name, count)| name == "pause" && count > 0));
    }
}
