//! Roots: values outside the heap whose references a pause keeps alive and updates.
//!
//! Each value lives in a node of the heap's table. A mutator keeps free nodes of its own, so making or dropping a
//! small root is a few plain loads and stores.
//!
//! - **Listing.** A young pause scans only the *listed* nodes. A node is listed when it is filled or lent mutably, and
//!   a pause keeps it listed for as long as it refers to something young.
//! - **Dropping while inactive.** A pause may be reading the node, so it is only queued, as an *orphan*.
//! - **Outliving the heap.** A root counts no reference to the table. When the heap goes, it adds one for each node
//!   still in use. The table's address is thus never reused while a root can compare with it.

use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

use super::{Local, Pause};
use crate::address::{Address, Span};
use crate::object::{EachSlot, Slot, Trace, TraceFn, Traced, Tracer, drop_erased, trace_erased};
use crate::sync::{contain_panic, lock};

/// Nodes move between the table and a mutator this many at a time.
const BATCH: usize = 64;

type Storage = [MaybeUninit<usize>; 3];

/// What the collector knows about a root's type.
struct RootType {
    trace: TraceFn,
    drop: unsafe fn(Address),
    is_reporter: bool,
}

struct Node {
    /// The value, a box of it, or the next free node.
    storage: UnsafeCell<Storage>,
    /// `None` while the node is free.
    root_type: Cell<Option<&'static RootType>>,
    table: *const RootTable,
    listed: Cell<bool>,
}

/// A node, for its root, the mutator whose free list holds it, or the one worker that a pause gives it to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RootNode(NonNull<Node>);

// SAFETY: a node has one user at a time, as above, and its value is `Send + Sync` but for its references.
unsafe impl Send for RootNode {}
// SAFETY: as above.
unsafe impl Sync for RootNode {}

impl RootNode {
    #[inline(always)]
    fn node(&self) -> &Node {
        // SAFETY: nodes are freed only with their table, which outlives its roots and its heap.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    fn storage<T>(self) -> *mut T {
        self.node().storage.get().cast()
    }

    pub fn is_listed(self) -> bool {
        self.node().listed.get()
    }

    #[inline(always)]
    pub fn list(self, list: &mut Vec<Self>) {
        if !self.node().listed.replace(true) {
            list.push(self);
        }
    }

    /// Takes the node off the list that a pause is working through, and on to `next` if it can never be left out.
    pub fn unlist(self, next: &mut Vec<Self>) {
        self.node().listed.set(false);
        if self.is_reporter() {
            self.list(next);
        }
    }

    /// Whether its slots are the embedder's, and not part of its value.
    pub fn is_reporter(self) -> bool {
        self.node().root_type.get().is_some_and(|root_type| root_type.is_reporter)
    }

    /// Visits the slots of its value, if it has one. For pauses only.
    pub fn for_each_slot(self, visit: impl FnMut(Slot)) {
        if let Some(root_type) = self.node().root_type.get() {
            let storage = Span::at(Address::of(self.storage::<Storage>()), size_of::<Storage>());
            // SAFETY: the type was stored with the value, and no mutator is running.
            unsafe { Traced::new(storage, root_type.trace) }.scan(&mut EachSlot(visit));
        }
    }

    /// Empties a node whose root has gone.
    fn take_value(self) -> Option<RootValue> {
        let drop = self.node().root_type.take()?.drop;
        // SAFETY: the node is now free, so this is the value's only copy.
        Some(RootValue { storage: unsafe { self.storage::<Storage>().read() }, drop })
    }
}

/// An orphan's value on its way to being dropped outside the pause.
pub(crate) struct RootValue {
    storage: Storage,
    drop: unsafe fn(Address),
}

impl Drop for RootValue {
    fn drop(&mut self) {
        // SAFETY: `take_value` moved a value of the function's type here.
        contain_panic(|| unsafe { (self.drop)(Address::of(&raw mut self.storage)) });
    }
}

#[derive(Default)]
struct Nodes {
    /// The first of each [`BATCH`] of nodes allocated together.
    blocks: Vec<RootNode>,
    free: Vec<RootNode>,
    orphans: Vec<RootNode>,
    heap_is_gone: bool,
}

impl Nodes {
    fn in_use(&self) -> impl Iterator<Item = RootNode> {
        // SAFETY: each block is `BATCH` nodes long.
        let all = self.blocks.iter().flat_map(|block| (0..BATCH).map(|index| RootNode(unsafe { block.0.add(index) })));
        all.filter(|node| node.node().root_type.get().is_some())
    }
}

#[derive(Default)]
pub(crate) struct RootTable(Mutex<Nodes>);

