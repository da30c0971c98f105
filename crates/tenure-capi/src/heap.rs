//! Creating a heap, and what can be asked of one without a mutator.

use std::ffi::{c_char, c_void};
use std::mem::{MaybeUninit, offset_of};
use std::ptr::NonNull;

use tenure::__private::without_cancellation;
use tenure::Heap;
use tenure::events::PauseTotals;
use tenure::raw::{self, CONTRACT, Contract};

use crate::error::{Error, Result, Status, boxed, free, grown, known_size, required, slice, status, text};
use crate::events::{ListenerFunction, listener};
use crate::profile::{StackFunction, stack_callback};

#[repr(C)]
struct Tags {
    tag_mask: u64,
    first_tag: u64,
    last_tag: u64,
    address_mask: u64,
}

#[repr(C)]
struct Options {
    flags: *const *const c_char,
    flag_count: usize,
    tags: *const Tags,
    env_flags: bool,
    tagged_offset: usize,
    listener: ListenerFunction,
    listener_data: *mut c_void,
    stack_callback: StackFunction,
    stack_data: *mut c_void,
}

#[repr(C)]
struct Pauses {
    count: u64,
    total_nanos: u64,
    longest_nanos: u64,
}

#[repr(C)]
struct Statistics {
    used: usize,
    capacity: usize,
    max_heap: usize,
    external: usize,
    allocated: u64,
    promoted: u64,
    marking_cycles: u64,
    young: Pauses,
    mixed: Pauses,
    full: Pauses,
    marking: Pauses,
    waits: Pauses,
    slowest_thread: [c_char; 64],
}

impl From<PauseTotals> for Pauses {
    fn from(totals: PauseTotals) -> Self {
        Self {
            count: totals.count,
            total_nanos: totals.total.as_nanos() as u64,
            longest_nanos: totals.longest.as_nanos() as u64,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_heap_new_sized(options: *const Options, size: usize, contract_version: u32) -> *mut Heap {
    let build = || {
        if contract_version != CONTRACT.version {
            let message = format!(
                "the program was compiled for version {contract_version} of Tenure's contract, and the library has \
                 version {}; rebuild it with the library's own tenure.h",
                CONTRACT.version
            );
            return Err(Error::new(Status::WrongVersion, message));
        }
        // SAFETY: the caller vouches for the options and their pointers.
        unsafe {
            let options = grown("tenure_options", "options", options, size, &[offset_of!(Options, tagged_offset)])?;
            let mut builder = if options.env_flags { Heap::builder().env_flags()? } else { Heap::builder() };
            let flags = slice("flags", options.flags, options.flag_count)?.iter();
            builder = builder
                .flags(flags.map(|&flag| text("flags[i]", flag, Status::BadOption)).collect::<Result<Vec<_>>>()?)?;
            let tags = match options.tags.as_ref() {
                Some(tags) => raw::Tags::new(tags.tag_mask, tags.first_tag..=tags.last_tag, tags.address_mask)?,
                None => raw::Tags::default(),
            };
            if let Some(function) = options.listener {
                builder = builder.listener(listener(function, options.listener_data));
            }
            if let Some(function) = options.stack_callback {
                builder = builder.stack_callback(stack_callback(function, options.stack_data));
            }
            Ok(builder.tagged_offset(options.tagged_offset).build_with_tags(tags)?)
        }
    };
    without_cancellation(|| boxed(build))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_heap_free(heap: *mut Heap) {
    // SAFETY: by the caller.
    without_cancellation(|| unsafe { free(heap) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tenure_heap_statistics_sized(
    heap: Option<&Heap>,
    statistics: *mut MaybeUninit<Statistics>,
    size: usize,
) -> Status {
    status(|| {
        if size != offset_of!(Statistics, waits) {
            known_size::<Statistics>("tenure_statistics", size)?;
        }
        let totals = required("heap", heap)?.statistics();
        let place = required("statistics", NonNull::new(statistics))?;
        let mut name = totals.slowest_thread.as_deref().unwrap_or("").bytes();
        let whole = Statistics {
            used: totals.usage.used(),
            capacity: totals.usage.capacity,
            max_heap: totals.max_heap,
            external: totals.usage.external,
            allocated: totals.allocated,
            promoted: totals.promoted,
            marking_cycles: totals.marking_cycles,
            young: totals.young.into(),
            mixed: totals.mixed.into(),
            full: totals.full.into(),
            marking: totals.marking.into(),
            waits: totals.waits.into(),
            slowest_thread: std::array::from_fn(|_| name.next().unwrap_or(0) as c_char),
        };
        // SAFETY: the size is no more than ours, and the caller vouches for that much at the pointer.
        unsafe { place.cast::<u8>().copy_from_nonoverlapping(NonNull::from(&whole).cast(), size) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenure_get_contract() -> *const Contract {
    &CONTRACT
}
