//! A thread that faults in the pages that a growing heap is about to use, so that its mutators need not.
//!
//! It works from the far end of the latest request. A mutator that outruns it comes from the near end, and so they share
//! the pages rather than clear the same ones twice.

use std::sync::{Arc, MutexGuard};

use crate::address::Span;
use crate::os::{self, HUGE_PAGE, PerProcess};
use crate::sync::on_demand::{OnDemandThread, ThreadState};

/// Dropping it ends the thread.
#[derive(Default)]
pub(super) struct PageToucher(PerProcess<Arc<OnDemandThread<Orders>>>);

#[derive(Default)]
pub(super) struct Orders {
    pages: Vec<Span>,
    is_touching: bool,
}

impl PageToucher {
    /// The span is committed. If no thread can be started, its pages are faulted in as they are used.
    pub fn request(&self, span: Span) {
        let (mut state, thread) = (self.0.lock(), Arc::clone(&self.0));
        if state.ensure_alive(|| os::spawn(c"tenure-toucher", move || serve(&thread))) {
            state.orders.pages.extend(span.pieces(HUGE_PAGE));
            self.0.changed.notify_all();
        }
    }

    /// Keeps it from starting on another page. Each change to the process's mappings would wait for that.
    pub fn hold(&self) -> MutexGuard<'_, ThreadState<Orders>> {
        self.0.lock()
    }

    /// Forgets the requests so far, and waits for the page in hand. It comes before memory is given back.
    pub fn cancel(&self) {
        let mut state = self.hold();
        state.orders.pages.clear();
        drop(self.0.changed.wait_while(state, |state| state.orders.is_touching));
    }
}

impl Drop for PageToucher {
    fn drop(&mut self) {
        if os::HAS_THREADS {
            self.0.close();
        }
    }
}

fn serve(thread: &OnDemandThread<Orders>) {
    os::work_in_background();
    while let Some(page) = next_page(thread) {
        // It is only a hint.
        let _ = os::populate(page.range());
    }
}

/// `None` if the thread must end.
fn next_page(thread: &OnDemandThread<Orders>) -> Option<Span> {
    let mut state = thread.lock();
    state.orders.is_touching = false;
    thread.changed.notify_all();
    let mut state = thread.wait_for_work(state, |orders| !orders.pages.is_empty())?;
    state.orders.is_touching = true;
    state.orders.pages.pop()
}
