//! Finding int8 tensors and their zero points behind the operands of an i32 product, so that it runs in int8.

use crate::onnx::integer::Product;
use crate::onnx::{Matmul, integer};
use crate::terms::{Graph, Term};
use anyhow::Result;
use convoy_ir::{Builder, Value};
use convoy_semantics::ElementType::{I8, I32};
use convoy_semantics::{Axis, Binary, Convolution, Direction, Layout, Op, Pad, Scalar, ScalarOp, Tensor};
use itertools::{Itertools, izip};

/// How many ops are looked through.
const DEEPEST: usize = 8;

/// Builds a convolution or a matrix product.
pub(crate) fn product<'c>(builder: Builder<'c>, op: Op, operands: [Value<'c>; 2]) -> Result<Value<'c>> {
    let graph = Graph::default();
    let mut search = Search { graph: &graph, leaves: Vec::new(), is_shifted: false };
    let found = operands.map(|operand| search.int8(operand));
    let sums = match (&op, found) {
        (_, [Some((_, zero)), _]) if zero.rank() > 0 || !search.is_shifted => None,
        (Op::Convolution(problem), [Some(x), Some(weights)]) if problem.direction == Direction::Forward => {
            problem.validate()?;
            Some(convolution(problem, x, weights)?)
        }
        (Op::Matmul { .. }, [Some(x), Some(weights)]) => {
            op.result_type(&operands.map(Value::tensor_type))?;
            Some(integer::sums(&Matmul::of(x.0), x, weights, None)?)
        }
        _ => None,
    };
    Ok(match sums {
        Some(sums) => graph.write(builder, &search.leaves, &[sums], |_| builder.location())?[0],
        None => builder.op(op, &operands)?,
    })
}

/// The most elements of what a zero point adds to one image's sums. With more, padding the image costs less.
const LARGEST_ADDEND: usize = 1 << 22;

/// For a convolution whose padding would make a zero point's addend too large: a pad of its image with that zero
/// point, and the convolution of the padded image, whose addend is one number for each filter.
pub fn padded_with_zero_point(problem: &Convolution, zero_point: Scalar) -> Option<(Pad, Convolution)> {
    let is_plain = |axis: &Axis| axis.low >= 0 && axis.high >= 0 && axis.input_dilation == 1;
    let padded = problem.axes.iter().filter(|axis| axis.low > 0 || axis.high > 0);
    let addend = padded.map(Axis::output).fold(problem.filters, usize::saturating_mul);
    if problem.direction != Direction::Forward
        || !problem.axes.iter().all(is_plain)
        || addend <= LARGEST_ADDEND
    {
        return None;
    }
    let amounts = |side: fn(&Axis) -> i64| {
        problem
            .layout
            .input
            .to_physical(&[0, 0].into_iter().chain(problem.axes.iter().map(side)).collect_vec())
    };
    let pad = Pad {
        low: amounts(|axis| axis.low),
        high: amounts(|axis| axis.high),
        value: zero_point,
        ..Pad::none(&problem.operand_types()[0])
    };
    let inside = |axis: &Axis| Axis { input: axis.padded_input() as usize, low: 0, high: 0, ..*axis };
    Some((pad, Convolution { axes: problem.axes.iter().map(inside).collect(), ..problem.clone() }))
}

/// A convolution's sums for a first operand that is `value` everywhere but in the padding. With a zero point's
/// negative, that is what the zero point adds to them. It is a constant, broadcast along whatever it does not vary by.
pub fn uniform_sums<'c>(
    builder: Builder<'c>,
    problem: &Convolution,
    value: f64,
    filter: &Tensor,
) -> Result<Value<'c>> {
    let graph = Graph::default();
    let plain = Convolution { layout: Layout::channels_first(problem.axes.len()), ..problem.clone() };
    let filter = graph.constant(filter.clone()).transpose(&problem.layout.filter.0)?;
    let sums = plain.apply_to_uniform(graph.scalar(problem.sums, value), filter)?;
    let role = problem.result_role();
    let order = plain.layout.of(role).transpose_to(problem.layout.of(role));
    let sums = sums.transpose(&order)?.broadcast(&problem.sums_type().shape)?;
    Ok(graph.write(builder, &[], &[sums], |_| builder.location())?[0])
}

fn convolution<'g>(
    problem: &Convolution,
    (x, zero): integer::Shifted<'g>,
    (filter, filter_zero): integer::Shifted<'g>,
) -> Result<Term<'g>> {
    let Layout { input, filter: order, output } = &problem.layout;
    let mut plain = Convolution { layout: Layout::channels_first(problem.axes.len()), ..problem.clone() };
    let mut x = x;
    // A pad of the zero point is the window's own padding.
    if let Some((Op::Pad(pad), operands)) = x.definition() {
        let pads = input.to_logical(&pad.axes(&operands[0].shape()));
        let only_adds = pads.iter().all(|pad| pad.low >= 0 && pad.high >= 0 && pad.input_dilation == 1);
        let is_spatial = pads[..2].iter().all(|pad| pad.low == 0 && pad.high == 0);
        let is_plain = plain.axes.iter().all(|axis| axis.low >= 0 && axis.input_dilation == 1);
        if only_adds && is_spatial && is_plain && zero.is_known_to(|zero| zero == pad.value.as_f64()) {
            x = operands[0];
            for (axis, pad) in izip!(&mut plain.axes, &pads[2..]) {
                axis.input = pad.input;
                axis.low += pad.low;
                axis.high += pad.high;
            }
        }
    }
    let filter_zero = if filter_zero.rank() == 0 { filter_zero } else { filter_zero.transpose(&order.0)? };
    let sums = integer::sums(
        &plain,
        (x.transpose(&input.0)?, zero),
        (filter.transpose(&order.0)?, filter_zero),
        None,
    )?;
    sums.transpose(&plain.layout.output.transpose_to(output))
}

