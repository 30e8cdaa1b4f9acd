//! Rewrites of tensor-level IR: one pass in each module, tested by the file of the same name in
//! `lit-tests/passes/`.

mod align_channels;
mod assign_layout;
mod canonicalize;
mod cse;
mod fixed_point;
mod fold_constants;
mod fold_upsampling;
mod fuse_clamp_convert;
mod fuse_elementwise;
mod fuse_epilogue;
mod fuse_shuffles;
mod fusion;
mod lower_precision;
mod merge_transposes;
mod missed;
mod norms;
mod pad_channels;
mod recipe;
mod recompute;
mod rewrite;
mod share_sums;
mod shift_log_softmax;
mod simplify;
mod split_merged_dims;
mod split_padding;
mod to_cudnn;

pub use to_cudnn::{CudnnCandidate, cudnn_candidates};

use convoy_ir::Declaration;

/// The passes that every backend starts with, in order, as in `--pass-pipeline`.
pub const OPTIMIZE: &str = "conv-simplify,conv-canonicalize,conv-cse{keep-pointwise=true},conv-split-merged-dims,\
                            conv-assign-layout,conv-merge-transposes,conv-share-sums,conv-recompute,\
                            conv-fuse-clamp-convert,conv-fuse-epilogue,conv-fuse-elementwise,conv-fold-constants,\
                            conv-cse";

/// Every pass in this crate.
pub fn declarations() -> Vec<Declaration> {
    vec![
        Declaration::pass::<simplify::Simplify>(),
        Declaration::pass::<canonicalize::Canonicalize>(),
        Declaration::pass::<cse::Cse>(),
        Declaration::pass::<lower_precision::LowerPrecision>(),
        Declaration::pass::<fold_upsampling::FoldUpsampling>(),
        Declaration::pass::<split_merged_dims::SplitMergedDims>(),
        Declaration::pass::<assign_layout::AssignLayout>(),
        Declaration::pass::<merge_transposes::MergeTransposes>(),
        Declaration::pass::<share_sums::ShareSums>(),
        Declaration::pass::<recompute::Recompute>(),
        Declaration::pass::<fuse_clamp_convert::FuseClampConvert>(),
        Declaration::pass::<fuse_epilogue::FuseEpilogue>(),
        Declaration::pass::<fuse_elementwise::FuseElementwise>(),
        Declaration::pass::<fold_constants::FoldConstants>(),
        Declaration::pass::<split_padding::SplitPadding>(),
        Declaration::pass::<pad_channels::PadChannels>(),
        Declaration::pass::<fuse_shuffles::FuseShuffles>(),
        Declaration::pass::<align_channels::AlignChannels>(),
        Declaration::pass::<fixed_point::RequantizeInFixedPoint>(),
        Declaration::pass::<to_cudnn::ConvertToCudnn>(),
        Declaration::pass::<shift_log_softmax::ShiftLogSoftmax>(),
    ]
}
