//! The processor that the compiler runs on.

use inkwell::targets::TargetMachine;
use std::sync::LazyLock;

/// The extensions that kernels use where they are present, by LLVM's names.
const USEFUL: &[&str] = &[
    "sse4.2",
    "avx",
    "avx2",
    "fma",
    "f16c",
    "avxvnni",
    "avx512f",
    "avx512bw",
    "avx512dq",
    "avx512vl",
    "avx512vnni",
    "neon",
    "dotprod",
];

/// The instruction-set extensions that code for the host is compiled with.
pub fn features() -> &'static [&'static str] {
    static FOUND: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let all = TargetMachine::get_host_cpu_features().to_string();
        let present: Vec<_> = all.split(',').filter_map(|feature| feature.strip_prefix('+')).collect();
        USEFUL.iter().copied().filter(|feature| present.contains(feature)).collect()
    });
    &FOUND
}

/// The size of a vector register in bytes.
pub fn vector_bytes() -> usize {
    [("avx512f", 64), ("avx2", 32)].iter().find(|pair| features().contains(&pair.0)).map_or(16, |pair| pair.1)
}
