//! The public way to choose a heap's settings.

use std::env::{self, VarError};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::draft::Draft;
use super::error::OptionError;
use super::settings::{Collector, Options};
use super::{flags, syntax};
use crate::events::Event;
use crate::os;
use crate::profile::Stack;
use crate::small::optional;

const ENVIRONMENT_VARIABLE: &str = "TENURE_OPTIONS";

/// The settings for a new heap, given by calls, by flags in HotSpot's spelling, or both.
///
/// The last word on a setting wins, and settings are checked against each other when the heap is built. Sizes are in
/// bytes.
///
/// ```
/// use tenure::{Collector, HeapBuilder};
///
/// let builder = HeapBuilder::default()
///     .collector(Collector::Parallel)
///     .max_heap(256 << 20)
///     .flags(["-Xmx1g", "-Xlog:gc"])?; // the user's flags override the runtime's choices
///
/// let error = builder.flag("-XX:+AlwaysPretouch").unwrap_err();
/// assert!(error.to_string().contains("-XX:+AlwaysPreTouch"));
/// # Ok::<(), tenure::OptionError>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct HeapBuilder {
    pub(super) draft: Draft,
}

impl HeapBuilder {
    /// Sets the heap's hard limit (`-Xmx`), from 1 MiB to 1 TiB. With 32 bits, it is cut to 2 GiB.
    ///
    /// The default is a quarter of physical memory, or of the container's limit.
    pub fn max_heap(mut self, bytes: usize) -> Self {
        self.draft().chosen.max_heap = Some(bytes);
        self
    }

    /// Sets the limit that applies when neither [`max_heap`](Self::max_heap) nor a flag sets one.
    ///
    /// Unlike `max_heap`, it gives way to a larger initial heap, so a user can pass `-Xms` alone.
    pub fn default_max_heap(mut self, bytes: usize) -> Self {
        self.draft().chosen.default_max_heap = Some(bytes);
        self
    }

    /// Sets the size that the heap starts with and never shrinks below (`-Xms`). By default it starts with 8 MiB, and may
    /// give that back too.
    pub fn initial_heap(mut self, bytes: usize) -> Self {
        self.draft().chosen.initial_heap = Some(bytes);
        self
    }

    /// Fixes the size of the young generation (`-Xmn`), which otherwise adapts.
    pub fn young_size(mut self, bytes: usize) -> Self {
        self.draft().options.young_size = Some(bytes);
        self
    }

    /// Chooses the collector (`-XX:+UseG1GC`, the default, or `-XX:+UseParallelGC`).
    pub fn collector(mut self, collector: Collector) -> Self {
        if collector == Collector::Parallel {
            optional::PARALLEL.enable();
        }
        let Draft { options, chosen } = self.draft();
        (options.collector, chosen.is_serial) = (collector, false);
        self
    }

    /// Sets the length that pauses aim to stay under (`-XX:MaxGCPauseMillis`). The default is 200 ms.
    pub fn pause_goal(mut self, goal: Duration) -> Self {
        self.draft().options.pause_goal = goal;
        self
    }

    /// Sets the most threads that work in a pause, from 1 to 256 (`-XX:ParallelGCThreads`).
    ///
    /// The default follows the processors that the process may use.
    pub fn workers(mut self, threads: usize) -> Self {
        self.draft().chosen.workers = Some(threads);
        self
    }

    /// Touches memory as it is committed, so that the program takes no page fault later (`-XX:+AlwaysPreTouch`).
    pub fn pre_touch(mut self, enabled: bool) -> Self {
        optional::PRE_TOUCH.enable();
        self.draft().options.pre_touch = enabled;
        self
    }

    /// Asks for transparent huge pages, or refuses them (`-XX:+UseTransparentHugePages`). By default the heap decides.
    pub fn huge_pages(mut self, enabled: bool) -> Self {
        self.draft().options.huge_pages = Some(enabled);
        self
    }

