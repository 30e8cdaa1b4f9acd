//! Kernel generators for GPUs and CPUs, and the lowering to `exec` that uses them.
//!
//! A [`Solver`] turns a convolution into steps of a [`Plan`]. A step launches a [`kernel::Generator`]'s code,
//! which is built as MLIR ops and which [`llvm`] compiles.

mod cpu;
mod depthwise;
mod gemm;
mod generic;
mod hopper;
pub mod host;
pub mod kernel;
pub mod llvm;
mod machine;
mod outline;
mod plain;
mod plan;
mod plan_buffers;
mod portable;
mod roofline;
mod solver;
mod to_exec;

pub use machine::Machine;
pub use outline::{Step, outline};
pub use plan::{Plan, Slot};
pub use solver::{Ranked, Solver, refusals, schedules};

use convoy_ir::Declaration;

/// Every pass in this crate.
pub fn declarations() -> Vec<Declaration> {
    vec![Declaration::pass::<to_exec::ConvertConvToExec>(), Declaration::pass::<plan_buffers::PlanBuffers>()]
}
