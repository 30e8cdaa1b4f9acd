//! The translation of each ONNX op.

mod activation;
mod arithmetic;
mod convolution;
mod integer;
mod matrix;
mod movement;
mod normalization;
mod pool;
mod quantize;
mod resize;
mod shape;
mod window;

use super::node::Node;
use super::operand::Operand;
use anyhow::Result;

/// A node's results.
type Results<'g> = Result<Vec<Operand<'g>>>;

type Translation = for<'g> fn(&Node<'g>) -> Results<'g>;

/// Ops by name.
type Table = &'static [(&'static str, Translation)];

const TABLES: [Table; 10] = [
    activation::OPS,
    arithmetic::OPS,
    convolution::OPS,
    matrix::OPS,
    movement::OPS,
    normalization::OPS,
    pool::OPS,
    quantize::OPS,
    resize::OPS,
    shape::OPS,
];

pub(super) fn translation(op: &str) -> Option<Translation> {
    TABLES.into_iter().flatten().find(|(name, _)| *name == op).map(|&(_, translation)| translation)
}

/// The names of the ONNX ops that can be imported.
pub fn supported_ops() -> impl Iterator<Item = &'static str> {
    TABLES.into_iter().flatten().map(|&(name, _)| name)
}

fn one<'g>(result: impl Into<Operand<'g>>) -> Results<'g> {
    Ok(vec![result.into()])
}
