//! The page of a profile: for each measure, a flame graph of nested boxes and a table of the largest sites.

use std::collections::BTreeMap;

use askama::Template;
use rustc_hash::FxHashMap;

use super::{Frame, MEASURES, Profile};
use crate::Error;
use crate::units::{percent, share, short_type, whole_bytes};

/// A narrower box would be under two pixels wide.
const NARROWEST: f64 = 0.002;
/// Browsers nest only so deep.
const DEEPEST: usize = 150;
const MOST_SITES: usize = 10;

#[derive(Template)]
#[template(path = "profile.html", whitespace = "minimize")]
struct Page<'a> {
    profile: &'a Profile,
    sampling: Option<String>,
    graphs: Vec<Graph>,
}

struct Graph {
    title: &'static str,
    meaning: &'static str,
    total: String,
    boxes: Vec<Item>,
    sites: Vec<Row>,
}

/// The boxes, flattened.
enum Item {
    Box { label: String, tip: String, width: String, class: String },
    End,
}

struct Row {
    function: String,
    place: String,
    type_name: String,
    bytes: String,
    error: String,
    share: String,
}

/// What a box stands for: a function, whatever the line, or the type that it allocates.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Label {
    Function { name: usize, file: usize },
    Type(usize),
}

#[derive(Default)]
struct Node {
    bytes: f64,
    children: Vec<(Label, usize)>,
}

/// One self-contained HTML page with a flame graph each of what is alive, what survived and what was allocated.
pub fn profile_page(profile: &Profile) -> Result<String, Error> {
    let tree = Tree::of(profile);
    let graph = |measure: usize| {
        let (_, title, meaning) = MEASURES[measure];
        let (total, mut boxes) = (profile.total(measure), Vec::new());
        draw(&tree.weighed(profile, measure), profile, 0, &mut boxes);
        Graph { title, meaning, total: whole_bytes(total as u64), boxes, sites: largest_sites(profile, measure) }
    };
    let graphs = (0..MEASURES.len()).filter(|&measure| profile.has[measure]).map(graph).collect();
    let sampling = (profile.interval > 1).then(|| whole_bytes(profile.interval));
    Page { profile, sampling, graphs }.render().map_err(|error| Error::Draw(error.to_string()))
}

/// The stacks, merged from their outermost frames.
struct Tree {
    /// Each node's label and parent, which comes before it. The first is the top, and has neither.
    nodes: Vec<(Label, usize)>,
    /// For each site.
    leaves: Vec<usize>,
}

impl Tree {
    fn of(profile: &Profile) -> Self {
        let (mut nodes, mut known) = (vec![(Label::Type(0), 0)], FxHashMap::default());
        let leaves = profile.sites.iter().map(|site| {
            // A sample without a stack has its type for one.
            let frames = profile.frames(site).rev().filter(|frame| Some(frame.function) != site.type_name);
            let functions = frames.map(|frame| Label::Function { name: frame.function, file: frame.file });
            functions.take(DEEPEST).chain(site.type_name.map(Label::Type)).fold(0, |parent, label| {
                *known.entry((label, parent)).or_insert_with(|| {
                    nodes.push((label, parent));
                    nodes.len() - 1
                })
            })
        });
        let leaves = leaves.collect();
        Self { nodes, leaves }
    }

    fn weighed(&self, profile: &Profile, measure: usize) -> Vec<Node> {
        let mut nodes: Vec<_> = self.nodes.iter().map(|_| Node::default()).collect();
        self.leaves.iter().zip(&profile.sites).for_each(|(&leaf, site)| nodes[leaf].bytes += site.bytes[measure]);
        let least = profile.total(measure) * NARROWEST;
        for (index, &(label, parent)) in self.nodes.iter().enumerate().skip(1).rev() {
            let bytes = nodes[index].bytes;
            nodes[parent].bytes += bytes;
            nodes[parent].children.extend((bytes > least).then_some((label, index)));
        }
        nodes
    }
}

fn draw(nodes: &[Node], profile: &Profile, parent: usize, boxes: &mut Vec<Item>) {
    let mut children = nodes[parent].children.clone();
    children.sort_by(|(_, a), (_, b)| nodes[*b].bytes.total_cmp(&nodes[*a].bytes));
    for (label, child) in children {
        let (strings, bytes) = (&profile.strings, nodes[child].bytes);
        let (label, full, class) = match label {
            Label::Type(name) => (short_type(&strings[name]), strings[name].clone(), "t".into()),
            Label::Function { name, file } => {
                let colour = strings[name].bytes().fold(0, u8::wrapping_add) % 4;
                (strings[name].clone(), format!("{} {}", strings[name], strings[file]), format!("c{colour}"))
            }
        };
        let tip =
            format!("{}: {}, {}", full.trim_end(), whole_bytes(bytes as u64), percent(share(bytes, nodes[0].bytes)));
        // Rounded down, so that a row never overflows.
        let width = format!("{:.2}%", (share(bytes, nodes[parent].bytes) * 1e4).floor() / 1e2);
        boxes.push(Item::Box { label, tip, width, class });
        draw(nodes, profile, child, boxes);
        boxes.push(Item::End);
    }
}

/// By the innermost frame that names a file, since the runtime's own functions mean little to its user.
fn largest_sites(profile: &Profile, measure: usize) -> Vec<Row> {
    let (strings, mut sums) = (&profile.strings, BTreeMap::<(Option<Frame>, Option<usize>), f64>::new());
    for site in profile.sites.iter().filter(|site| site.bytes[measure] > 0.0) {
        let frames = || profile.frames(site).filter(|frame| Some(frame.function) != site.type_name);
        let frame = frames().find(|frame| !strings[frame.file].is_empty()).or_else(|| frames().next());
        *sums.entry((frame, site.type_name)).or_default() += site.bytes[measure];
    }
    let (mut sums, total) = (Vec::from_iter(sums), profile.total(measure));
    sums.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let row = |((frame, type_name), bytes): ((Option<Frame>, Option<usize>), f64)| {
        let placed = frame.filter(|frame| !strings[frame.file].is_empty());
        // Twice the standard error of a count of samples. Objects larger than the interval have less.
        let error = 200.0 * (profile.interval as f64 / bytes).sqrt();
        Row {
            function: frame.map_or("(no stack)".into(), |frame| strings[frame.function].clone()),
            place: placed.map_or(String::new(), |frame| format!("{}:{}", strings[frame.file], frame.line)),
            type_name: type_name.map_or(String::new(), |name| short_type(&strings[name])),
            bytes: whole_bytes(bytes as u64),
            error: if profile.interval > 1 { format!("±{:.0}%", error.clamp(1.0, 100.0)) } else { String::new() },
            share: percent(share(bytes, total)),
        }
    };
    sums.into_iter().take(MOST_SITES).map(row).collect()
}
