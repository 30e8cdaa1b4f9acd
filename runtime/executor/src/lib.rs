//! Runs, times and tunes Convoy bundles on the CPU or a GPU.

pub mod cudnn;
pub mod driver;

pub use driver::gpu_target;
