//! ONNX models.
#![no_main]

mod context;

use convoy_import::{Sizes, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let source = Source { name: "fuzz.onnx".into(), bytes: bytes.to_vec().into(), folder: None };
    let sizes = Sizes { dims: vec![("N".into(), 2)], ..Sizes::default() };
    context::with_context(|context| drop(convoy_import::import(context, &source, &sizes)));
});
