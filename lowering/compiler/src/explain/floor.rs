//! How fast a convolution could be.

use convoy_bundle::Target;
use convoy_codegen::Machine;
use convoy_semantics::{Convolution, ElementType};
use serde::Serialize;

/// The longer of computing and of moving each tensor once, on the GPU that a target stands for.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Floor {
    /// The time.
    pub microseconds: f64,
    /// `arithmetic` or `memory`.
    pub bound_by: &'static str,
    /// The GPU.
    pub gpu: &'static str,
}

impl Floor {
    pub(super) fn of(problem: &Convolution, machine: &Machine) -> Option<Self> {
        // In 10¹² a second: bytes, and operations in i8, 16-bit floats, TF32, and without tensor cores. The H100's
        // are rates that it sustains, and the A100's are peaks.
        let (gpu, bandwidth, [int8, half, tf32, plain]) = match machine.target {
            Target::Sm90a => ("H100", 3.0, [1500.0, 800.0, 400.0, 60.0]),
            Target::Sm80 => ("A100", 2.0, [624.0, 312.0, 156.0, 19.5]),
            Target::Host => return None,
        };
        let rate = match problem.element {
            ElementType::I8 => int8,
            ElementType::F16 | ElementType::BF16 => half,
            ElementType::F32 if machine.allow_tf32 => tf32,
            _ => plain,
        };
        let (computing, moving) = (problem.operations() / rate, problem.least_bytes() as f64 / bandwidth);
        let bound_by = if computing > moving { "arithmetic" } else { "memory" };
        Some(Self { microseconds: computing.max(moving) / 1e6, bound_by, gpu })
    }
}
