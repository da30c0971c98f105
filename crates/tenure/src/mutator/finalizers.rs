//! Objects that the program wants back when nothing else refers to them.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use super::{Local, Rooted};
use crate::memory::Label;
use crate::object::{ObjectRef, Shape, SlotKind, Trace, Tracer};
use crate::small::{Key, optional};
use crate::sync::lock;

/// A root holds this many waiting objects. Taking one has the next pause scan the rest. Fewer take more roots.
const OBJECTS_PER_ROOT: usize = 64;

/// Names a queue. Unlike a counted reference, it is copied and dropped without a write that workers would contend for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueueId(u64);

impl Key for QueueId {
    fn to_bits(self) -> u64 {
        self.0
    }

    fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

/// A registration. It lapses with its queue.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Finalizable {
    pub object: ObjectRef,
    pub queue: QueueId,
}

/// Objects that were found unreachable, now held by roots.
pub(crate) struct ReadyQueue {
    pub id: QueueId,
    waiting: Mutex<Waiting>,
    /// Those that a cycle has found, until it has rooted all that died with them.
    staged: Mutex<Waiting>,
}

#[derive(Default)]
struct Waiting {
    /// None is empty.
    roots: VecDeque<Rooted<Vec<ObjectRef>>>,
    length: usize,
}

impl Waiting {
    fn extend(&mut self, objects: &[ObjectRef], root: impl Fn(Vec<ObjectRef>) -> Rooted<Vec<ObjectRef>>) {
        self.roots.extend(objects.chunks(OBJECTS_PER_ROOT).map(|objects| root(objects.to_vec())));
        self.length += objects.len();
    }
}

impl ReadyQueue {
    /// Lets the program have what has been staged.
    pub fn publish(&self) {
        let (mut staged, waiting) = (std::mem::take(&mut *lock(&self.staged)), &mut *lock(&self.waiting));
        waiting.roots.append(&mut staged.roots);
        waiting.length += staged.length;
    }

    pub fn pop(&self, local: &Local) -> Option<ObjectRef> {
        let waiting = &mut *lock(&self.waiting);
        // SAFETY: the lock lends the root, and no pause can write it while `local` is active.
        let objects = unsafe { &mut *waiting.roots.front_mut()?.value_mut(local) };
        let object = objects.pop();
        if objects.is_empty() {
            waiting.roots.pop_front();
        }
        waiting.length -= 1;
        object
    }

    pub fn len(&self) -> usize {
        lock(&self.waiting).length
    }
}

/// A heap's queues.
#[derive(Default)]
pub(crate) struct ReadyQueues(Mutex<Directory>);

#[derive(Default)]
struct Directory {
    queues: HashMap<QueueId, Weak<ReadyQueue>>,
    created: u64,
    /// How many were open when the lapsed ones were last removed.
    open: usize,
}

impl ReadyQueues {
    pub fn create(&self) -> Arc<ReadyQueue> {
        optional::FINALIZERS.enable();
        let directory = &mut *lock(&self.0);
        if directory.queues.len() > 2 * directory.open {
            directory.queues.retain(|_, queue| queue.strong_count() > 0);
            directory.open = directory.queues.len();
        }
        directory.created += 1;
        let queue = Arc::new(ReadyQueue {
            id: QueueId(directory.created),
            waiting: Mutex::default(),
            staged: Mutex::default(),
        });
        directory.queues.insert(queue.id, Arc::downgrade(&queue));
        queue
    }

    /// Adds objects to those of their queues that have not lapsed. `local` runs the pause.
    ///
    /// It bypasses the staged objects, which a cycle may not be ready to publish.
    pub fn fill(&self, local: &Local, objects: Vec<(QueueId, Vec<ObjectRef>)>) {
        for (queue, objects) in objects {
            self.get(queue)
                .inspect(|queue| lock(&queue.waiting).extend(&objects, |objects| Rooted::new(local, objects)));
        }
    }

    /// As `fill`, for what a cycle has found, to be published later. The next pause need not scan these objects' roots.
    pub fn stage(&self, local: &Local, queue: QueueId, objects: &[ObjectRef]) {
        let is_old = |object: &ObjectRef| local.world().memory.region_table.label_of(object.address()) == Label::Old;
        let root = |objects: Vec<ObjectRef>| {
            if objects.iter().all(is_old) { Rooted::of_old(local, objects) } else { Rooted::new(local, objects) }
        };
        self.get(queue).inspect(|queue| lock(&queue.staged).extend(objects, root));
    }

    pub fn get(&self, id: QueueId) -> Option<Arc<ReadyQueue>> {
        lock(&self.0).queues.get(&id)?.upgrade()
    }
}

/// The registrations that have been cancelled since the last pause. Only a pause can reach the lists, so the next one
/// takes them out, before anything moves.
#[derive(Default)]
pub(crate) struct Cancellations {
    /// How often each has been made again since.
    renewals: Mutex<HashMap<Finalizable, usize>>,
    /// Spares registering the lock. One that misses it races with the cancellation, and counts as the earlier.
    has_any: AtomicBool,
}

impl Cancellations {
    pub fn add(&self, entry: Finalizable) {
        lock(&self.renewals).insert(entry, 0);
        self.has_any.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn note_registration(&self, entry: Finalizable) {
        if self.has_any.load(Relaxed) {
            lock(&self.renewals).entry(entry).and_modify(|renewals| *renewals += 1);
        }
    }

    /// For a pause: how many of each to keep.
    pub fn take(&self) -> Option<HashMap<Finalizable, usize>> {
        self.has_any.swap(false, Relaxed).then(|| std::mem::take(&mut *lock(&self.renewals)))
    }
}

// SAFETY: it is one wide reference. It has no lifetime to tie it to a mutator, and so never leaves the crate.
unsafe impl<'m> Trace<'m> for ObjectRef {
    type At<'a> = Self;
    const SHAPE: Shape = Shape::reference(SlotKind::Wide);

    unsafe fn trace(this: *const Self, tracer: &mut Tracer<'_>) {
        // SAFETY: by the caller.
        unsafe { tracer.slot(this, SlotKind::Wide) }
    }
}
