//! The table of nodes in which roots keep their values.
//!
//! - **Listing.** An evacuation scans only the *listed* nodes, and those that its remembered sets name. A node is listed
//!   when it is filled or lent mutably, and a pause keeps it listed for as long as it refers to something young.
//! - **Walks.** A concurrent cycle reads the other nodes while the mutators run. So whoever changes a node that is not
//!   listed, be it free or not, first overtakes the walk (see `latch`).
//! - **Dropping while inactive.** A pause may be reading the node, so it is only queued, as an *orphan*.
//! - **Copying while inactive.** A pause may be writing the value, so the copy waits for a lock that the pause holds. The
//!   pause takes it only once every mutator has stopped, so that threads which are active in other heaps cannot deadlock.
//! - **Outliving the heap.** A root counts no reference to the table. When the heap goes, it adds one for each node
//!   still in use. The table's address is thus never reused while a root can compare with it.

mod blocks;

use std::cell::{Cell, UnsafeCell};
use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, compiler_fence};
use std::sync::{Arc, Mutex};

use self::blocks::Blocks;
pub(crate) use self::blocks::RootBlock;
use super::latch::{Latch, WalkNumber};
use super::{Chunks, Home, Local, Pause};
use crate::address::{Address, POINTER, Span, WORD};
use crate::object::{EachSlot, Outline, Slot, TraceFn, Traced, Visitor};
use crate::os;
use crate::small::{IntoVec, optional};
use crate::sync::{Guard, contain_panic, lock};

/// Nodes move between the table and a mutator this many at a time. More leave more idle in each mutator; fewer take
/// more locks. It is also the nodes in a block, which with its mask then fits an allocator's size class of 3 KiB.
pub(super) const BATCH: usize = 63;

/// Aligned for a packed word on every target.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(super) struct Storage([MaybeUninit<usize>; 3 * WORD / POINTER]);

/// Whose slots a root has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// Its value's.
    Own,
    /// The embedder's, which other roots may name too. The root is listed when they may have been written.
    Reported,
    /// The same, but nothing tells of the writes, so it is always listed.
    AlwaysListed,
}

/// What the collector knows about a root's type. A root that has a name has a copy of its own.
#[derive(Clone, Copy)]
pub(super) struct RootType {
    pub trace: TraceFn,
    pub drop: unsafe fn(Address),
    pub origin: Origin,
    /// Whether only the heap's own thread may drop it.
    pub is_bound: bool,
    /// For people: what it is, its fields, and whether those lie in a box.
    pub describe: fn() -> &'static str,
    pub outline: &'static Outline,
    pub is_boxed: bool,
    pub name: Option<&'static str>,
}

/// By the addresses of what tells types apart, and the name. Neither the copy nor the text moves until the table goes.
type NamedTypes = HashMap<([usize; 5], Arc<str>), Arc<RootType>>;

struct Node {
    /// The value, a box of it, or the next free node.
    storage: UnsafeCell<Storage>,
    /// `None` while the node is free.
    root_type: Cell<Option<&'static RootType>>,
    table: *const RootTable,
    /// Atomic for a walk, which may read it at any time. Relaxed: a mutator sets it only once it has overtaken that.
    listed: AtomicBool,
    latch: Latch,
    /// Its place in its block.
    index: u8,
}

impl Node {
    fn new(table: *const RootTable, index: u8, walk: WalkNumber) -> Self {
        let (storage, latch) = (UnsafeCell::new(Storage([MaybeUninit::uninit(); _])), Latch::visited_by(walk));
        Self { storage, root_type: Cell::new(None), table, listed: AtomicBool::new(false), latch, index }
    }
}

/// A node, for its root, the mutator whose free list holds it, or a pause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RootNode(NonNull<Node>);

// SAFETY: a node has one user at a time, as above, and only the heap's thread uses or drops a value that is not `Send`.
unsafe impl Send for RootNode {}
// SAFETY: as above.
unsafe impl Sync for RootNode {}

impl RootNode {
    #[inline(always)]
    fn node(&self) -> &Node {
        // SAFETY: a node is freed only when nothing names it, or with its table, which outlives its roots and its heap.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub(super) fn storage<T>(self) -> *mut T {
        self.node().storage.get().cast()
    }

