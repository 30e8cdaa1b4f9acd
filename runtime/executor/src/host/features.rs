//! Whether this CPU has the instructions that a bundle uses.

use anyhow::{Result, ensure};
use itertools::Itertools;

/// Defines a function from LLVM's name for an extension to whether this CPU has it, given Rust's name where that
/// differs. Another architecture's extensions are absent.
macro_rules! extensions {
    ($function:ident, $architecture:literal, $detect:ident: [$($name:tt)*] $($llvm:literal => $rust:tt)*) => {
        fn $function(name: &str) -> Option<bool> {
            #[cfg(target_arch = $architecture)]
            return match name {
                $($name => Some(std::arch::$detect!($name)),)*
                $($llvm => Some(std::arch::$detect!($rust)),)*
                _ => None,
            };
            #[cfg(not(target_arch = $architecture))]
            [$($name,)* $($llvm,)*].contains(&name).then_some(false)
        }
    };
}

extensions! {
    x86, "x86_64", is_x86_feature_detected:
    ["sse" "sse2" "sse3" "ssse3" "sse4.1" "sse4.2" "sse4a" "popcnt" "lzcnt" "movbe" "adx" "bmi2" "tbm" "gfni"
    "avx" "avx2" "fma" "f16c" "avxvnni" "avxvnniint8" "avxvnniint16" "avxifma" "avxneconvert"
    "avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl" "avx512ifma" "avx512vbmi" "avx512vbmi2" "avx512vnni"
    "avx512bitalg" "avx512vpopcntdq" "avx512bf16" "avx512fp16"]
    "bmi" => "bmi1" "cx16" => "cmpxchg16b" "pclmul" => "pclmulqdq"
}

extensions! {
    arm, "aarch64", is_aarch64_feature_detected:
    ["neon" "dotprod" "i8mm" "bf16" "rdm" "lse" "sve" "sve2"]
    "fullfp16" => "fp16" "fp16fml" => "fhm"
}

/// Refuses a list with an extension that this CPU lacks. Those not listed above are ones that LLVM uses only on
/// request, such as the cryptographic ones, and pass.
pub fn require_features(features: &[String]) -> Result<()> {
    let names = features.iter().map(|feature| feature.trim_start_matches('+'));
    let missing = names.filter(|name| x86(name).or(arm(name)) == Some(false)).join(", ");
    ensure!(
        missing.is_empty(),
        "the bundle is for a CPU with {missing}, which this one lacks: compile it here"
    );
    Ok(())
}
