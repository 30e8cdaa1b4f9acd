//! The parts that tensor-core kernels are made of.
//!
//! | part | does |
//! | --- | --- |
//! | [`Arranged`] | rewrites a convolution as a `conv.implicit_gemm` with a few ops around it |
//! | [`Tiling`] | the tile scheduler: deals tiles out to blocks, and steps through K |
//! | [`NeededTaps`] | leaves out the taps that meet only padding in a tile |
//! | [`Loader`] | declares A and B, and loads them by TMA or by `cp.async` |
//! | [`Prologue`] | rewrites a 1×1 layer's image in shared memory |
//! | [`Sink`] | declares the epilogue and its reductions, and says where accumulators go |
//! | [`warpgroups`] | on Hopper, fills stages and multiplies them; [`cycles`] says what that takes |
//!
//! A family adds its main loop, and is a [`GemmSolver`].

mod arrange;
mod chain;
pub mod cycles;
mod expand;
mod halo;
mod loader;
mod merge;
mod problem;
mod prologue;
mod promotion;
mod sink;
mod skipping;
mod solver;
#[cfg(test)]
mod tests;
mod tiling;
pub mod warpgroups;

pub use arrange::{Arranged, Arrangement};
pub use halo::{HaloTile, Halos, Round};
pub use loader::{Loader, Step, box_width};
pub use problem::GemmProblem;
pub use prologue::Prologue;
pub use promotion::Promotion;
pub use sink::Sink;
pub use skipping::NeededTaps;
pub use solver::{GemmKernel, GemmSolver};
pub use tiling::{Item, Taps, Tiling};
