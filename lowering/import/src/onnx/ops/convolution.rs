//! Convolutions: plain, transposed and quantized.

use super::integer::{self, Product};
use super::movement::joined;
use super::quantize::{quantize, quantized_input, zero_point};
use super::{Results, Table, activation, one, window};
use crate::onnx::node::Node;
use crate::terms::Term;
use anyhow::{Result, bail, ensure};
use convoy_semantics::ElementType::F32;
use convoy_semantics::{Axis, Convolution, Direction, Layout, Pad, ReduceKind, Scalar};

pub(super) const OPS: Table = &[
    ("CausalConvWithState", causal),
    ("Conv", |node| real(node, Direction::Forward)),
    ("ConvInteger", conv_integer),
    ("ConvTranspose", |node| real(node, Direction::BackwardInput)),
    ("QLinearConv", qlinear_conv),
];

fn real<'g>(node: &Node<'g>, direction: Direction) -> Results<'g> {
    let (x, filter) = (node.floats(0)?, node.floats(1)?);
    let problem = problem(node, direction, x, filter)?;
    let bias = node.optional(2).map(|bias| bias.term);
    one(integer::real(&problem, [x, filter], bias, |bias| by_channel(&problem, bias))?)
}

fn conv_integer<'g>(node: &Node<'g>) -> Results<'g> {
    let (x, filter) = (node.input(0)?, node.input(1)?);
    let problem = problem(node, Direction::Forward, x.term, filter.term)?;
    let (x_zero, filter_zero) = (zero_point(node, 2, x, 1)?, zero_point(node, 3, filter, 0)?);
    one(integer::sums(&problem, (x.term, x_zero), (filter.term, filter_zero), None)?)
}

fn qlinear_conv<'g>(node: &Node<'g>) -> Results<'g> {
    let (x, filter) = (quantized_input(node, 0, 1)?, quantized_input(node, 3, 0)?);
    let problem = problem(node, Direction::Forward, x.stored, filter.stored)?;
    let bias = node.optional(8).map(|bias| by_channel(&problem, bias.term)).transpose()?;
    one(quantize(node, integer::quantized(&problem, x, filter, bias)?.dequantize(F32)?, 6, 1, F32)?)
}

/// A depthwise convolution of a sequence that follows its state, and the state for the next.
fn causal<'g>(node: &Node<'g>) -> Results<'g> {
    let x = node.floats(0)?;
    let filter = node.floats(1)?;
    let (&[batch, channels, length], &[_, _, taps @ (1..)]) = (&x.shape()[..], &filter.shape()[..]) else {
        bail!("the input is {} and the filter is {}, but they must have rank 3", x.ty(), filter.ty());
    };
    let dilation = node.size_or("dilation", 1)?;
    let history = (taps - 1).saturating_mul(dilation);
    let state =
        node.optional(3).map_or(x.like(0.0), |state| state.term).broadcast(&[batch, channels, history])?;
    let whole = joined(&[state, x], 2)?;
    let axes = vec![Axis { dilation, ..Axis::new(history + length, taps) }];
    let plain = Convolution::new(F32, batch, channels, channels, axes);
    let problem = Convolution { groups: channels.max(1), layout: Layout::channels_first(1), ..plain };
    let bias = node.optional(2).map(|bias| bias.term);
    let sums =
        integer::real(&problem, [whole, filter], bias, |bias| by_channel(&problem, bias))?.widened()?;
    let y = match node.text_or("activation", "none")? {
        "none" => sums,
        "silu" | "swish" => sums.times(activation::sigmoid(sums)?)?,
        other => bail!("activation is '{other}', but must be none, silu or swish"),
    };
    Ok(vec![y.cast(x.element())?.into(), whole.slice(2, length..length + history, 1)?.into()])
}

