//! The ways to compute an op with cuDNN.

use anyhow::Result;
use convoy_ir::{Builder, Failure, Value};
use convoy_semantics::{Op, TensorType, cudnn};

/// One call of cuDNN, with the `conv` ops that it needs before and after it.
pub struct CudnnCandidate(Op);

/// The ways to compute `op` with cuDNN, most promising first, or the reason why there is none.
pub fn cudnn_candidates(
    op: &Op,
    operands: &[TensorType],
    _symmetric_padding: bool,
) -> Result<Vec<CudnnCandidate>> {
    cudnn::validate(op, operands)?;
    Ok(vec![CudnnCandidate(op.clone())])
}

impl CudnnCandidate {
    /// A name that starts with `cudnn` and differs from those of the op's other candidates.
    pub fn name(&self) -> String {
        "cudnn".to_owned()
    }

    /// Writes the candidate's ops.
    pub fn build<'c>(&self, builder: Builder<'c>, operands: &[Value<'c>]) -> Result<Value<'c>, Failure<'c>> {
        builder.cudnn(self.0.clone(), operands)
    }
}
