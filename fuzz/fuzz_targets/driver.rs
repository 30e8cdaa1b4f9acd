//! The arguments of `convoy gen`.
#![no_main]

mod context;

use clap::Parser;
use convoy_import::driver::DriverLine;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(line) = DriverLine::try_parse_from(["gen"].into_iter().chain(text.split_whitespace())) {
        context::with_context(|context| drop(line.build(context)));
    }
});
