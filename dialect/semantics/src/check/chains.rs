//! Samples of fusions that have several layers.

use super::sample::choose;
use super::{Expected, Leeway, Sample, Site, expect, expect_at};
use crate::{
    Axis, ChainInput, Convolution, ConvolutionChain, Direction, Fusion, Op, Tensor, TensorType, WithPrologue,
};
use anyhow::Result;
use itertools::Itertools;

/// The images of a batch that are computed, where a layer needs its neighbours' pixels.
const IMAGES: usize = 2;

impl Sample {
    /// One for each result of a normalized fusion, unless it must be computed in full.
    pub(super) fn of_layers(
        fusion: &Fusion,
        arguments: &[Tensor],
        places: usize,
        leeway: Leeway,
    ) -> Result<Option<Vec<Self>>> {
        if let Ok(WithPrologue { prologue, op: Op::Convolution(problem) }) = WithPrologue::read(fusion)
            && !problem.has_empty_tensor()
        {
            let exact = arguments.iter().cloned().map(Expected::from).collect_vec();
            let (own, others) = exact.split_at(prologue.operands.len());
            let image = Self::of_map(&prologue, own, fusion.nodes[0].ty.clone(), places, leeway)?;
            let sums = image.pointwise_sums(&problem, &others[0], leeway)?;
            return Ok(Some(vec![sums.after_epilogue(&problem, &others[1..], None, leeway)?]));
        }
        if fusion.nodes.is_empty()
            || !fusion.nodes.iter().all(|node| node.ty.count() > 0 && keeps_images_apart(&node.op))
        {
            return Ok(None);
        }
        match ConvolutionChain::read(fusion) {
            Ok(chain) => Self::of_chain(&chain, arguments, places, leeway).map(Some),
            Err(_) => Self::of_images(fusion, arguments, leeway),
        }
    }

    /// The stored results of a chain of convolutions, all at the same pixels.
    fn of_chain(
        chain: &ConvolutionChain,
        arguments: &[Tensor],
        places: usize,
        leeway: Leeway,
    ) -> Result<Vec<Self>> {
        let mut samples = Vec::<Self>::new();
        for layer in &chain.layers {
            let Op::Convolution(problem) = &layer.op else { unreachable!("GEMMs are computed in full") };
            let given = |input| match input {
                ChainInput::Argument(argument) => Expected::from(arguments[argument].clone()),
                ChainInput::Layer(layer) => samples[layer].expected.clone(),
            };
            let operands = layer.inputs().into_iter().map(given).collect_vec();
            let sums = match layer.source {
                Some(source) => samples[source].pointwise_sums(problem, &operands[1], leeway)?,
                None => Self::of_sums(problem, &operands, places, leeway),
            };
            let residual = layer.residual.map(|it| it.operand - 2);
            samples.push(sums.after_epilogue(problem, &operands[2..], residual, leeway)?);
        }
        let stored = samples.into_iter().zip(&chain.layers).filter(|(_, layer)| layer.is_stored);
        Ok(stored.map(|(sample, _)| sample).collect())
    }

    /// The sums of a pointwise convolution of these pixels.
    fn pointwise_sums(&self, problem: &Convolution, filter: &Expected, leeway: Leeway) -> Result<Self> {
        let pixels = self.indices.iter().step_by(problem.channels).map(|index| index / problem.channels);
        let indices =
            pixels.clone().flat_map(|pixel| (pixel * problem.filters..).take(problem.filters)).collect_vec();
        let axes = vec![Axis::new(1, 1); problem.axes.len()];
        let sampled = Convolution { batch: pixels.len(), axes, ..problem.bare() };
        let apply = |op: Op, operands: &[Expected]| expect_at(&op, operands, leeway, Site::default());
        let shape = sampled.operand_types().swap_remove(0).shape;
        let image = apply(Op::Reshape { shape }, std::slice::from_ref(&self.expected))?;
        let sums = apply(sampled.into(), &[image, filter.clone()])?;
        let expected = apply(Op::Reshape { shape: vec![indices.len()] }, &[sums])?;
        Ok(Self { ty: problem.sums_type(), indices, expected })
    }

    /// The results for the batch's first and last image, if layers take each other's results only as images.
    fn of_images(fusion: &Fusion, arguments: &[Tensor], leeway: Leeway) -> Result<Option<Vec<Self>>> {
        let batch = fusion.nodes[0].ty.shape[0];
        let is_plain = |node: &crate::Node| {
            node.ty.shape[0] == batch && node.operands[1..].iter().all(|&operand| operand < arguments.len())
        };
        if !fusion.nodes.iter().all(is_plain) {
            return Ok(None);
        }
        let images = choose(batch, IMAGES);
        let mut values = arguments.iter().cloned().map(Expected::from).collect_vec();
        for node in &fusion.nodes {
            let mut op = node.op.clone();
            let mut operands = crate::permute(&values, &node.operands);
            if let Some(image) = arguments.get(node.operands[0]) {
                operands[0] = taken(image, 0, &images).into();
            }
            match &mut op {
                Op::Pool(pool) => pool.axes[0].input = images.len(),
                Op::Convolution(problem) => {
                    problem.batch = images.len();
                    let extras = problem.epilogue.iter_mut().flat_map(|map| &mut map.operands);
                    for (extra, operand) in extras.zip(&mut operands[2..]) {
                        if let Some(dim) =
                            extra.dims.iter().position(|&dim| dim == 0).filter(|&dim| extra.ty.shape[dim] > 1)
                        {
                            *operand = taken(&operand.value, dim, &images).into();
                            extra.ty = operand.value.ty().clone();
                        }
                    }
                }
                _ => unreachable!("no other op keeps images apart"),
            }
            values.push(expect(&op, &operands, leeway)?);
        }
        let sample = |&result: &usize| {
            let ty = fusion.type_of(result).clone();
            let size = ty.count() / batch;
            let indices = images.iter().flat_map(|image| (image * size..).take(size)).collect();
            Self { ty, indices, expected: values[result].clone() }
        };
        Ok(Some(fusion.results.iter().map(sample).collect()))
    }
}

/// Whether an op takes each image of a batch along dimension 0 by itself.
fn keeps_images_apart(op: &Op) -> bool {
    match op {
        Op::Convolution(problem) => problem.direction == Direction::Forward && problem.is_channels_last(),
        Op::Pool(pool) => pool.axes.first().is_some_and(|axis| *axis == Axis::new(axis.input, 1)),
        _ => false,
    }
}

/// A tensor at some positions of one dimension.
fn taken(tensor: &Tensor, dim: usize, positions: &[usize]) -> Tensor {
    let mut shape = tensor.ty().shape.clone();
    let inner: usize = shape[dim + 1..].iter().product();
    let size = std::mem::replace(&mut shape[dim], positions.len());
    Tensor::from_fn(TensorType::new(tensor.ty().element, shape), |at| {
        let outer = at / inner / positions.len();
        tensor.get((outer * size + positions[at / inner % positions.len()]) * inner + at % inner)
    })
}
