//! Has the plugin spell the names of traits as its host does; see `respell` in `src/lib.rs`.

use std::{env, fs, path::Path};

fn main() {
    println!("cargo:rerun-if-env-changed=MLIR_SYS_220_PREFIX");
    let prefix = env::var_os("MLIR_SYS_220_PREFIX").unwrap_or_default();
    let library = fs::read(Path::new(&prefix).join("lib/libMLIRCAPIIR.a")).unwrap_or_default();
    let is_from_clang = String::from_utf8_lossy(&library).contains("IsTerminator<Empty>");
    let symbol = "_ZN4mlir6detail22FallbackTypeIDResolver22registerImplicitTypeIDEN4llvm9StringRefE";
    println!("cargo:rustc-link-arg=-Wl,--wrap={symbol}");
    println!("cargo:rustc-env=REGISTER_TYPE_ID={symbol}");
    println!("cargo:rustc-env=MLIR_COMPILER={}", if is_from_clang { "clang" } else { "gcc" });
}
