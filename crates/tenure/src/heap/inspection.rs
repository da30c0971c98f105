//! Looking at the live objects: a full collection, and a walk before the other mutators resume.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use super::Runtime;
use super::pause::Order;
use crate::collect::Graveyard;
use crate::error::{OutOfMemory, SafepointTimedOut};
use crate::events::{Cause, Event};
use crate::inspect::dump;
use crate::inspect::walk::LiveHeap;
use crate::mutator::{Active, CREDIT, Stop};
use crate::sync::abort_on_panic;

impl Runtime {
    pub fn inspect<R>(
        &self,
        active: &mut Active,
        look: impl FnOnce(&LiveHeap<'_>) -> R,
    ) -> Result<R, SafepointTimedOut> {
        active.stoppable(|active| self.stop_and_look(active, look))
    }

    fn stop_and_look<R>(
        &self,
        active: &mut Active,
        look: impl FnOnce(&LiveHeap<'_>) -> R,
    ) -> Result<R, SafepointTimedOut> {
        let (world, local, mut batch) = (&*self.world, active.local(), None);
        let result = loop {
            match world.safepoints.stop(local.id, world.options.safepoint_timeout) {
                Stop::Stopped(pause) => {
                    break Ok(abort_on_panic(|| {
                        let order = Order { is_full: true, cause: Cause::Inspection, need: CREDIT };
                        let mut graveyard = Graveyard::default();
                        self.run_pause(&pause, local, order, &mut graveyard);
                        batch = self.drops.admit(graveyard, true);
                        let _still = world.roots.hold_still(&pause);
                        look(&LiveHeap::new(world, self.collector(), &pause))
                    }));
                }
                Stop::Yielded => {}
                Stop::TimedOut(threads) => break Err(SafepointTimedOut { threads }),
            }
        };
        self.run_batch(active, batch);
        self.welcome(active);
        active.refresh();
        result
    }

    pub fn dump(&self, active: &mut Active, path: &Path) -> io::Result<()> {
        dump::create(path, |file| {
            let written = self.inspect(active, |heap| dump::write(heap, file));
            written.unwrap_or_else(|error| Err(io::Error::new(io::ErrorKind::TimedOut, error)))
        })
    }

    /// Serves `-XX:+HeapDumpOnOutOfMemoryError` for an error that is about to reach the program.
    #[cold]
    pub fn note_out_of_memory(&self, active: &mut Active, error: &OutOfMemory) {
        let options = &self.world.options;
        if !options.heap_dump_on_out_of_memory || error.is_blocked() || self.has_dumped.swap(true, Relaxed) {
            return;
        }
        let name = PathBuf::from(format!("tenure_pid{}.hprof", std::process::id()));
        let path = match &options.heap_dump_path {
            Some(directory) if directory.is_dir() => directory.join(name),
            Some(file) => file.clone(),
            None => name,
        };
        let result = self.dump(active, &path);
        self.observers.record(Event::HeapDumped { path: &path, error: result.as_ref().err() });
    }
}