/// The node's convolution, for an element type that is yet to be filled in.
pub(super) fn problem(node: &Node, direction: Direction, x: Term, filter: Term) -> Result<Convolution> {
    let (input, weights) = (x.shape(), filter.shape());
    ensure!(
        (3..=5).contains(&input.len()) && weights.len() == input.len(),
        "the input is {} and the filter is {}, but they must have the same rank, from 3 to 5",
        x.ty(),
        filter.ty()
    );
    if let Some(declared) = node.ints("kernel_shape")?.filter(|shape| !shape.is_empty()) {
        let agrees = declared.iter().copied().eq(weights[2..].iter().map(|&taps| taps as i64));
        ensure!(agrees, "kernel_shape is {declared:?}, but the filter is {}", filter.ty());
    }
    let groups = if node.int("group")?.is_some() { node.count("group")? } else { 1 };
    let (channels, filters) = (weights[1].saturating_mul(groups), weights[0]);
    let (taken, axes) = match direction {
        Direction::Forward => (channels, window::forward(node, &input[2..], &weights[2..])?),
        _ => (filters, window::transposed(node, &input[2..], &weights[2..])?),
    };
    ensure!(
        input[1] == taken,
        "the input has {} channels, but the filter {} with group = {groups} takes {taken}",
        input[1],
        filter.ty()
    );
    let layout = Layout::channels_first(axes.len());
    let problem =
        Convolution { direction, groups, layout, ..Convolution::new(F32, input[0], channels, filters, axes) };
    problem.validate().map(|()| problem)
}

/// Shapes a list with a value for each of the result's channels to broadcast to the result.
pub(super) fn by_channel<'g>(problem: &Convolution, list: Term<'g>) -> Result<Term<'g>> {
    let result = problem.sums_type();
    ensure!(
        list.shape() == [result.shape[1]],
        "the bias is {}, but there are {} channels",
        list.ty(),
        result.shape[1]
    );
    list.aligned(1, result.rank())
}

impl<'g> Product<'g> for Convolution {
    fn apply(&self, x: Term<'g>, filter: Term<'g>) -> Result<Term<'g>> {
        let element = x.element();
        let sums = if element.is_float() && !element.is_fp8() { element } else { element.accumulator() };
        let second = if element.is_fp8() { filter.element() } else { element };
        x.graph.op(Self { sums, ..self.clone() }.with_elements([element, second]), &[x, filter])
    }

    /// The result is the same for each image of the batch, and along each axis whose windows meet no padding.
    fn apply_to_uniform(&self, mut value: Term<'g>, mut filter: Term<'g>) -> Result<Term<'g>> {
        let mut problem = Self { batch: 1, ..self.clone() };
        let is_forward = self.direction == Direction::Forward;
        for axis in problem.axes.iter_mut().filter(|_| is_forward) {
            if axis.low == 0 && axis.input_dilation == 1 && *axis.equivalent_high().start() <= 0 {
                *axis = Axis::new(axis.taps, axis.taps);
            }
        }
        if filter.is_constant() && value.is_constant() {
            // Summing the filter's channels first leaves little to compute while compiling.
            let wide = filter.element().accumulator();
            (value, filter) = (value.cast(wide)?, filter.cast(wide)?);
            if is_forward {
                problem.channels = self.groups;
                filter = filter.reduce(ReduceKind::Sum, &[1])?;
            } else {
                problem.filters = self.groups;
                let by_group = [&[self.groups, self.group_filters()], &filter.shape()[1..]].concat();
                let summed = filter.reshape(&by_group)?.reduce(ReduceKind::Sum, &[1])?;
                filter = summed.reshape(&problem.operand_types()[1].shape)?;
            }
        }
        problem.apply(value.broadcast(&problem.operand_types()[0].shape)?, filter)
    }

    fn padded_with(&self, zero_point: Scalar) -> Option<(Pad, Self)> {
        crate::padded_with_zero_point(self, zero_point)
    }

    fn terms(&self) -> usize {
        self.reduction_length()
    }

    fn scale_of_result(&self, scale: Term<'g>) -> Option<Term<'g>> {
        if scale.rank() == 0 {
            return Some(scale);
        }
        let (count, is_forward) = (scale.ty().count(), self.direction == Direction::Forward);
        if scale.shape()[usize::from(!is_forward)] != count {
            return None;
        }
        // The groups of a transposed filter share its second dimension.
        let repeats = if is_forward { 1 } else { self.groups };
        let list = scale.reshape(&[count]).and_then(|list| list.broadcast(&[repeats, count]));
        list.and_then(|list| by_channel(self, list.reshape(&[repeats * count])?)).ok()
    }
}