    #[inline(always)]
    pub(super) fn table(self) -> *const RootTable {
        self.node().table
    }

    #[inline(always)]
    pub(super) fn set_type(self, root_type: Option<&'static RootType>) {
        // A fork may stop this thread at any instruction, and the child must find a value wherever there is a type.
        compiler_fence(Release);
        self.node().root_type.set(root_type);
        compiler_fence(Release);
    }

    /// For a pause that is about to look at it.
    #[inline(always)]
    pub fn prefetch(self) {
        os::prefetch_write(self.0.addr().get());
        os::prefetch_write(self.0.addr().get() + size_of::<Node>() - 1);
    }

    #[inline(always)]
    pub fn is_listed(self) -> bool {
        self.node().listed.load(Relaxed)
    }

    /// Lists a node that no other thread is listing.
    #[cfg_attr(not(tenure_small), inline(always))]
    pub fn list(self, list: &mut Chunks<Self>) {
        if !self.is_listed() {
            self.stay_listed();
            list.push(self);
        }
    }

    /// Begins a pause's look at a listed node. It then leaves its list, unless it can never be left out.
    #[inline]
    pub fn unlist(self) {
        self.node().listed.store(self.origin() == Origin::AlwaysListed, Relaxed);
    }

    /// Unlists nodes without a look, and returns those that stay listed.
    pub fn unlist_all(nodes: impl Iterator<Item = Self>) -> Chunks<Self> {
        let mut listed = Chunks::default();
        nodes.inspect(|node| node.unlist()).filter(|node| node.is_listed()).for_each(|node| listed.push(node));
        listed
    }

    /// Takes back `unlist`, before the list is pruned.
    #[inline(always)]
    pub fn stay_listed(self) {
        self.node().listed.store(true, Relaxed);
    }

    /// Keeps the latest walk from reading the node, and says whether that had yet to.
    #[inline]
    pub(super) fn overtake_walk(self) -> bool {
        // SAFETY: the table outlives its nodes.
        self.node().latch.overtake(unsafe { &*self.table() }.latest_walk())
    }

    /// Runs `read`, in which the node may be scanned, unless it is listed or has changed since the walk started. Both
    /// say whether the walk is done with it.
    #[inline]
    pub fn read_unless_overtaken(self, walk: WalkNumber, read: impl FnOnce() -> bool) -> bool {
        self.is_listed() || self.node().latch.read(walk, read)
    }

    fn origin(self) -> Origin {
        self.node().root_type.get().map_or(Origin::Own, |root_type| root_type.origin)
    }

    /// For a pause, as the next two are.
    pub fn name<'a>(self) -> Option<&'a str> {
        self.node().root_type.get()?.name
    }

    pub fn description(self) -> &'static str {
        self.node().root_type.get().map_or("", |root_type| (root_type.describe)())
    }

    /// What its value is made of, and where that lies.
    pub fn outline(self) -> (Outline, Address) {
        let (root_type, storage) = (self.node().root_type.get(), self.storage::<*const u8>());
        let is_boxed = root_type.is_some_and(|root_type| root_type.is_boxed);
        // SAFETY: a box is a pointer.
        let value = if is_boxed { Address::of(unsafe { storage.read() }) } else { Address::of(storage) };
        (root_type.map_or(Outline::Opaque, |root_type| *root_type.outline), value)
    }

    /// For the thread that may change it. The name goes with the type, so freeing the node has nothing more to do.
    pub(super) fn set_name(self, name: &str) {
        let Some(&base) = self.node().root_type.get() else { return };
        // SAFETY: the table outlives its nodes.
        let mut named = lock(&unsafe { &*self.table() }.named_types);
        let outline = Address::of(base.outline).get();
        let identity = [base.trace as usize, base.drop as usize, base.describe as usize, outline, base.is_bound.into()];
        let root_type = named.entry((identity, name.into())).or_insert_with_key(|(_, name)| {
            // SAFETY: the table keeps the key for as long as the type.
            Arc::new(RootType { name: Some(unsafe { &*Arc::as_ptr(name) }), ..base })
        });
        // SAFETY: the table keeps the type, and outlives the node.
        self.set_type(Some(unsafe { &*Arc::as_ptr(root_type) }));
    }

    /// Whether its slots are the embedder's, and not part of its value.
    pub fn is_reporter(self) -> bool {
        optional::REPORTERS.is_enabled() && self.origin() != Origin::Own
    }

    /// Scans its value, if it has one. For a pause, a walk, or the thread that may change it.
    #[inline]
    pub fn scan(self, visitor: &mut dyn Visitor) {
        if let Some(root_type) = self.node().root_type.get() {
            let storage = Span::at(Address::of(self.storage::<Storage>()), size_of::<Storage>());
            // SAFETY: the type was stored with the value, and nobody is changing either.
            unsafe { Traced::new(storage, root_type.trace) }.scan(visitor);
        }
    }

    pub fn for_each_slot(self, visit: impl FnMut(Slot)) {
        self.scan(&mut EachSlot(visit));
    }

    /// Empties a node whose root has gone.
    fn take_value(self) -> Option<RootValue> {
        let &RootType { drop, is_bound, .. } = self.node().root_type.take()?;
        // SAFETY: the table outlives its nodes.
        let home = if is_bound { unsafe { (*self.table()).home } } else { Home::default() };
        // SAFETY: the node is now free, so this is the value's only copy.
        Some(RootValue { storage: unsafe { self.storage::<Storage>().read() }, drop, home })
    }
}