/// Makes terms of values.
struct Search<'g, 'c> {
    graph: &'g Graph,
    /// The values that are the graph's arguments.
    leaves: Vec<Value<'c>>,
    /// Whether it has met a zero point or unsigned bytes. Plain widened operands are left for `conv-simplify`.
    is_shifted: bool,
}

impl<'g, 'c> Search<'g, 'c> {
    /// An i32 value as an int8 tensor less an int8 zero point, which is a scalar or has the tensor's shape.
    fn int8(&mut self, value: Value<'c>) -> Option<integer::Shifted<'g>> {
        let (stored, zero) = self.shifted(value, DEEPEST).filter(|_| value.tensor_type().element == I32)?;
        Some((stored, narrowed(zero)?))
    }

    /// As [`Self::int8`], but the zero point is any i32.
    fn shifted(&mut self, value: Value<'c>, depth: usize) -> Option<integer::Shifted<'g>> {
        let zero = |value: i64| self.graph.scalar(I32, value);
        let Some((producer, op)) = value.producer() else {
            let none = zero(0);
            return Some((narrowed(self.term(value, 0)?)?, none));
        };
        let depth = depth.checked_sub(1)?;
        let first = *producer.operands().first()?;
        match op {
            Op::Elementwise(ScalarOp::Convert(conversion)) if first.tensor_type().element == I8 => {
                let zero = zero(if conversion.unsigned { -128 } else { 0 });
                let x = self.term(first, 1)?;
                self.is_shifted |= conversion.unsigned;
                // With its top bit flipped, an unsigned byte is a signed one that is 128 less.
                Some((if conversion.unsigned { x.binary(Binary::Xor, -128.0).ok()? } else { x }, zero))
            }
            Op::Elementwise(ScalarOp::Binary(Binary::Sub)) => {
                let (stored, zero) = self.shifted(first, depth)?;
                self.is_shifted = true;
                let more = self.uniform(producer.operand(1), depth)?;
                Some((stored, if zero.is_zero() { more } else { zero.plus(more).ok()? }))
            }
            Op::Transpose { .. } | Op::Reshape { .. } | Op::Reverse { .. } => {
                let (stored, zero) = self.shifted(first, depth)?;
                let moved = if zero.rank() == 0 { zero } else { zero.apply(op.clone()).ok()? };
                Some((stored.apply(op).ok()?, moved))
            }
            _ => None,
        }
    }

    /// A zero point, as a scalar if it is one that was spread out.
    fn uniform(&mut self, value: Value<'c>, depth: usize) -> Option<Term<'g>> {
        let ty = value.tensor_type();
        if let Some(scalar) = value.splat() {
            return Some(self.graph.scalar(ty.element, scalar));
        }
        let inner = value.producer().filter(|(_, op)| {
            depth > 0
                && matches!(
                    op,
                    Op::Broadcast { .. } | Op::Reshape { .. } | Op::Elementwise(ScalarOp::Convert(_))
                )
        });
        let Some((producer, op)) = inner else {
            let term = self.term(value, 0)?;
            return if ty.count() == 1 { term.reshape(&[]).ok() } else { Some(term) };
        };
        let inner = self.uniform(producer.operand(0), depth - 1)?;
        if inner.rank() == 0 && !matches!(op, Op::Elementwise(_)) {
            Some(inner)
        } else {
            inner.apply(op).ok()
        }
    }

    /// A value as a term that knows a constant's elements, and this many pads behind it.
    fn term(&mut self, value: Value<'c>, pads: usize) -> Option<Term<'g>> {
        let ty = value.tensor_type();
        match (value.splat(), value.producer()) {
            (Some(scalar), _) => self.graph.scalar(ty.element, scalar).broadcast(&ty.shape).ok(),
            (_, Some((pad, op @ Op::Pad(_)))) if pads > 0 => {
                self.term(pad.operand(0), pads - 1)?.apply(op).ok()
            }
            _ if value.is_constant() => Some(self.graph.constant(value.constant().ok()?)),
            _ => {
                self.leaves.push(value);
                Some(self.graph.argument(self.leaves.len() - 1, ty))
            }
        }
    }
}

/// An i32 term in int8, if it is known to fit.
fn narrowed(wide: Term) -> Option<Term> {
    match wide.definition() {
        Some((Op::Elementwise(ScalarOp::Convert(it)), from)) if from[0].element() == I8 && !it.unsigned => {
            Some(from[0])
        }
        // That of unsigned bytes, if it is one itself.
        Some((Op::Elementwise(ScalarOp::Binary(Binary::Add)), parts)) if !wide.is_constant() => {
            let Some((Op::Elementwise(ScalarOp::Convert(it)), from)) = parts[1].definition() else {
                return None;
            };
            let is_byte =
                it.unsigned && from[0].element() == I8 && parts[0].is_known_to(|zero| zero == -128.0);
            is_byte.then(|| from[0].binary(Binary::Xor, -128.0).ok())?
        }
        Some((op @ (Op::Broadcast { .. } | Op::Transpose { .. } | Op::Reshape { .. }), from)) => {
            narrowed(from[0])?.apply(op).ok()
        }
        _ => wide.is_known_to(|value| (-128.0..=127.0).contains(&value)).then(|| wide.cast(I8).ok())?,
    }
}
