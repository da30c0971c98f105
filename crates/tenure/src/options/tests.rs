use super::syntax::parse_number;
use super::*;

const MIB: usize = 1 << 20;

/// Resolves flags on a machine with 4 GiB and 16 processors.
fn resolve(line: &str) -> Result<Options, OptionError> {
    HeapBuilder::default().flags(HeapBuilder::split_flags(line)?)?.draft.resolve_on(|| 4096 * MIB, || 16)
}

fn sizes(line: &str) -> (usize, usize) {
    let options = resolve(line).unwrap();
    (options.initial_heap / MIB, options.max_heap / MIB)
}

#[track_caller]
fn assert_refused(cases: &[(&str, &str)]) {
    for (line, expected) in cases {
        let message = resolve(line).err().unwrap_or_else(|| panic!("{line} was accepted")).to_string();
        assert!(message.contains(expected), "{line} gave: {message}");
    }
}

#[test]
fn heap_sizes_follow_the_machine_and_each_other() {
    assert_eq!(sizes(""), (8, 1024));
    assert_eq!(sizes("-XX:MaxRAMPercentage=12.5"), (8, 512));
    assert_eq!(sizes("-XX:MaxRAMPercentage=0.0001"), (1, 1));
    assert_eq!(sizes("-Xmx2m -XX:MaxRAMPercentage=50"), (2, 2));
    assert_eq!(sizes("-Xms3g"), (3072, 3072));
    assert_eq!(sizes("-Xms4k"), (1, 1024));
    assert_eq!(sizes("-Xmn64m"), (65, 1024));
}

#[test]
fn shares_of_the_machine_give_way_to_sizes() {
    assert_eq!(sizes("-XX:InitialRAMPercentage=12.5"), (512, 1024));
    assert_eq!(sizes("-XX:InitialRAMPercentage=50 -Xmx64m"), (64, 64));
    assert_eq!(sizes("-XX:InitialRAMPercentage=50 -Xms16m"), (16, 1024));
    assert_eq!(sizes("-XX:MaxRAM=1g -XX:MaxRAMFraction=2 -XX:MinRAMPercentage=75"), (8, 512));
    assert_eq!(sizes("-XX:MaxRAM=100m -XX:MinRAMPercentage=75"), (8, 75));
    assert_eq!(resolve("-Xms64m -XX:MinHeapSize=16m").unwrap().kept_heap, 16 * MIB);
}

#[test]
fn bounds_on_the_young_generation_fix_its_size_only_if_they_meet() {
    let young = |line| resolve(line).map(|options| (options.young_size, options.eden_bounds)).unwrap();
    assert_eq!(young("-XX:NewSize=10m -XX:MaxNewSize=20m"), (None, (8 * MIB, 16 * MIB)));
    assert_eq!(young("-XX:NewSize=10m -XX:MaxNewSize=10m").0, Some(10 * MIB));
    assert_eq!(young("-Xmn10m -XX:MaxNewSize=20m"), (None, (8 * MIB, 16 * MIB)));
    assert_eq!(young("-XX:MaxNewSize=20m -Xmn10m").0, Some(10 * MIB));
    assert_eq!(young("-Xmx80m -XX:NewRatio=3"), (None, (0, 16 * MIB)));
    assert_eq!(young("-Xms40m -Xmx80m -XX:G1NewSizePercent=25 -XX:G1MaxNewSizePercent=50").1, (8 * MIB, 32 * MIB));
}

#[test]
fn the_jdks_flags_without_a_meaning_get_a_warning_each() {
    let quiet = "-XX:+UnlockExperimentalVMOptions -XX:+ParallelRefProcEnabled -Xlog:async -Xlog:jni+resolve=off,gc+ref";
    assert_eq!(resolve(quiet).unwrap().warnings, [""; 0]);
    let line = "-Xss1m -server -XX:+UseZGC -XX:-UseAdaptiveSizePolicy -XX:G1ReservePercent=15 -Xlog:gc+metaspace \
                -XX:StartFlightRecording:filename=a.jfr";
    let warnings = resolve(line).unwrap().warnings;
    assert_eq!(warnings.len(), 7);
    for (flag, warning) in line.split(' ').zip(warnings) {
        assert!(warning.starts_with(&format!("{flag} does nothing here")), "{warning}");
    }
    assert!(inert::all().all(|inert| flags::FLAGS.iter().all(|(name, _)| *name != inert.name)));
}