impl RootTable {
    /// Every node that holds a value.
    pub fn in_use(&self, _pause: &Pause<'_>) -> Vec<RootNode> {
        lock(&self.0).in_use().collect()
    }

    /// Frees the orphans' nodes, and returns their values. The caller is active, or runs the pause.
    pub fn take_orphans(&self) -> Vec<RootValue> {
        let nodes = &mut *lock(&self.0);
        let values = nodes.orphans.iter().filter_map(|node| node.take_value()).collect();
        nodes.free.append(&mut nodes.orphans);
        values
    }

    /// Leaves the table to the roots that outlive the heap.
    pub fn close(self: &Arc<Self>) {
        let mut nodes = lock(&self.0);
        let orphans: Vec<_> = nodes.orphans.drain(..).filter_map(RootNode::take_value).collect();
        nodes.in_use().for_each(|_| std::mem::forget(Arc::clone(self)));
        nodes.heap_is_gone = true;
        // Their values may own roots.
        drop(nodes);
        drop(orphans);
    }
}

impl Drop for RootTable {
    fn drop(&mut self) {
        for block in lock(&self.0).blocks.drain(..) {
            // SAFETY: `refill` leaked this box, and no root is left.
            drop(unsafe { Box::from_raw(block.0.cast::<[Node; BATCH]>().as_ptr()) });
        }
    }
}

/// A mutator's free nodes, linked through their storage.
pub(super) struct LocalRoots {
    free: Cell<Option<RootNode>>,
    length: Cell<usize>,
    table: *const RootTable,
}

impl LocalRoots {
    pub fn new(table: &Arc<RootTable>) -> Self {
        Self { free: Cell::new(None), length: Cell::new(0), table: Arc::as_ptr(table) }
    }

    #[inline(always)]
    fn pop(&self) -> Option<RootNode> {
        let node = self.free.get()?;
        // SAFETY: `push` wrote the link.
        self.free.set(unsafe { node.storage::<Option<RootNode>>().read() });
        self.length.set(self.length.get() - 1);
        Some(node)
    }

    #[inline(always)]
    fn push(&self, node: RootNode) {
        // SAFETY: the node is free, and ours.
        unsafe { node.storage::<Option<RootNode>>().write(self.free.replace(Some(node))) };
        self.length.set(self.length.get() + 1);
    }
}

impl Local {
    #[cold]
    #[inline(never)]
    fn refill_roots(&self) -> RootNode {
        let nodes = &mut *lock(&self.world().roots.0);
        if nodes.free.is_empty() {
            if nodes.orphans.len() >= 16 * BATCH {
                // A safepoint frees them.
                self.raise_poll();
            }
            let block = Box::new([(); BATCH].map(|()| Node {
                storage: UnsafeCell::new([MaybeUninit::uninit(); 3]),
                root_type: Cell::new(None),
                table: self.roots.table,
                listed: Cell::new(false),
            }));
            let first = NonNull::from(Box::leak(block)).cast::<Node>();
            nodes.blocks.push(RootNode(first));
            // SAFETY: within the block.
            nodes.free.extend((0..BATCH).map(|index| RootNode(unsafe { first.add(index) })));
        }
        nodes.free.drain(nodes.free.len().saturating_sub(BATCH)..).for_each(|node| self.roots.push(node));
        self.roots.pop().expect("the list was just filled")
    }

    #[inline(always)]
    fn free_root(&self, node: RootNode) {
        node.node().root_type.set(None);
        self.roots.push(node);
        if self.roots.length.get() > 4 * BATCH {
            self.return_roots();
        }
    }

    /// Keeps a thread that drops the roots of others from hoarding nodes.
    #[cold]
    #[inline(never)]
    fn return_roots(&self) {
        lock(&self.world().roots.0).free.extend(std::iter::from_fn(|| self.roots.pop()).take(2 * BATCH));
    }

    #[inline(always)]
    fn list_root(&self, node: RootNode) {
        #[cold]
        #[inline(never)]
        fn list(local: &Local, node: RootNode) {
            node.list(&mut local.logs.borrow_mut().roots);
        }
        if !node.node().listed.get() {
            list(self, node);
        }
    }
}

/// Owns a node that holds a `T`.
pub(crate) struct Rooted<T>(RootNode, PhantomData<fn(T) -> T>);

