//! StableHLO text.
#![no_main]

mod context;

use convoy_import::{Sizes, Source};

/// Text with no op of StableHLO's would go to MLIR's own parser, which is not ours to fuzz.
const MARK: &[u8] = b"\nfunc.func private @mark() {\n  stablehlo.return\n}\n";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if !bytes.first().is_some_and(|first| first.is_ascii_graphic() && *first != b'M') {
        return;
    }
    let source = Source { name: "fuzz.mlir".into(), bytes: [bytes, MARK].concat().into(), folder: None };
    context::with_context(|context| drop(convoy_import::import(context, &source, &Sizes::default())));
});