#[test]
fn unknown_flags_can_be_ignored_from_anywhere_in_the_line_but_bad_values_cannot() {
    assert_eq!(sizes("-XX:+Frobnicate -XX:+IgnoreUnrecognizedVMOptions -Xfoo -Xmx4m"), (4, 4));
    assert_refused(&[
        ("-XX:+IgnoreUnrecognizedVMOptions -Xmx4q", "whole number"),
        ("-Xfoo -XX:+IgnoreUnrecognizedVMOptions -XX:-IgnoreUnrecognizedVMOptions", "unknown flag"),
    ]);
}

#[test]
fn the_old_flags_for_the_log_combine_in_any_order() {
    let logs = |line| resolve(line).unwrap().logs;
    assert_eq!(logs("-XX:+PrintGCDetails -Xloggc:a.log"), logs("-Xlog:gc*:a.log"));
    assert_eq!(logs("-Xloggc:a.log"), logs("-Xlog:gc:a.log"));
    assert_eq!(logs("-XX:+PrintGC"), logs("-Xlog:GC"));
}

#[test]
fn the_embedders_default_limit_gives_way_to_flags() {
    for (line, mib) in [("", 64), ("-Xms16m", 64), ("-Xms1g", 1024), ("-Xmx32m", 32), ("-XX:MaxRAMPercentage=50", 2048)]
    {
        let builder = HeapBuilder::default().flags(line.split_whitespace()).unwrap().default_max_heap(64 * MIB);
        assert_eq!(builder.draft.resolve_on(|| 4096 * MIB, || 16).unwrap().max_heap, mib * MIB, "{line}");
    }
}

#[test]
fn workers_follow_the_processors() {
    let workers = |line| resolve(line).map(|options| (options.workers, options.concurrent_workers)).unwrap();
    assert_eq!(workers(""), (13, 3));
    assert_eq!(workers("-XX:ParallelGCThreads=2"), (2, 1));
    assert_eq!(workers("-XX:ActiveProcessorCount=4"), (4, 1));
    assert_eq!(workers("-XX:+UseSerialGC"), (1, 1));
    assert_eq!(workers("-XX:+UseSerialGC -XX:+UseG1GC"), (13, 3));
    assert_eq!(workers("-XX:ConcGCThreads=0"), (13, 0));
    assert_eq!(workers("-XX:ConcGCThreads=20"), (20, 20));
}

#[test]
fn the_first_tenuring_threshold_yields_to_the_maximum() {
    assert_eq!(Options::default().initial_tenuring_threshold, 7);
    assert_eq!(resolve("-XX:MaxTenuringThreshold=2").unwrap().initial_tenuring_threshold, 2);
}

#[test]
fn numbers_take_hotspots_units() {
    for (text, number) in
        [("17", 17), ("2k", 2048), ("512M", 512 * MIB), ("2g", 2 << 30), ("1T", 1 << 40), ("0x1Fk", 31 << 10)]
    {
        assert_eq!(parse_number(text), Ok(number));
    }
    for text in ["", "m", "-1", "1.5g", "1gb", "1 g", "0x", "١"] {
        assert!(parse_number(text).unwrap_err().contains("whole number"), "{text}");
    }
}

