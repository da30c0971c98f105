//! The rule that a thread is active in at most one heap, without which references of two heaps could meet.
//!
//! Entering is refused while the thread has an active mutator. Coming back from `blocking` cannot be refused, so if the
//! work has left another one active, it panics. The panic may be caught, and the first mutator used again beside the
//! second. So it is *displaced*: until it is dropped or parked, it acts through a stand-in in the second one's heap, and
//! refuses whatever needs its own.

use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::{Admission, Barrier, CREDIT, Local, World};
use crate::error::AlreadyActive;
use crate::faults::Fault;
use crate::object::Confinement;
use crate::small::IS_ALONE;

// These have no destructors, so other thread-locals' destructors can still read them.
crate::os::lasting::local! {
    static ACTIVE: Cell<Option<NonNull<Local>>> = const { Cell::new(None) };
    /// A mutator of the heap that this thread's stand-ins are in, and how many they are.
    static STAND_INS: Cell<Option<(NonNull<Local>, usize)>> = const { Cell::new(None) };
}

impl Local {
    /// Calls `visit` on this thread's active mutator, if it has one.
    #[inline(always)]
    pub fn with_active<R>(visit: impl FnOnce(Option<&Local>) -> R) -> R {
        // SAFETY: an `Active` is alive, or was forgotten; either way its heap keeps the state.
        visit(ACTIVE.get().map(|local| unsafe { local.as_ref() }))
    }

    #[inline]
    fn enter_heap(&self) {
        self.world().safepoints.enter(self.id);
        self.has_frames_on_thread.set(true);
        self.world().memory.hooks.delay(Fault::HandshakeDelay);
    }

    #[inline]
    fn leave_heap(&self) {
        self.has_frames_on_thread.set(self.has_frames_on_own_stack());
        self.world().safepoints.leave(self.id);
    }
}

/// This thread's claim to run on a mutator. It holds up every pause until it polls or is dropped.
///
/// It holds no cell, so the compiler may keep `barrier` in registers for as long as a shared borrow lasts.
pub(crate) struct Active {
    local: NonNull<Local>,
    pub barrier: Barrier,
    /// The [`stamp`](Self::stamp) of the interval since the last pause.
    pub stamp: u64,
    /// That of the heap which it acts in.
    pub confinement: Confinement,
    displaced: Option<Box<Displaced>>,
}

struct Displaced {
    /// It is active too, so that no pause reads its frames as they unwind.
    own: NonNull<Local>,
    _admission: Admission,
    _other_heap: Arc<dyn Send + Sync>,
}

impl Active {
    /// The low bits of a stamp, which are clear for its holder's own use.
    pub const BELOW_STAMP: u32 = 24;
    /// Stands for a stamp where no barrier may be left out.
    pub const NO_STAMP: u64 = u64::MAX;

    /// A number, never 0, that no other interval between two pauses of this heap has. Cards become clean, and marking
    /// begins, only in pauses. So what has run its barriers under a stamp need not run them again under the same one.
    fn stamp(world: &World) -> u64 {
        let stamp = (world.pauses.load(Relaxed) + 1).checked_mul(1 << Self::BELOW_STAMP);
        stamp.filter(|_| world.announcements.is_none()).unwrap_or(Self::NO_STAMP)
    }

    /// # Safety
    /// The caller owns `local`, and keeps it and its heap alive for longer than the result.
    pub unsafe fn enter(local: &Local) -> Result<Self, AlreadyActive> {
        if ACTIVE.get().is_some() || STAND_INS.get().is_some() {
            return Err(AlreadyActive);
        }
        local.enter_heap();
        ACTIVE.set(Some(NonNull::from(local)));
        let (barrier, confinement) = (local.barrier.get(), local.world().owner.confinement);
        let mut active =
            Self { local: NonNull::from(local), barrier, stamp: Self::NO_STAMP, confinement, displaced: None };
        active.refresh();
        Ok(active)
    }

    #[inline(always)]
    pub fn local(&self) -> &Local {
        // SAFETY: by `enter`, or `displaced` keeps the heap.
        unsafe { self.local.as_ref() }
    }

