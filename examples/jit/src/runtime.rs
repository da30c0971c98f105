//! What generated code calls when it may collect, and how a collection finds the references in its frames.
//!
//! Generated code calls these through a trampoline that passes its own frame pointer. Every frame starts with its
//! caller's frame pointer and its return address, so from there the chain leads through all of the generated frames.
//! Cranelift keeps each reference that is live across a call in a stack slot, and lists those by return address.

use std::collections::HashMap;
use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use tenure::raw::{self, Context, RootCallback, Scanner, SlotKind};
use tenure::{Mutator, OutOfMemory};

/// What a frame pointer points at, on x86-64 and on AArch64.
#[repr(C)]
pub struct FrameRecord {
    caller: *mut FrameRecord,
    return_address: usize,
}

/// Where generated code keeps references during its calls.
#[derive(Default)]
pub struct StackMaps {
    /// The addresses of each function.
    pub code: Vec<Range<usize>>,
    /// By return address, each slot's distance from the frame pointer. A call with no live reference has no entry.
    pub slots: HashMap<usize, Vec<isize>>,
}

impl StackMaps {
    /// # Safety
    /// `callee` is null, or is the frame of a trampoline that has yet to return.
    unsafe fn scan(&self, mut callee: *mut FrameRecord, scanner: &mut Scanner<'_>) {
        // SAFETY: by the caller, and the walk ends at the first frame that is not generated code's.
        while let Some(&FrameRecord { caller, return_address }) = unsafe { callee.as_ref() }
            && self.code.iter().any(|function| function.contains(&return_address))
        {
            for &offset in self.slots.get(&return_address).into_iter().flatten() {
                // SAFETY: Cranelift reloads the reference from this slot after the call.
                unsafe { scanner.visit(caller.byte_offset(offset), SlotKind::Wide, 1) };
            }
            callee = caller;
        }
    }
}

/// A thread that runs generated code.
pub struct Machine<'m> {
    pub mutator: &'m mut Mutator,
    context: NonNull<Context>,
    /// The trampoline's frame during a call that may collect, else null. Stopping for a pause publishes it.
    exit_frame: Arc<AtomicPtr<FrameRecord>>,
    _roots: RootCallback,
}

impl<'m> Machine<'m> {
    pub fn new(mutator: &'m mut Mutator, maps: Arc<StackMaps>) -> Self {
        let exit_frame = Arc::<AtomicPtr<FrameRecord>>::default();
        let frame = Arc::clone(&exit_frame);
        // SAFETY: the frame is set only while its trampoline waits.
        let _roots = unsafe { RootCallback::new(mutator, move |scanner| maps.scan(frame.load(Relaxed), scanner)) };
        Self { context: raw::context(mutator), mutator, exit_frame, _roots }
    }

    /// The context to pass to generated code, by which its slow paths find this machine again.
    pub fn enter(&mut self) -> NonNull<Context> {
        let context = self.context;
        // SAFETY: the mutator is active, and the word is ours.
        unsafe { (*context.as_ptr()).user_data = std::ptr::from_mut(self).cast() };
        context
    }

    /// # Safety
    /// The context is from `enter`, and the frame is that of the trampoline which is calling.
    unsafe fn may_collect<R>(
        context: NonNull<Context>,
        frame: *mut FrameRecord,
        call: impl FnOnce(&mut Mutator) -> Result<R, OutOfMemory>,
    ) -> R {
        // SAFETY: by the caller.
        let machine = unsafe { &mut *(*context.as_ptr()).user_data.cast::<Machine<'_>>() };
        machine.exit_frame.store(frame, Relaxed);
        let result = call(machine.mutator);
        machine.exit_frame.store(null_mut(), Relaxed);
        // A language would throw its own exception here.
        result.unwrap_or_else(|error| {
            eprintln!("Error: {error}");
            std::process::exit(1)
        })
    }
}

/// # Safety
/// As for `Machine::may_collect` and [`raw::allocate_bytes`].
pub unsafe extern "C" fn allocate(context: NonNull<Context>, size: usize, frame: *mut FrameRecord) -> NonNull<u8> {
    // SAFETY: by the caller.
    unsafe { Machine::may_collect(context, frame, |m| raw::allocate_bytes(m, size)) }
}

/// # Safety
/// As for `Machine::may_collect`.
pub unsafe extern "C" fn safepoint(context: NonNull<Context>, frame: *mut FrameRecord) {
    // SAFETY: by the caller.
    unsafe { Machine::may_collect(context, frame, Mutator::safepoint) }
}
