//! The shortest path from a root to an object.

use super::graph::{Graph, NONE, Node};
use super::names::{Names, Title};

/// A longer path loses its middle.
const MOST_STEPS: usize = 24;

/// The object that a field leads to, or as many of a kind as follow each other through it.
#[derive(Debug, Clone)]
pub struct Step {
    pub via: String,
    pub title: Title,
    /// Whether the name in the title is this object's, rather than its kind's.
    pub is_own_name: bool,
    pub count: usize,
    /// The steps that are left out before this one.
    pub skipped: usize,
}

/// For each node, the one that a search by breadth reached it from, and the index of that one's edge.
pub struct Paths(Vec<(Node, u32)>);

impl Paths {
    pub fn find(graph: &Graph) -> Self {
        let (mut from, mut queue, mut next) = (vec![(NONE, 0); graph.objects.len()], vec![graph.root()], 0);
        // Named roots are parts below the root, and come first so that they are no further away than the others.
        let is_part = |&node: &Node| node != NONE && graph.object(node).is_part;
        for part in graph.edges_of(graph.root()).iter().copied().filter(is_part) {
            if std::mem::replace(&mut from[part as usize], (graph.root(), 0)).0 == NONE {
                queue.push(part);
            }
        }
        queue.rotate_left(1);
        while let Some(&node) = queue.get(next) {
            for (index, &target) in (0..).zip(graph.edges_of(node)) {
                if target != NONE && from[target as usize].0 == NONE {
                    from[target as usize] = (node, index);
                    queue.push(target);
                }
            }
            next += 1;
        }
        Self(from)
    }

    pub fn to(&self, graph: &Graph, names: &mut Names<'_>, target: Node) -> Vec<Step> {
        let chain = std::iter::successors(Some(target), |&node| Some(self.0[node as usize].0));
        let objects = chain.take_while(|&node| node != graph.root()).filter(|&node| !graph.object(node).is_part);
        // From the target back: the first object of each run, and the run's length.
        let mut runs = Vec::<(Node, usize)>::new();
        let step_to = |node: Node| {
            let (holder, index) = self.0[node as usize];
            (graph.object(holder).class, index, graph.object(node).class)
        };
        for node in objects {
            match runs.last_mut() {
                Some((first, count)) if step_to(*first) == step_to(node) => (*first, *count) = (node, *count + 1),
                _ => runs.push((node, 1)),
            }
        }
        runs.reverse();
        let skipped = runs.len().saturating_sub(MOST_STEPS);
        if skipped > 0 {
            runs.drain(MOST_STEPS / 2..MOST_STEPS / 2 + skipped);
        }
        let step = |(index, (node, count))| {
            let (kind, own) = (names.kind(node), if count == 1 { names.own(node) } else { NONE });
            let skipped = if index == MOST_STEPS / 2 { skipped } else { 0 };
            Step { via: self.via(graph, node), title: names.title(kind, own), is_own_name: own != NONE, count, skipped }
        };
        runs.into_iter().enumerate().map(step).collect()
    }

    /// The way from the last real object to this one.
    fn via(&self, graph: &Graph, mut node: Node) -> String {
        let mut text = String::new();
        loop {
            let (holder, index) = self.0[node as usize];
            let class = graph.class(holder);
            match class.fields.get(index as usize) {
                _ if holder == graph.root() && text.is_empty() => return "a root".into(),
                _ if holder == graph.root() => return text,
                Some(&label) => return graph.labels[label as usize].clone() + &text,
                None if text.is_empty() => text = format!("[{index}]"),
                None => {}
            }
            if !graph.object(holder).is_part {
                return text;
            }
            node = holder;
        }
    }
}
