//! The layer that holds `&mut Mutator`. Every collection and every wait of a Scheme thread happens in this file.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::{io, thread};

use tenure::events::Statistics;
use tenure::{GcRoot, Heap, Mutator, OutOfMemory};

use super::machine::{Machine, MachineRoot, Request};
use super::stack::MAX_STACK_WORDS;
use crate::compile::state::{Failure, MAX_REGISTERS};
use crate::context::{Context, Process};
use crate::error::Error;
use crate::source::Source;
use crate::sync::{HAS_THREADS, Task, lock};
use crate::value::fault::{Kind, Problem};
use crate::value::primitive::{Job, Primitive};
use crate::{compile, expand, to_heap};

/// Enough for the expander and the compiler at their limit of nesting. Only the pages they touch cost memory.
const COMPILER_STACK_BYTES: usize = 256 << 20;
/// Running Scheme code uses no native stack in proportion to its depth.
const THREAD_STACK_BYTES: usize = 1 << 20;

/// What profiles and dumps call `Runtime::spare`.
const SPARE: &str = "(kept for handling out-of-memory errors)";

type AnyRoot = Box<dyn Send>;
/// What looks at the heap when the program ends.
pub type EndHook = Box<dyn FnOnce(&mut Mutator) + Send>;

trait ThreadBody: FnOnce(&Thread, &mut Mutator) -> Option<Result<u8, Error>> + Send + 'static {}

impl<F: FnOnce(&Thread, &mut Mutator) -> Option<Result<u8, Error>> + Send + 'static> ThreadBody for F {}

/// The threads of one program, and what starts and ends it.
pub struct Runtime {
    heap: Heap,
    process: Arc<Process>,
    /// The running threads, or `None` once the program is over.
    tasks: Mutex<Option<Vec<Arc<Task>>>>,
    /// Let go when the heap is full, so that the handler of that condition has room to run.
    spare: Mutex<Option<GcRoot<[u64]>>>,
    /// With the roots that are kept for it.
    end_hook: Mutex<Option<(EndHook, Vec<AnyRoot>)>>,
    outcome: Sender<Result<u8, Error>>,
}

struct Thread {
    runtime: Arc<Runtime>,
    context: Context,
}

impl Runtime {
    /// Runs a program on threads of its own, and waits for the first of them to end it.
    pub fn run(heap: Heap, process: Process, sources: Vec<Source>, end_hook: Option<EndHook>) -> Result<u8, Error> {
        let (outcome, ended) = std::sync::mpsc::channel();
        let runtime = Arc::new(Runtime {
            heap,
            process: Arc::new(process),
            tasks: Mutex::new(Some(Vec::new())),
            spare: Mutex::default(),
            end_hook: Mutex::new(end_hook.map(|end_hook| (end_hook, Vec::new()))),
            outcome,
        });
        let main = move |thread: &Thread, m: &mut Mutator| {
            let outcome = thread.load(m, &sources).and_then(|machine| thread.drive(m, machine).unwrap_or(Ok(0)));
            Some(outcome)
        };
        if HAS_THREADS {
            runtime.spawn(Arc::default(), COMPILER_STACK_BYTES, main).map_err(Error::Thread)?;
        } else {
            runtime.thread_body(Arc::default(), main)();
        }
        let outcome = ended.recv().expect("the runtime holds the sender");
        let flushed = runtime.process.flush();
        outcome.and_then(|status| flushed.map(|()| status))
    }

    /// Starts a Scheme thread, unless `task` has had one.
    fn start(self: &Arc<Self>, task: Arc<Task>, machine: MachineRoot) -> Result<(), Problem> {
        if task.has_ended() || task.started.swap(true, Relaxed) {
            return Err(Problem::new(Kind::General, "the thread is not new"));
        }
        let body = |thread: &Thread, m: &mut Mutator| thread.drive(m, machine);
        self.spawn(Arc::clone(&task), THREAD_STACK_BYTES, body).map_err(|error| {
            task.started.store(false, Relaxed);
            Problem::new(Kind::General, format!("the system refused another thread: {error}"))
        })
    }

