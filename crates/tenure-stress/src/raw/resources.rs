//! What an object with a destructor has outside the heap: a ticket that counts its destructions, and perhaps slots.

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use tenure::raw::Ref;

use super::binding::Visit;
use super::parts::{Part, Site};

/// Several times what the steps of a round allocate.
const MOST_TICKETS: usize = 1 << 21;

pub type Ticket = usize;

/// How often each object of a round has been destroyed. It takes no lock, so a forked child can use it.
pub struct Register {
    destructions: Box<[AtomicU8]>,
    issued: AtomicUsize,
}

impl Register {
    pub fn new() -> Self {
        Self { destructions: (0..MOST_TICKETS).map(|_| AtomicU8::new(0)).collect(), issued: AtomicUsize::new(0) }
    }

    pub fn destructions(&self, ticket: Ticket) -> u8 {
        self.destructions[ticket].load(Relaxed)
    }

    /// Returns how many objects that is.
    pub fn assert_all_destroyed(&self) -> usize {
        let issued = self.issued.load(Relaxed);
        let wrong = (1..=issued).filter(|&ticket| self.destructions(ticket) != 1).count();
        assert!(wrong == 0, "of {issued} objects with a destructor, {wrong} were not destroyed exactly once");
        issued
    }
}

impl fmt::Debug for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Register")
    }
}

#[derive(Debug)]
pub struct Resources {
    pub register: &'static Register,
    pub ticket_offset: usize,
    pub owned: Option<Owned>,
}

impl Resources {
    /// Gives a new object its ticket and its memory.
    ///
    /// # Safety
    /// Here and below, the object has these resources, and no other thread writes it.
    pub unsafe fn initialize(&self, object: Ref) -> Ticket {
        let ticket = self.register.issued.fetch_add(1, Relaxed) + 1;
        // SAFETY: by the caller.
        unsafe {
            object.field::<Ticket>(self.ticket_offset).write(ticket);
            self.owned.iter().for_each(|owned| object.field::<*mut u8>(owned.pointer_offset).write(owned.allocate()));
        }
        ticket
    }

    /// The destructor.
    ///
    /// # Safety
    /// See `initialize`.
    pub unsafe fn destroy(&self, object: Ref) {
        // SAFETY: by the caller.
        let ticket = unsafe { object.field::<Ticket>(self.ticket_offset).read() };
        assert!((1..=self.register.issued.load(Relaxed)).contains(&ticket), "a destructor was given a damaged object");
        assert_eq!(self.register.destructions[ticket].fetch_add(1, Relaxed), 0, "an object has been destroyed twice");
        // SAFETY: by the caller, and this is the first time.
        self.owned.iter().for_each(|owned| unsafe { owned.free(owned.memory(object)) });
    }

    /// What the callback for owned memory reports.
    ///
    /// # Safety
    /// See `initialize`.
    pub unsafe fn owned_slots(&self, object: Ref) -> impl Iterator<Item = Visit> {
        let owned = self.owned.as_ref().expect("only an owner has the callback");
        // SAFETY: by the caller.
        let (ticket, start) = unsafe { (object.field::<Ticket>(self.ticket_offset).read(), owned.memory(object)) };
        assert_eq!(self.register.destructions(ticket), 0, "the memory of a destroyed object is being scanned");
        // SAFETY: the memory has not been freed.
        owned.contents.slots.iter().filter_map(move |&slot| unsafe { Site { start, slot }.visit() })
    }
}

#[derive(Debug)]
pub struct Owned {
    pub owner_offset: usize,
    pub pointer_offset: usize,
    pub contents: Part,
}

impl Owned {
    fn allocate(&self) -> *mut u8 {
        Box::into_raw((0..self.contents.size / 8).map(|_| AtomicU64::new(0)).collect::<Box<[_]>>()).cast()
    }

    /// # Safety
    /// It came from `allocate`, and this is its last use.
    unsafe fn free(&self, memory: *mut u8) {
        // SAFETY: by the caller.
        drop(unsafe {
            Box::from_raw(std::ptr::slice_from_raw_parts_mut(memory.cast::<AtomicU64>(), self.contents.size / 8))
        });
    }

    /// # Safety
    /// The object owns such memory.
    pub unsafe fn memory(&self, object: Ref) -> *mut u8 {
        // SAFETY: by the caller.
        unsafe { object.field::<*mut u8>(self.pointer_offset).read() }
    }

    /// Moves the memory, as `realloc` would.
    ///
    /// # Safety
    /// The object owns such memory, and has had the barrier for it.
    pub unsafe fn reallocate(&self, object: Ref) {
        let new = self.allocate();
        // SAFETY: by the caller.
        unsafe {
            let old = object.field::<*mut u8>(self.pointer_offset).replace(new);
            new.copy_from(old, self.contents.size);
            self.free(old);
        }
    }
}
