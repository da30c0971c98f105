//! The workloads with `gc-arena`, at its default pacing. It collects between trees, and between batches.

use gc_arena::barrier::field;
use gc_arena::{Arena, Collect, Gc, Lock, Mutation, Rootable};

use super::shared_splay;
use super::workloads::{self, Numbers, PAYLOAD_DEPTH, SplayTree, Tree};

#[derive(Collect)]
#[collect(no_drop)]
struct Branch<'gc>(Option<[Gc<'gc, Branch<'gc>>; 2]>, u64);

impl<'gc> Tree for Gc<'gc, Branch<'gc>> {
    type Context = &'gc Mutation<'gc>;

    fn new(mutation: Self::Context, children: Option<[Self; 2]>, item: u64) -> Self {
        Gc::new(mutation, Branch(children, item))
    }

    fn parts(&self) -> (&Option<[Self; 2]>, u64) {
        (&self.0, self.1)
    }
}

type KeptTree = Rootable![Option<Gc<'_, Branch<'_>>>];

pub struct Forest(Arena<KeptTree>);

impl Default for Forest {
    fn default() -> Self {
        Self(Arena::new(|_| None))
    }
}

impl workloads::Forest for Forest {
    fn build_and_drop(&mut self, depth: u32, item: u64) -> u64 {
        let digest = self.0.mutate(|mutation, _| Gc::<Branch>::build(mutation, depth, item).digest());
        self.0.collect_debt();
        digest
    }

    fn keep(&mut self, depth: u32, item: u64) {
        self.0.mutate_root(|mutation, kept| *kept = Some(Tree::build(mutation, depth, item)));
    }

    fn digest_kept(&self) -> Option<u64> {
        self.0.mutate(|_, kept| kept.as_ref().map(Tree::digest))
    }
}

#[derive(Collect)]
#[collect(no_drop)]
struct Node<'gc> {
    key: u64,
    payload: Gc<'gc, Branch<'gc>>,
    children: [Lock<Option<Gc<'gc, Node<'gc>>>>; 2],
}

impl<'gc> shared_splay::Node for Gc<'gc, Node<'gc>> {
    type Context = &'gc Mutation<'gc>;

    fn new(mutation: Self::Context, key: u64) -> Self {
        Gc::new(
            mutation,
            Node { key, payload: Tree::build(mutation, PAYLOAD_DEPTH, key), children: Default::default() },
        )
    }

    fn key(&self) -> u64 {
        self.key
    }

    fn payload_digest(&self) -> u64 {
        self.payload.digest()
    }

    fn child(&self, side: usize) -> Option<Self> {
        self.children[side].get()
    }

    fn set_child(&self, mutation: Self::Context, side: usize, child: Option<Self>) {
        field!(Gc::write(mutation, *self), Node, children)[side].unlock().set(child);
    }
}

type Top = Rootable![Option<Gc<'_, Node<'_>>>];

pub struct Splay(Arena<Top>);

impl Default for Splay {
    fn default() -> Self {
        Self(Arena::new(|_| None))
    }
}

impl SplayTree for Splay {
    fn insert_random_key(&mut self, numbers: &mut Numbers) {
        self.0.mutate_root(|mutation, tree| shared_splay::insert_random_key(mutation, tree, numbers));
    }

    fn remove_predecessor_of_top(&mut self) -> Option<[u64; 2]> {
        self.0.mutate_root(|mutation, tree| shared_splay::remove_predecessor_of_top(mutation, tree))
    }

    fn remove_least(&mut self) -> Option<[u64; 2]> {
        self.0.mutate_root(|mutation, tree| shared_splay::remove_least(mutation, tree))
    }

    fn poll(&mut self) {
        self.0.collect_debt();
    }
}
