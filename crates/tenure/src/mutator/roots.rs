//! Roots: values outside the heap whose references a pause keeps alive and updates.
//!
//! Each value lives in a node of the heap's table (see `root_table`). A mutator keeps free nodes of its own, so making
//! or dropping a small root is a few plain loads and stores.

use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::root_table::{
    BATCH, Origin, RootNode, RootTable, RootType, Storage, copy_while_inactive, drop_while_inactive,
};
use super::{Chunks, Local};
use crate::address::Address;
use crate::faults::Rare;
use crate::object::{Confinement, Outline, Trace, Tracer, drop_erased, trace_erased};
use crate::small::optional;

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
    #[inline(always)]
    fn take_free_root(&self) -> RootNode {
        self.roots.pop().unwrap_or_else(|| self.refill_roots())
    }

    #[cold]
    #[inline(never)]
    fn refill_roots(&self) -> RootNode {
        if self.world().roots.lend(|node| self.roots.push(node)) {
            // A safepoint frees the orphans.
            self.raise_poll();
        }
        self.roots.pop().expect("the list was just filled")
    }

    #[inline(always)]
    fn free_root(&self, node: RootNode) {
        node.set_type(None);
        self.roots.push(node);
        if self.roots.length.get() > 4 * BATCH {
            self.return_roots();
        }
    }

    /// Keeps a thread that drops the roots of others from hoarding nodes.
    #[cold]
    #[inline(never)]
    fn return_roots(&self) {
        self.world().roots.take_back(std::iter::from_fn(|| self.roots.pop()).take(2 * BATCH));
    }

    /// Comes before any write to a node that stays in use.
    #[inline(always)]
    fn list_root(&self, node: RootNode) {
        #[cold]
        #[inline(never)]
        fn list(local: &Local, node: RootNode) {
            local.overtake_walk(node);
            node.list(&mut local.logs.borrow_mut().roots);
        }
        if !node.is_listed() {
            list(self, node);
        }
    }

    /// Comes before any change to a node. Marking gets what the root has held since it began.
    #[cold]
    #[inline(never)]
    pub(super) fn overtake_walk(&self, node: RootNode) {
        if !node.is_listed() && node.overtake_walk() && self.world().snapshot.cycle().is_some() {
            self.world().memory.hooks.count(Rare::WalkOvertaken);
            node.for_each_slot(|slot| self.keep_referent(slot));
        }
    }

    /// Comes before its frames can change, whenever a pause may have run.
    #[inline]
    pub(super) fn resume_frames(&self) {
        self.shadow_stack.get().inspect(|frames| self.overtake_walk(frames.0));
    }

    /// For a pause that has made roots of its own.
    pub fn drain_listed_roots(&self, all: &mut Chunks<RootNode>) {
        all.append(&mut self.logs.borrow_mut().roots);
    }
}

/// Owns a node that holds a `T`.
pub(crate) struct Rooted<T>(RootNode, PhantomData<fn(T) -> T>);

impl<T: Trace<'static>> Rooted<T> {
    const TYPE: RootType = RootType {
        trace: if Self::IS_INLINE { trace_erased::<T> } else { trace_boxed::<T> },
        drop: if Self::IS_INLINE { drop_erased::<T> } else { drop_erased::<Box<T>> },
        origin: Origin::Own,
        is_bound: matches!(T::SHAPE.confinement, Confinement::OneThread),
        describe: std::any::type_name::<T>,
        outline: &T::OUTLINE,
        is_boxed: !Self::IS_INLINE,
        name: None,
    };

    /// As `new`, for the raw API's handle.
    #[inline(always)]
    pub fn handle(local: &Local, value: T) -> Self {
        Self::of_type(local, value, const { &RootType { describe: || "a handle", ..Self::TYPE } })
    }

    /// `local` is this thread's active mutator, or the caller runs the pause.
    #[inline(always)]
    pub fn new(local: &Local, value: T) -> Self {
        Self::of_type(local, value, &Self::TYPE)
    }

    /// As `new`, for a pause between two walks. No evacuation need look at the value, which refers only to what is plainly old.
    pub(super) fn of_old(local: &Local, value: T) -> Self {
        let node = local.take_free_root();
        Self::fill(node, value, &Self::TYPE);
        Self(node, PhantomData)
    }

    /// Another root of the same value, from any thread.
    #[inline]
    pub fn duplicate(&self) -> Self
    where
        T: Copy,
    {
        // SAFETY: it is called only while no pause is at work, and a write would need `&mut self`.
        let value = || unsafe { *self.pointer() };
        Local::with_active(|local| match local.filter(|local| local.roots.table == self.0.table()) {
            Some(local) => Self::new(local, value()),
            None => Self(copy_while_inactive(self.0, |node| Self::fill(node, value(), &Self::TYPE)), PhantomData),
        })
    }
}