/// An orphan's value on its way to being dropped outside the pause.
pub(crate) struct RootValue {
    storage: Storage,
    drop: unsafe fn(Address),
    /// Anywhere else, it is leaked.
    home: Home,
}

impl Drop for RootValue {
    fn drop(&mut self) {
        if !self.home.is_here() {
            return;
        }
        // SAFETY: `take_value` moved a value of the function's type here.
        contain_panic(|| unsafe { (self.drop)(Address::of(&raw mut self.storage)) });
    }
}

#[derive(Default)]
struct Nodes {
    blocks: Blocks,
    orphans: Vec<RootNode>,
    heap_is_gone: bool,
}

pub(crate) struct RootTable {
    home: Home,
    /// The copies that inactive threads have made since the last pause. A pause holds the lock while it is at work.
    copies: Mutex<Chunks<RootNode>>,
    nodes: Mutex<Nodes>,
    /// Spares safepoints the lock. Written under it; a stale reading only delays the orphans' drops.
    has_orphans: AtomicBool,
    /// Written in pauses, which hold `copies`.
    latest_walk: AtomicU32,
    named_types: Mutex<NamedTypes>,
}

impl RootTable {
    pub fn new(home: Home) -> Self {
        let (copies, nodes, has_orphans, latest_walk, named_types) = Default::default();
        Self { home, copies, nodes, has_orphans, latest_walk, named_types }
    }

    #[inline]
    fn latest_walk(&self) -> WalkNumber {
        WalkNumber(self.latest_walk.load(Relaxed))
    }

    /// Returns the walk's number, and how many nodes it has to visit.
    pub fn start_walk(&self, _pause: &Pause<'_>) -> (WalkNumber, usize) {
        self.latest_walk.store(self.latest_walk().next().0, Relaxed);
        (self.latest_walk(), lock(&self.nodes).blocks.all().len() * BATCH)
    }

    /// Nodes by their places, which they keep until the table is trimmed.
    pub fn nodes_at(&self, places: Range<usize>) -> impl Iterator<Item = RootNode> + use<> {
        let blocks = lock(&self.nodes).blocks.all()[places.start / BATCH..places.end.div_ceil(BATCH)].to_vec();
        blocks.into_iter().flat_map(RootBlock::nodes).skip(places.start % BATCH).take(places.len())
    }

