//! The page of one dump, or of the growth from one to another.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use askama::Template;
use rustc_hash::FxHashMap;

use super::names::Title;
use super::{Amount, Dump, Retainer};
use crate::Error;
use crate::units::{self, grouped};

const MOST_RETAINERS: usize = 6;
const FEWEST_TYPES: usize = 8;
const MOST_TYPES: usize = 30;
const MOST_CHILDREN: usize = 10;
/// The shares of the heap, or of its growth, from which a branch or a retainer is shown, and a branch starts open.
const SHOWN: f64 = 0.005;
const OPEN: f64 = 0.05;

#[derive(Template)]
#[template(path = "dump.html", whitespace = "minimize")]
struct Page<'a> {
    dump: &'a Dump,
    earlier: Option<&'a Dump>,
    growth: Option<String>,
    retainers: Vec<Card<'a>>,
    tree: Vec<Item<'a>>,
    types: Vec<TypeRow<'a>>,
    more_types: usize,
}

struct Card<'a> {
    retainer: &'a Retainer,
    headline: String,
    size: Size,
}

/// A number of bytes as the page shows it.
struct Size {
    bytes: String,
    share: String,
    growth: String,
}

/// The tree, flattened.
enum Item<'a> {
    Branch {
        title: &'a Title,
        via: &'a str,
        objects: String,
        size: Size,
        is_leaf: bool,
        is_open: bool,
    },
    /// The children that are not shown.
    Rest(Size),
    End,
}

struct TypeRow<'a> {
    title: &'a Title,
    objects: String,
    more_objects: String,
    size: Size,
}

/// Compares the bytes of the later dump with those of the earlier, which are zero if there is none.
struct Comparison<'a> {
    dump: &'a Dump,
    earlier: FxHashMap<u64, u64>,
    /// The heap's bytes, or if there is an earlier dump, those of the types that have grown.
    whole: f64,
}

/// One self-contained HTML page of what retains the dump's memory. Given an `earlier` one, it is of what has grown.
pub fn dump_page(dump: &Dump, earlier: Option<&Dump>) -> Result<String, Error> {
    let amount_in =
        |dump: Option<&Dump>, title| dump.and_then(|dump| dump.types.get(title).copied()).unwrap_or_default();
    let titles: BTreeSet<_> = [Some(dump), earlier].into_iter().flatten().flat_map(|dump| dump.types.keys()).collect();
    let mut types: Vec<_> =
        titles.into_iter().map(|title| (title, amount_in(Some(dump), title), amount_in(earlier, title))).collect();
    types.sort_by_key(|(_, now, then)| Reverse((now.bytes.abs_diff(then.bytes), now.bytes)));

    let mut comparison = Comparison { dump, earlier: FxHashMap::default(), whole: 0.0 };
    comparison.whole = types.iter().map(|(_, now, then)| now.bytes.saturating_sub(then.bytes) as f64).sum();
    for branch in earlier.iter().flat_map(|earlier| &earlier.branches) {
        *comparison.earlier.entry(branch.signature).or_default() += branch.retained;
    }
    // A type of no weight gets a row only if there are few.
    let matters =
        |(_, now, then): &&(_, Amount, Amount)| now.bytes.abs_diff(then.bytes) as f64 > comparison.whole * SHOWN / 10.0;
    let rows = types.iter().take_while(matters).count().clamp(FEWEST_TYPES, MOST_TYPES);
    let row = |&(title, now, then): &(_, Amount, Amount)| TypeRow {
        title,
        objects: grouped(now.objects),
        more_objects: signed(now.objects, then.objects, grouped),
        size: comparison.size(now.bytes, then.bytes),
    };
    let mut tree = Vec::new();
    comparison.add_children(0, &mut tree);
    let page = Page {
        dump,
        earlier,
        growth: earlier.map(|earlier| comparison.size(dump.reachable.bytes, earlier.reachable.bytes).growth),
        retainers: comparison.cards(),
        tree,
        types: types.iter().take(rows).map(row).collect(),
        more_types: types.len().saturating_sub(rows),
    };
    page.render().map_err(|error| Error::Draw(error.to_string()))
}

