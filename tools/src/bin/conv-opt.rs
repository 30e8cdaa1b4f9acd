//! `mlir-opt`, with Convoy's dialects and passes.

fn main() -> std::process::ExitCode {
    convoy_compiler::register_passes();
    convoy_ir::opt_main(std::env::args_os()).into()
}
