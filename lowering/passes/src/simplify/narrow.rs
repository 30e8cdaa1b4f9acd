//! Convolving operands in the type that they were widened from.

use super::{Refusal, Rewritten};
use crate::missed::Missed;
use convoy_ir::{Builder, Operation, Value};
use convoy_semantics::{Conversion, Convolution, ElementType, Op, ScalarOp, Tensor, TensorType};

/// The most products of two `i8` whose sum always fits an `i32`.
const MAX_PRODUCTS: usize = i32::MAX as usize / (128 * 128);

pub(super) fn operands<'c>(operation: Operation<'c>, problem: &Convolution) -> Rewritten<'c> {
    use ElementType::*;
    let (builder, mut operands) = (Builder::before(operation), operation.operands());
    let narrow = operands[..2].iter().find_map(|&operand| widened_from(operand)).ok_or(Refusal::NoPattern)?;
    let narrow = narrow.tensor_type().element;
    let sums = match (narrow, problem.element) {
        (F16 | BF16, F32) => F32,
        (I8, _) => I32,
        _ => return Err(Refusal::NoPattern),
    };
    let products = problem.reduction_length();
    if narrow == I8 && problem.sums != I32 && products > MAX_PRODUCTS {
        return Err(Missed::SumsMayOverflow { products }.into());
    }
    // At most one operand is a constant, so nothing is built unless both fit.
    for operand in &mut operands[..2] {
        let source = widened_from(*operand).filter(|source| source.tensor_type().element == narrow);
        *operand = source
            .or_else(|| narrowed_constant(builder, *operand, narrow))
            .ok_or(Missed::OneOperandNarrow { narrow })?;
    }
    let narrowed = builder.op(Convolution { element: narrow, sums, ..problem.bare() }, &operands[..2])?;
    let widened = builder.convert(narrowed, Conversion::to(problem.sums))?;
    let Some(epilogue) = &problem.epilogue else { return Ok(widened) };
    let (shape, map) = (problem.sums_type().shape, epilogue.after(problem.sums_type()));
    Ok(builder.op(Op::Map { shape, map }, &[&[widened], &operands[2..]].concat())?)
}

fn widened_from(value: Value<'_>) -> Option<Value<'_>> {
    let (convert, Op::Elementwise(ScalarOp::Convert(conversion))) = value.producer()? else { return None };
    let source = convert.operand(0);
    (!conversion.unsigned && conversion.to.holds(source.tensor_type().element)).then_some(source)
}

/// A constant in the narrower type, if that holds each of its values.
fn narrowed_constant<'c>(builder: Builder<'c>, value: Value<'c>, narrow: ElementType) -> Option<Value<'c>> {
    let fits = |value| narrow.fit(value).order(value).is_some_and(std::cmp::Ordering::is_eq);
    let ty = TensorType::new(narrow, value.tensor_type().shape);
    if let Some(splat) = value.splat() {
        return fits(splat).then(|| builder.splat(&ty, narrow.fit(splat)));
    }
    let wide = value.constant().ok().filter(|wide| wide.values().all(fits))?;
    Some(builder.constant(&Tensor::from_fn(ty, |index| wide.get(index))))
}