    /// Keeps inactive threads from copying roots, and lends the list of those that they have made.
    pub fn hold_still(&self, _pause: &Pause<'_>) -> Guard<'_, Chunks<RootNode>> {
        lock(&self.copies)
    }

    /// Hands a batch of free nodes to `take`. Says whether the table had to grow while many orphans held their nodes.
    pub(super) fn lend(self: &Arc<Self>, take: impl FnMut(RootNode)) -> bool {
        let nodes = &mut *lock(&self.nodes);
        let has_grown = nodes.blocks.ensure_spare(Arc::as_ptr(self), self.latest_walk());
        nodes.blocks.lend(BATCH, take);
        has_grown && nodes.orphans.len() >= 16 * BATCH
    }

    pub(super) fn take_back(&self, free: impl Iterator<Item = RootNode>) {
        let blocks = &mut lock(&self.nodes).blocks;
        free.for_each(|node| blocks.take_back(node));
    }

    pub fn blocks(&self, _pause: &Pause<'_>) -> Vec<RootBlock> {
        lock(&self.nodes).blocks.all().to_vec()
    }

    /// Every node that holds a value.
    pub fn in_use(&self, pause: &Pause<'_>) -> impl Iterator<Item = RootNode> + use<> {
        self.blocks(pause).into_iter().flat_map(RootBlock::in_use)
    }

    /// Frees the blocks that hold nothing, if much of the table is free, so that the cost of scanning it follows the
    /// roots that there are, and not the most that there ever were.
    ///
    /// # Safety
    /// No remembered set names a node, and no walk is in use.
    pub unsafe fn trim(&self, _pause: &Pause<'_>) {
        // SAFETY: by the caller, and a mutator keeps the nodes that it has been lent.
        unsafe { lock(&self.nodes).blocks.trim() };
    }

    /// Frees the orphans' nodes, and returns their values. `local` is active, or runs the pause.
    pub fn take_orphans(&self, local: &Local) -> Vec<RootValue> {
        if !self.has_orphans.load(Relaxed) {
            return Vec::new();
        }
        let orphans = {
            let mut nodes = lock(&self.nodes);
            self.has_orphans.store(false, Relaxed);
            std::mem::take(&mut nodes.orphans)
        };
        orphans.iter().for_each(|&node| local.overtake_walk(node));
        let values = orphans.iter().filter_map(|node| node.take_value()).collect_vec();
        // Other threads get the lock in between.
        orphans.chunks(BATCH).for_each(|batch| self.take_back(batch.iter().copied()));
        values
    }

    /// Leaves the table to the roots that outlive the heap.
    pub fn close(self: &Arc<Self>) {
        let mut nodes = lock(&self.nodes);
        let orphans: Vec<_> = nodes.orphans.drain(..).filter_map(RootNode::take_value).collect_vec();
        nodes.blocks.all().iter().flat_map(|block| block.in_use()).for_each(|_| std::mem::forget(Arc::clone(self)));
        nodes.heap_is_gone = true;
        // Their values may own roots.
        drop(nodes);
        drop(orphans);
    }
}

#[cold]
#[inline(never)]
pub(super) fn drop_while_inactive(node: RootNode) {
    let pointer = node.node().table;
    // SAFETY: the pointer is from the table's `Arc`, which the heap or this node's own count keeps alive. Holding a
    // count keeps it alive past the unlock below, when neither may any longer.
    let table = unsafe {
        Arc::increment_strong_count(pointer);
        Arc::from_raw(pointer)
    };
    let mut nodes = lock(&table.nodes);
    if nodes.heap_is_gone {
        let value = node.take_value();
        drop(nodes);
        drop(value);
        // SAFETY: `close` added a count for this node.
        unsafe { Arc::decrement_strong_count(pointer) };
    } else {
        nodes.orphans.push(node);
        table.has_orphans.store(true, Relaxed);
    }
}

/// Has `fill` put a copy of the value of `original` in a new node, while no pause is at work.
#[cold]
pub(super) fn copy_while_inactive(original: RootNode, fill: impl FnOnce(RootNode)) -> RootNode {
    let pointer = original.table();
    // SAFETY: the table outlives the original.
    let table = unsafe { &*pointer };
    let (mut copies, mut nodes) = (lock(&table.copies), lock(&table.nodes));
    let mut lent = None;
    nodes.blocks.ensure_spare(pointer, table.latest_walk());
    nodes.blocks.lend(1, |node| lent = Some(node));
    let node = lent.expect("there was a spare node");
    node.overtake_walk();
    fill(node);
    if nodes.heap_is_gone {
        // SAFETY: the pointer is from the table's `Arc`. This is the count that `close` would have added.
        unsafe { Arc::increment_strong_count(pointer) };
    } else {
        node.list(&mut copies);
    }
    node
}
