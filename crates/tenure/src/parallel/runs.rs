//! The regions outside the spaces in which objects have stayed in place. The spaces flow round them.
//!
//! To size and place the spaces, addresses are *squeezed*: moved down by the runs below them, as if those were not there.
//!
//! What is foreign to the heap (see `memory::discontiguous`) makes runs too, of a third kind.

use crate::address::{Address, Span};
use crate::collect::Run;

#[derive(Default)]
pub(super) struct Runs {
    /// Each in address order, and joined where they touch.
    pub young: Vec<Span>,
    pub old: Vec<Span>,
    pub foreign: Vec<Span>,
    /// Those that the old space does not take in when it grows round them: the young and the foreign.
    pub skipped: Vec<Span>,
    all: Vec<Span>,
    /// The bytes of `all` up to the end of each.
    totals: Vec<usize>,
}

impl Runs {
    pub fn new(runs: impl Iterator<Item = Run>, foreign: Vec<Span>) -> Self {
        let (mut young, mut old) = (Vec::new(), Vec::new());
        runs.for_each(|run| if run.is_young { &mut young } else { &mut old }.push(run.span));
        let mut skipped = [&young[..], &foreign].concat();
        let mut all = [&old[..], &skipped].concat();
        [&mut young, &mut old, &mut skipped, &mut all].into_iter().for_each(Span::coalesce);
        let totals = all.iter().scan(0, |total, run| Some(*total + run.len()).inspect(|&sum| *total = sum)).collect();
        Self { young, old, foreign, skipped, all, totals }
    }

    /// Those that hold objects.
    pub fn occupied(&self) -> impl Iterator<Item = Run> {
        let of_age = |is_young| move |&span: &Span| Run { span, is_young };
        self.young.iter().map(of_age(true)).chain(self.old.iter().map(of_age(false)))
    }

    /// The foreign bytes below `address`, which is in no run.
    pub fn foreign_below(&self, address: Address) -> usize {
        self.foreign.iter().take_while(|run| run.end <= address).map(|run| run.len()).sum()
    }

    pub fn all(&self) -> &[Span] {
        &self.all
    }

    fn bytes_before(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |last| self.totals[last])
    }

    pub fn squeeze(&self, address: Address) -> Address {
        let next = self.all.partition_point(|run| run.end <= address);
        address - self.bytes_before(next) - self.all.get(next).map_or(0, |run| address.above(run.start))
    }

    /// The lowest address that squeezes to `squeezed`.
    pub fn expand(&self, squeezed: Address) -> Address {
        squeezed + self.bytes_before(self.all.partition_point(|run| self.squeeze(run.start) < squeezed))
    }

    /// The bytes of `span` that no run takes.
    pub fn free_in(&self, span: Span) -> usize {
        self.squeeze(span.end) - self.squeeze(span.start)
    }

    /// The lowest stretch of `span`, between runs, that has `bytes`.
    pub fn first_gap(&self, span: Span, bytes: usize) -> Option<Span> {
        span.without(&self.all).find(|gap| gap.len() >= bytes)
    }

    /// The bytes of the old runs that lie above `address`, which is in none.
    pub fn old_above(&self, address: Address) -> usize {
        let skipped = self.skipped.iter().filter(|run| run.start >= address).map(|run| run.len()).sum::<usize>();
        self.bytes_before(self.all.len()) - (address - self.squeeze(address)) - skipped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span(start: usize, end: usize) -> Span {
        Span::new(Address::new(start), Address::new(end))
    }

    #[test]
    fn squeezing_takes_out_the_runs_and_expanding_stops_short_of_one() {
        let runs = [(span(50, 60), false), (span(10, 20), true), (span(20, 25), false)];
        let runs = Runs::new(runs.into_iter().map(|(span, is_young)| Run { span, is_young }), Vec::new());
        assert_eq!(
            [5, 10, 15, 25, 30, 60, 70].map(|at| runs.squeeze(Address::new(at)).get()),
            [5, 10, 10, 10, 15, 35, 45]
        );
        assert_eq!([5, 10, 11, 35, 36].map(|at| runs.expand(Address::new(at)).get()), [5, 10, 26, 50, 61]);
        assert_eq!((runs.free_in(span(0, 55)), runs.first_gap(span(0, 100), 20)), (35, Some(span(25, 50))));
        assert_eq!([0, 30].map(|at| runs.old_above(Address::new(at))), [15, 10]);
    }
}
