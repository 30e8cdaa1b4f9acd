//! A chain's kernel, with its tensors and its epilogues.

use super::layer::Layer;
use crate::gemm::{Arranged, Sink, Tiling};
use convoy_semantics::{ChainInput, ConvolutionChain, ImplicitGemm};
use convoy_tile::*;
use itertools::{Itertools, izip};

pub struct ChainKernel {
    pub layers: Vec<Layer>,
    pub cooperative: usize,
    /// The parts of a tile.
    pub split_n: usize,
    pub accumulates: bool,
}

impl ChainKernel {
    /// The last layer, if it takes the slabs of the one before as they come.
    pub fn accumulating(&self) -> Option<&Layer> {
        self.layers.last().filter(|_| self.accumulates)
    }

    /// Whether the layer at this position is another's residual.
    pub fn is_held(&self, position: usize) -> bool {
        self.layers.iter().any(|layer| layer.residual.is_some_and(|it| it.layer == position))
    }

    /// The parts of all tiles. Neighbours share their rows.
    pub fn items(&self) -> usize {
        let first = self.layers[0].tiling();
        first.gemm.m().div_ceil(first.m) * self.split_n
    }

    /// A layer's tiling with the first one's windows, which halo tiles number with gaps.
    pub fn placed(&self, layer: &Layer) -> Tiling {
        let ImplicitGemm { batch, sweeps, .. } = self.layers[0].tiling().gemm.clone();
        let own = layer.tiling().clone();
        Tiling { gemm: ImplicitGemm { batch, sweeps, ..own.gemm }, ..own }
    }

    /// The kernel with its tensors and its epilogues.
    pub fn begin(&self, problem: &ConvolutionChain, arranged: &[Arranged]) -> Kernel {
        let mut operands = Vec::new();
        let mut results = [Vec::new(), Vec::new()];
        for (number, layer, Arranged { gemm, .. }) in izip!(0.., &problem.layers, arranged) {
            let types = gemm.operand_types();
            let named = |(operand, argument): (usize, usize)| {
                let name = match operand {
                    0 => format!("x{number}"),
                    1 => format!("weights{number}"),
                    _ => format!("operand{argument}"),
                };
                (Name(name), types[operand].clone())
            };
            operands.extend(layer.taken().map(named));
            results[usize::from(!layer.is_stored)]
                .push((number, (Name(format!("y{number}")), gemm.result_type())));
        }
        let count = operands.len();
        let order = results.iter().flatten().map(|(number, _)| *number).collect_vec();
        let [stored, transients] =
            results.map(|list| list.into_iter().map(|(_, tensor)| tensor).collect_vec());
        let grid = Grid { blocks: self.items(), persistent: Some(1), cluster: None, occupancy: 1 };
        let mut kernel =
            Kernel { transients, ..Kernel::new("chain", grid, [operands, stored].concat(), count) };
        for (number, layer, given) in izip!(0.., &self.layers, &problem.layers) {
            let result = |layer| count + order.iter().position(|&it| it == layer).expect("it has a result");
            let tensor = |input: &ChainInput| match *input {
                ChainInput::Argument(argument) => argument,
                ChainInput::Layer(layer) => result(layer),
            };
            kernel.epilogues.push(Epilogue {
                name: Name(format!("epilogue{number}")),
                result: result(number),
                operands: given.inputs()[2..].iter().map(tensor).collect(),
                held: layer.residual.map(|it| it.operand - 2).into_iter().collect(),
                ..Sink::new(&self.placed(layer), &[]).epilogue
            });
        }
        kernel
    }
}