    /// Has each thread allocate in the memory of its own NUMA node (`-XX:+UseNUMA`).
    pub fn numa(mut self, enabled: bool) -> Self {
        self.draft().options.numa = enabled;
        self
    }

    /// Makes the native stacks and registers of attached threads roots (`-XX:+UseConservativeRoots`), for a runtime on
    /// the [raw API](crate::raw) that does not root its locals. What a word there points into stays alive and in place.
    pub fn conservative_roots(mut self, enabled: bool) -> Self {
        self.draft().options.conservative_roots = enabled;
        self
    }

    /// Sets how far into its object a [tagged](crate::raw::SlotKind::Tagged) reference points: a multiple of 8 that is
    /// less than the size of every object that one refers to. With 8, it points at what follows the header.
    pub fn tagged_offset(mut self, bytes: usize) -> Self {
        self.draft().options.tagged_offset = bytes;
        self
    }

    /// Ends the process with a message as soon as a user of the [raw API](crate::raw) has left out a root or a barrier
    /// (`-XX:+CheckRootsAndBarriers`). Every call that may collect then moves every object, which is very slow.
    pub fn check_roots_and_barriers(mut self, enabled: bool) -> Self {
        self.draft().options.checks_roots_and_barriers = enabled;
        self
    }

    /// Checks the whole heap before and after each pause (`-XX:+VerifyBeforeGC`, `-XX:+VerifyAfterGC`). This is slow.
    pub fn verify(mut self, enabled: bool) -> Self {
        optional::VERIFIER.enable();
        self.draft().options.verify_before = enabled;
        self.draft().options.verify_after = enabled;
        self
    }

    /// Adds a function that is called with each of the heap's events.
    ///
    /// It runs on the collecting thread, usually while every mutator is stopped, so it should be brief and must not
    /// wait for one of them.
    pub fn listener(mut self, listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        optional::REPORTS.enable();
        self.draft().options.listeners.push(Arc::new(listener));
        self
    }

    /// Has each pause report maps of the regions, for the playground. That costs time for every region.
    #[doc(hidden)]
    pub fn map_regions(mut self) -> Self {
        optional::REGION_MAPS.enable();
        self.draft().options.maps_regions = true;
        self
    }

    /// Samples allocations for a [profile](crate::profile) (`-XX:+ProfileAllocations`, `-XX:ProfileInterval`).
    pub fn profile_allocations(mut self, enabled: bool) -> Self {
        optional::enable_for_profiler();
        self.draft().options.set_profiling(enabled);
        self
    }

    /// Sets the function that gives the profiler the stack of the runtime's own language. It is never called unless the
    /// heap profiles, so a runtime can always set it and leave the rest to its user's flags.
    ///
    /// It runs on the allocating thread, inside the allocation, where nothing moves. It must not wait for a lock that
    /// the thread may hold there. A panic in it is contained.
    pub fn stack_callback(mut self, callback: impl Fn(&mut Stack) + Send + Sync + 'static) -> Self {
        self.draft().options.stack_callback = Some(Arc::new(callback));
        self
    }

    /// Has `probe` inject faults into the heap and count its rare paths.
    #[cfg(feature = "fault-injection")]
    #[doc(hidden)]
    pub fn probe(mut self, probe: Arc<crate::faults::Probe>) -> Self {
        self.draft().options.hooks = crate::faults::Hooks::new(probe);
        self
    }

    /// Applies one flag, such as `-Xmx512m`, `-XX:+UseParallelGC` or `-Xlog:gc*:file=gc.log`.
    ///
    /// A well-known flag of HotSpot's that has no meaning here is accepted, and the heap warns of it in its log.
    ///
    /// # Errors
    /// If the flag is unknown, or its value is malformed or out of range.
    pub fn flag(mut self, flag: &str) -> Result<Self, OptionError> {
        optional::enable_for_flags();
        match flags::apply(self.draft(), flag) {
            Ok(()) => Ok(self),
            Err(problem) => Err(OptionError::new(format!("{flag}: {problem}"))),
        }
    }

