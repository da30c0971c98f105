//! The playground's WebAssembly module. An instance runs one program, and tells `page/worker.js` what happens.

mod picture;

use std::error::Error;
use std::io::{self, Write};
use std::sync::Mutex;
use std::time::Duration;

use tenure::events::Event;
use tenure::{Heap, HeapBuilder};
use tenure_scheme::{Scheme, Source};

use crate::picture::Painter;

/// Each reads its bytes during the call, and keeps no address.
mod page {
    #[link(wasm_import_module = "page")]
    unsafe extern "C" {
        /// Milliseconds since the Unix epoch.
        pub safe fn now() -> f64;
        pub safe fn write(text: *const u8, length: usize);
        /// A pause as JSON, and its two maps: one of `before` bytes, and then one of `after`.
        pub safe fn pause(json: *const u8, length: usize, maps: *const u8, before: usize, after: usize);
        /// The heap's totals as the program ends, in bytes.
        pub safe fn finish(allocated: f64, used: f64);
        pub safe fn fail(message: *const u8, length: usize);
    }
}

struct Console;

impl Write for Console {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        page::write(text.as_ptr(), text.len());
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn fail(message: &str) {
    page::fail(message.as_ptr(), message.len());
}

/// Room for an argument of [`run`]. It goes with the instance.
#[unsafe(no_mangle)]
extern "C" fn allocate(length: usize) -> *mut u8 {
    vec![0; length].leak().as_mut_ptr()
}

/// Runs a program on a new heap, and gives its exit status.
///
/// # Safety
/// The flags and the source are from [`allocate`], with those lengths.
#[unsafe(no_mangle)]
unsafe extern "C" fn run(flags: *const u8, flags_length: usize, source: *const u8, source_length: usize) -> u8 {
    std::panic::set_hook(Box::new(|panic| fail(&format!("the interpreter has a bug: {panic}"))));
    tenure::clock::set_clock(|| Duration::from_secs_f64(page::now() / 1000.0));
    // SAFETY: by the caller.
    let text = |start, length| String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(start, length) });
    interpret(&text(flags, flags_length), &text(source, source_length)).unwrap_or_else(|error| {
        fail(&error.to_string());
        1
    })
}

fn interpret(flags: &str, source: &str) -> Result<u8, Box<dyn Error>> {
    let heap = watched(Heap::builder().default_max_heap(64 << 20).flags(flags.split_whitespace())?).build()?;
    let scheme = Scheme::new(&heap).input(io::empty()).unbuffered_output(Console).errors(Console);
    let outcome = scheme.run([Source::new("program", source)]);
    let statistics = heap.statistics();
    page::finish(statistics.allocated as f64, statistics.usage.used() as f64);
    Ok(outcome?)
}

fn watched(builder: HeapBuilder) -> HeapBuilder {
    let painter = Mutex::new(Painter::default());
    builder.map_regions().listener(move |event| {
        let Event::PauseEnded(report) = event else { return };
        let (json, [before, after]) = painter.lock().expect("a panic ends the instance").paint(report);
        let maps = [before.as_slice(), &after].concat();
        page::pause(json.as_ptr(), json.len(), maps.as_ptr(), before.len(), after.len());
    })
}
