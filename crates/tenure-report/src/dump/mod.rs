//! What a heap dump holds, and why: [`hprof`] reads it into a [`graph`], [`dominators`] finds what keeps what alive, and
//! [`tree`] folds that into groups. Only the large groups are kept, so two dumps never need the memory of both.

mod dominators;
mod graph;
mod hprof;
mod names;
mod page;
mod paths;
mod tree;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{Error, Format, Input};
use dominators::Dominators;
use graph::{Graph, NONE};
use names::{Kind, Names, Title};
pub use page::dump_page;
use paths::{Paths, Step};
use tree::{Group, LARGE, Via};

/// A group that retains less than one part in this many of the heap is forgotten.
const NEGLIGIBLE: u64 = 20_000;
/// Each gets a path, which may be as long as the heap is large.
const MOST_RETAINERS: usize = 48;

/// What [`read_dump`] has found in a heap dump. It displays as one line.
#[derive(Debug, Clone)]
pub struct Dump {
    name: String,
    /// When it was written, in milliseconds since 1970.
    time: u64,
    is_tenure: bool,
    /// What the roots reach by strong references, and the rest.
    reachable: Amount,
    unreachable: Amount,
    types: BTreeMap<Title, Amount>,
    /// Each after its parent. The first stands for the roots.
    branches: Vec<Branch>,
    /// The largest first.
    retainers: Vec<Retainer>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Amount {
    objects: u64,
    bytes: u64,
}

impl Amount {
    fn add(&mut self, objects: u64, bytes: u64) {
        *self = Self { objects: self.objects + objects, bytes: self.bytes + bytes };
    }
}

/// A group of the tree.
#[derive(Debug, Clone)]
struct Branch {
    /// Of the titles and fields that lead to it, which is how another dump knows it.
    signature: u64,
    title: Title,
    via: String,
    objects: u64,
    retained: u64,
    children: Vec<usize>,
}

/// A place where memory piles up: one object, or several that no one object holds.
#[derive(Debug, Clone)]
struct Retainer {
    branch: usize,
    heads: u64,
    /// The nearest retainers below it, and its bytes without theirs.
    inner: Vec<usize>,
    bytes: u64,
    /// What those bytes are, the most first.
    contents: Vec<(Title, Amount)>,
    path: Vec<Step>,
}

/// Reads a heap dump of Tenure's or of the JDK's, and finds what retains its memory.
pub fn read_dump(input: Input<'_>) -> Result<Dump, Error> {
    let name = input.name.clone();
    let graph = input.into_bytes(Format::Dump).and_then(hprof::read).map_err(|error| error.in_file(&name))?;
    let mut names = Names::new(&graph);
    let dominators = Dominators::find(graph.objects.len(), graph.root(), |node| graph.edges_of(node));
    let groups = tree::fold(&graph, &dominators, &mut names);

    let (mut reachable, mut unreachable) = (Amount::default(), Amount::default());
    for (object, &dominator) in graph.objects.iter().zip(&dominators.of) {
        let amount = if dominator == NONE { &mut unreachable } else { &mut reachable };
        amount.add(u64::from(!object.is_part), object.bytes());
    }
    drop(dominators);
    let types = by_title(&names, groups.iter().skip(1));
    let (branches, branch_of) = branches(&graph, &names, &groups);
    let retainers = retainers(&graph, &mut names, &groups, &branch_of);
    Ok(Dump { name, time: graph.time, is_tenure: graph.is_tenure, reachable, unreachable, types, branches, retainers })
}

fn by_title<'a>(names: &Names<'_>, groups: impl Iterator<Item = &'a Group>) -> BTreeMap<Title, Amount> {
    let (mut kinds, mut titles) = (FxHashMap::<Kind, Amount>::default(), BTreeMap::<Title, Amount>::new());
    groups.for_each(|group| kinds.entry(group.key.kind).or_default().add(group.objects, group.bytes));
    for (kind, Amount { objects, bytes }) in kinds {
        titles.entry(names.title(kind, NONE)).or_default().add(objects, bytes);
    }
    titles
}

/// The groups that are not negligible, and for each group its branch, if it has one.
fn branches(graph: &Graph, names: &Names<'_>, groups: &[Group]) -> (Vec<Branch>, Vec<usize>) {
    let (mut branches, mut branch_of) = (Vec::<Branch>::new(), vec![usize::MAX; groups.len()]);
    for (index, &Group { key, objects, retained, .. }) in groups.iter().enumerate() {
        if retained >= groups[0].retained / NEGLIGIBLE {
            branch_of[index] = branches.len();
            let (title, via) = (names.title(key.kind, key.name), key.via.describe(graph));
            let parent = branch_of.get(key.parent as usize).map(|&parent| &mut branches[parent]);
            let signature = FxBuildHasher.hash_one((parent.as_ref().map(|parent| parent.signature), &title, &via));
            parent.into_iter().for_each(|parent| parent.children.push(branch_of[index]));
            branches.push(Branch { signature, title, via, objects, retained, children: Vec::new() });
        }
    }
    (branches, branch_of)
}

fn retainers(graph: &Graph, names: &mut Names<'_>, groups: &[Group], branch_of: &[usize]) -> Vec<Retainer> {
    // For each group, the retainer at or above it; and for each retainer, its groups and the retainers next below.
    let mut owner = vec![0; groups.len()];
    let mut found = BTreeMap::<usize, (Vec<&Group>, Vec<usize>)>::new();
    for (index, group) in groups.iter().enumerate().skip(1) {
        let above = owner[group.key.parent as usize];
        let stands_alone = group.heads == 1 || group.key.parent == 0 || group.key.via == Via::SeveralPaths;
        let is_retainer = stands_alone && group.retained > groups[0].retained / LARGE;
        owner[index] = if is_retainer { index } else { above };
        found.entry(owner[index]).or_default().0.push(group);
        if is_retainer {
            found.entry(above).or_default().1.push(branch_of[index]);
        }
    }
    found.remove(&0);
    let bytes_of = |members: &[&Group]| members.iter().map(|group| group.bytes).sum::<u64>();
    let mut found: Vec<_> = found.into_iter().collect();
    found.sort_by_cached_key(|(_, (members, _))| Reverse(bytes_of(members)));

    let paths = Paths::find(graph);
    let retainer = |(index, (members, inner)): (usize, (Vec<&Group>, _))| {
        let mut contents: Vec<_> = by_title(names, members.iter().copied()).into_iter().collect();
        contents.sort_by_key(|(_, amount)| Reverse(amount.bytes));
        contents.truncate(4);
        let Group { heads, first, .. } = groups[index];
        let path = paths.to(graph, names, first);
        Retainer { branch: branch_of[index], heads, inner, bytes: bytes_of(&members), contents, path }
    };
    found.into_iter().take(MOST_RETAINERS).map(retainer).collect()
}

impl Dump {
    /// What the page calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// When it was written, by its own word.
    pub fn time(&self) -> std::time::SystemTime {
        std::time::UNIX_EPOCH + std::time::Duration::from_millis(self.time.min(1 << 48))
    }
}

impl std::fmt::Display for Dump {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Amount { objects, bytes } = self.reachable;
        write!(formatter, "{} of {bytes} bytes", crate::units::counted(objects as usize, "object"))?;
        let Some(largest) = self.retainers.first() else { return Ok(()) };
        let share = crate::units::percent(crate::units::share(largest.bytes as f64, bytes as f64));
        write!(formatter, "; {share} in {}", page::headline(largest).escape_debug().to_string().replace("\\\"", "\""))
    }
}
