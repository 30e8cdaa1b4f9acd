//! Products of int8 tensors that have zero points.
//!
//! `(x - zx) * (w - zw)` is `x * w - zx * w`, less the same two terms with `zw` for `w`. Each is an int8 product
//! that takes padding as 0, so in the total, padding stands for the zero point. The terms without `x` are constants
//! in a trained model.

use crate::terms::{Quantized, Term};
use anyhow::{Result, bail, ensure};
use convoy_semantics::ElementType::{I8, I32, I64};
use convoy_semantics::{Op, Pad, ReduceKind, Scalar, Unary};

/// A convolution or a matrix product of an input and weights.
pub(crate) trait Product<'g>: Sized {
    /// The product of terms that have the operands' shapes. Integers are summed in i32, and 8-bit floats in f32.
    fn apply(&self, x: Term<'g>, weights: Term<'g>) -> Result<Term<'g>>;

    /// The product for an input that is the scalar `value` everywhere, in a shape that broadcasts to the result's.
    fn apply_to_uniform(&self, value: Term<'g>, weights: Term<'g>) -> Result<Term<'g>>;

    /// A pad of the input with its zero point, and the product that follows it, if that is the cheaper form.
    fn padded_with(&self, _zero_point: Scalar) -> Option<(Pad, Self)> {
        None
    }

    /// The most products in one sum.
    fn terms(&self) -> usize;

    /// Reshapes a scale of the weights to broadcast to the result, unless it varies within a sum.
    fn scale_of_result(&self, scale: Term<'g>) -> Option<Term<'g>>;
}

/// An int8 tensor and its zero point.
pub(crate) type Shifted<'g> = (Term<'g>, Term<'g>);

/// `(x - zx) * (w - zw) + bias`, in i32.
pub(crate) fn sums<'g>(
    product: &impl Product<'g>,
    (x, x_zero): Shifted<'g>,
    weights: Shifted<'g>,
    bias: Option<Term<'g>>,
) -> Result<Term<'g>> {
    ensure!([x, weights.0].iter().all(|term| term.element() == I8), "its operands must be int8 or uint8");
    ensure!(x_zero.rank() == 0, "the first operand must have a single zero point");
    let zero_point = x_zero.known().filter(|_| !x_zero.is_zero()).map(|zero_point| zero_point.get(0));
    if let Some((pad, rest)) = zero_point.and_then(|zero_point| product.padded_with(zero_point)) {
        return sums(&rest, (x.pad(pad)?, x_zero), weights, bias);
    }
    let (weights, offsets) = centered(weights)?;
    let centered_product = |apply: &dyn Fn(Term<'g>) -> Result<Term<'g>>| match offsets {
        Some(offsets) => apply(weights)?.minus(apply(offsets)?),
        None => apply(weights),
    };
    let sums = centered_product(&|weights| product.apply(x, weights))?;
    let mut addend = bias;
    if !x_zero.is_zero() {
        let excess = centered_product(&|weights| product.apply_to_uniform(x_zero, weights))?;
        addend = Some(bias.unwrap_or_else(|| x.graph.scalar(I32, 0)).minus(excess)?);
    }
    addend.map_or(Ok(sums), |addend| sums.plus(addend.broadcast(&sums.shape())?))
}

/// The weights less their zero point if int8 holds that; else the weights, and the zero point in their shape.
fn centered<'g>((weights, zero): Shifted<'g>) -> Result<(Term<'g>, Option<Term<'g>>)> {
    if zero.is_zero() {
        return Ok((weights, None));
    }
    let wide = weights.cast(I32)?.minus(zero.cast(I32)?)?;
    if wide.is_constant() {
        // Computing it once serves both bounds and the result.
        wide.value()?;
        if lies_within(wide, -128.0, 127.0)? {
            return Ok((wide.cast(I8)?, None));
        }
    }
    Ok((weights, Some(zero.broadcast(&weights.shape())?)))
}

/// Whether a term is known to lie between two bounds.
fn lies_within(term: Term, low: f64, high: f64) -> Result<bool> {
    let extreme = |kind| term.apply(Op::Reduce { kind, dims: (0..term.rank()).collect() });
    Ok(extreme(ReduceKind::Min)?.is_known_to(|least| least >= low)
        && extreme(ReduceKind::Max)?.is_known_to(|greatest| greatest <= high))
}

