//! Rewrites of tensor-level IR: one pass in each module, tested by the file of the same name in
//! `lit-tests/passes/`.

mod pad_channels;
mod recipe;
mod split_padding;
mod to_cudnn;

pub use to_cudnn::{CudnnCandidate, cudnn_candidates};

use convoy_ir::Declaration;

/// Every pass in this crate.
pub fn declarations() -> Vec<Declaration> {
    vec![
        Declaration::pass::<split_padding::SplitPadding>(),
        Declaration::pass::<pad_channels::PadChannels>(),
        Declaration::pass::<to_cudnn::ConvertToCudnn>(),
    ]
}

/// The passes that every route starts with.
pub const OPTIMIZE: &str = "cse";
