//! The stalls that the machine alone causes, below which no figure of latency can go.

use std::time::{Duration, Instant};

use crate::measure::{Plan, format_time, print_grid};

/// The longest time between two readings of the clock, in a loop that does nothing else for `span`.
fn longest_stall(span: Duration) -> Duration {
    let start = Instant::now();
    let (mut previous, mut longest) = (start, Duration::ZERO);
    while previous - start < span {
        let now = Instant::now();
        (previous, longest) = (now, longest.max(now - previous));
    }
    longest
}

pub fn run(plan: Plan) -> anyhow::Result<()> {
    let span = Duration::from_secs_f64(2.0 * plan.scale);
    let mut stalls = Vec::from_iter((0..plan.repeats()).map(|_| longest_stall(span)));
    stalls.sort_unstable();
    let row = |name: &str, index: usize| vec![name.to_owned(), format_time(stalls[index].as_secs_f64())];
    let rows = [row("median run", stalls.len() / 2), row("worst run", stalls.len() - 1)];
    print_grid(&format!("A loop that only reads the clock, for {span:?} a run"), &["longest stall"], &rows)
}