/// The product of quantized operands plus an i32 bias, as quantized sums.
pub(super) fn quantized<'g>(
    product: &impl Product<'g>,
    x: Quantized<'g>,
    weights: Quantized<'g>,
    bias: Option<Term<'g>>,
) -> Result<Quantized<'g>> {
    let scale = product.scale_of_result(weights.scale).filter(|_| x.scale.rank() == 0);
    let Some(scale) = scale else { bail!("a scale may vary only along the weights' output channels") };
    let stored = sums(product, (x.stored, x.zero_point), (weights.stored, weights.zero_point), bias)?;
    Ok(Quantized { stored, zero_point: stored.graph.scalar(I32, 0), scale: x.scale.times(scale)? })
}

/// The product of two terms plus a bias, where `align` shapes the bias to broadcast to the result. If both terms
/// were dequantized from int8, or both from FP8, it is the product of those values times one scale.
pub(super) fn real<'g>(
    product: &impl Product<'g>,
    [x, weights]: [Term<'g>; 2],
    bias: Option<Term<'g>>,
    align: impl Fn(Term<'g>) -> Result<Term<'g>>,
) -> Result<Term<'g>> {
    let element = x.element();
    ensure!(weights.element() == element, "its operands are {element} and {}", weights.element());
    let int8 = |term| Quantized::behind(term).filter(|quantized| quantized.stored.element() == I8);
    let x_integers = int8(x).filter(|x| x.scale.rank() == 0 && x.zero_point.rank() == 0);
    let weight_integers = int8(weights).and_then(|w| Some((w, product.scale_of_result(w.scale)?)));
    let sums = match (x_integers, weight_integers) {
        (Some(x), Some((weights, scale))) => {
            let integers = bias.and_then(|bias| integer_bias(bias, x.scale.times(scale).ok()?, &align));
            if integers.is_some_and(|bias| leaves_room(product, weights, bias).unwrap_or(false)) {
                return quantized(product, x, weights, integers)?.dequantize(element);
            }
            quantized(product, x, weights, None)?.dequantize(element)?
        }
        _ => match of_fp8(product, [x, weights]) {
            Some(sums) => sums.dequantize(element)?,
            None => product.apply(x, weights)?,
        },
    };
    bias.map_or(Ok(sums), |bias| sums.plus(align(bias)?.broadcast(&sums.shape())?))
}

/// The sums of the 8-bit floats behind two terms, if the product takes those, and no scale varies within a sum.
fn of_fp8<'g>(product: &impl Product<'g>, operands: [Term<'g>; 2]) -> Option<Quantized<'g>> {
    let is_fp8 =
        |quantized: &Quantized| quantized.stored.element().is_fp8() && quantized.zero_point.is_zero();
    let [x, weights] = operands.map(|term| Quantized::behind(term).filter(is_fp8));
    let (x, weights) =
        x.filter(|x| x.scale.rank() == 0 && operands[0].element().bits() <= 32).zip(weights)?;
    let scale = x.scale.times(product.scale_of_result(weights.scale)?).ok()?;
    let stored = product.apply(x.stored, weights.stored).ok()?;
    Some(Quantized { stored, zero_point: stored.graph.scalar(stored.element(), 0), scale })
}

/// The integers behind a bias, aligned, if they have the scale of the sums.
fn integer_bias<'g>(
    bias: Term<'g>,
    scale: Term<'g>,
    align: impl Fn(Term<'g>) -> Result<Term<'g>>,
) -> Option<Term<'g>> {
    let bias =
        Quantized::behind(bias).filter(|bias| bias.stored.element() == I32 && bias.zero_point.is_zero())?;
    let own_scale = if bias.scale.rank() == 0 { bias.scale } else { align(bias.scale).ok()? };
    // Quantizers multiply the two scales in various precisions.
    let has_scale = own_scale.over(scale).ok()?.is_known_to(|ratio| (ratio - 1.0).abs() < 3e-7);
    align(bias.stored).ok().filter(|_| has_scale)
}

/// Whether adding the bias cannot overflow i32. Quantizers give a channel of tiny weights a bias near that limit.
fn leaves_room<'g>(product: &impl Product<'g>, weights: Quantized<'g>, bias: Term<'g>) -> Result<bool> {
    let (limit, bias) = (f64::from(i32::MAX), bias.cast(I64)?.unary(Unary::Abs)?);
    if lies_within(bias, 0.0, limit - 255.0 * 255.0 * product.terms() as f64)? {
        return Ok(true);
    }
    let sizes = weights.stored.cast(I32)?.minus(weights.zero_point.cast(I32)?)?.unary(Unary::Abs)?;
    let largest = product.apply_to_uniform(bias.graph.scalar(I32, 1), sizes)?.cast(I64)?.times(255.0)?;
    lies_within(largest.plus(bias)?, 0.0, limit)
}
