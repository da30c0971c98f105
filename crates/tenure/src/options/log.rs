//! `-Xlog[:SELECTORS[:OUTPUT[:DECORATORS[:OUTPUT-OPTIONS]]]]`, the JDK's way to say what is logged and where.
//!
//! Each line of the log has a topic, which is a set of tags, and a level. A selector such as `gc+phases=debug` sets the
//! level of the topic with exactly those tags, and `gc*` that of every topic that has them. Flags that name the same
//! output add up.

use super::error::nearest;
use super::inert::JDK_TAGS;
use super::syntax::{parse_number, split_unquoted};

/// What a line of the log is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    Gc,
    Init,
    Start,
    Heap,
    Cpu,
    Task,
    TaskStats,
    Phases,
    Tlab,
    Age,
    Region,
    Marking,
    Promotion,
    References,
    Ergonomics,
    Humongous,
    LongWait,
    Safepoint,
    Arguments,
}

/// Each topic's tags as a selector spells them, in the order of [`Topic`].
pub(super) const TOPICS: [&str; 19] = [
    "gc",
    "gc+init",
    "gc+start",
    "gc+heap",
    "gc+cpu",
    "gc+task",
    "gc+task+stats",
    "gc+phases",
    "gc+tlab",
    "gc+age",
    "gc+region",
    "gc+marking",
    "gc+promotion",
    "gc+ref",
    "gc+ergo",
    "gc+humongous",
    "gc+safepoint",
    "safepoint",
    "arguments",
];

impl Topic {
    /// Its tags, joined by `+`.
    pub fn tags(self) -> &'static str {
        TOPICS[self as usize]
    }
}

/// How much detail a line is, or an output wants: each level includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Off,
    Error,
    Warning,
    Info,
    Debug,
    Trace,
}

const LEVELS: [(&str, Level); 6] = [
    ("off", Level::Off),
    ("error", Level::Error),
    ("warning", Level::Warning),
    ("info", Level::Info),
    ("debug", Level::Debug),
    ("trace", Level::Trace),
];

impl Level {
    pub fn name(self) -> &'static str {
        LEVELS[self as usize].0
    }
}

/// A fact in brackets before each line. They are printed in this order, whatever the flag's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Decorator {
    Time,
    UtcTime,
    Uptime,
    TimeMillis,
    UptimeMillis,
    TimeNanos,
    UptimeNanos,
    HostName,
    ProcessId,
    ThreadId,
    Level,
    Tags,
}

/// Each decorator's name and abbreviation.
pub(super) const DECORATORS: [(&str, &str, Decorator); 12] = [
    ("time", "t", Decorator::Time),
    ("utctime", "utc", Decorator::UtcTime),
    ("uptime", "u", Decorator::Uptime),
    ("timemillis", "tm", Decorator::TimeMillis),
    ("uptimemillis", "um", Decorator::UptimeMillis),
    ("timenanos", "tn", Decorator::TimeNanos),
    ("uptimenanos", "un", Decorator::UptimeNanos),
    ("hostname", "hn", Decorator::HostName),
    ("pid", "p", Decorator::ProcessId),
    ("tid", "ti", Decorator::ThreadId),
    ("level", "l", Decorator::Level),
    ("tags", "tg", Decorator::Tags),
];

/// Where a log goes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Output {
    Stderr,
    Stdout,
    /// A path in which `%p` stands for the process's id and `%t` for the time.
    File(String),
}

/// When a log file is set aside for a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Rotation {
    /// How many old files are kept; at least 1.
    pub files: usize,
    /// The size at which a file is full; at least 1.
    pub bytes: usize,
}

/// All that the flags ask of one output.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct LogSpec {
    pub output: Output,
    pub decorators: Vec<Decorator>,
    pub rotation: Option<Rotation>,
    levels: [Level; TOPICS.len()],
}

impl LogSpec {
    fn new(output: Output, level: Level) -> LogSpec {
        let decorators = vec![Decorator::Uptime, Decorator::Level, Decorator::Tags];
        LogSpec { output, decorators, rotation: None, levels: [level; TOPICS.len()] }
    }

    /// The log that a heap has without any flag.
    pub(super) fn warnings() -> LogSpec {
        LogSpec::new(Output::Stderr, Level::Warning)
    }

    /// Whether a line of this topic and level goes to the output.
    pub fn wants(&self, topic: Topic, level: Level) -> bool {
        level <= self.levels[topic as usize]
    }

    /// Whether any topic goes to the output at this level.
    pub fn wants_any(&self, level: Level) -> bool {
        self.levels.iter().any(|&wanted| level <= wanted)
    }

