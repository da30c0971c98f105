//! A heap's events for the `tracing` crate, under the target `tenure`. Sizes are in bytes.

use tracing::{debug, info, warn};

use crate::events::Event;

/// Reports an event: starts at the debug level, ends at info, and a thread that does not stop as a warning.
pub(crate) fn record(event: Event<'_>) {
    match event {
        Event::PauseStarted { id, kind, cause } => debug!(target: "tenure", id, ?kind, ?cause, "pause started"),
        Event::PauseEnded(report) => info!(
            target: "tenure",
            id = report.id,
            kind = ?report.kind,
            cause = ?report.cause,
            seconds = report.duration.as_secs_f64(),
            seconds_to_safepoint = report.time_to_safepoint.as_secs_f64(),
            last_to_stop = report.last_to_stop.as_deref(),
            used_before = report.before.used(),
            used_after = report.after.used(),
            capacity = report.after.capacity,
            survived = report.survived,
            promoted = report.promoted,
            evacuation_failed = report.evacuation_failed,
            workers = report.workers.len(),
            "pause ended"
        ),
        Event::CycleStarted { id } => debug!(target: "tenure", id, "marking started"),
        Event::CycleEnded { id, duration, aborted } => {
            info!(target: "tenure", id, seconds = duration.as_secs_f64(), aborted, "marking ended");
        }
        Event::SafepointTimedOut { threads, waited } => {
            warn!(target: "tenure", ?threads, seconds = waited.as_secs_f64(), "threads did not reach a safepoint");
        }
        Event::HeapDumped { path, error: None } => warn!(target: "tenure", ?path, "out of memory; dumped the heap"),
        Event::HeapDumped { error: Some(error), .. } => warn!(target: "tenure", %error, "out of memory; no heap dump"),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::events::{Cause, PauseKind};
    use crate::inspect::samples;

    #[test]
    fn a_subscriber_at_info_sees_ends_and_warnings_with_their_fields() {
        let mut file = Arc::new(tempfile::tempfile().unwrap());
        let subscriber = tracing_subscriber::fmt().without_time().with_writer(file.clone()).finish();
        let report = samples::pause(3, PauseKind::Mixed, Cause::Allocation);
        tracing::subscriber::with_default(subscriber, || {
            record(samples::started(&report));
            record(Event::PauseEnded(&report));
            record(Event::SafepointTimedOut { threads: &["reader".to_owned()], waited: Duration::from_secs(10) });
        });
        let mut text = String::new();
        file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
        let lines: Vec<&str> = text.lines().map(str::trim).collect();
        assert!(lines[0].starts_with("INFO tenure: pause ended id=3 kind=Mixed cause=Allocation seconds=0.04383 "));
        assert_eq!(lines[1..], [r#"WARN tenure: threads did not reach a safepoint threads=["reader"] seconds=10.0"#]);
    }
}
