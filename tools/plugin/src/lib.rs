//! Convoy's dialects and passes as a plugin for stock `mlir-opt`.
#![allow(unsafe_code)]

use convoy_ir::{DialectPlugin, PassPlugin};
use std::ffi::c_void;

// A plugin must share the host's MLIR, but `mlir-sys` brings static archives. These libraries come before them on
// the link line, so the archives supply only the C API, and the plugin is made of the same objects as the commands.
#[link(name = "MLIR")]
#[link(name = "LLVM")]
unsafe extern "C" {
    #[link_name = concat!("__real_", env!("REGISTER_TYPE_ID"))]
    fn register_type_id(name: *const u8, length: usize) -> *const c_void;
    fn LLVMGetVersion();
}

/// GNU ld passes over a shared library that nothing before it needs.
#[used]
static NEEDS_LLVM: unsafe extern "C" fn() = LLVMGetVersion;

/// Across libraries MLIR tells a trait by its name, which GCC and Clang spell differently. Without this, a host
/// built by Clang would not see that `conv.yield`, built by GCC, is a terminator.
#[unsafe(export_name = concat!("__wrap_", env!("REGISTER_TYPE_ID")))]
unsafe extern "C" fn respell(name: *const u8, length: usize) -> *const c_void {
    // SAFETY: the arguments are a `StringRef` to a string literal.
    let given = unsafe { std::slice::from_raw_parts(name, length) };
    let name = match str::from_utf8(given).ok().and_then(|name| name.split_once("<mlir::TypeID::get<")) {
        Some((name, _)) if env!("MLIR_COMPILER") == "clang" => format!("{name}<Empty>").leak().as_bytes(),
        _ => given,
    };
    // SAFETY: MLIR keeps the name, which is never freed.
    unsafe { register_type_id(name.as_ptr(), name.len()) }
}

/// For `--load-dialect-plugin`.
#[unsafe(export_name = "mlirGetDialectPluginInfo")]
pub extern "C" fn dialects() -> DialectPlugin {
    DialectPlugin::dialects()
}

/// For `--load-pass-plugin`.
#[unsafe(export_name = "mlirGetPassPluginInfo")]
pub extern "C" fn passes() -> PassPlugin {
    extern "C" fn register() {
        convoy_compiler::register_passes();
    }
    PassPlugin::passes(register)
}
