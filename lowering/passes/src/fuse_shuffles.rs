//! `--conv-fuse-shuffles`.

use crate::align_channels::ALIGNMENT;
use crate::rewrite::{Built, erase_dead, sole_producer};
use convoy_ir::{Builder, Failure, Operation, Pass, Rewriter, Value};
use convoy_semantics::{ElementType, Formula, Map, MapOperand, Op, ScalarOp, Slice, Tensor, TensorType};
use itertools::Itertools;

/// The map reads every part for each element.
const MOST_PARTS: usize = 4;

/// Makes one map of a concatenation, the channel shuffle of its parts and the split after that
///
/// It takes two to four equal parts along the last dimension, whose rows are no multiple of 16 bytes, so that each step
/// would be a copy. The map interleaves the parts and writes the pieces of the split one after the other, where their users
/// read them in place. The pass is exact.
///
///     %0 = conv.concatenate %a, %b dim 1 : -> 49x116
///     %1 = conv.reshape %0 : -> 49x2x58                   %0 = conv.map (%a, %b, …) : -> 2x49x29x2
///     %2 = conv.transpose %1 dims [0, 2, 1]          →    %1 = conv.reshape %0 : -> 98x58
///     %3 = conv.reshape %2 : -> 49x116                    %y = conv.slice %1 start [49, 0] …
///     %y = conv.slice %3 start [0, 58] …
#[derive(clap::Parser)]
#[command(name = "conv-fuse-shuffles", verbatim_doc_comment)]
pub struct FuseShuffles {}

impl Pass for FuseShuffles {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        erase_dead(ir);
        for operation in ir.operations().filter(|operation| operation.block().is_some()) {
            let Some(parts) = shuffled_parts(operation) else { continue };
            let (builder, shuffled) = (Builder::before(operation), operation.result());
            let ty = shuffled.tensor_type();
            let channels = ty.shape[ty.rank() - 1];
            let rows = ty.count() / channels;
            if let Some((width, pieces)) = even_split(shuffled, parts.len()) {
                let all = interleave(builder, &parts, channels / width)?;
                let all = builder.reshape(all, &[rows * channels / width, width])?;
                for (user, piece) in pieces {
                    let [start, limit] = [vec![piece * rows, 0], vec![(piece + 1) * rows, width]];
                    let own = builder.slice(all, Slice { start, limit, stride: vec![1, 1] })?;
                    ir.replace(user, builder.reshape(own, &user.result().tensor_type().shape)?);
                }
            } else {
                ir.replace(operation, builder.reshape(interleave(builder, &parts, 1)?, &ty.shape)?);
            }
            ir.count("shuffles", 1);
        }
        Ok(())
    }
}

/// The parts that a reshape's result interleaves, if it ends a shuffle of a concatenation that is worth fusing.
fn shuffled_parts(reshape: Operation<'_>) -> Option<Vec<Value<'_>>> {
    let Op::Reshape { shape } = reshape.op()? else { return None };
    let (grouped, Op::Transpose { permutation }) = sole_producer(reshape.operand(0))? else { return None };
    let (joined, Op::Reshape { shape: groups }) = sole_producer(grouped)? else { return None };
    let (concatenation, Op::Concatenate { dim }) = joined.only_user().and_then(|_| joined.producer())? else {
        return None;
    };
    let parts = concatenation.operands();
    let ty = parts.iter().map(|part| part.tensor_type()).all_equal_value().ok()?;
    let is_shuffle = shape == joined.tensor_type().shape
        && dim + 1 == ty.rank()
        && groups == [&ty.shape[..dim], &[parts.len(), ty.shape[dim]]].concat()
        && permutation.into_iter().eq((0..dim).chain([dim + 1, dim]));
    // Aligned parts are concatenated and split in place.
    let is_copied = ty.count() > 0 && !(ty.shape[dim] * ty.element.bytes()).is_multiple_of(ALIGNMENT);
    (is_shuffle && is_copied && (2..=MOST_PARTS).contains(&parts.len())).then_some(parts)
}

/// The width of the equal pieces that a value's users take of its last dimension, and each user with its piece's number.
fn even_split(value: Value<'_>, parts: usize) -> Option<(usize, Vec<(Operation<'_>, usize)>)> {
    let shape = value.tensor_type().shape;
    let (&channels, outer) = shape.split_last()?;
    let first = value.users().into_iter().next().filter(|user| matches!(user.op(), Some(Op::Slice(_))))?;
    let width = first.result().tensor_type().shape[outer.len()];
    let taken = [outer, &[width]].concat();
    let piece = |user: Operation<'_>| {
        let Op::Slice(Slice { start, stride, .. }) = user.op()? else { return None };
        let is_piece = user.result().tensor_type().shape == taken && stride[outer.len()] == 1;
        (is_piece && start[outer.len()].is_multiple_of(width)).then(|| start[outer.len()] / width)
    };
    if !width.is_multiple_of(parts) || !channels.is_multiple_of(width) {
        return None;
    }
    Some((width, value.users().into_iter().map(|user| Some((user, piece(user)?))).collect::<Option<_>>()?))
}

/// The parts' channels in turn, as pieces × rows × channels of a part in a piece × parts.
fn interleave<'c>(builder: Builder<'c>, parts: &[Value<'c>], pieces: usize) -> Built<'c> {
    let (ty, count) = (parts[0].tensor_type(), parts.len());
    let channels = ty.shape[ty.rank() - 1];
    let (rows, each) = (ty.count() / channels, channels / pieces);
    let mut values: Vec<_> =
        parts.iter().map(|&part| builder.reshape(part, &[rows, pieces, each])).try_collect()?;
    values.extend((1..count).map(|part| {
        let mask = (0..count).map(|position| i64::from(position == part)).collect_vec();
        builder.constant(&Tensor::from_values(TensorType::new(ElementType::I1, [count]), &mask))
    }));
    let operand = |(position, value): (usize, &Value)| MapOperand {
        ty: value.tensor_type(),
        dims: if position < count { vec![1, 0, 2] } else { vec![3] },
    };
    let operands = values.iter().enumerate().map(operand).collect_vec();
    let mut formula = Formula::new(operands.iter().map(|operand| operand.ty.element).collect_vec());
    formula.result = (1..count)
        .try_fold(0, |earlier, part| formula.push(ScalarOp::Select, &[count + part - 1, part, earlier]))
        .map_err(|error| builder.failure(error))?;
    builder.op(Op::Map { shape: vec![pieces, rows, each, count], map: Map { operands, formula } }, &values)
}
