//! Kernel generators for GPUs and CPUs, and the lowering to `exec` that uses them.
//!
//! A [`Solver`] turns a convolution or a fusion into steps of a [`Plan`]. A step launches a [`kernel::Generator`]'s
//! code, which is built as MLIR ops and which [`llvm`] compiles. Another crate adds a solver by [`register_solver`].
//!
//! The modules are layers. Each uses only those above it in this list:
//!
//! 1. `target`: the machine, its speeds, and LLVM's back end.
//! 2. `kernel`: values, memory and arithmetic in a kernel's code.
//! 3. `lower_tile`: that code for a `tile.kernel`.
//! 4. `plan`: buffers and launches, and what a solver is.
//! 5. `generic`: kernels for the ops that are not convolutions.
//! 6. `gemm`: the parts of implicit-GEMM kernels.
//! 7. `solvers`: the families of convolution kernels, and their ranking.
//! 8. `passes`: from `conv` to `tile` and `exec`.

mod gemm;
mod generic;
pub mod kernel;
mod lower_tile;
mod passes;
mod plan;
mod solvers;
mod target;

pub use generic::{batch_schedule, is_batchable, split_k_total};
pub use kernel::{Port, View};
pub use passes::{
    LoneOp, Step, Survey, declarations, kernel_of, lone_ops, outline, survey, unsafe_donations,
    writes_nothing,
};
pub use plan::copies::Copied;
pub use plan::{Expansion, Plan, Problem, Resolved, Slot, Solver, Stage};
pub use solvers::{
    Cost, Ranked, cost, fusion_refusals, fusion_schedules, general_microseconds, refusals, register_solver,
    schedule_for_all_sizes, schedules, unfused_microseconds,
};
pub use target::{Machine, Resources, Term, host, llvm};
