//! Upstream's tools as hosts of our dialects: the `mlir-opt` driver, the language server, and stock `mlir-opt`.

use super::{bytes_of, context::full_registry, registry, string_of};
use mlir_sys::{MlirDialectRegistry, MlirStringRef};
use std::ffi::{CStr, CString, OsString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;

type Main = unsafe extern "C" fn(c_int, *const *const c_char, MlirDialectRegistry) -> c_int;

unsafe extern "C" {
    fn signal(number: c_int, handler: usize) -> usize;
    fn convoyOptMain(argc: c_int, argv: *const *const c_char, registry: MlirDialectRegistry) -> c_int;
    fn convoyLspMain(argc: c_int, argv: *const *const c_char, registry: MlirDialectRegistry) -> c_int;
}

fn call(main: Main, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    // Rust ignores a closed pipe's signal, but LLVM counts on it, and aborts when a write fails.
    const SIGPIPE: c_int = 13;
    const SIG_DFL: usize = 0;
    unsafe { signal(SIGPIPE, SIG_DFL) };
    let arguments: Vec<_> =
        arguments.into_iter().filter_map(|argument| CString::new(argument.into_vec()).ok()).collect();
    let pointers: Vec<_> =
        arguments.iter().map(|argument| argument.as_ptr()).chain([std::ptr::null()]).collect();
    unsafe { main(arguments.len() as _, pointers.as_ptr(), full_registry().to_raw()) as u8 }
}

/// Runs upstream's `mlir-opt` driver, with our dialects and the registered passes, and returns its exit code.
pub fn opt_main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    registry::register_upstream_passes();
    call(convoyOptMain, arguments)
}

/// Whether the driver may parse its input. If not, this has said why.
#[unsafe(no_mangle)]
extern "C" fn convoyAdmitSource(source: MlirStringRef, name: MlirStringRef) -> bool {
    let Err(refusal) = (unsafe { crate::check_nesting(&string_of(name), bytes_of(source)) }) else {
        return true;
    };
    let place = refusal.point.map(|point| format!("{point}: ")).unwrap_or_default();
    eprintln!("{place}error: {}", refusal.message);
    false
}

/// Runs upstream's language server on standard input and output, with our dialects, and returns its exit code.
pub fn lsp_main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    call(convoyLspMain, arguments)
}

/// What a plugin's `mlirGetDialectPluginInfo` and `mlirGetPassPluginInfo` return.
#[repr(C)]
pub struct Plugin<Callback> {
    api_version: u32,
    name: *const c_char,
    version: *const c_char,
    callback: Callback,
}

/// A plugin of dialects.
pub type DialectPlugin = Plugin<extern "C" fn(MlirDialectRegistry)>;
/// A plugin of passes.
pub type PassPlugin = Plugin<extern "C" fn()>;

impl<Callback> Plugin<Callback> {
    fn with(callback: Callback) -> Self {
        const VERSION: &CStr =
            match CStr::from_bytes_with_nul(concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes()) {
                Ok(version) => version,
                Err(_) => unreachable!(),
            };
        registry::leave_upstream_passes_to_host();
        Self { api_version: 1, name: c"convoy".as_ptr(), version: VERSION.as_ptr(), callback }
    }
}

impl DialectPlugin {
    /// Adds our dialects to the host's.
    pub fn dialects() -> Self {
        Self::with(registry::convoyInsertDialects)
    }
}

impl PassPlugin {
    /// Has the host call `register`.
    pub fn passes(register: extern "C" fn()) -> Self {
        Self::with(register)
    }
}