    /// Catches up with any pause that has run. Every call that may collect ends with this.
    pub fn refresh(&mut self) {
        self.barrier = Barrier::new(self.local().world());
        self.stamp = Self::stamp(self.local().world());
        let (local, world) = (self.local(), self.local().world());
        local.barrier.set(self.barrier);
        local.resume_frames();
        if !local.has_credit(CREDIT) || world.is_pause_requested() || world.options.collect_at_every_safepoint {
            local.raise_poll();
        }
    }

    /// Runs `work`, in which the mutator may be stopped. Conservative roots are what its callers hold.
    #[inline(always)]
    pub fn stoppable<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        // SAFETY: the state outlasts this borrow, even if the mutator is displaced meanwhile.
        unsafe { self.local.as_ref() }.exposing(|| work(self))
    }

    /// Runs `work` as the first thing after `enter`. Conservative roots are what the mutator held when it parked.
    #[inline(always)]
    pub fn arrive(&mut self, work: impl FnOnce(&mut Self)) {
        // SAFETY: the state outlasts this borrow, even if the mutator is displaced meanwhile.
        unsafe { self.local.as_ref() }.arriving(|| work(self));
    }

    /// Runs `work` inactive.
    ///
    /// # Panics
    /// If `work` leaves another mutator active.
    pub fn blocking<R>(&mut self, work: impl FnOnce() -> R) -> R {
        struct Return<'a>(&'a mut Active);
        impl Drop for Return<'_> {
            fn drop(&mut self) {
                self.0.come_back();
            }
        }
        self.assert_at_home();
        let result = self.stoppable(|active| {
            ACTIVE.set(None);
            active.local().leave_heap();
            let _return = Return(active);
            work()
        });
        self.assert_at_home();
        result
    }

    #[inline(always)]
    pub fn is_at_home(&self) -> bool {
        self.displaced.is_none()
    }

    /// Must come before any use of the mutator with the heap that it was made for.
    #[inline(always)]
    pub fn assert_at_home(&self) {
        if !self.is_at_home() {
            refuse();
        }
    }

    fn come_back(&mut self) {
        // Where the panic cannot be caught, no stand-in is needed.
        if IS_ALONE && ACTIVE.get().is_some() {
            refuse();
        }
        self.local().enter_heap();
        self.local().resume_frames();
        // SAFETY: an `Active` keeps each one's heap, or was forgotten.
        let is_foreign =
            |other: &NonNull<Local>| !std::ptr::eq(unsafe { other.as_ref() }.world(), self.local().world());
        match ACTIVE.get().or(STAND_INS.get().map(|(other, _)| other).filter(is_foreign)) {
            Some(_) if IS_ALONE => unreachable!(),
            // SAFETY: as above.
            Some(other) => self.displace(unsafe { other.as_ref() }),
            None => ACTIVE.set(Some(self.local)),
        }
        self.refresh();
    }

    #[cold]
    fn displace(&mut self, other: &Local) {
        let heap = other.heap.get().and_then(Weak::upgrade).expect("an active mutator keeps its heap");
        let world = other.world();
        // SAFETY: the world is in an `Arc`, and owns the state.
        let stand_in = world.safepoints.register(|id| unsafe { Local::new(world, id) });
        stand_in.heap.get_or_init(|| Arc::downgrade(&heap));
        stand_in.enter_heap();
        stand_in.retire_buffers();
        let own = std::mem::replace(&mut self.local, NonNull::from(&*stand_in));
        STAND_INS.set(Some((self.local, STAND_INS.get().map_or(1, |(_, count)| count + 1))));
        self.displaced = Some(Box::new(Displaced { own, _admission: world.owner.join(), _other_heap: heap }));
        self.confinement = world.owner.confinement;
    }
}

#[cold]
#[inline(never)]
fn refuse() -> ! {
    panic!(
        "`blocking` or a `Drop` left another mutator active on this thread; park or drop that one before it returns. \
         This mutator can now only be parked or dropped"
    );
}

impl Drop for Active {
    fn drop(&mut self) {
        self.local().leave_heap();
        let Some(displaced) = self.displaced.take() else { return ACTIVE.set(None) };
        self.local().world().safepoints.unregister(self.local().id);
        STAND_INS.set(STAND_INS.get().filter(|&(_, count)| count > 1).map(|(other, count)| (other, count - 1)));
        // SAFETY: by `enter`.
        unsafe { displaced.own.as_ref() }.leave_heap();
    }
}