    /// All that a thread does to run `body` as a mutator. If that gives an outcome, it ends the program.
    fn thread_body<B: ThreadBody>(self: &Arc<Self>, task: Arc<Task>, body: B) -> impl FnOnce() + Send + use<B> {
        let context = Context { process: Arc::clone(&self.process), task, is_profiled: self.heap.is_profiling() };
        let thread = Thread { runtime: Arc::clone(self), context };
        move || {
            let attached = || {
                let m = &mut thread.runtime.heap.attach().expect("a new thread is in no heap");
                let outcome = body(&thread, m)?;
                thread.stop_others(m).then(|| {
                    let end_hook = lock(&thread.runtime.end_hook).take();
                    if let Some((end_hook, _roots)) = end_hook {
                        *lock(&thread.runtime.spare) = None;
                        end_hook(m);
                    }
                    outcome
                })
            };
            let outcome = catch_unwind(AssertUnwindSafe(attached)).unwrap_or(Some(Err(Error::Panic)));
            thread.context.task.end();
            lock(&thread.runtime.tasks).iter_mut().for_each(|tasks| tasks.retain(|task| !task.has_ended()));
            // Sending fails only if the program is over already.
            outcome.map(|outcome| thread.runtime.outcome.send(outcome));
        }
    }

    fn spawn(self: &Arc<Self>, task: Arc<Task>, stack_bytes: usize, body: impl ThreadBody) -> io::Result<()> {
        let run = self.thread_body(Arc::clone(&task), body);
        // The list stays locked until the task is in it, so that the end of the program cannot miss it.
        if let Some(tasks) = &mut *lock(&self.tasks) {
            task.started.store(true, Relaxed);
            thread::Builder::new().name("scheme".into()).stack_size(stack_bytes).spawn(run)?;
            tasks.push(task);
        }
        Ok(())
    }

    fn keep_for_end_hook(&self, root: impl Send + 'static) {
        if let Some((_, roots)) = &mut *lock(&self.end_hook) {
            roots.push(Box::new(root));
        }
    }
}

impl Thread {
    fn load(&self, m: &mut Mutator, sources: &[Source]) -> Result<MachineRoot, Error> {
        let program = m.blocking(|| expand::expand(sources)).map_err(|error| *error)?;
        let files = self.context.process.files.get_or_init(|| program.files.clone());
        let compiled = m.retry(|m| match compile::compile(m, &self.context.process.symbols, &program) {
            Ok((program_info, main)) => {
                // Only code refers to global variables.
                self.runtime.keep_for_end_hook(m.root(main).named(m, "the program"));
                m.report_stack(|stack| stack.push("(compiler)", "", 0));
                Ok(Ok(m.root(Machine::new(program_info, main))))
            }
            Err(Failure::OutOfMemory(error)) => Err(error),
            Err(Failure::TooManyRegisters(location)) => Ok(Err(location)),
        });
        compiled.map_err(|error| Error::Uncaught(error.to_string()))?.map_err(|location| Error::Syntax {
            file: files[location.file as usize].clone(),
            line: location.line,
            message: format!("a procedure may hold at most {MAX_REGISTERS} variables and arguments at once"),
        })
    }

    /// Runs the machine until its thread ends, or until the program does, with the outcome given.
    fn drive(&self, m: &mut Mutator, machine: MachineRoot) -> Option<Result<u8, Error>> {
        let mut machine = machine.named(m, "a thread's stack");
        self.keep_spare(m);
        let mut pending = None;
        while !self.context.task.is_stopping() {
            let served = match pending.take().unwrap_or_else(|| machine.borrow_mut(m).run(m, &self.context)) {
                Request::Done => break,
                Request::Exit(outcome) => {
                    self.runtime.keep_for_end_hook(machine);
                    return Some(*outcome);
                }
                Request::Inspect(write, path) => match write(m, &path) {
                    Ok(()) => Ok(None),
                    Err(error) => self.raise(m, &mut machine, "", &Problem::new(Kind::File, error.to_string())),
                },
                Request::Start(task, other) => match self.runtime.start(task, *other) {
                    Ok(()) => Ok(None),
                    Err(problem) => self.raise(m, &mut machine, "thread-start!", &problem),
                },
                Request::Safepoint => m.safepoint().inspect(|()| self.keep_spare(m)).map(|()| None),
                Request::Reserve(bytes) => m.reserve(bytes).map(|()| None),
                Request::Full(_) => retry(m, &mut machine, |m, machine| machine.step(m, &self.context)),
                Request::Block(primitive, job) => self.block(m, &mut machine, primitive, job),
                Request::Collect => {
                    m.collect();
                    Ok(None)
                }
                Request::Handshake => {
                    m.collect_young();
                    Ok(None)
                }
                Request::TooDeep => {
                    let message =
                        format!("recursion too deep: the stack is limited to {} MiB", (MAX_STACK_WORDS * 8) >> 20);
                    Ok(self.raise_exhaustion(m, &mut machine, Problem::new(Kind::TooDeep, message)))
                }
            };
            pending = served.unwrap_or_else(|error| {
                *lock(&self.runtime.spare) = None;
                self.raise_exhaustion(m, &mut machine, Problem::new(Kind::OutOfMemory, error.to_string()))
            });
            machine.borrow(m).report_stack(m, &self.context, "", None);
        }
        None
    }

