//! The suite written in Scheme, under each collector: as it comes, and collecting at every poll in a small heap.

use tenure_scheme::Source;

use crate::{COLLECTORS, heap, run_sources};

const STRESS: &str = "-Xmx8m -XX:+GCALot -XX:+VerifyBeforeGC -XX:+VerifyAfterGC";

fn passes(name: &str, text: &str, checks: usize) {
    for flags in COLLECTORS.into_iter().flat_map(|collector| [collector.into(), format!("{collector} {STRESS}")]) {
        let sources = [("check.scm", include_str!("suite/check.scm")), (name, text), ("end.scm", "(report)")];
        let (status, output) = run_sources(&heap(&flags), sources.map(|(name, text)| Source::new(name, text)));
        assert!(matches!(status, Ok(0)) && output == format!("{checks} checks"), "{flags}: {status:?}\n{output}");
    }
}

macro_rules! suite {
    ($($test:ident: $file:literal, $checks:literal;)*) => {$(
        #[test]
        fn $test() {
            passes($file, include_str!(concat!("suite/", $file)), $checks);
        }
    )*};
}

suite! {
    special_forms_follow_r7rs: "syntax.scm", 51;
    macros_are_hygienic: "macros.scm", 23;
    control_flow_follows_r7rs: "control.scm", 43;
    arithmetic_is_exact_or_says_why_not: "numbers.scm", 29;
    data_procedures_follow_r7rs: "data.scm", 45;
    text_is_read_and_written_as_r7rs_says: "ports.scm", 21;
    weak_entries_live_exactly_as_long_as_their_keys: "tables.scm", 15;
    threads_follow_srfi_18: "threads.scm", 16;
}
