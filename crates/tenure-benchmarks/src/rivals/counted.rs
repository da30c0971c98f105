//! The workloads with `Rc`.

use std::cell::Cell;
use std::rc::Rc;

use super::shared_splay;
use super::workloads::{Numbers, PAYLOAD_DEPTH, SplayTree, Tree};

pub struct Branch(Option<[Rc<Branch>; 2]>, u64);

pub type Forest = Option<Rc<Branch>>;

impl Tree for Rc<Branch> {
    type Context = ();

    fn new((): (), children: Option<[Self; 2]>, item: u64) -> Self {
        Rc::new(Branch(children, item))
    }

    fn parts(&self) -> (&Option<[Self; 2]>, u64) {
        (&self.0, self.1)
    }
}

struct Node {
    key: u64,
    payload: Rc<Branch>,
    children: [Cell<Option<Rc<Node>>>; 2],
}

impl shared_splay::Node for Rc<Node> {
    type Context = ();

    fn new((): (), key: u64) -> Self {
        Rc::new(Node { key, payload: Tree::build((), PAYLOAD_DEPTH, key), children: Default::default() })
    }

    fn key(&self) -> u64 {
        self.key
    }

    fn payload_digest(&self) -> u64 {
        self.payload.digest()
    }

    fn child(&self, side: usize) -> Option<Self> {
        let child = self.children[side].take();
        self.children[side].set(child.clone());
        child
    }

    fn set_child(&self, (): (), side: usize, child: Option<Self>) {
        self.children[side].set(child);
    }
}

#[derive(Default)]
pub struct Splay(Option<Rc<Node>>);

impl SplayTree for Splay {
    fn insert_random_key(&mut self, numbers: &mut Numbers) {
        shared_splay::insert_random_key((), &mut self.0, numbers);
    }

    fn remove_predecessor_of_top(&mut self) -> Option<[u64; 2]> {
        shared_splay::remove_predecessor_of_top((), &mut self.0)
    }

    fn remove_least(&mut self) -> Option<[u64; 2]> {
        shared_splay::remove_least((), &mut self.0)
    }
}
