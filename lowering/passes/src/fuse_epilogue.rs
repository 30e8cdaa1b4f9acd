//! `--conv-fuse-epilogue`.

use crate::fusion::{MAX_OPS, epilogue};
use convoy_ir::{Failure, Pass, Rewriter};

/// Moves the elementwise ops after each convolution into its epilogue
///
/// An op is fused as long as no value on the way to it is needed elsewhere. Broadcasts become broadcast operands,
/// and splats become scalar constants. Where two convolutions meet, as in a residual addition, the later one takes
/// the op, and the earlier one stores its narrowest value. The pass is exact.
///
///     %0 = conv.forward %x, %w …               %2 = conv.forward %x, %w …
///     %b = conv.broadcast %bias dims [3]            epilogue(%sum: f16, %b = %bias dims [3]) {
///     %1 = arith.addf %0, %b               →     %0 = arith.addf %sum, %b
///     %2 = conv.clamp %1 [0.0, inf]              %1 = conv.clamp %0 [0.0, inf]
///                                                conv.yield %1 }
#[derive(clap::Parser)]
#[command(name = "conv-fuse-epilogue", verbatim_doc_comment)]
pub struct FuseEpilogue {
    /// The most ops to move into one epilogue
    #[arg(long, default_value_t = MAX_OPS)]
    max_ops: usize,
}

impl Pass for FuseEpilogue {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        let policy = epilogue::Policy { convolutions: |_| true, ops: |_| true, max_ops: self.max_ops };
        for (location, missed) in epilogue::fuse(ir, &policy)? {
            location.remark(missed);
        }
        Ok(())
    }
}
