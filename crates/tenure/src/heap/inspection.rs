//! What a program does to the whole heap while the other mutators wait: looking at the live objects after a full
//! collection, and draining a finalization queue.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use super::Runtime;
use super::pause::{Attempt, Order};
use crate::collect::PendingDrops;
use crate::error::{OutOfMemory, SafepointTimedOut};
use crate::events::{Cause, Event};
use crate::inspect::dump;
use crate::inspect::log::expand_file_name;
use crate::inspect::walk::LiveHeap;
use crate::mutator::{Active, CREDIT, Local, Pause, QueueId};
use crate::os;
use crate::profile::Profile;
use crate::small::optional;
use crate::sync::{fatal, lock};

/// HotSpot's.
const OUT_OF_MEMORY_STATUS: i32 = 3;

impl Runtime {
    pub fn inspect<R>(
        &self,
        active: &mut Active,
        look: impl FnOnce(&LiveHeap<'_>) -> R,
    ) -> Result<R, SafepointTimedOut> {
        let look = |pause: &Pause<'_>, _: &Local| {
            let _still = self.world.roots.hold_still(pause);
            look(&LiveHeap::new(&self.world, self.collector(), pause))
        };
        active.stoppable(|active| self.while_stopped(active, || true, look))
    }

    pub fn allocation_profile(&self, active: &mut Active) -> Result<Profile, SafepointTimedOut> {
        let Some(profiler) = &self.profiler else { return Ok(Profile::default()) };
        self.inspect(active, |_| profiler.profile(&self.world))
    }

    /// Queues every object that is registered with `queue`.
    ///
    /// That needs no collection: a pause keeps a registered object whole until it has queued it, dead or not. But a cycle
    /// must not have unmarked objects come back to life, a fork may have torn the lists, and the debugging mode always moves.
    pub fn queue_all(&self, active: &mut Active, queue: QueueId) -> Result<(), SafepointTimedOut> {
        let world = &*self.world;
        let must_collect = || {
            lock(&self.pauses).is_amid_cycle() || world.is_torn.load(Relaxed) || world.options.checks_roots_and_barriers
        };
        let drain = |pause: &Pause<'_>, local: &Local| {
            let carryover = &mut lock(&self.pauses).engine.carryover;
            pause.members.iter().for_each(|(member, _)| member.hand_over_finalizables(pause, &mut carryover.logs));
            world.ready_queues.fill(local, vec![(queue, carryover.take_registered(world, queue))]);
        };
        active.stoppable(|active| self.while_stopped(active, must_collect, drain))
    }

    /// Stops the other mutators, collects the whole heap if it must, and runs `work`.
    fn while_stopped<R>(
        &self,
        active: &mut Active,
        must_collect: impl FnOnce() -> bool,
        work: impl FnOnce(&Pause<'_>, &Local) -> R,
    ) -> Result<R, SafepointTimedOut> {
        let (world, local, mut batch) = (&*self.world, active.local(), None);
        let mut steps = Some((must_collect, work));
        let mut run = |pause: &Pause<'_>| {
            let (must_collect, work) = steps.take().expect("only the last attempt runs");
            if must_collect() {
                let order = Order { is_full: true, cause: Cause::Inspection, need: CREDIT };
                let mut pending_drops = PendingDrops::default();
                self.run_pause(pause, local, order, &mut pending_drops);
                batch = self.drops.admit(pending_drops, true);
            }
            work(pause, local)
        };
        let result = loop {
            match self.stop_the_world(local, world.options.safepoint_timeout, &mut run) {
                Attempt::Ran(result) => break Ok(result),
                Attempt::Yielded => {}
                Attempt::TimedOut(threads) => break Err(SafepointTimedOut { threads }),
            }
        };
        self.run_batch(active, batch);
        self.on_enter(active);
        active.refresh();
        result
    }

    pub fn dump(&self, active: &mut Active, path: &Path) -> io::Result<()> {
        dump::create(path, |file| {
            let written = self.inspect(active, |heap| dump::write(heap, file));
            written.unwrap_or_else(|error| Err(io::Error::new(io::ErrorKind::TimedOut, error)))
        })
    }

    /// Serves the flags that end in `OnOutOfMemoryError`, for an error that is about to reach the program.
    #[cold]
    pub fn note_out_of_memory(&self, active: &mut Active, error: &OutOfMemory) {
        if !optional::FLAGS.is_enabled() {
            return;
        }
        let options = &self.world.options;
        if os::HAS_FILES && options.heap_dump_on_out_of_memory && !error.is_blocked() {
            if !self.has_dumped.swap(true, Relaxed) {
                self.dump_out_of_memory(active);
            } else if options.crash_on_out_of_memory || options.exit_on_out_of_memory {
                // The thread that is dumping ends the process, once the file is whole.
                return;
            }
        }
        if options.crash_on_out_of_memory {
            fatal(&format!("{error} (-XX:+CrashOnOutOfMemoryError)"));
        }
        if options.exit_on_out_of_memory {
            self.observers.finish_log();
            let message = format!("tenure: exiting: {error} (-XX:+ExitOnOutOfMemoryError)\n");
            let _ = os::write_directly(io::stderr(), message.as_bytes());
            os::exit_at_once(OUT_OF_MEMORY_STATUS);
        }
    }

    fn dump_out_of_memory(&self, active: &mut Active) {
        let name = PathBuf::from(format!("tenure_pid{}.hprof", os::process_id()));
        let given = self.world.options.heap_dump_path.as_ref().map(|path| expand_file_name(&path.to_string_lossy()));
        let path = match given.map(PathBuf::from) {
            Some(directory) if directory.is_dir() => directory.join(name),
            Some(file) => file,
            None => name,
        };
        let result = self.dump(active, &path);
        self.observers.record(Event::HeapDumped { path: &path, error: result.as_ref().err() });
    }
}
