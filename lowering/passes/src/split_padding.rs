//! Making a convolution's awkward padding explicit.

use crate::recipe::Recipe;
use convoy_ir::{Builder, Failure, Pass, Rewriter};
use convoy_semantics::{Axis, Direction, Op, Pad, PaddingSplit, Role, Slice, TensorType};
use itertools::{Itertools, izip};

/// Leaves each convolution only even padding, as cuDNN's legacy calls need
///
/// The padding that both sides share stays in the convolution, and only the excess moves to a `conv.pad`. Negative
/// padding becomes a `conv.slice`, and input dilation an interior pad. High padding that no window reaches changes
/// for free. An input gradient is computed larger instead, and sliced.
///
/// ```mlir
/// %y = conv.forward %x, %w layout(nwc, ksc -> nwc) pad [[1, 2]]
/// // becomes
/// %0 = conv.pad %x low [0, 0, 0] high [0, 1, 0]
/// %y = conv.forward %0, %w layout(nwc, ksc -> nwc) pad [[1, 1]]
/// ```
#[derive(clap::Parser)]
#[command(name = "conv-split-padding", verbatim_doc_comment)]
pub struct SplitPadding {}

impl Pass for SplitPadding {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        for operation in ir.operations() {
            let Some(convolution) = operation.convolution() else { continue };
            let mut recipe = Recipe::new(&convolution);
            split_padding(&mut recipe, Axis::split_padding);
            if recipe.convolution == convolution {
                continue;
            }
            if let Err(reason) = recipe.validate_in_place_of(operation) {
                operation.location().remark(format_args!("padding is not split: {reason:#}"));
                continue;
            }
            let builder = Builder::before(operation);
            let value =
                recipe.build(builder, &operation.operands(), |op, fed| builder.op(op.clone(), fed))?;
            ir.replace(operation, value);
        }
        Ok(())
    }
}

/// Leaves the convolution the windows that `split` does, and makes the rest of its padding explicit.
pub fn split_padding(recipe: &mut Recipe, split: fn(&Axis) -> PaddingSplit) {
    let convolution = &recipe.convolution;
    let input = TensorType::new(convolution.element, convolution.shape(Role::Input));
    let mut explicit = Pad::none(&input);
    let splits = convolution.axes.iter().map(split).collect_vec();
    for (&dim, split) in convolution.layout.input.spatial().iter().zip(&splits) {
        (explicit.low[dim], explicit.high[dim], explicit.interior[dim]) =
            (split.low, split.high, split.interior);
    }
    if convolution.direction != Direction::BackwardInput {
        recipe.feeds[0].ops.extend(crop_then_pad(&input, explicit));
    } else if explicit != Pad::none(&input) {
        let ops = gradient_of_pad(&convolution.sums_type(), &explicit);
        // An epilogue belongs to the elements of the true gradient, so it must follow these.
        recipe.detach_epilogue();
        recipe.follow_with(ops);
    }
    recipe.convolution.axes = splits.iter().map(|split| split.rest).collect();
}

/// The pad, with its crops taken out to a slice wherever they cut only into the input itself.
fn crop_then_pad(input: &TensorType, mut pad: Pad) -> impl Iterator<Item = Op> {
    let mut slice = Slice::all(&input.shape);
    for (dim, &size) in input.shape.iter().enumerate() {
        let [before, after] = [pad.low[dim], pad.high[dim]].map(cropped);
        if pad.interior[dim] == 0 && before + after <= size {
            (slice.start[dim], slice.limit[dim]) = (before, size - after);
            (pad.low[dim], pad.high[dim]) = (pad.low[dim].max(0), pad.high[dim].max(0));
        }
    }
    let slice = (slice != Slice::all(&input.shape)).then_some(Op::Slice(slice));
    slice.into_iter().chain((pad != Pad::none(input)).then_some(Op::Pad(pad)))
}

/// Takes the gradient of a pad's result to `gradient`, that of its operand: cropped elements get zeros, and added
/// ones are dropped.
fn gradient_of_pad(gradient: &TensorType, pad: &Pad) -> Vec<Op> {
    let restored = |amounts: &[i64]| amounts.iter().map(|&amount| cropped(amount) as i64).collect();
    let zeros = Pad { low: restored(&pad.low), high: restored(&pad.high), ..Pad::none(gradient) };
    let axes = pad.axes(&gradient.shape);
    let start = axes.iter().map(|axis| axis.low.max(0) as usize).collect_vec();
    let slice = Slice {
        limit: izip!(&start, &axes).map(|(start, axis)| start + axis.dilated_input()).collect(),
        stride: axes.iter().map(|axis| axis.input_dilation).collect(),
        start,
    };
    let has_added = axes.iter().any(|axis| axis.low > 0 || axis.high > 0 || axis.input_dilation > 1);
    let zeros = (zeros != Pad::none(gradient)).then_some(Op::Pad(zeros));
    zeros.into_iter().chain(has_added.then_some(Op::Slice(slice))).collect()
}

/// How many elements this amount of padding removes.
pub fn cropped(amount: i64) -> usize {
    amount.min(0).unsigned_abs() as usize
}
