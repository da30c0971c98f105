//! An AVL tree (Adelson-Velsky and Landis, 1962) with integer keys. The heights of a node's children differ by at most
//! one, so a lookup, a change and the recursion are all logarithmic.

use std::mem;

/// No tree that fits in 4 GiB is higher.
const GREATEST_HEIGHT: usize = 40;

const LOWER: usize = 0;
const HIGHER: usize = 1;

pub(super) struct Tree<V>(Option<Box<Node<V>>>);

struct Node<V> {
    key: u64,
    value: V,
    height: u8,
    children: [Tree<V>; 2],
}

impl<V> Node<V> {
    fn side_of(&self, key: u64) -> usize {
        usize::from(key > self.key)
    }

    fn measure(&mut self) {
        self.height = 1 + self.children[LOWER].height().max(self.children[HIGHER].height());
    }

    /// The side that is higher than the other by more than `slack`.
    fn leaning(&self, slack: u8) -> Option<usize> {
        let (lower, higher) = (self.children[LOWER].height(), self.children[HIGHER].height());
        (lower.abs_diff(higher) > slack).then_some(usize::from(higher > lower))
    }

    /// Lifts the child on `side` into this node's place.
    fn rotate(self: &mut Box<Self>, side: usize) {
        let Some(mut other) = self.children[side].0.take() else { return };
        self.children[side].0 = other.children[1 - side].0.take();
        self.measure();
        mem::swap(self, &mut other);
        self.children[1 - side].0 = Some(other);
        self.measure();
    }

    /// For after the height of a child has changed by one.
    fn balance(self: &mut Box<Self>) {
        let Some(side) = self.leaning(1) else { return self.measure() };
        if let Some(child) = self.children[side].0.as_mut().filter(|child| child.leaning(0) == Some(1 - side)) {
            child.rotate(1 - side);
        }
        self.rotate(side);
    }
}

impl<V> Tree<V> {
    pub const EMPTY: Self = Self(None);

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn height(&self) -> u8 {
        self.0.as_ref().map_or(0, |node| node.height)
    }

    pub fn get(&self, key: u64) -> Option<&V> {
        let node = self.0.as_ref()?;
        if key == node.key { Some(&node.value) } else { node.children[node.side_of(key)].get(key) }
    }

    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        let node = self.0.as_mut()?;
        let side = node.side_of(key);
        if key == node.key { Some(&mut node.value) } else { node.children[side].get_mut(key) }
    }

    pub fn last_key_up_to(&self, key: u64) -> Option<u64> {
        let node = self.0.as_ref()?;
        if key < node.key {
            node.children[LOWER].last_key_up_to(key)
        } else {
            node.children[HIGHER].last_key_up_to(key).or(Some(node.key))
        }
    }

    /// Says whether the key is new.
    pub fn insert(&mut self, key: u64, value: V) -> bool {
        let Some(node) = &mut self.0 else {
            self.0 = Some(Box::new(Node { key, value, height: 1, children: [Self::EMPTY; 2] }));
            return true;
        };
        if key == node.key {
            node.value = value;
            return false;
        }
        let side = node.side_of(key);
        let is_new = node.children[side].insert(key, value);
        node.balance();
        is_new
    }

    pub fn remove(&mut self, key: u64) -> Option<V> {
        let node = self.0.as_mut()?;
        let side = node.side_of(key);
        let value = if key != node.key {
            node.children[side].remove(key)?
        } else if let Some(before) = node.children[LOWER].last_key_up_to(key) {
            node.key = before;
            let value = node.children[LOWER].remove(before)?;
            mem::replace(&mut node.value, value)
        } else {
            let higher = node.children[HIGHER].0.take();
            return mem::replace(&mut self.0, higher).map(|node| node.value);
        };
        node.balance();
        Some(value)
    }

    pub fn entries_from(&self, key: u64) -> Entries<'_, V> {
        let mut entries = Entries { path: [None; _], depth: 0 };
        entries.descend(self, key);
        entries
    }
}

/// A walk in the order of the keys.
pub(super) struct Entries<'a, V> {
    /// The nodes that are still to come, each before its higher child. The deepest is next.
    path: [Option<&'a Node<V>>; GREATEST_HEIGHT],
    depth: usize,
}

impl<'a, V> Entries<'a, V> {
    fn descend(&mut self, mut tree: &'a Tree<V>, key: u64) {
        while let Some(node) = &tree.0 {
            if key <= node.key {
                self.path[self.depth] = Some(node);
                self.depth += 1;
            }
            tree = &node.children[node.side_of(key)];
        }
    }
}

impl<'a, V> Iterator for Entries<'a, V> {
    type Item = (u64, &'a V);

    fn next(&mut self) -> Option<Self::Item> {
        self.depth = self.depth.checked_sub(1)?;
        let node = self.path[self.depth]?;
        self.descend(&node.children[HIGHER], 0);
        Some((node.key, &node.value))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::BTreeMap;

    use super::Tree;

    fn assert_balanced(tree: &Tree<u64>) {
        if let Some(node) = &tree.0 {
            let [lower, higher] = node.children.each_ref().map(Tree::height);
            assert!(lower.abs_diff(higher) <= 1 && node.height == 1 + lower.max(higher));
            node.children.iter().for_each(assert_balanced);
        }
    }

    #[test]
    fn a_tree_stays_balanced_and_answers_as_the_standard_map_does() {
        let (mut tree, mut model, mut random) = (Tree::EMPTY, BTreeMap::new(), 1_u64);
        for step in 0..20_000 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (key, is_growing) = (random >> 57, step / 2000 % 2 == 0);
            assert_eq!(tree.get(key), model.get(&key));
            assert_eq!(tree.get_mut(key), model.get_mut(&key));
            assert_eq!(tree.last_key_up_to(key), model.range(..=key).next_back().map(|(&key, _)| key));
            assert!(tree.entries_from(key).eq(model.range(key..).map(|(&key, value)| (key, value))));
            if is_growing && !(random >> 40).is_multiple_of(3) {
                assert_eq!(tree.insert(key, step), model.insert(key, step).is_none());
            } else {
                assert_eq!(tree.remove(key), model.remove(&key));
            }
            assert_eq!(tree.is_empty(), model.is_empty());
            assert_balanced(&tree);
        }
    }
}