    /// Applies flags in order, except that `-XX:+IgnoreUnrecognizedVMOptions` covers those before it too.
    ///
    /// # Errors
    /// At the first one that [`flag`](Self::flag) refuses.
    pub fn flags(self, flags: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, OptionError> {
        let all: Vec<_> = flags.into_iter().collect();
        let all = || all.iter().map(AsRef::as_ref);
        let is_about_unknown = |flag: &&str| flag.get("-XX:+".len()..) == flags::IGNORE_UNKNOWN.get("-XX:+".len()..);
        all().rfind(is_about_unknown).into_iter().chain(all()).try_fold(self, Self::flag)
    }

    /// Applies the flags in the environment variable `TENURE_OPTIONS`, if it is set. Nothing else reads it.
    ///
    /// White space separates the flags, except between double quotes.
    ///
    /// # Errors
    /// If the variable is not Unicode, leaves a quote open, or holds a flag that [`flag`](Self::flag) refuses.
    pub fn env_flags(self) -> Result<Self, OptionError> {
        match env::var(ENVIRONMENT_VARIABLE) {
            Ok(line) => Self::split_flags(&line).and_then(|flags| self.flags(flags)),
            Err(VarError::NotPresent) => Ok(self),
            Err(error) => Err(OptionError::new(error.to_string())),
        }
        .map_err(|error| OptionError::new(format!("in {ENVIRONMENT_VARIABLE}: {error}")))
    }

    /// Splits a line into flags as [`env_flags`](Self::env_flags) does, for a variable or a setting of your own.
    ///
    /// ```
    /// # use tenure::HeapBuilder;
    /// let flags = HeapBuilder::split_flags(r#" -Xmx64m  -Xlog:gc:file="my gc.log""#)?;
    /// assert_eq!(flags, ["-Xmx64m", "-Xlog:gc:file=my gc.log"]);
    /// # Ok::<(), tenure::OptionError>(())
    /// ```
    ///
    /// # Errors
    /// If it leaves a quote open.
    pub fn split_flags(line: &str) -> Result<Vec<String>, OptionError> {
        let words = syntax::split_unquoted(line, |rest| rest.starts_with(char::is_whitespace));
        Ok(words.map_err(OptionError::new)?.into_iter().filter(|word| !word.is_empty()).collect())
    }

    /// Whether a command-line argument is meant for [`flag`](Self::flag): it starts with `-X`, or is `-verbose:gc`.
    ///
    /// ```
    /// # use tenure::HeapBuilder;
    /// let arguments = ["-Xmx64m", "--quiet", "main.scm"];
    /// let (flags, rest): (Vec<&str>, Vec<&str>) = arguments.iter().partition(|word| HeapBuilder::is_flag(word));
    /// assert_eq!(flags, ["-Xmx64m"]);
    /// assert_eq!(rest, ["--quiet", "main.scm"]);
    /// ```
    pub fn is_flag(arg: &str) -> bool {
        arg.starts_with("-X") || arg == flags::VERBOSE_GC
    }

    /// For changing a setting.
    #[inline]
    fn draft(&mut self) -> &mut Draft {
        optional::SETTINGS.enable();
        &mut self.draft
    }

    /// Applies the remaining defaults, and checks that the settings agree.
    pub(crate) fn resolve(self) -> Result<Options, OptionError> {
        self.draft.resolve_on(os::memory_limit, os::cpu_count)
    }
}

impl fmt::Debug for HeapBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("HeapBuilder")
            .field("collector", &self.draft.options.collector)
            .field("max_heap", &self.draft.chosen.max_heap)
            .field("initial_heap", &self.draft.chosen.initial_heap)
            .field("young_size", &self.draft.options.young_size)
            .field("pause_goal", &self.draft.options.pause_goal)
            .field("workers", &self.draft.chosen.workers)
            .finish_non_exhaustive()
    }
}
