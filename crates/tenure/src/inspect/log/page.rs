//! The lines of one event for one output.

use std::fmt::{self, Write};
use std::time::Duration;

use super::decorations::Moment;
use crate::options::log::{Level, LogSpec, Topic};
use crate::os::Instant;

/// Adds a formatted line to a page. The arguments are evaluated only if the output selects it.
macro_rules! log {
    ($page:expr, $topic:ident, $level:ident, $($format:tt)+) => {{
        use $crate::options::log::{Level, Topic};
        if $page.wants(Topic::$topic, Level::$level) {
            $page.add(Topic::$topic, Level::$level, format_args!($($format)+));
        }
    }};
}
pub(super) use log;

/// Decorated lines that share one moment.
pub(super) struct Page<'a> {
    spec: &'a LogSpec,
    moment: Moment,
    collection: Option<u64>,
    text: String,
}

impl<'a> Page<'a> {
    pub fn new(spec: &'a LogSpec, created: Instant) -> Page<'a> {
        Page { spec, moment: Moment::now(created), collection: None, text: String::new() }
    }

    /// Starts each further line with `GC(id)`.
    pub fn of_collection(&mut self, id: u64) -> &mut Self {
        self.collection = Some(id);
        self
    }

    pub fn wants(&self, topic: Topic, level: Level) -> bool {
        self.spec.wants(topic, level)
    }

    pub fn add(&mut self, topic: Topic, level: Level, message: fmt::Arguments<'_>) {
        self.try_add(topic, level, message).expect("formatting into a string succeeds");
    }

    fn try_add(&mut self, topic: Topic, level: Level, message: fmt::Arguments<'_>) -> fmt::Result {
        self.moment.start_line(&mut self.text, &self.spec.decorators, topic, level)?;
        if let Some(id) = self.collection {
            write!(self.text, "GC({id}) ")?;
        }
        writeln!(self.text, "{message}")
    }

    pub fn spec(&self) -> &'a LogSpec {
        self.spec
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// How a warning would start on this page.
    pub fn warning_prefix(&self) -> String {
        let mut prefix = String::new();
        let written = self.moment.start_line(&mut prefix, &self.spec.decorators, Topic::Gc, Level::Warning);
        written.map(|()| prefix).expect("formatting into a string succeeds")
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

/// Displays a duration as `43.830ms`.
pub(super) struct Millis(pub Duration);

impl fmt::Display for Millis {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.3}ms", self.0.as_secs_f64() * 1e3)
    }
}
