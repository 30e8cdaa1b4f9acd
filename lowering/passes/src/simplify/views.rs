//! Merging broadcasts, transposes, reshapes and reversals, and doing elementwise work before a broadcast.

use super::Simplified;
use crate::rewrite::{Built, inverse, long_dims, moves_nothing, same_but_for_units};
use convoy_ir::{Builder, Operation, Value};
use convoy_semantics::{Op, ScalarOp, TensorType, permute};
use itertools::Itertools;

pub(super) fn simplify<'c>(operation: Operation<'c>, op: &Op) -> Simplified<'c> {
    let builder = Builder::before(operation);
    let input = match op {
        Op::Elementwise(op) => return before_broadcast(operation, *op),
        Op::Broadcast { .. } | Op::Transpose { .. } | Op::Reshape { .. } | Op::Reverse { .. } => {
            operation.operand(0)
        }
        _ => return Ok(None),
    };
    let (before, after) = (input.tensor_type().shape, operation.result().tensor_type().shape);
    let inner = input.producer().map(|(producer, op)| (producer.operand(0), op));
    let merged = match (op, inner) {
        (Op::Broadcast { dims, .. }, Some((source, Op::Broadcast { dims: first, .. }))) => {
            builder.broadcast(source, &permute(dims, &first), &after)
        }
        (Op::Broadcast { dims, .. }, Some((source, Op::Reshape { .. })))
            if source.tensor_type().rank() <= before.len()
                && same_but_for_units(&source.tensor_type().shape, &before) =>
        {
            broadcast_along(builder, source, long_dims(&before).map(|dim| dims[dim]).collect(), &after)
        }
        (Op::Transpose { permutation }, Some((source, Op::Broadcast { dims, .. }))) => {
            builder.broadcast(source, &permute(&inverse(permutation), &dims), &after)
        }
        (Op::Transpose { permutation }, Some((source, Op::Transpose { permutation: first }))) => {
            builder.transpose(source, &permute(&first, permutation))
        }
        (Op::Transpose { permutation }, _) if moves_nothing(&before, permutation) => {
            builder.reshape(input, &after)
        }
        (Op::Broadcast { dims, .. }, _)
            if same_but_for_units(&before, &after) && long_dims(&before).map(|dim| dims[dim]).is_sorted() =>
        {
            builder.reshape(input, &after)
        }
        (Op::Reshape { .. }, Some((source, Op::Reshape { .. }))) => builder.reshape(source, &after),
        (Op::Reverse { dims }, Some((source, Op::Reverse { dims: first }))) => {
            let dims = (0..after.len()).filter(|dim| dims.contains(dim) != first.contains(dim)).collect();
            builder.op(Op::Reverse { dims }, &[source])
        }
        _ => return Ok(None),
    };
    merged.map(Some)
}

/// Broadcasts a tensor whose dimensions of size 1 may go anywhere, and whose others run along `long`.
fn broadcast_along<'c>(
    builder: Builder<'c>,
    value: Value<'c>,
    long: Vec<usize>,
    shape: &[usize],
) -> Built<'c> {
    let (mut free, mut along) = ((0..shape.len()).filter(|dim| !long.contains(dim)), long.iter().copied());
    let own = value.tensor_type().shape;
    let dims =
        own.iter().filter_map(|&size| if size == 1 { free.next() } else { along.next() }).collect_vec();
    builder.broadcast(value, &dims, shape)
}

/// Does an elementwise op on broadcasts and splats once for each distinct element, and broadcasts the result.
fn before_broadcast(operation: Operation<'_>, op: ScalarOp) -> Simplified<'_> {
    let (builder, operands) = (Builder::before(operation), operation.operands());
    let mut sources = Vec::new();
    for operand in operands.iter().filter(|operand| operand.splat().is_none()) {
        let broadcast = operand.defining_operation().filter(|producer| producer.name() == "conv.broadcast");
        let Some((broadcast, Op::Broadcast { dims, .. })) = broadcast.and_then(|_| operand.producer()) else {
            return Ok(None);
        };
        let own = broadcast.operand(0).tensor_type().shape;
        let long = long_dims(&own).collect_vec();
        sources.push((broadcast.operand(0), permute(&own, &long), permute(&dims, &long)));
    }
    let result = operation.result().tensor_type();
    let varying = sources.iter().flat_map(|source| source.2.clone()).sorted().dedup().collect_vec();
    let shape = permute(&result.shape, &varying);
    if shape.iter().product::<usize>() >= result.count() {
        return Ok(None);
    }
    let mut sources = sources.into_iter();
    let shrink = |operand: &Value<'_>| match operand.splat() {
        Some(value) => {
            Ok(builder.splat(&TensorType::new(operand.tensor_type().element, shape.clone()), value))
        }
        None => {
            let (source, squeezed, dims) = sources.next().expect("each operand but the splats has a source");
            let dims = dims.iter().map(|dim| varying.partition_point(|other| other < dim)).collect_vec();
            builder.broadcast(builder.reshape(source, &squeezed)?, &dims, &shape)
        }
    };
    let operands: Vec<_> = operands.iter().map(shrink).try_collect()?;
    builder.broadcast(builder.op(op, &operands)?, &varying, &result.shape).map(Some)
}