    /// Gives a warning for a selector that is the JDK's, and selects nothing here.
    fn select(&mut self, selector: &str) -> Result<Option<String>, String> {
        let selector = selector.to_ascii_lowercase();
        let (tags, level) = selector.split_once('=').unwrap_or((&selector, "info"));
        let Some(&(_, level)) = LEVELS.iter().find(|(name, _)| *name == level) else {
            return Err(format!("unknown level `{level}`; use off, error, warning, info, debug or trace"));
        };
        let (tags, wildcard) = tags.strip_suffix('*').map_or((tags, false), |tags| (tags, true));
        let includes = |set: &str, subset: &str| subset.split('+').all(|tag| set.split('+').any(|other| other == tag));
        let mut matched = false;
        for (topic, slot) in TOPICS.iter().zip(&mut self.levels) {
            if tags == "all" || includes(topic, tags) && (wildcard || includes(tags, topic)) {
                *slot = level;
                matched = true;
            }
        }
        let is_known = |tag| {
            JDK_TAGS.split_whitespace().chain(TOPICS.iter().flat_map(|set| set.split('+'))).any(|known| known == tag)
        };
        if matched {
            Ok(None)
        } else if tags.split('+').all(is_known) {
            Ok((level > Level::Warning).then(|| format!("-Xlog:{selector} does nothing here; no line has those tags")))
        } else {
            Err(format!("nothing is logged under `{tags}`; the nearest is `{}`", nearest(tags, TOPICS, |topic| topic)))
        }
    }
}

fn spec_of(logs: &mut Vec<LogSpec>, output: Output) -> &mut LogSpec {
    let index = logs.iter().position(|log| log.output == output).unwrap_or_else(|| {
        logs.push(LogSpec::new(output, Level::Off));
        logs.len() - 1
    });
    &mut logs[index]
}

/// Serves `-Xloggc`, `-XX:+PrintGC` and `-XX:+PrintGCDetails`. It takes nothing away from what `-Xlog` has asked for.
pub(super) fn add_gc_log(logs: &mut Vec<LogSpec>, file: Option<String>, has_details: bool) {
    let log = spec_of(logs, file.map_or(Output::Stderr, Output::File));
    for (topic, level) in TOPICS.iter().zip(&mut log.levels) {
        if *topic == "gc" || has_details && topic.starts_with("gc") {
            *level = Level::Info.max(*level);
        }
    }
}

/// Applies what follows `-Xlog` in a flag.
pub(super) fn configure(
    logs: &mut Vec<LogSpec>,
    logs_asynchronously: &mut bool,
    warnings: &mut Vec<String>,
    text: &str,
) -> Result<(), String> {
    // The colon of a Windows drive separates nothing.
    let fields = split_unquoted(text, |rest| rest.starts_with(':') && !rest.starts_with(":\\"))?;
    if !fields[0].is_empty() || fields.len() > 5 {
        return Err("write it as -Xlog:SELECTORS:OUTPUT:DECORATORS:OPTIONS, quoting a path that has a colon".to_owned());
    }
    let field = |index| fields.get(index).map(String::as_str).filter(|field| !field.is_empty());
    let selectors = match field(1) {
        Some("disable") if fields.len() == 2 => {
            logs.clear();
            return Ok(());
        }
        Some("async") if fields.len() == 2 || fields.len() == 3 && matches!(field(2), Some("drop" | "stall")) => {
            *logs_asynchronously = true;
            warnings
                .extend((field(2) == Some("stall")).then(|| "-Xlog:async:stall acts as -Xlog:async:drop here".into()));
            return Ok(());
        }
        Some("off") => "all=off",
        selectors => selectors.unwrap_or("all"),
    };
    let output = field(2).map_or(Ok(Output::Stderr), parse_output)?;
    let log = spec_of(logs, output);
    for selector in selectors.split(',') {
        warnings.extend(log.select(selector)?);
    }
    if let Some(names) = field(3) {
        log.decorators = parse_decorators(names)?;
    }
    // No message has more than one line.
    let is_moot = |option: &&str| matches!(*option, "foldmultilines=true" | "foldmultilines=false");
    let options = field(4).unwrap_or("").split(',').filter(|option| !is_moot(option)).collect::<Vec<_>>().join(",");
    if !options.is_empty() {
        if !matches!(log.output, Output::File(_)) {
            return Err(format!("only a file takes options such as `{options}`"));
        }
        log.rotation = parse_rotation(&options)?;
    }
    Ok(())
}

