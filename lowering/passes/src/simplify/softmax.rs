//! Recognizing softmax and log-softmax, in the forms that subtract the maximum first.

use super::Simplified;
use crate::rewrite::long_dims;
use convoy_ir::{Builder, Operation, Value};
use convoy_semantics::{Binary, Op, ReduceKind, ScalarOp, Unary};

pub(super) fn recognize(operation: Operation<'_>, op: ScalarOp) -> Simplified<'_> {
    let operands = operation.operands();
    let (found, log) = match op {
        ScalarOp::Binary(Binary::Div) => (softmax(operands[0], operands[1]), false),
        ScalarOp::Binary(Binary::Sub) => (log_softmax(operands[0], operands[1]), true),
        _ => return Ok(None),
    };
    found.map(|(input, dim)| Builder::before(operation).op(Op::Softmax { dim, log }, &[input])).transpose()
}

/// `exp(shifted) / sum(exp(shifted))`.
fn softmax<'c>(powers: Value<'c>, total: Value<'c>) -> Option<(Value<'c>, usize)> {
    let (input, dim) = shift(operands_of(powers, ScalarOp::Unary(Unary::Exp))?[0])?;
    (reduction(spread(total, dim)?, ReduceKind::Sum)? == (powers, dim)).then_some((input, dim))
}

/// `shifted - log(sum(exp(shifted)))`.
fn log_softmax<'c>(shifted: Value<'c>, logarithm: Value<'c>) -> Option<(Value<'c>, usize)> {
    let (input, dim) = shift(shifted)?;
    let total = operands_of(spread(logarithm, dim)?, ScalarOp::Unary(Unary::Log))?[0];
    let (powers, along) = reduction(total, ReduceKind::Sum)?;
    (along == dim && operands_of(powers, ScalarOp::Unary(Unary::Exp))? == [shifted]).then_some((input, dim))
}

/// `input - max(input)`, and the dimension.
fn shift(shifted: Value<'_>) -> Option<(Value<'_>, usize)> {
    let [input, greatest] = operands_of(shifted, ScalarOp::Binary(Binary::Sub))?[..] else { return None };
    let along = |dim: &usize| {
        spread(greatest, *dim).and_then(|line| reduction(line, ReduceKind::Max)) == Some((input, *dim))
    };
    let ty = input.tensor_type();
    Some((input, (0..ty.rank()).find(along).filter(|_| ty.element.is_float())?))
}

fn operands_of(value: Value<'_>, wanted: ScalarOp) -> Option<Vec<Value<'_>>> {
    value.producer().filter(|(_, op)| *op == wanted.into()).map(|(producer, _)| producer.operands())
}

/// The tensor that is repeated along `dim`, and along no other dimension, to make `value`.
fn spread(value: Value<'_>, dim: usize) -> Option<Value<'_>> {
    let (broadcast, Op::Broadcast { dims, shape }) = value.producer()? else { return None };
    let own = broadcast.operand(0).tensor_type().shape;
    let others = long_dims(&shape).filter(|&other| other != dim);
    long_dims(&own).map(|own| dims[own]).eq(others).then(|| broadcast.operand(0))
}

/// The tensor and the one dimension that `value` is a reduction of. Reshapes keep the order of its elements, and
/// frameworks sum narrow floats in a wider type.
fn reduction(mut value: Value<'_>, wanted: ReduceKind) -> Option<(Value<'_>, usize)> {
    let element = value.tensor_type().element;
    let mut found = None;
    while let Some((producer, op)) = value.producer() {
        match op {
            Op::Reshape { .. } if found.is_none() => {}
            Op::Reduce { kind, dims } if kind == wanted && dims.len() == 1 && found.is_none() => {
                found = Some(dims[0]);
            }
            Op::Elementwise(ScalarOp::Convert(conversion))
                if conversion.to.holds(element) && (found.is_none() || conversion.to != element) => {}
            _ => break,
        }
        value = producer.operand(0);
    }
    Some((value, found?))
}
