//! The workloads with `Box`: one owner for each node.

use super::workloads::{Numbers, PAYLOAD_DEPTH, SplayTree, Tree};

pub struct Branch(Option<[Box<Branch>; 2]>, u64);

pub type Forest = Option<Box<Branch>>;

impl Tree for Box<Branch> {
    type Context = ();

    fn new((): (), children: Option<[Self; 2]>, item: u64) -> Self {
        Box::new(Branch(children, item))
    }

    fn parts(&self) -> (&Option<[Self; 2]>, u64) {
        (&self.0, self.1)
    }
}

struct Node {
    key: u64,
    payload: Box<Branch>,
    left: Option<Box<Node>>,
    right: Option<Box<Node>>,
}

impl Node {
    fn read(&self) -> [u64; 2] {
        [self.key, self.payload.digest()]
    }
}

/// Top-down splay. Returns the new top: the node with the key, or a neighbour of it.
fn splay(mut top: Box<Node>, key: u64) -> Box<Node> {
    let (mut lesser, mut greater) = (None, None);
    let (mut after_lesser, mut before_greater) = (&mut lesser, &mut greater);
    while key != top.key {
        if key < top.key {
            let Some(mut next) = top.left.take() else { break };
            if key < next.key {
                top.left = next.right.take();
                next.right = Some(top);
                top = next;
                let Some(left) = top.left.take() else { break };
                next = left;
            }
            before_greater = &mut before_greater.insert(top).left;
            top = next;
        } else {
            let Some(mut next) = top.right.take() else { break };
            if key > next.key {
                top.right = next.left.take();
                next.left = Some(top);
                top = next;
                let Some(right) = top.right.take() else { break };
                next = right;
            }
            after_lesser = &mut after_lesser.insert(top).right;
            top = next;
        }
    }
    (*after_lesser, *before_greater) = (top.left.take(), top.right.take());
    (top.left, top.right) = (lesser, greater);
    top
}

#[derive(Default)]
pub struct Splay(Option<Box<Node>>);

impl SplayTree for Splay {
    fn insert_random_key(&mut self, numbers: &mut Numbers) {
        let (key, left, right) = loop {
            let key = numbers.key();
            match self.0.take().map(|top| splay(top, key)) {
                None => break (key, None, None),
                Some(mut top) if key < top.key => break (key, top.left.take(), Some(top)),
                Some(mut top) if key > top.key => {
                    let right = top.right.take();
                    break (key, Some(top), right);
                }
                taken => self.0 = taken,
            }
        };
        self.0 = Some(Box::new(Node { key, payload: Tree::build((), PAYLOAD_DEPTH, key), left, right }));
    }

    fn remove_predecessor_of_top(&mut self) -> Option<[u64; 2]> {
        let top = self.0.as_mut()?;
        let Some(left) = top.left.take() else { return self.remove_least() };
        let mut removed = splay(left, top.key);
        top.left = removed.left.take();
        Some(removed.read())
    }

    fn remove_least(&mut self) -> Option<[u64; 2]> {
        let mut top = self.0.take()?;
        while let Some(mut left) = top.left.take() {
            top.left = left.right.take();
            left.right = Some(top);
            top = left;
        }
        self.0 = top.right.take();
        Some(top.read())
    }
}