/// A function that reports slots which the heap does not own.
pub(crate) type Reporter = Box<dyn Fn(&mut Tracer<'_>) + Send>;

impl Rooted<Reporter> {
    const fn reporter(origin: Origin) -> RootType {
        RootType {
            // SAFETY: a box of a closure is two words, so it lies inline.
            trace: |storage, tracer| unsafe { (*storage.pointer::<Reporter>())(tracer) },
            drop: drop_erased::<Reporter>,
            origin,
            is_bound: false,
            describe: || "a frame or a root callback",
            outline: &Outline::Opaque,
            is_boxed: false,
            name: None,
        }
    }

    /// A root that every pause scans. `local` is this thread's active mutator.
    pub fn reporting(local: &Local, reporter: Reporter) -> Self {
        optional::REPORTERS.assert_enabled();
        Self::of_type(local, reporter, const { &Self::reporter(Origin::AlwaysListed) })
    }

    /// Has the next pause scan it, and later ones too unless it `rests`: its slots change only before this is called
    /// again. The caller runs a pause of its heap.
    pub(super) fn list_reporter(&self, local: &Local, rests: bool) {
        let origin = if rests {
            const { &Self::reporter(Origin::Reported) }
        } else {
            const { &Self::reporter(Origin::AlwaysListed) }
        };
        local.list_root(self.0);
        self.0.set_type(Some(origin));
    }
}

impl<T> Rooted<T> {
    const IS_INLINE: bool = size_of::<T>() <= size_of::<Storage>() && align_of::<T>() <= align_of::<Storage>();

    #[inline(always)]
    fn of_type(local: &Local, value: T, root_type: &'static RootType) -> Self {
        let node = local.take_free_root();
        local.list_root(node);
        Self::fill(node, value, root_type);
        Self(node, PhantomData)
    }

    #[inline(always)]
    fn fill(node: RootNode, value: T, root_type: &'static RootType) {
        // SAFETY: the node is ours, and what is written fits its storage.
        unsafe {
            if Self::IS_INLINE {
                node.storage::<T>().write(value)
            } else {
                node.storage::<Box<T>>().write(Box::new(value))
            }
        };
        node.set_type(Some(root_type));
    }

    pub fn node(&self) -> RootNode {
        self.0
    }

    /// # Panics
    /// If `local` belongs to another heap.
    pub fn set_name(&mut self, local: &Local, name: &str) {
        // That lists it, so that no walk is reading its type.
        self.value_mut(local);
        self.0.set_name(name);
    }

    /// The value's address.
    ///
    /// # Panics
    /// If `local` belongs to another heap.
    #[inline(always)]
    pub fn value(&self, local: &Local) -> *mut T {
        if self.0.table() != local.roots.table {
            wrong_heap();
        }
        self.pointer()
    }

    #[inline(always)]
    fn pointer(&self) -> *mut T {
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
        if !self.0.is_listed() {
            local.overtake_walk(self.0);
        }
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
            // A listener may be active in a local heap on the thread that collects it while it is idle.
            let may_drop = |local: &&Local| !std::mem::needs_drop::<T>() || local.world().owner.home.is_here();
            // SAFETY: just checked, and this is the root's last use.
            local
                .filter(|local| local.roots.table == self.0.table())
                .filter(may_drop)
                .map(|local| unsafe { self.release(local) })
        });
        if released.is_none() {
            drop_while_inactive(self.0);
        }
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
