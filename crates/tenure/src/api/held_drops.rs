//! Running drops where the host chooses.

use std::fmt;

use super::Heap;
use crate::error::AlreadyActive;
use crate::mutator::Local;

/// While one exists, its heap runs no drop unasked: they wait for [`run`](Self::run).
///
/// Keep one round a section that holds a lock which some `Drop` wants, or keep one for good and run the drops from an
/// event loop or a thread of their own. Drops that have already begun on other threads go on. When the last one has
/// gone, the next safepoint runs what is left.
///
/// Dead objects keep what they own until they are dropped. A thread that is short of memory waits for them only if
/// another thread was the last to call `run`; otherwise its error says that drops are held.
///
/// ```
/// use std::sync::Mutex;
/// use tenure::{Heap, Untraced};
///
/// static OPEN: Mutex<u32> = Mutex::new(1);
/// struct File;
/// impl Drop for File {
///     fn drop(&mut self) {
///         *OPEN.lock().unwrap() -= 1;
///     }
/// }
///
/// let m = &mut Heap::builder().build()?.attach()?;
/// let drops = m.heap().hold_drops();
/// m.alloc(Untraced(File));
///
/// let open = m.lock(&OPEN)?;
/// m.collect();
/// assert!(*open == 1 && drops.are_waiting());
/// drop(open);
///
/// m.blocking(|| drops.run())?;
/// assert_eq!(*m.lock(&OPEN)?, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "drops are held only until it is dropped"]
pub struct HeldDrops(Heap);

impl Heap {
    /// Holds back the drops of dead objects, on every thread, for as long as the result exists.
    pub fn hold_drops(&self) -> HeldDrops {
        self.0.drops.hold();
        HeldDrops(self.clone())
    }
}

impl HeldDrops {
    /// Whether collections have found drops that have not been run: one load.
    pub fn are_waiting(&self) -> bool {
        self.0.0.drops.are_waiting()
    }

    /// Runs the drops that wait, on this thread. Those of a [`ThreadBound`](super::ThreadBound) value wait on for a call
    /// on the thread that owns it, and so do all of a local heap's.
    ///
    /// # Errors
    /// If the thread is active, in any heap. Call it inside [`blocking`](super::Mutator::blocking).
    pub fn run(&self) -> Result<(), AlreadyActive> {
        if Local::with_active(|local| local.is_some()) {
            return Err(AlreadyActive);
        }
        self.0.0.run_held_drops();
        Ok(())
    }
}

impl Drop for HeldDrops {
    fn drop(&mut self) {
        self.0.0.release_drops();
    }
}

impl fmt::Debug for HeldDrops {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HeldDrops").field("are_waiting", &self.are_waiting()).finish()
    }
}