impl<T: Trace<'static>> Rooted<T> {
    const TYPE: RootType = RootType {
        trace: if Self::IS_INLINE { trace_erased::<T> } else { trace_boxed::<T> },
        drop: if Self::IS_INLINE { drop_erased::<T> } else { drop_erased::<Box<T>> },
        is_reporter: false,
    };

    /// `local` is this thread's active mutator, or the caller runs the pause.
    #[inline(always)]
    pub fn new(local: &Local, value: T) -> Self {
        Self::of_type(local, value, &Self::TYPE)
    }
}

/// A function that reports slots which the heap does not own, and whose writes it therefore cannot watch.
pub(crate) type Reporter = Box<dyn Fn(&mut Tracer<'_>) + Send>;

impl Rooted<Reporter> {
    /// A root that every pause scans. `local` is this thread's active mutator.
    pub fn reporting(local: &Local, reporter: Reporter) -> Self {
        const TYPE: RootType = RootType {
            // SAFETY: a box of a closure is two words, so it lies inline.
            trace: |storage, tracer| unsafe { (*storage.pointer::<Reporter>())(tracer) },
            drop: drop_erased::<Reporter>,
            is_reporter: true,
        };
        Self::of_type(local, reporter, &TYPE)
    }
}

impl<T> Rooted<T> {
    const IS_INLINE: bool = size_of::<T>() <= size_of::<Storage>() && align_of::<T>() <= align_of::<Storage>();

    #[inline(always)]
    fn of_type(local: &Local, value: T, root_type: &'static RootType) -> Self {
        let node = local.roots.pop().unwrap_or_else(|| local.refill_roots());
        // SAFETY: the node is ours, and what is written fits its storage.
        unsafe {
            if Self::IS_INLINE {
                node.storage::<T>().write(value)
            } else {
                node.storage::<Box<T>>().write(Box::new(value))
            }
        };
        node.node().root_type.set(Some(root_type));
        local.list_root(node);
        Self(node, PhantomData)
    }

    /// The value's address.
    ///
    /// # Panics
    /// If `local` belongs to another heap.
    #[inline(always)]
    pub fn value(&self, local: &Local) -> *mut T {
        if self.0.node().table != local.roots.table {
            wrong_heap();
        }
        // SAFETY: `new` stored a box, which is a pointer.
        if Self::IS_INLINE { self.0.storage() } else { unsafe { self.0.storage::<*mut T>().read() } }
    }

    /// As `value`, for writing.
    #[inline(always)]
    pub fn value_mut(&mut self, local: &Local) -> *mut T {
        let value = self.value(local);
        local.list_root(self.0);
        value
    }

    #[inline(always)]
    pub fn take(self, local: &Local) -> T {
        self.value(local);
        // SAFETY: the heap is the right one, and the root is not used again.
        unsafe { ManuallyDrop::new(self).release(local) }
    }

    /// # Safety
    /// `local` is active in this root's heap, and the root is not used again.
    #[inline(always)]
    unsafe fn release(&mut self, local: &Local) -> T {
        // SAFETY: `new` stored this, and the node is freed next.
        let value =
            unsafe { if Self::IS_INLINE { self.0.storage::<T>().read() } else { *self.0.storage::<Box<T>>().read() } };
        local.free_root(self.0);
        value
    }
}

impl<T> Drop for Rooted<T> {
    #[inline]
    fn drop(&mut self) {
        let released = Local::with_active(|local| {
            // SAFETY: just checked, and this is the root's last use.
            local.filter(|local| local.roots.table == self.0.node().table).map(|local| unsafe { self.release(local) })
        });
        if released.is_none() {
            drop_while_inactive(self.0);
        }
    }
}

#[cold]
#[inline(never)]
fn drop_while_inactive(node: RootNode) {
    let pointer = node.node().table;
    // SAFETY: the pointer is from the table's `Arc`, which the heap or this node's own count keeps alive. Holding a
    // count keeps it alive past the unlock below, when neither may any longer.
    let table = unsafe {
        Arc::increment_strong_count(pointer);
        Arc::from_raw(pointer)
    };
    let mut nodes = lock(&table.0);
    if nodes.heap_is_gone {
        let value = node.take_value();
        drop(nodes);
        drop(value);
        // SAFETY: `close` added a count for this node.
        unsafe { Arc::decrement_strong_count(pointer) };
    } else {
        nodes.orphans.push(node);
    }
}

/// # Safety
/// A valid `Box<T>` lies at `storage`.
unsafe fn trace_boxed<T: Trace<'static>>(storage: Address, tracer: &mut Tracer<'_>) {
    // SAFETY: by the caller.
    unsafe { tracer.visit(storage.pointer::<*const T>().read()) }
}

#[cold]
#[inline(never)]
fn wrong_heap() -> ! {
    panic!("a root was used with a mutator of another heap");
}