#[test]
fn the_last_word_wins() {
    assert_eq!(sizes("-Xmx1 -Xmx64m -XX:MaxHeapSize=32m -XX:InitialHeapSize=1g -Xms16m"), (16, 32));
    assert_eq!(resolve("-XX:+UseG1GC -XX:+UseParallelGC").unwrap().collector, Collector::Parallel);
    assert_eq!(resolve("-XX:+UseParallelGC -XX:+UseG1GC").unwrap().collector, Collector::G1);
    let builder = HeapBuilder::default().max_heap(MIB).flags(["-Xmx2m", "-XX:+UseNUMA"]).unwrap().numa(false);
    let options = builder.resolve().unwrap();
    assert_eq!((options.max_heap, options.numa), (2 * MIB, false));
}

#[test]
fn each_switch_reaches_its_own_setting() {
    type Getter = fn(&Options) -> bool;
    let switches: [(&str, Getter); 13] = [
        ("AlwaysPreTouch", |options| options.pre_touch),
        ("UseTransparentHugePages", |options| options.huge_pages.unwrap()),
        ("UseNUMA", |options| options.numa),
        ("UseGCOverheadLimit", |options| options.overhead_limit),
        ("G1UseAdaptiveIHOP", |options| options.adaptive_marking_threshold),
        ("UseTLAB", |options| options.tlab.enabled),
        ("ResizeTLAB", |options| options.tlab.resize),
        ("UsePerfData", |options| options.perf_data),
        ("HeapDumpOnOutOfMemoryError", |options| options.heap_dump_on_out_of_memory),
        ("VerifyBeforeGC", |options| options.verify_before),
        ("VerifyAfterGC", |options| options.verify_after),
        ("GCALot", |options| options.collect_at_every_safepoint),
        ("UseModelledClock", |options| options.deterministic),
    ];
    for (name, get) in switches {
        assert!(get(&resolve(&format!("-XX:+{name}")).unwrap()), "{name}");
        assert!(!get(&resolve(&format!("-XX:-{name}")).unwrap()), "{name}");
    }
}

#[test]
fn each_number_reaches_its_own_setting() {
    type Getter = fn(&Options) -> usize;
    let numbers: [(&str, Getter); 12] = [
        ("MaxGCPauseMillis", |options| options.pause_goal.as_millis() as usize),
        ("SafepointTimeoutDelay", |options| options.safepoint_timeout.as_millis() as usize),
        ("TaskQueueSize", |options| options.task_queue_size),
        ("SurvivorRatio", |options| options.survivor_ratio),
        ("TargetSurvivorRatio", |options| options.target_survivor_ratio),
        ("InitiatingHeapOccupancyPercent", |options| options.marking_threshold_percent),
        ("G1MixedGCLiveThresholdPercent", |options| options.mixed_live_threshold_percent),
        ("MinTLABSize", |options| options.tlab.min_size),
        ("TLABWasteTargetPercent", |options| options.tlab.waste_target_percent),
        ("TLABRefillWasteFraction", |options| options.tlab.refill_waste_fraction),
        ("TLABWasteIncrement", |options| options.tlab.waste_increment),
        ("TLABAllocationWeight", |options| options.tlab.allocation_weight),
    ];
    for (name, get) in numbers {
        assert_eq!(get(&resolve(&format!("-XX:{name}=72")).unwrap()), 72, "{name}");
    }
}

#[test]
fn quotes_keep_a_path_with_spaces_whole() {
    let options = resolve("\t-XX:HeapDumpPath=\"my dumps/a=b\"  -Xmx4m\r\n").unwrap();
    assert_eq!((options.heap_dump_path, options.max_heap), (Some("my dumps/a=b".into()), 4 * MIB));
    assert_refused(&[("-XX:HeapDumpPath=\"my dumps", "not closed")]);
}

