//! Gathering the cards that an evacuation scans: the dirty ones, and those that its remembered sets name.
//!
//! Before anything is copied, each card is cleaned, duplicates drop out, neighbours join into runs, and each run gets the
//! address to walk from and is cut at its space's top. So the scan reads nothing that promotion writes, and a card that
//! is dirtied again simply goes in the next pause's log.

use super::{Destinations, Workers};
use crate::address::{Address, Span};
use crate::memory::{CARD, Card, Memory, Reasons};
use crate::small::IntoVec;

/// The most bytes in a run, so that the cards of one huge array are shared out. Shorter runs pay more often for finding
/// their first object.
pub(super) const LONGEST_RUN: usize = 16 * CARD;
/// The cards in a work item, and the items that are worth calling the helpers for. More shares the work worse; fewer
/// spend more on claiming items and waking threads.
const ITEM: usize = 1024;
const MANY_ITEMS: usize = 8;

/// Neighbouring cards that are scanned for the same reasons.
#[derive(Debug, Clone, Copy)]
pub(super) struct CardRun {
    pub span: Span,
    /// An object or filler that starts at or before the span.
    pub walk_from: Address,
    pub reasons: Reasons,
}

impl CardRun {
    pub fn cards(&self) -> usize {
        self.span.len().div_ceil(CARD)
    }
}

/// Returns each worker's runs. They leave out the cards that are not in the used part of an old space.
pub(super) fn gather<'c>(
    memory: &Memory,
    workers: &Workers,
    spaces: &dyn Destinations,
    dirty: &'c [Card],
    remembered: impl Iterator<Item = &'c [Card]>,
) -> Vec<Vec<CardRun>> {
    let mut items: Vec<&[Card]> = remembered.flat_map(|cards| cards.chunks(ITEM)).collect_vec();
    let is_long = |items: &[&[Card]]| items.iter().map(|item| item.len()).sum::<usize>() >= MANY_ITEMS * ITEM;
    let spans = |item: &'c [Card]| item.iter().map(|&card| memory.cards.span_of(card));
    if !items.is_empty() {
        workers.fold(&items, is_long(&items), |(): &mut (), item| {
            spans(item).for_each(|card| memory.cards.remember(card.start));
        });
    }
    dirty.chunks(ITEM).append_to(&mut items);
    if items.is_empty() {
        return Vec::new();
    }
    let is_shared = is_long(&items) && workers.count() > 1;
    workers.fold(&items, is_shared, |runs: &mut Vec<CardRun>, item| {
        let mut used = Span::EMPTY;
        for card in spans(item) {
            let Some(reasons) = memory.cards.claim(card.start, is_shared) else { continue };
            if !used.contains(card.start) {
                used = spaces.old_space_at(card.start).unwrap_or_default();
            }
            if !used.contains(card.start) {
                continue;
            }
            let span = Span::new(card.start, card.end.min(used.end));
            let joins = |run: &&mut CardRun| run.span.end == span.start && run.reasons == reasons;
            match runs.last_mut().filter(joins) {
                Some(run) if span.start != used.start && run.span.len() < LONGEST_RUN => run.span.end = span.end,
                _ => runs.push(CardRun { span, walk_from: memory.starts.before(span.start, used.start), reasons }),
            }
        }
    })
}
