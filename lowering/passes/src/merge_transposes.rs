//! `--conv-merge-transposes`.

use crate::rewrite::{Built, erase_dead, inverse, moves_nothing, sole_producer};
use convoy_ir::{Builder, Failure, Operation, Pass, Rewriter};
use convoy_semantics::{Op, Slice, permute, strides};
use itertools::{Itertools, izip};
use std::cmp::Reverse;

/// Makes one copy of those that reshapes keep apart, as around the heads of an attention layer
///
/// Two transposes with a reshape between them become one. A slice of one index whose dimension is then dropped becomes a
/// slice of the next dimension, which its user can read in place. The pass is exact.
///
///     %0 = conv.transpose %x dims [0, 2, 1] : 2x5x4 -> 2x4x5
///     %1 = conv.reshape %0 : -> 8x5                            →   %0 = conv.transpose %x dims [1, 0, 2]
///     %2 = conv.transpose %1 dims [1, 0]                           %2 = conv.reshape %0 : 5x2x4 -> 5x8
#[derive(clap::Parser)]
#[command(name = "conv-merge-transposes", verbatim_doc_comment)]
pub struct MergeTransposes {}

impl Pass for MergeTransposes {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        erase_dead(ir);
        for operation in ir.operations() {
            let merged = match operation.block().and_then(|_| operation.op()) {
                Some(Op::Transpose { permutation }) => merged(operation, &permutation),
                Some(Op::Reshape { shape }) => without_unit_slice(operation, &shape),
                _ => None,
            };
            merged.transpose()?.into_iter().for_each(|merged| ir.replace(operation, merged));
        }
        Ok(())
    }
}

/// A dimension of a tensor, or a factor of one, with its stride in the source.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Factor {
    size: usize,
    stride: usize,
}

fn merged<'c>(last: Operation<'c>, permutation: &[usize]) -> Option<Built<'c>> {
    let between = last.operand(0);
    let mut producer = sole_producer(between)?;
    while let (inner, Op::Reshape { .. }) = producer {
        producer = sole_producer(inner)?;
    }
    let (source, Op::Transpose { permutation: first }) = producer else { return None };
    let ty = source.tensor_type();
    if ty.count() == 0 {
        return None;
    }
    let dims =
        izip!(&ty.shape, strides(&ty.shape)).map(|(&size, stride)| Factor { size, stride }).collect_vec();
    let factors =
        permute(&split(permute(&dims, &first), &between.tensor_type().shape)?, permutation).concat();
    let order = (0..factors.len()).sorted_by_key(|&at| Reverse(factors[at].stride)).collect_vec();
    let shape = order.iter().map(|&at| factors[at].size).collect_vec();
    let permutation = inverse(&order);
    let builder = Builder::before(last);
    let result = last.result().tensor_type().shape;
    if moves_nothing(&shape, &permutation) {
        return Some(builder.reshape(source, &result));
    }
    // There may be more factors than a tensor can have dimensions.
    let moved =
        builder.reshape(source, &shape).and_then(|source| builder.transpose(source, &permutation)).ok()?;
    Some(builder.reshape(moved, &result))
}

/// The factors of each dimension after a reshape, unless one ends within a factor that it does not divide.
fn split(factors: Vec<Factor>, shape: &[usize]) -> Option<Vec<Vec<Factor>>> {
    let mut left = factors.into_iter().filter(|factor| factor.size > 1).rev().collect_vec();
    let of_dim = |&size: &usize| {
        let mut own = Vec::new();
        let mut missing = size;
        while missing > 1 {
            let Factor { size, stride } = left.pop()?;
            let taken = size.min(missing);
            if !size.is_multiple_of(taken) || !missing.is_multiple_of(taken) {
                return None;
            }
            own.push(Factor { size: taken, stride: stride * (size / taken) });
            left.extend((taken < size).then_some(Factor { size: size / taken, stride }));
            missing /= taken;
        }
        Some(own)
    };
    shape.iter().map(of_dim).collect()
}

/// For a reshape that only drops a dimension of which a slice took one index, if the next dimension is whole.
fn without_unit_slice<'c>(reshape: Operation<'c>, shape: &[usize]) -> Option<Built<'c>> {
    let (source, Op::Slice(mut slice)) = sole_producer(reshape.operand(0))? else { return None };
    let mut whole = source.tensor_type().shape;
    let sliced = reshape.operand(0).tensor_type().shape;
    let is_dropped = |&dim: &usize| {
        let is_taken = sliced[dim] == 1 && whole[dim] > 1 && sliced[dim + 1] == whole[dim + 1];
        is_taken && [&sliced[..dim], &sliced[dim + 1..]].concat() == shape
    };
    let dim = (0..sliced.len().checked_sub(1)?).find(is_dropped)?;
    let Slice { start, limit, stride } = &mut slice;
    let index = start.remove(dim);
    let indices = whole.remove(dim);
    limit.remove(dim);
    stride.remove(dim);
    start[dim] = index * whole[dim];
    limit[dim] = start[dim] + whole[dim];
    stride[dim] = 1;
    whole[dim] *= indices;
    let builder = Builder::before(reshape);
    Some(builder.reshape(source, &whole).and_then(|joined| builder.slice(joined, slice)))
}