fn parse_output(text: &str) -> Result<Output, String> {
    match (text, text.strip_prefix("file=")) {
        ("stderr", _) => Ok(Output::Stderr),
        ("stdout", _) => Ok(Output::Stdout),
        (_, Some(path)) if !path.is_empty() => Ok(Output::File(path.to_owned())),
        _ if text.contains('=') => Err(format!("unknown output `{text}`; use stderr, stdout or file=PATH")),
        _ => Ok(Output::File(text.to_owned())),
    }
}

fn parse_decorators(names: &str) -> Result<Vec<Decorator>, String> {
    if names == "none" {
        return Ok(Vec::new());
    }
    let parse = |name| match DECORATORS.iter().find(|(long, short, _)| name == *long || name == *short) {
        Some(&(.., decorator)) => Ok(decorator),
        None => {
            let (nearest, ..) = nearest(name, DECORATORS, |entry| entry.0);
            Err(format!("unknown decorator `{name}`; the nearest is `{nearest}`"))
        }
    };
    let mut decorators = names.split(',').map(parse).collect::<Result<Vec<_>, _>>()?;
    decorators.sort();
    decorators.dedup();
    Ok(decorators)
}

fn parse_rotation(options: &str) -> Result<Option<Rotation>, String> {
    let mut rotation = Rotation { files: 5, bytes: 20 << 20 };
    for option in options.split(',') {
        match option.split_once('=') {
            Some(("filecount", count)) => rotation.files = parse_number(count)?,
            Some(("filesize", size)) => rotation.bytes = parse_number(size)?,
            _ => return Err(format!("unknown option `{option}`; use filecount=N or filesize=SIZE")),
        }
    }
    Ok((rotation.files > 0 && rotation.bytes > 0).then_some(rotation))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Options;

    /// The topics that the last output logs at the info level or in more detail.
    fn selected(flags: &str) -> Vec<String> {
        let log = Options::from_flags(flags).logs.pop().unwrap();
        let detailed = TOPICS.iter().zip(log.levels).filter(|(_, level)| *level >= Level::Info);
        detailed.map(|(topic, level)| format!("{topic}={}", level.name())).collect()
    }

    #[test]
    fn a_selector_matches_exact_tags_unless_it_has_a_star() {
        assert_eq!(selected("-Xlog:gc"), ["gc=info"]);
        assert_eq!(selected("-verbose:gc"), ["gc=info"]);
        assert_eq!(selected("-Xlog:task+gc=debug"), ["gc+task=debug"]);
        assert_eq!(selected("-Xlog:task*=trace"), ["gc+task=trace", "gc+task+stats=trace"]);
        assert_eq!(selected("-Xlog:gc*").len(), TOPICS.len() - 2);
        assert_eq!(selected("-Xlog").len(), TOPICS.len());
    }

    #[test]
    fn later_selectors_for_an_output_override_earlier_ones() {
        assert_eq!(
            selected("-Xlog:all,gc*=off -Xlog:gc+age=debug"),
            ["gc+age=debug", "safepoint=info", "arguments=info"]
        );
        assert_eq!(selected("-Xlog:gc:a.log -Xlog:gc+cpu:file=a.log"), ["gc=info", "gc+cpu=info"]);
        assert!(selected("-Xlog:gc -Xlog:off").is_empty());
    }

    #[test]
    fn warnings_stay_on_standard_error_until_disabled() {
        assert_eq!(Options::from_flags("-Xlog:gc:file=a.log").logs[0], LogSpec::warnings());
        assert!(Options::from_flags("-Xlog:gc").logs[0].wants(Topic::Safepoint, Level::Warning));
        assert!(Options::from_flags("-Xlog:gc:stdout -Xlog:disable").logs.is_empty());
    }

    #[test]
    fn a_file_takes_decorators_and_rotation() {
        let log = Options::from_flags(r#"-Xlog:gc:file="a:b.log":tags,u,pid,u:filesize=1M"#).logs.pop().unwrap();
        assert_eq!(log.output, Output::File("a:b.log".to_owned()));
        assert_eq!(log.decorators, [Decorator::Uptime, Decorator::ProcessId, Decorator::Tags]);
        assert_eq!(log.rotation, Some(Rotation { files: 5, bytes: 1 << 20 }));

        let log = Options::from_flags(r"-Xlog:gc:file=C:\gc.log:none:filecount=0").logs.pop().unwrap();
        assert_eq!((log.output, log.decorators, log.rotation), (Output::File(r"C:\gc.log".to_owned()), vec![], None));
    }
}
