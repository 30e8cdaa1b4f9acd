//! A matrix product as a 1x1 convolution, which has fast kernels and an epilogue.

use super::Simplified;
use crate::rewrite::long_dims;
use convoy_ir::{Builder, Operation, Value};
use convoy_semantics::{Axis, Convolution, ElementType, Op};

/// Each row is an image of one pixel. It takes one right-hand matrix for all rows, and so not a batch of them.
pub(super) fn as_convolution(operation: Operation<'_>, sums: ElementType) -> Simplified<'_> {
    let (builder, left, right) = (Builder::before(operation), operation.operand(0), operation.operand(1));
    let (ty, result) = (left.tensor_type(), operation.result().tensor_type());
    let Some(matrix) = shared_matrix(right).filter(|_| ty.count() > 0 && result.count() > 0) else {
        return Ok(None);
    };
    let (channels, filters) = (ty.shape[ty.rank() - 1], result.shape[ty.rank() - 1]);
    // Leading dimensions stay apart where they can, so that the reshapes only add dimensions of size 1, which an
    // epilogue can see through.
    let [batch, height, width] = match ty.shape[..ty.rank() - 1] {
        [batch, width] => [batch, 1, width],
        [batch, height, width] => [batch, height, width],
        _ => [ty.count() / channels, 1, 1],
    };
    let axes = vec![Axis::new(height, 1), Axis::new(width, 1)];
    let problem = Convolution { sums, ..Convolution::new(ty.element, batch, channels, filters, axes) };
    if problem.validate().is_err() {
        return Ok(None);
    }
    let filter = builder.transpose(builder.reshape(matrix, &[channels, filters])?, &[1, 0])?;
    let filter = builder.reshape(filter, &[filters, 1, 1, channels])?;
    let input = builder.reshape(left, &[batch, height, width, channels])?;
    builder.reshape(builder.op(problem, &[input, filter])?, &result.shape).map(Some)
}

/// A tensor with the elements of the one matrix that a right operand holds or repeats.
fn shared_matrix(right: Value<'_>) -> Option<Value<'_>> {
    let shape = right.tensor_type().shape;
    let is_matrix_dim = |dim: &usize| dim + 2 >= shape.len();
    if long_dims(&shape).all(|dim| is_matrix_dim(&dim)) {
        return Some(right);
    }
    let (broadcast, Op::Broadcast { dims, .. }) = right.producer()? else { return None };
    let source = broadcast.operand(0);
    let own = source.tensor_type().shape;
    long_dims(&own).map(|dim| dims[dim]).eq(long_dims(&shape).filter(is_matrix_dim)).then_some(source)
}
