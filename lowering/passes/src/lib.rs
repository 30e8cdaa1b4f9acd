//! Rewrites of tensor-level IR: one pass in each module, tested by the file of the same name in
//! `lit-tests/passes/`.

mod to_cudnn;

pub use to_cudnn::{CudnnCandidate, cudnn_candidates};

use convoy_ir::Declaration;

/// Every pass in this crate.
pub fn declarations() -> Vec<Declaration> {
    vec![]
}
