//! A thread that faults in the pages that a growing heap is about to use, so that its mutators need not.
//!
//! It works from the far end of the latest request. A mutator that outruns it comes from the near end, and so they share
//! the pages rather than clear the same ones twice.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::address::Span;
use crate::os::{self, HUGE_PAGE, PerProcess};
use crate::sync::lock_unshielded;

const IDLE_LIFE: Duration = Duration::from_secs(1);

/// Dropping it ends the thread.
#[derive(Default)]
pub(super) struct Toucher(PerProcess<Arc<Shared>>);

#[derive(Default)]
struct Shared {
    orders: Mutex<Orders>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct Orders {
    pages: Vec<Span>,
    is_touching: bool,
    is_closing: bool,
    /// Whether the thread will look here again.
    is_alive: bool,
    thread: Option<os::Thread>,
}

impl Toucher {
    /// The span is committed. If no thread can be started, its pages are faulted in as they are used.
    pub fn request(&self, span: Span) {
        let mut orders = lock_unshielded(&self.0.orders);
        if !orders.is_alive {
            let shared = Arc::clone(&self.0);
            let thread = os::spawn(c"tenure-toucher", move || shared.serve()).ok();
            orders.is_alive = thread.is_some();
            std::mem::replace(&mut orders.thread, thread).into_iter().for_each(os::Thread::join);
        }
        if orders.is_alive {
            orders.pages.extend(span.pieces(HUGE_PAGE));
            self.0.changed.notify_all();
        }
    }

    /// Keeps it from starting on another page. Each change to the process's mappings would wait for that.
    pub fn hold(&self) -> MutexGuard<'_, Orders> {
        lock_unshielded(&self.0.orders)
    }

    /// Forgets the requests so far, and waits for the page in hand. It comes before memory is given back.
    pub fn cancel(&self) {
        let mut orders = self.hold();
        orders.pages.clear();
        drop(self.0.changed.wait_while(orders, |orders| orders.is_touching));
    }
}

impl Drop for Toucher {
    fn drop(&mut self) {
        let mut orders = self.hold();
        orders.is_closing = true;
        let thread = orders.thread.take();
        drop(orders);
        self.0.changed.notify_all();
        thread.into_iter().for_each(os::Thread::join);
    }
}

impl Shared {
    fn serve(&self) {
        os::work_in_background();
        while let Some(page) = self.next_page() {
            // It is only a hint.
            let _ = os::populate(page.range());
        }
    }

    /// `None` if the thread must end.
    fn next_page(&self) -> Option<Span> {
        let mut orders = lock_unshielded(&self.orders);
        orders.is_touching = false;
        self.changed.notify_all();
        let is_idle = |orders: &mut Orders| orders.pages.is_empty() && !orders.is_closing;
        let waited = self.changed.wait_timeout_while(orders, IDLE_LIFE, is_idle);
        let orders = &mut *waited.unwrap_or_else(PoisonError::into_inner).0;
        let page = orders.pages.pop().filter(|_| !orders.is_closing);
        (orders.is_alive, orders.is_touching) = (page.is_some(), page.is_some());
        page
    }
}