/// What it is, and the nearest name on the way to it.
pub(super) fn headline(retainer: &Retainer) -> String {
    let Some((own, above)) = retainer.path.split_last() else { return String::new() };
    let quoted = |title: &Title| Some(format!("{} \"{}\"", title.short_class(), title.name.as_ref()?));
    let what = quoted(&own.title).unwrap_or_else(|| own.title.short_class());
    let what = if retainer.heads > 1 { format!("{} × {what}", grouped(retainer.heads)) } else { what };
    let named = above.iter().rev().filter(|step| step.is_own_name).find_map(|step| quoted(&step.title));
    format!("{what}, under {}", named.unwrap_or_else(|| retainer.path[0].via.clone()))
}

fn signed(now: u64, then: u64, show: impl Fn(u64) -> String) -> String {
    match now.abs_diff(then) {
        0 => "–".into(),
        difference => format!("{}{}", if now > then { '+' } else { '−' }, show(difference)),
    }
}

impl<'a> Comparison<'a> {
    fn size(&self, now: u64, then: u64) -> Size {
        let share = units::percent(units::share(now as f64, self.dump.reachable.bytes as f64));
        Size { bytes: units::whole_bytes(now), share, growth: signed(now, then, units::whole_bytes) }
    }

    fn then(&self, branch: usize) -> u64 {
        self.earlier.get(&self.dump.branches[branch].signature).copied().unwrap_or(0)
    }

    fn weight(&self, now: u64, then: u64) -> f64 {
        units::share(now.saturating_sub(then) as f64, self.whole)
    }

    fn cards(&self) -> Vec<Card<'a>> {
        let then = |retainer: &Retainer| {
            self.then(retainer.branch).saturating_sub(retainer.inner.iter().map(|&inner| self.then(inner)).sum())
        };
        let mut all: Vec<_> = self.dump.retainers.iter().map(|retainer| (retainer, then(retainer))).collect();
        all.retain(|(retainer, then)| self.weight(retainer.bytes, *then) >= SHOWN);
        all.sort_by_key(|(retainer, then)| Reverse(retainer.bytes.saturating_sub(*then)));
        let card = |(retainer, then): (&'a Retainer, _)| Card {
            retainer,
            headline: headline(retainer),
            size: self.size(retainer.bytes, then),
        };
        all.into_iter().take(MOST_RETAINERS).map(card).collect()
    }

    /// The recursion is as deep as the tree, which has a limit.
    fn add_children(&self, parent: usize, items: &mut Vec<Item<'a>>) {
        let branches = &self.dump.branches;
        let weight = |child: usize| self.weight(branches[child].retained, self.then(child));
        let share = |child: usize| units::share(branches[child].retained as f64, self.dump.reachable.bytes as f64);
        let is_shown = |child: usize| weight(child).max(share(child)) >= SHOWN;
        let mut children = branches[parent].children.clone();
        children.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)).then(share(b).total_cmp(&share(a))));
        let (mut shown, mut rest) = (0, None);
        for child in children {
            let branch = &branches[child];
            if shown == MOST_CHILDREN || !is_shown(child) {
                let (now, then) = rest.unwrap_or((0, 0));
                rest = Some((now + branch.retained, then + self.then(child)));
                continue;
            }
            shown += 1;
            let (is_leaf, is_open) = (!branch.children.iter().any(|&below| is_shown(below)), weight(child) >= OPEN);
            let (objects, size) = (grouped(branch.objects), self.size(branch.retained, self.then(child)));
            items.push(Item::Branch { title: &branch.title, via: &branch.via, objects, size, is_leaf, is_open });
            if !is_leaf {
                self.add_children(child, items);
                items.push(Item::End);
            }
        }
        items.extend(rest.map(|(now, then)| Item::Rest(self.size(now, then))));
    }
}

impl Amount {
    fn describe(&self) -> String {
        let noun = if self.objects == 1 { "object" } else { "objects" };
        format!("{} in {} {noun}", units::whole_bytes(self.bytes), grouped(self.objects))
    }
}
