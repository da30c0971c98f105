//! Options in HotSpot's spelling, which may stand anywhere among a command's other arguments.

use std::ffi::OsString;

use tenure::{BuildError, Heap, HeapBuilder};

use crate::exit::BadUsage;

/// The end of the help of each command that makes a heap.
pub const HELP: &str = "\
Heap flags, anywhere after the command or in TENURE_OPTIONS:
  -Xms<SIZE>, -Xmx<SIZE>, -Xmn<SIZE>  Initial heap, maximum heap and young generation (512m, 2g)
  -XX:+UseG1GC, -XX:+UseParallelGC    The collector; G1 is the default
  -XX:MaxGCPauseMillis=<MS>           The pause goal
  -Xlog:gc*[:file=<FILE>]             The log
and the library's other -XX: flags.";

/// The heap flags of a command line, in order.
pub struct HeapFlags(Vec<String>);

impl HeapFlags {
    /// Separates the heap flags from the other arguments. Nothing after `--` is a flag.
    pub fn split(arguments: impl IntoIterator<Item = OsString>) -> (Self, Vec<OsString>) {
        let (mut flags, mut others) = (Vec::new(), Vec::new());
        let mut flags_ended = false;
        for argument in arguments {
            flags_ended |= argument == "--";
            match argument.to_str() {
                Some(flag) if !flags_ended && HeapBuilder::is_flag(flag) => flags.push(flag.to_owned()),
                _ => others.push(argument),
            }
        }
        (Self(flags), others)
    }

    /// The flags as they were written.
    pub fn as_slice(&self) -> &[String] {
        &self.0
    }

    /// The flags in `TENURE_OPTIONS`, and then these.
    pub fn with_environment(&self) -> anyhow::Result<Vec<String>> {
        let environment = HeapBuilder::split_flags(&std::env::var("TENURE_OPTIONS").unwrap_or_default())?;
        Ok([environment, self.0.clone()].concat())
    }

    /// The output named by each `-Xlog` flag, here or in `TENURE_OPTIONS`; empty for the default one.
    pub fn log_outputs(&self) -> anyhow::Result<Vec<String>> {
        let all = self.with_environment()?;
        let logs = all.iter().filter(|flag| flag.starts_with("-Xlog") || flag.starts_with("-verbose"));
        Ok(logs.map(|flag| flag.split(':').nth(2).unwrap_or("").trim_start_matches("file=").to_owned()).collect())
    }

    /// Fails if there are any flags; for a command that makes no heap.
    pub fn refuse(&self, command: &str) -> anyhow::Result<()> {
        let Some(flag) = self.0.first() else { return Ok(()) };
        Err(BadUsage(format!("{flag} is a heap flag, and `tenure {command}` makes no heap")).into())
    }

    /// A builder with `TENURE_OPTIONS` and then these flags, so that the command line wins.
    pub fn builder(&self) -> Result<HeapBuilder, BadUsage> {
        let builder = Heap::builder().env_flags().and_then(|builder| builder.flags(&self.0));
        builder.map_err(|error| BadUsage(error.to_string()))
    }
}

/// Builds the heap; options that contradict each other are bad usage.
pub fn build(builder: HeapBuilder) -> anyhow::Result<Heap> {
    builder.build().map_err(|error| match error {
        BuildError::Options(error) => BadUsage(error.to_string()).into(),
        failure => failure.into(),
    })
}
