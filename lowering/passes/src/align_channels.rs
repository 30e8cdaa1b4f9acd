//! Aligning the channels of tensors that only convolutions see.

use crate::pad_channels::PadChannels;
use convoy_ir::{At, Builder, Failure, Operation, Pass, Rewriter, Value};
use convoy_semantics::{Convolution, Direction, Op, Pad, Role, Tensor, reference};
use std::collections::HashMap;

/// Gives a tensor between convolutions a multiple of 16 bytes of channels, by changing only constants
///
/// TMA and vector accesses need such rows, so a layer with 58 or 230 channels otherwise takes a slower kernel, or a
/// padded copy. The convolution that makes the tensor repeats its last filter, depthwise ones pass the extra channels
/// on, and those that end the chain give them zero weights. The tensor may grow by a third. Nothing is done where
/// any other op uses it, or a filter is not a constant. The pass is exact, and is in the default pipeline for a GPU.
///
///     %0 = conv.forward %x, %a : (…, tensor<58x1x24xf16>) -> …     →     (…, tensor<64x1x24xf16>)
///     %1 = conv.forward %0, %b : (…, tensor<24x1x58xf16>) -> …           (…, tensor<24x1x64xf16>)
#[derive(clap::Parser)]
#[command(name = "conv-align-channels", verbatim_doc_comment)]
pub struct AlignChannels {}

/// The bytes that a row of channels should be a multiple of.
pub(crate) const ALIGNMENT: usize = 16;

/// A convolution in a chain.
struct Link<'c> {
    operation: Operation<'c>,
    problem: Convolution,
    /// Whether its result has the extra channels. If not, it ends the chain.
    passes_on: bool,
}

impl Pass for AlignChannels {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        // From the last, so that what ends one chain has already been rebuilt as the start of the next.
        for operation in ir.operations().rev() {
            let Some(first) = open_forward(operation).filter(|problem| problem.groups == 1) else { continue };
            let channels = first.filters.next_multiple_of(ALIGNMENT / first.result_type().element.bytes());
            let growth = channels as f64 / first.filters as f64;
            if channels > first.filters
                && growth <= PadChannels::DEFAULT.float_growth
                && let Some(chain) = chain_from(Link { operation, problem: first, passes_on: true })
            {
                rebuild(ir, chain, channels)?;
            }
        }
        Ok(())
    }
}

/// A forward convolution with a constant filter, whose kernel is still to be chosen.
fn open_forward(operation: Operation) -> Option<Convolution> {
    let is_open = operation.block().is_some() && operation.is_open();
    let problem = is_open.then(|| operation.convolution())??;
    let suits = problem.direction == Direction::Forward && !problem.has_empty_tensor();
    (suits && operation.operand(1).constant_attribute().is_some()).then_some(problem)
}

/// The operands that run along the filters, each with its position and that dimension.
fn along_filters(problem: &Convolution) -> Vec<(usize, usize)> {
    let channel = problem.layout.of(Role::Output).channel();
    let extras = problem.epilogue.iter().flat_map(|epilogue| &epilogue.operands).zip(2..);
    let extras = extras.filter_map(|(operand, position)| {
        let dim = operand.dims.iter().position(|&dim| dim == channel)?;
        (operand.ty.shape[dim] > 1).then_some((position, dim))
    });
    [(1, problem.layout.of(Role::Filter).outer())].into_iter().chain(extras).collect()
}

/// Every convolution that would see the extra channels, each after the one that it reads.
fn chain_from(first: Link) -> Option<Vec<Link>> {
    let mut chain = vec![first];
    let mut next = 0;
    while let Some(Link { operation: maker, problem, passes_on }) = chain.get(next) {
        next += 1;
        if !passes_on {
            continue;
        }
        let is_constant =
            |&(position, _): &(usize, usize)| maker.operand(position).constant_attribute().is_some();
        let tensor = maker.result();
        if !along_filters(problem).iter().all(is_constant) || !tensor.is_used() {
            return None;
        }
        let channel = problem.layout.of(Role::Output).channel();
        for operation in tensor.users() {
            let problem = open_forward(operation)?;
            let is_input = !operation.operands()[1..].contains(&tensor);
            let passes_on = problem.groups > 1;
            let keeps_channels = problem.groups == problem.channels && problem.groups == problem.filters;
            if !is_input
                || problem.layout.of(Role::Input).channel() != channel
                || passes_on && !keeps_channels
            {
                return None;
            }
            chain.push(Link { operation, problem, passes_on });
        }
    }
    Some(chain)
}

fn rebuild<'c>(ir: &Rewriter<'c>, chain: Vec<Link<'c>>, channels: usize) -> Result<(), Failure<'c>> {
    let mut aligned: HashMap<Value<'c>, Value<'c>> = HashMap::new();
    for Link { operation, mut problem, passes_on } in chain {
        let builder = Builder::before(operation);
        let mut operands = operation.operands();
        if let Some(&input) = aligned.get(&operands[0]) {
            operands[0] = input;
            problem.channels = channels;
        }
        let mut change = |position: usize, op: &dyn Fn(&Tensor) -> Op| {
            let changed =
                operands[position].constant().and_then(|old| reference::evaluate(&op(&old), &[old]));
            operands[position] = builder.constant(&changed.at(operation.location())?);
            Ok::<_, Failure>(())
        };
        if !passes_on {
            let zeros = |filter: &Tensor| {
                let mut pad = Pad::none(filter.ty());
                let dim = problem.layout.of(Role::Filter).channel();
                pad.high[dim] = (channels - filter.ty().shape[dim]) as i64;
                Op::Pad(pad)
            };
            change(1, &zeros)?;
            ir.replace(operation, builder.op(problem, &operands)?);
            continue;
        }
        // An epilogue might make an infinity of a zero filter's sum. A copy is finite wherever a real channel is.
        let positions: Vec<_> = (0..channels).map(|channel| channel.min(problem.filters - 1)).collect();
        for (position, dim) in along_filters(&problem) {
            change(position, &|_| Op::Gather { dim, positions: positions.clone() })?;
            if let Some((epilogue, extra)) = problem.epilogue.as_mut().zip(position.checked_sub(2)) {
                epilogue.operands[extra].ty.shape[dim] = channels;
            }
        }
        problem.filters = channels;
        problem.groups = if problem.groups > 1 { channels } else { 1 };
        aligned.insert(operation.result(), builder.op(problem, &operands)?);
    }
    ir.erase_unused(aligned.into_keys());
    Ok(())
}
