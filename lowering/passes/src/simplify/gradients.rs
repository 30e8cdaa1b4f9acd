//! Recognizing the two gradients in the forward convolutions that frameworks write them as.

use super::{Refusal, Rewritten};
use crate::missed::Missed;
use crate::rewrite::Built;
use convoy_ir::{Builder, Operation, Value};
use convoy_semantics::{Axis, Convolution, DimOrder, Direction, Layout, Op};
use itertools::Itertools;

/// An input gradient has no stride, and a reversed filter or a dilated input. In the second case a filter that
/// is not reversed is reversed here, which costs far less than multiplying by the zeros of the dilation.
pub(super) fn of_input<'c>(operation: Operation<'c>, written: &Convolution, exact: bool) -> Rewritten<'c> {
    let (builder, mut operands) = (Builder::before(operation), operation.operands());
    let order = &written.layout.filter;
    let taps = order.spatial().iter().zip(&written.axes).filter(|pair| pair.1.taps > 1).map(|pair| *pair.0);
    let taps = taps.collect_vec();
    let is_reversed = !taps.is_empty()
        && matches!(operands[1].producer(), Some((_, Op::Reverse { dims })) if taps.iter().all(|dim| dims.contains(dim)));
    let is_dilated = written.axes.iter().any(|axis| axis.input_dilation > 1 && axis.input > 1)
        && !resembles_filter_gradient(written);
    if written.direction != Direction::Forward || !(is_reversed || is_dilated) {
        return Err(Refusal::NoPattern);
    }
    if written.axes.iter().any(|axis| axis.stride > 1) {
        return Err(if is_dilated { Missed::StridedGradient.into() } else { Refusal::NoPattern });
    }
    if exact && written.element.is_float() && !taps.is_empty() {
        return Err(Missed::InexactGradient.into());
    }
    let forward = |axis: &Axis| {
        let low = axis.effective_taps() as i64 - 1 - axis.low;
        with_outputs(
            Axis { input: axis.output(), stride: axis.input_dilation, input_dilation: 1, low, ..*axis },
            axis.input,
        )
    };
    let Layout { input, output, .. } = written.layout.clone();
    let problem = Convolution {
        direction: Direction::BackwardInput,
        channels: written.filters,
        filters: written.channels,
        axes: written.axes.iter().map(forward).collect::<Option<_>>().ok_or(Refusal::NoPattern)?,
        layout: Layout { input: output, filter: swapped(order), output: input },
        ..written.clone()
    };
    let filter = builder.op(Op::Reverse { dims: taps }, &[operands[1]])?;
    operands[1] = move_groups(builder, filter, written.groups, order.outer(), order.channel())?;
    Ok(builder.op(problem, &operands)?)
}

/// In a filter gradient the batch and the channels have swapped places in both operands, and the filter, which
/// is the output's gradient, is dilated or no smaller than the result.
fn resembles_filter_gradient(written: &Convolution) -> bool {
    let Layout { input, filter, .. } = &written.layout;
    let is_large = written.axes.iter().any(|axis| axis.dilation > 1)
        || written.taps() >= written.axes.iter().map(Axis::output).product();
    input.channel() < input.outer() && filter.channel() == 0 && is_large
}

pub(super) fn of_filter<'c>(operation: Operation<'c>, written: &Convolution) -> Rewritten<'c> {
    let (builder, mut operands) = (Builder::before(operation), operation.operands());
    let Layout { input, filter, output } = &written.layout;
    if written.direction != Direction::Forward || !resembles_filter_gradient(written) {
        return Err(Refusal::NoPattern);
    }
    let forward = |axis: &Axis| {
        with_outputs(
            Axis { taps: axis.output(), stride: axis.dilation, dilation: axis.stride, ..*axis },
            axis.taps,
        )
    };
    let problem = Convolution {
        direction: Direction::BackwardFilter,
        batch: written.group_channels(),
        channels: written.batch.checked_mul(written.groups).ok_or(Refusal::NoPattern)?,
        axes: written.axes.iter().map(forward).collect::<Option<_>>().ok_or(Refusal::NoPattern)?,
        layout: Layout { input: swapped(input), filter: swapped(output), output: swapped(filter) },
        ..written.clone()
    };
    problem.validate().map_err(|_| Refusal::NoPattern)?;
    operands[0] = move_groups(builder, operands[0], written.groups, input.channel(), input.outer())?;
    Ok(builder.op(problem, &operands)?)
}

/// The window with the high padding that gives it this many outputs, as near to even padding as can be.
fn with_outputs(axis: Axis, outputs: usize) -> Option<Axis> {
    Axis { low: 0, high: 0, ..axis }.validate().ok().filter(|()| axis.input > 0)?;
    let reach = outputs.checked_sub(1)?.checked_mul(axis.stride)? + axis.effective_taps();
    let axis = Axis { high: (reach as i64 - axis.dilated_input() as i64).checked_sub(axis.low)?, ..axis };
    axis.validate().ok()?;
    Some(axis.with_high_near(axis.low.max(0))).filter(|axis| axis.validate().is_ok())
}

/// The order with its first two logical dimensions exchanged.
fn swapped(order: &DimOrder) -> DimOrder {
    let mut swapped = order.clone();
    swapped.0.swap(0, 1);
    swapped
}

/// Takes the groups from the outside of dimension `from` to the outside of dimension `to`. This undoes what
/// frameworks do to a grouped gradient's operand, and then both cancel.
fn move_groups<'c>(
    builder: Builder<'c>,
    value: Value<'c>,
    groups: usize,
    from: usize,
    to: usize,
) -> Built<'c> {
    if groups == 1 {
        return Ok(value);
    }
    let mut shape = value.tensor_type().shape;
    shape[from] /= groups;
    let mut split = shape.clone();
    split.insert(from, groups);
    let mut permutation = (0..split.len()).filter(|&dim| dim != from).collect_vec();
    permutation.insert(to, from);
    shape[to] *= groups;
    builder.reshape(builder.transpose(builder.reshape(value, &split)?, &permutation)?, &shape)
}
