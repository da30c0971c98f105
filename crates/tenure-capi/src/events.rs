//! A heap's events, as C's listeners get them.

use std::ffi::{CString, c_char, c_void};

use tenure::events;

use crate::binding::without_mutator;
use crate::types::CallbackData;

pub type ListenerFunction = Option<unsafe extern "C" fn(*const Event, *mut c_void)>;

#[derive(Clone, Copy)]
#[repr(u32)]
enum EventKind {
    PauseStarted = 0,
    PauseEnded = 1,
    CycleStarted = 2,
    CycleEnded = 3,
    CycleAborted = 4,
    SafepointTimedOut = 5,
    HeapDumped = 6,
    HeapDumpFailed = 7,
}

#[derive(Clone, Copy)]
#[repr(u32)]
#[allow(clippy::enum_variant_names, reason = "C's constants share one namespace")]
enum PauseKind {
    NoPause = 0,
    YoungPause = 1,
    ConcurrentStartPause = 2,
    MixedPause = 3,
    RemarkPause = 4,
    CleanupPause = 5,
    FullPause = 6,
}

impl From<events::PauseKind> for PauseKind {
    fn from(kind: events::PauseKind) -> Self {
        match kind {
            events::PauseKind::Young => Self::YoungPause,
            events::PauseKind::ConcurrentStart => Self::ConcurrentStartPause,
            events::PauseKind::Mixed => Self::MixedPause,
            events::PauseKind::Remark => Self::RemarkPause,
            events::PauseKind::Cleanup => Self::CleanupPause,
            events::PauseKind::Full => Self::FullPause,
            _ => Self::NoPause,
        }
    }
}

#[derive(Clone, Copy)]
#[repr(u32)]
#[allow(clippy::enum_variant_names, reason = "C's constants share one namespace")]
enum Cause {
    NoCause = 0,
    CauseAllocation = 1,
    CauseLargeAllocation = 2,
    CauseDirtyCards = 3,
    CauseExternalMemory = 4,
    CauseRequested = 5,
    CauseEvacuationFailure = 6,
    CauseLastResort = 7,
    CauseMarking = 8,
    CauseStress = 9,
    CauseInspection = 10,
    CauseIdle = 11,
}

impl From<events::Cause> for Cause {
    fn from(cause: events::Cause) -> Self {
        match cause {
            events::Cause::Allocation => Self::CauseAllocation,
            events::Cause::LargeAllocation => Self::CauseLargeAllocation,
            events::Cause::DirtyCards => Self::CauseDirtyCards,
            events::Cause::ExternalMemory => Self::CauseExternalMemory,
            events::Cause::Requested => Self::CauseRequested,
            events::Cause::EvacuationFailure => Self::CauseEvacuationFailure,
            events::Cause::LastResort => Self::CauseLastResort,
            events::Cause::Marking => Self::CauseMarking,
            events::Cause::Stress => Self::CauseStress,
            events::Cause::Inspection => Self::CauseInspection,
            events::Cause::Idle => Self::CauseIdle,
            _ => Self::NoCause,
        }
    }
}

#[repr(C)]
pub struct Event {
    size: u32,
    kind: EventKind,
    pause: PauseKind,
    cause: Cause,
    id: u64,
    nanos: u64,
    used_before: usize,
    used_after: usize,
    capacity: usize,
    promoted: usize,
    detail: *const c_char,
    time_to_safepoint_nanos: u64,
    last_to_stop: *const c_char,
}

/// The event and its detail.
fn translate(event: events::Event<'_>) -> Option<(Event, String)> {
    let of = |kind| Event {
        size: size_of::<Event>() as u32,
        kind,
        pause: PauseKind::NoPause,
        cause: Cause::NoCause,
        id: 0,
        nanos: 0,
        used_before: 0,
        used_after: 0,
        capacity: 0,
        promoted: 0,
        detail: std::ptr::null(),
        time_to_safepoint_nanos: 0,
        last_to_stop: std::ptr::null(),
    };
    Some(match event {
        events::Event::PauseStarted { id, kind, cause, .. } => {
            (Event { pause: kind.into(), cause: cause.into(), id, ..of(EventKind::PauseStarted) }, String::new())
        }
        events::Event::PauseEnded(report) => {
            let event = Event {
                pause: report.kind.into(),
                cause: report.cause.into(),
                id: report.id,
                nanos: report.duration.as_nanos() as u64,
                used_before: report.before.used(),
                used_after: report.after.used(),
                capacity: report.after.capacity,
                promoted: report.promoted,
                time_to_safepoint_nanos: report.time_to_safepoint.as_nanos() as u64,
                ..of(EventKind::PauseEnded)
            };
            (event, String::new())
        }
        events::Event::CycleStarted { id, .. } => (Event { id, ..of(EventKind::CycleStarted) }, String::new()),
        events::Event::CycleEnded { id, duration, aborted, .. } => {
            let kind = if aborted { EventKind::CycleAborted } else { EventKind::CycleEnded };
            (Event { id, nanos: duration.as_nanos() as u64, ..of(kind) }, String::new())
        }
        events::Event::SafepointTimedOut { threads, waited, .. } => {
            (Event { nanos: waited.as_nanos() as u64, ..of(EventKind::SafepointTimedOut) }, threads.join(", "))
        }
        events::Event::HeapDumped { path, error: None, .. } => (of(EventKind::HeapDumped), path.display().to_string()),
        events::Event::HeapDumped { error: Some(error), .. } => (of(EventKind::HeapDumpFailed), error.to_string()),
        _ => return None,
    })
}

/// # Safety
/// The function may be called with the data on any thread, for as long as the heap lasts.
pub unsafe fn listener(
    function: unsafe extern "C" fn(*const Event, *mut c_void),
    data: *mut c_void,
) -> impl Fn(events::Event<'_>) + Send + Sync {
    let data = CallbackData(data);
    move |event| {
        let thread = if let events::Event::PauseEnded(report) = event { report.last_to_stop.as_deref() } else { None };
        let Some((event, detail)) = translate(event) else { return };
        let [detail, thread] = [&detail, thread.unwrap_or("")].map(|text| CString::new(text).unwrap_or_default());
        let event = Event { detail: detail.as_ptr(), last_to_stop: thread.as_ptr(), ..event };
        // SAFETY: by the caller.
        without_mutator(|| unsafe { function(&event, data.get()) });
    }
}
