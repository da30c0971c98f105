//! Whatever cannot be counted is told of, and a file that cannot be read is named for what it is.

use tenure_report::read_log;

use crate::{gzip, page_of, read};

const PAUSE: &str = "[1.0s][info][gc] GC(4) Pause Young (X) 9M->1M(64M) 1.000ms\n";

#[test]
fn a_line_that_may_change_the_figures_is_quoted() {
    for (line, words, pauses) in [
        ("[2.0s][info][gc] GC(5) Pause Young (X) 9M->1M(64M) 1.5s", "1 pause line that could not be read", 1),
        ("[2.0s][info][gc] GC(5) Pause Young (X) 9M-&gt;1M(64M) 1.0ms", "could not be read", 1),
        ("[2.0s][info][gc] GC(5) Pause Young (X)", "could not be read", 1),
        ("[2.0s][info][gc] GC(?) Pause Young (X) 9M->1M(64M) 1.0ms", "could not be read", 1),
        ("2.000: [GC (Allocation Failure)  9K->1K(64K), 0.001 secs]", "could not be read", 1),
        ("[2.0s][info][gc] GC(5) Pause For Thought 9M->1M(64M) 1.0ms", "of an unknown kind", 2),
        ("[2.0s][info][gc,start] GC(5) Pause Full (X)", "whose end is not in the log", 1),
        ("[2.0s][info][gc] GC(9) Pause Young (X) 9M->1M(64M) 1.0ms", "skips 4 collection numbers", 2),
        ("[2.0s][info][gc] GC(2) Pause Young (X) 9M->1M(64M) 1.0ms", "may mix several programs", 2),
    ] {
        let log = format!("{PAUSE}{line}\n");
        let run = read(&log);
        let [warning] = &run.warnings[..] else { panic!("{line} gave {:?}", run.warnings) };
        assert!(warning.contains(words) && warning.ends_with(&format!("See line 2: {line}")), "{warning}");
        assert_eq!(run.pauses.len(), pauses, "{line}");
        assert!(page_of(&log).contains(words));
    }
}

#[test]
fn the_doubts_of_a_run_without_pauses_are_not_lost_with_it() {
    let other = "Using G1\nGC(0) Pause Young 5 things\n";
    for log in [format!("{other}Using G1\n{}", PAUSE.replace('4', "0")), format!("{PAUSE}{other}")] {
        assert!(read(log).warnings[0].contains("5 things"));
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_for_what_it_is() {
    let old = "1.234: [GC (Allocation Failure) [PSYoungGen: 512K->64K(1024K)] 512K->72K(2048K), 0.001 secs]\n";
    let mut tar = vec![b'x'; 257];
    tar.extend(b"ustar");
    let packed = gzip(PAUSE.repeat(9).as_bytes());
    for (file, words) in [
        (old.as_bytes(), "JDK 8"),
        (&gzip(old.as_bytes()), "JDK 8"),
        (b"CommandLine flags: -XX:+PrintGC\n", "JDK 8"),
        (b"<verbosegc version=\"1\">\n", "OpenJ9"),
        (b"PK\x03\x04...", "zip archive"),
        (&gzip(&tar), "tar archive"),
        (&packed[..packed.len() - 12], "gzip data is damaged or cut short"),
        (b"JAVA PROFILE 1.0.2\0", "this is a heap dump"),
        (b"[0.1s] Using Epsilon\n", "never collects"),
        (b"\n{\"log\":\"GC(0) Pause Young (X) 9M-\\u003e1M(9M) 1.0ms\\n\"}\n", "line 2 tells of a pause"),
    ] {
        let message = read_log("x", file).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
