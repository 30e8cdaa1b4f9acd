//! Folding pads into the windows of convolutions and pools.

use super::identities::adds_nothing;
use super::{Refusal, Rewritten, Simplified};
use crate::missed::Missed;
use convoy_ir::{Builder, Operation};
use convoy_semantics::{Axis, Convolution, Direction, Op, Pool, PoolKind};
use itertools::Itertools;

pub(super) fn into_convolution<'c>(operation: Operation<'c>, problem: &Convolution) -> Rewritten<'c> {
    let mut operands = operation.operands();
    let padded = operands[0].producer().filter(|_| problem.direction != Direction::BackwardInput);
    let Some((producer, Op::Pad(pad))) = padded else { return Err(Refusal::NoPattern) };
    operands[0] = producer.operand(0);
    let pads = problem.layout.input.to_logical(&pad.axes(&operands[0].tensor_type().shape));
    let (outer, spatial) = pads.split_at(2);
    if !outer.iter().all(adds_nothing) {
        return Err(Missed::PadOutsideWindow { pad: producer.into() }.into());
    }
    let only_crops =
        spatial.iter().all(|pad| pad.low <= 0 && pad.high <= 0 && pad.dilated_input() == pad.input);
    if pad.value.as_f64() != 0.0 && !only_crops {
        return Err(Missed::PadValue { pad: producer.into(), value: pad.value }.into());
    }
    let uncrops =
        |(pad, window): (&Axis, &Axis)| (pad.low < 0 && window.low > 0) || (pad.high < 0 && window.high > 0);
    if spatial.iter().zip(&problem.axes).any(uncrops) {
        return Err(Missed::CropThenPad { pad: producer.into() }.into());
    }
    let axes = spatial.iter().zip(&problem.axes).map(|(pad, window)| combine(pad, window));
    let axes = axes.collect::<Option<_>>().ok_or(Refusal::NoPattern)?;
    Ok(Builder::before(operation).op(Convolution { axes, ..problem.clone() }, &operands)?)
}

/// The window over a pad's operand that sees what `window` sees of the pad's result.
fn combine(pad: &Axis, window: &Axis) -> Option<Axis> {
    let step = window.input_dilation;
    let combined = Axis {
        input: pad.input,
        low: pad.low * step as i64 + window.low,
        high: pad.high * step as i64 + window.high,
        input_dilation: if pad.input > 1 { pad.input_dilation * step } else { 1 },
        ..*window
    };
    (combined.validate().is_ok() && combined.padded_input() == window.padded_input()).then_some(combined)
}

/// Folds a pad of the value that a pool ignores. Crops and interior padding stay outside.
pub(super) fn into_pool<'c>(operation: Operation<'c>, op: &Op) -> Simplified<'c> {
    let Op::Pool(Pool { kind, axes }) = op else { return Ok(None) };
    let Some((producer, Op::Pad(pad))) = operation.operand(0).producer() else { return Ok(None) };
    let input = producer.operand(0);
    let ty = input.tensor_type();
    let (kind, ignored) = match kind {
        PoolKind::Max => (*kind, ty.element.range().0),
        PoolKind::Min => (*kind, ty.element.range().1),
        PoolKind::Sum | PoolKind::AveragePadded => (*kind, ty.element.zero()),
        // With no padding of its own, an average divides by every tap.
        PoolKind::Average if axes.iter().all(adds_nothing) => (PoolKind::AveragePadded, ty.element.zero()),
        PoolKind::Average => return Ok(None),
    };
    let pads = pad.axes(&ty.shape);
    let only_adds = pads.iter().all(|pad| pad.low >= 0 && pad.high >= 0 && pad.dilated_input() == pad.input);
    if pad.value != ignored || !only_adds {
        return Ok(None);
    }
    let axes: Option<_> = pads.iter().zip_eq(axes).map(|(pad, window)| combine(pad, window)).collect();
    axes.map(|axes| Builder::before(operation).op(Op::Pool(Pool { kind, axes }), &[input])).transpose()
}
