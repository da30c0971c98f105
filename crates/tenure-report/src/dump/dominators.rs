//! Which object keeps which alive: one *dominates* another if every path from a root to the other leads through it.
//!
//! This is Lengauer and Tarjan's simple algorithm (1979), without recursion, since a list may be millions long. The
//! shorter Semi-NCA takes quadratic time on a list whose items are in a table too.

use super::graph::{NONE, Node};

pub struct Dominators {
    /// The reachable nodes, each after its dominators. The root is the first.
    pub order: Vec<Node>,
    /// Each node's nearest dominator; [`NONE`] for the root and for what it does not reach.
    pub of: Vec<Node>,
}

impl Dominators {
    pub fn find<'a>(nodes: usize, root: Node, edges_of: impl Fn(Node) -> &'a [Node]) -> Self {
        // From here on, a node goes by its number in the search.
        let (order, number, parent) = search(nodes, root, &edges_of);
        let (starts, sources) = predecessors(&order, &number, &edges_of);
        let count = order.len() as u32;
        let mut forest = Forest {
            ancestor: vec![NONE; order.len()],
            best: (0..count).collect(),
            semi: (0..count).collect(),
            path: Vec::new(),
        };
        // A node waits in its semidominator's bucket, linked through `dominator`, until that has its real use.
        let (mut dominator, mut bucket) = (vec![NONE; order.len()], vec![NONE; order.len()]);
        for node in (1..order.len()).rev() {
            for &source in &sources[starts[node] as usize..starts[node + 1] as usize] {
                let best = forest.best_above(source);
                forest.semi[node] = forest.semi[node].min(forest.semi[best as usize]);
            }
            dominator[node] = std::mem::replace(&mut bucket[forest.semi[node] as usize], node as u32);
            forest.ancestor[node] = parent[node];
            let mut waiting = std::mem::replace(&mut bucket[parent[node] as usize], NONE);
            while waiting != NONE {
                let best = forest.best_above(waiting);
                let found =
                    if forest.semi[best as usize] < forest.semi[waiting as usize] { best } else { parent[node] };
                waiting = std::mem::replace(&mut dominator[waiting as usize], found);
            }
        }
        let mut of = number;
        of[root as usize] = NONE;
        for node in 1..order.len() {
            if dominator[node] != forest.semi[node] {
                dominator[node] = dominator[dominator[node] as usize];
            }
            of[order[node] as usize] = order[dominator[node] as usize];
        }
        Self { order, of }
    }
}

/// Depth first: the nodes in order, each node's number, and each number's parent.
fn search<'a>(nodes: usize, root: Node, edges_of: impl Fn(Node) -> &'a [Node]) -> (Vec<Node>, Vec<u32>, Vec<u32>) {
    let (mut order, mut number, mut parent) = (Vec::new(), vec![NONE; nodes], Vec::new());
    let mut pending = vec![(root, NONE)];
    while let Some((node, from)) = pending.pop() {
        if number[node as usize] == NONE {
            let own = order.len() as u32;
            number[node as usize] = own;
            order.push(node);
            parent.push(from);
            let new = edges_of(node).iter().rev().filter(|&&target| target != NONE && number[target as usize] == NONE);
            pending.extend(new.map(|&target| (target, own)));
        }
    }
    (order, number, parent)
}

/// Where each node's sources start, and the sources.
fn predecessors<'a>(order: &[Node], number: &[u32], edges_of: impl Fn(Node) -> &'a [Node]) -> (Vec<u32>, Vec<u32>) {
    let targets = |node| edges_of(node).iter().filter(|&&target| target != NONE).map(|&target| number[target as usize]);
    let mut starts = vec![0; order.len() + 1];
    order.iter().flat_map(|&node| targets(node)).for_each(|target| starts[target as usize] += 1);
    (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
    let mut sources = vec![0; starts[order.len()] as usize];
    for (source, &node) in (0..).zip(order) {
        for target in targets(node) {
            starts[target as usize] -= 1;
            sources[starts[target as usize] as usize] = source;
        }
    }
    (starts, sources)
}

/// The part of the search's tree that has been dealt with.
struct Forest {
    ancestor: Vec<u32>,
    /// The node of least semidominator between each and its `ancestor`.
    best: Vec<u32>,
    semi: Vec<u32>,
    path: Vec<u32>,
}

impl Forest {
    /// The node of least semidominator from this one up to, and without, its tree's top. It shortens the path.
    fn best_above(&mut self, node: u32) -> u32 {
        let mut current = node as usize;
        while self.ancestor[current] != NONE && self.ancestor[self.ancestor[current] as usize] != NONE {
            self.path.push(current as u32);
            current = self.ancestor[current] as usize;
        }
        while let Some(below) = self.path.pop() {
            let (below, above) = (below as usize, self.ancestor[below as usize] as usize);
            if self.semi[self.best[above] as usize] < self.semi[self.best[below] as usize] {
                self.best[below] = self.best[above];
            }
            self.ancestor[below] = self.ancestor[above];
        }
        self.best[node as usize]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NODES: u32 = 14;

    fn reached(edges: &[Vec<Node>], without: Node) -> Vec<Node> {
        let (mut found, mut pending) = (Vec::new(), vec![0]);
        while let Some(node) = pending.pop() {
            if node != without && !found.contains(&node) {
                found.push(node);
                pending.extend(&edges[node as usize]);
            }
        }
        found
    }

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::with_cases(500) })]

        #[test]
        fn a_node_dominates_exactly_what_is_lost_without_it(
            edges in prop::collection::vec(prop::collection::vec(0..NODES, 1..4), NODES as usize),
        ) {
            let Dominators { order, of } = Dominators::find(edges.len(), 0, |node| &edges[node as usize]);
            prop_assert_eq!(order.len(), reached(&edges, NONE).len());
            for &above in &order {
                let left = reached(&edges, above);
                for &node in &order {
                    let mut chain = std::iter::successors(Some(node), |&node| Some(of[node as usize]).filter(|&up| up != NONE));
                    prop_assert_eq!(chain.any(|link| link == above), !left.contains(&node));
                }
            }
        }
    }
}
