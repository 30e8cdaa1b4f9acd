//! Small steps that several passes take.

use convoy_ir::{Builder, Failure, Operation, Rewriter, Value};
use convoy_semantics::{Map, Op};

/// A new value, or why it could not be built.
pub(crate) type Built<'c> = Result<Value<'c>, Failure<'c>>;

/// Erases every op whose results nothing needs, so that counts of uses can be trusted.
pub(crate) fn erase_dead(ir: &Rewriter) {
    ir.erase_unused(ir.operations().flat_map(Operation::results));
}

/// Builds `op` as the successor of `original`, whose schedule it keeps.
pub(crate) fn rebuild<'c>(
    builder: Builder<'c>,
    original: Operation<'c>,
    op: impl Into<Op>,
    operands: &[Value<'c>],
) -> Built<'c> {
    let value = builder.with_location(original.location()).op(op, operands)?;
    if let Some((new, schedule)) = value.defining_operation().zip(original.attribute("schedule")) {
        new.set_attribute("schedule", schedule);
    }
    Ok(value)
}

/// The op behind a value that has just one user, and that op's operand.
pub(crate) fn sole_producer(value: Value<'_>) -> Option<(Value<'_>, Op)> {
    let (producer, op) = value.only_user().and_then(|_| value.producer())?;
    Some((*producer.operands().first()?, op))
}

/// The dimensions that do not have size 1.
pub(crate) fn long_dims(shape: &[usize]) -> impl Iterator<Item = usize> + '_ {
    (0..shape.len()).filter(|&dim| shape[dim] != 1)
}

/// Whether two shapes differ only in dimensions of size 1.
pub(crate) fn same_but_for_units(shape: &[usize], other: &[usize]) -> bool {
    long_dims(shape).map(|dim| shape[dim]).eq(long_dims(other).map(|dim| other[dim]))
}

/// Whether transposing a tensor of this shape leaves every element where it is in memory.
pub(crate) fn moves_nothing(shape: &[usize], permutation: &[usize]) -> bool {
    permutation.iter().filter(|&&dim| shape[dim] != 1).is_sorted()
}

/// The permutation that undoes this one.
pub(crate) fn inverse(permutation: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; permutation.len()];
    permutation.iter().enumerate().for_each(|(position, &dim)| inverse[dim] = position);
    inverse
}

/// The op that an operation is, if it is still open to change.
pub(crate) fn open_op(operation: Operation) -> Option<Op> {
    operation.op().filter(|_| operation.is_open())
}

/// An op's map or epilogue, whose operands are the op's last.
pub(crate) fn map_of(op: &mut Op) -> Option<&mut Map> {
    match op {
        Op::Map { map, .. } => Some(map),
        Op::Convolution(problem) => problem.epilogue.as_mut(),
        _ => None,
    }
}