    /// Runs a job that may wait. Other threads go on collecting meanwhile, so the job has no heap reference.
    fn block(
        &self,
        m: &mut Mutator,
        machine: &mut MachineRoot,
        primitive: &Primitive,
        job: Job,
    ) -> Result<Option<Request>, OutOfMemory> {
        match m.blocking(|| job(&self.context)) {
            Ok(reply) => retry(m, machine, |m, machine| {
                machine.finish(to_heap::reply(m, &self.context.process.symbols, &reply)?);
                Ok(())
            }),
            Err(Problem { kind: Kind::OutputClosed, .. }) => {
                Ok(Some(Request::Exit(Box::new(Err(Error::Output(io::ErrorKind::BrokenPipe.into()))))))
            }
            Err(problem) => self.raise(m, machine, primitive.name, &problem),
        }
    }

    /// Raises `problem` in place of the current frame. `who` is the procedure that failed.
    fn raise(
        &self,
        m: &mut Mutator,
        machine: &mut MachineRoot,
        who: &str,
        problem: &Problem,
    ) -> Result<Option<Request>, OutOfMemory> {
        retry(m, machine, |m, machine| machine.raise(m, &self.context, who, problem.clone().into()))
    }

    /// Raises a condition that says the heap or the stack is full. Each one uses up a handler, so a handler that has no
    /// room itself cannot loop.
    fn raise_exhaustion(&self, m: &mut Mutator, machine: &mut MachineRoot, problem: Problem) -> Option<Request> {
        if let Err(exit) = machine.borrow_mut(m).abandon_frames(m, &self.context, &problem) {
            return Some(exit);
        }
        let raised = self.raise(m, machine, "", &problem);
        raised.unwrap_or_else(|_| Some(Request::Exit(Box::new(Err(Error::Uncaught(problem.message))))))
    }

    /// Holds back part of the heap, unless it is nearly full. A large heap first has to get a quarter full, so that a
    /// small program does not pay for touching the memory.
    fn keep_spare(&self, m: &Mutator) {
        let mut spare = lock(&self.runtime.spare);
        if spare.is_none() {
            let Statistics { usage, max_heap, .. } = m.heap().statistics();
            let bytes = max_heap / 32 + 4 * Mutator::CREDIT;
            if (bytes <= 1 << 20 || usage.used() > max_heap / 4) && usage.used() < max_heap / 4 * 3 {
                *spare = m.try_alloc_slice(bytes / 8, |_| 0_u64).ok().map(|words| m.root(words).named(m, SPARE));
                m.report_stack(|stack| stack.push(SPARE, "", 0));
            }
        }
    }

    /// Ends the program, unless another thread has. Afterwards no thread runs any more Scheme code.
    fn stop_others(&self, m: &mut Mutator) -> bool {
        let Some(mut tasks) = m.blocking(|| lock(&self.runtime.tasks).take()) else { return false };
        tasks.retain(|task| !Arc::ptr_eq(task, &self.context.task) && !task.has_ended());
        tasks.iter().for_each(|task| task.stop());
        if !tasks.is_empty() {
            m.collect_young();
        }
        true
    }
}

/// Takes a step of the machine, again after ever more thorough collections while it runs out of memory.
fn retry(
    m: &mut Mutator,
    machine: &mut MachineRoot,
    step: impl for<'m> Fn(&'m Mutator, &mut Machine<'m>) -> Result<(), Request>,
) -> Result<Option<Request>, OutOfMemory> {
    m.retry(|m| match step(m, machine.borrow_mut(m)) {
        Err(Request::Full(error)) => Err(error),
        other => Ok(other.err()),
    })
}