#[test]
fn an_unknown_name_is_answered_with_the_nearest() {
    assert_refused(&[
        ("-XX:+UseParalelGC", "-XX:+UseParalelGC: unknown flag; the nearest is -XX:+UseParallelGC"),
        ("-XX:MaxPauseMillis=5", "-XX:MaxGCPauseMillis=N"),
        ("-XX:+pretouch", "-XX:+AlwaysPreTouch"),
        ("-XX+UseG1GC", "-XX:+UseG1GC"),
        ("-XX:+-Xmx", "unknown flag"),
        ("-XMX1g", "-XmxSIZE"),
        ("-Xlg:gc", "-Xlog:"),
        ("-XX:", "unknown flag"),
        ("-Xlog:gc+phase", "the nearest is `gc+phases`"),
        ("-Xlog:gc+heep", "the nearest is `gc+heap`"),
        ("-XX:+UseStringDedupliction", "the nearest is -XX:+UseStringDeduplication"),
        ("-XX:+Frobnicate", "unknown flag; remove it"),
        ("-Xlog:gc::uptim", "the nearest is `uptime`"),
    ]);
}

#[test]
fn a_malformed_flag_is_shown_its_form() {
    assert_refused(&[
        ("-XX:UseG1GC=true", "-XX:+UseG1GC to turn it on"),
        ("-XX:+SurvivorRatio", "-XX:SurvivorRatio=N"),
        ("-Xmx", "-XmxSIZE"),
        ("-verbose:gcc", "write it as -verbose:gc"),
        ("-Xmx16777216t", "does not fit"),
        ("-Xmx99999999999999999999", "does not fit"),
        ("-XX:MaxTenuringThreshold=16", "from 0 to 15"),
        ("-XX:MaxRAMPercentage=NaN", "at most 100"),
        ("-Xloggc:", "-Xloggc:FILE"),
        ("-Xlogs:a.log", "-Xlog:SELECTORS:OUTPUT"),
        ("-XX:+MaxMetaspaceSize", "-XX:MaxMetaspaceSize=VALUE"),
        ("-XX:UseZGC=1", "-XX:+UseZGC"),
        ("-Xlog:gc=loud", "unknown level `loud`"),
        ("-Xlog:gc:fil=a.log", "unknown output"),
        ("-Xlog:gc:stdout::filecount=2", "only a file"),
        ("-Xlog:gc:a.log::count=2", "unknown option"),
    ]);
}

#[test]
fn a_wrong_combination_names_its_flags() {
    assert_refused(&[
        ("-Xms2g -Xmx1g", "(-Xms2g) is larger than the maximum (-Xmx1g)"),
        ("-Xmx512", "(-Xmx512) must be from 1m to 1t"),
        ("-Xmx17t", "(-Xmx17t) must be from 1m to 1t"),
        ("-Xms17t", "(-Xms17t) must be at most 1t"),
        ("-Xmn64m -Xmx64m", "(-Xmn64m) leaves no room in the maximum heap (-Xmx64m)"),
        ("-Xmn0", "at least 64k"),
        ("-XX:G1HeapRegionSize=3m", "power of two from 64k to 512m"),
        ("-XX:G1HeapRegionSize=4m -Xmx16m", "raise -Xmx to 32m"),
        ("-XX:ParallelGCThreads=0", "from 1 to 256"),
        ("-XX:ParallelGCThreads=2 -XX:ConcGCThreads=3", "-XX:ConcGCThreads=3 is above -XX:ParallelGCThreads=2"),
        ("-XX:InitialTenuringThreshold=5 -XX:MaxTenuringThreshold=4", "is above -XX:MaxTenuringThreshold=4"),
        ("-XX:TLABSize=1k", "below -XX:MinTLABSize=2k"),
        ("-XX:MaxGCPauseMillis=0", "above zero"),
        ("-Xms5g -XX:+AlwaysPreTouch", "(-Xms5g) that is larger than the 4294967296 bytes of memory"),
    ]);
}

#[test]
fn the_manual_lists_every_flag_topic_and_decorator() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/options.md")).unwrap();
    let log_names = log::TOPICS.into_iter().chain(log::DECORATORS.map(|(name, ..)| name)).map(String::from);
    for name in flags::FLAGS.iter().map(flags::usage).chain(log_names) {
        assert!(manual.contains(&format!("`{name}`")), "docs/options.md lacks `{name}`");
    }
}
