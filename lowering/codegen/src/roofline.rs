//! What the GPU families' cost models have in common, so that their estimates can be compared.
//!
//! The figures are an H100's. A kernel runs on any GPU of its target, and only the ranking assumes them.

use convoy_bundle::Target;

pub const MULTIPROCESSORS: usize = 132;

pub const CYCLES_PER_MICROSECOND: f64 = 1700.0;
const BYTES_PER_MICROSECOND: f64 = 2.8e6;
const LAUNCH_MICROSECONDS: f64 = 2.0;

/// The time of activities that overlap: about the longest, and more where others come close to it.
pub fn overlapped(times: &[f64]) -> f64 {
    times.iter().map(|time| time.powi(5)).sum::<f64>().powf(0.2)
}

/// A launch whose busiest multiprocessor works for these cycles, and which moves these bytes of the GPU's memory.
pub fn microseconds(cycles: f64, bytes: usize) -> f64 {
    LAUNCH_MICROSECONDS + overlapped(&[cycles / CYCLES_PER_MICROSECOND, bytes as f64 / BYTES_PER_MICROSECOND])
}

/// The shared memory that a block may have on every GPU that runs a target's code.
pub const fn shared_bytes(target: Target) -> usize {
    if matches!(target, Target::Sm90a) { 227 << 10 } else { 99 << 10 }
}

/// The warps that a multiprocessor has registers for. Each of its four schedulers has its own.
pub fn resident_warps(registers: usize) -> usize {
    4 * (512 / registers.next_multiple_of(8)).min(16)
}

/// The blocks that a multiprocessor holds at once, and at least one. `registers` is for each thread.
pub fn resident_blocks(threads: usize, registers: usize, shared_bytes: usize) -> usize {
    (resident_warps(registers) / threads.div_ceil(32)).min((228 << 10) / (shared_bytes + 1024)).clamp(1, 32)
}
