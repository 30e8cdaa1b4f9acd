//! Normalizations and softmax.

use super::{Results, Table, one};
use crate::onnx::{graph::Term, node::Node};
use anyhow::{Result, ensure};
use convoy_semantics::{Axis, Binary, ElementType, Op, Pool, PoolKind, ReduceKind, Unary};
use itertools::Itertools;

pub(super) const OPS: Table = &[
    ("BatchNormalization", batch),
    ("GroupNormalization", |node| grouped(node, node.count("num_groups")?)),
    ("InstanceNormalization", |node| grouped(node, channels(node.floats(0)?)?)),
    ("LayerNormalization", layer),
    ("LogSoftmax", |node| softmax(node, true)),
    ("LRN", local_response),
    ("Softmax", |node| softmax(node, false)),
];

fn channels(x: Term) -> Result<usize> {
    ensure!(x.rank() >= 2, "the input is {}, but needs batch and channel dimensions", x.ty());
    Ok(x.shape()[1])
}

/// One multiplication and one addition, by factors that are folded in f64 if the statistics are constants.
fn batch<'g>(node: &Node<'g>) -> Results<'g> {
    let has_statistics = node.proto.output.iter().skip(1).any(|name| !name.is_empty());
    ensure!(
        !node.flag("training_mode")? && !has_statistics,
        "training mode is not supported; export the model in evaluation mode"
    );
    let x = node.floats(0)?;
    let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|position| node.floats(position));
    let given = [scale?, bias?, mean?, variance?];
    let working = if given.iter().all(|term| term.is_constant()) {
        ElementType::F64
    } else {
        x.element().accumulator()
    };
    let [scale, bias, mean, variance] = given.map(|term| term.cast(working));
    let factor = scale?.over(variance?.plus(node.float_or("epsilon", 1e-5)?)?.unary(Unary::Sqrt)?)?;
    let offset = bias?.minus(mean?.times(factor)?)?;
    let spread = |term: Term<'g>| {
        term.cast(x.element())?.aligned(usize::from(x.rank() > 1), x.rank())?.broadcast(&x.shape())
    };
    one(x.times(spread(factor)?)?.plus(spread(offset)?)?)
}

/// Gives `x` a mean of 0 and a variance of 1 over `dims`, in at least f32. The mean that it had and the factor that
/// it took come second and third.
fn standardized<'g>(node: &Node, x: Term<'g>, dims: &[usize]) -> Result<[Term<'g>; 3]> {
    let x = x.cast(x.element().accumulator())?;
    let mean = x.reduce(ReduceKind::Mean, dims)?;
    let centered = x.minus(mean)?;
    let variance = centered.times(centered)?.reduce(ReduceKind::Mean, dims)?;
    let factor = variance.plus(node.float_or("epsilon", 1e-5)?)?.unary(Unary::Rsqrt)?;
    Ok([centered.times(factor)?, mean, factor])
}

fn grouped<'g>(node: &Node<'g>, groups: usize) -> Results<'g> {
    let x = node.floats(0)?;
    let (shape, channels) = (x.shape(), channels(x)?);
    ensure!(
        groups > 0 && channels.is_multiple_of(groups),
        "{groups} groups do not divide {channels} channels"
    );
    let split = [shape[0], groups, channels / groups, shape[2..].iter().product()];
    let normal = match groups == channels {
        true => standardized(node, x, &(2..x.rank()).collect_vec())?[0],
        false => standardized(node, x.reshape(&split)?, &[2, 3])?[0].reshape(&shape)?,
    };
    // Before opset 21, GroupNormalization had a scale and a bias for each group.
    let by_channel = |position| {
        let mut term = node.floats(position)?.cast(normal.element())?;
        if term.shape() != [channels] {
            term = term.reshape(&[groups, 1])?.broadcast(&split[1..3])?.reshape(&[channels])?;
        }
        term.aligned(1, x.rank())
    };
    one(normal.times(by_channel(1)?)?.plus(by_channel(2)?)?.cast(x.element())?)
}

fn layer<'g>(node: &Node<'g>) -> Results<'g> {
    let x = node.floats(0)?;
    let dims = (x.dim(node.int("axis")?.unwrap_or(-1))?..x.rank()).collect_vec();
    let spread = |position| node.floats(position)?.broadcast(&x.shape());
    let [normal, mean, factor] = standardized(node, x, &dims)?;
    let scaled = normal.cast(x.element())?.times(spread(1)?)?;
    let y = if node.optional(2).is_some() { scaled.plus(spread(2)?)? } else { scaled };
    Ok(vec![y.into(), mean.cast(ElementType::F32)?.into(), factor.cast(ElementType::F32)?.into()])
}

fn local_response<'g>(node: &Node<'g>) -> Results<'g> {
    let (input, size) = (node.floats(0)?, node.count("size")?);
    let x = input.cast(input.element().accumulator())?;
    let across = Axis { low: (size as i64 - 1) / 2, high: size as i64 / 2, ..Axis::new(channels(x)?, size) };
    let mut axes = x.shape().into_iter().map(|size| Axis::new(size, 1)).collect_vec();
    axes[1] = across;
    let energy = x.times(x)?.apply(Op::Pool(Pool { kind: PoolKind::AveragePadded, axes }))?;
    let base = energy.times(node.float_or("alpha", 1e-4)?)?.plus(node.float_or("bias", 1.0)?)?;
    one(x.over(base.binary(Binary::Pow, node.float_or("beta", 0.75)?)?)?.cast(input.element())?)
}

fn softmax<'g>(node: &Node<'g>, log: bool) -> Results<'g> {
    let x = node.floats(0)?;
    // Before opset 13, it ran over the axis and all after it.
    let flattens = node.opset < 13;
    let (dim, shape) = (x.dim(node.int("axis")?.unwrap_or(if flattens { 1 } else { -1 }))?, x.shape());
    let lines =
        if flattens { x.reshape(&[&shape[..dim], &[shape[dim..].iter().product()]].concat())? } else { x };
    one(lines.apply(Op::Softmax { dim, log })?.reshape(&shape)?)
}
