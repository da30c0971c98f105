//! Any bytes are refused as a log, or give pauses of finite length and a page.
#![no_main]

use tenure_report::{Error, page, read_log};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match read_log("fuzz", bytes) {
    Ok(runs) => {
        assert!(runs.iter().flat_map(|run| &run.pauses).all(|pause| pause.millis.is_finite() && pause.millis >= 0.0));
        let page = page(&runs).unwrap();
        // The page quotes the log's causes, which may say anything.
        let letters: Vec<u8> = bytes.iter().copied().filter(u8::is_ascii_alphabetic).collect();
        assert!(!page.contains("NaN") || letters.windows(3).any(|word| word == b"NaN"));
    }
    Err(error) => assert!(!matches!(error, Error::Draw(_))),
});
