//! Chains of convolutions on Hopper: one kernel takes each tile of pixels through all the layers.

mod cost;
mod kernel;
mod layer;
mod pointwise;
mod roles;
mod settle;
mod space;

use crate::gemm::{Arranged, Arrangement, warpgroups};
use crate::kernel::{Port, View};
use crate::lower_tile::TileGenerator;
use crate::plan::{Expansion, Plan, Resolved, Slot, Solver, schedule_of};
use crate::target::{Machine, Resources, Term};
use anyhow::{Result, bail, ensure};
use convoy_bundle::{Gpu, PIECE};
use convoy_semantics::{ChainLayer, ConvolutionChain, ElementType, Op};
use convoy_tile::Kernel;
use itertools::{Itertools, izip};
use kernel::ChainKernel;
use serde::{Deserialize, Serialize};

/// Each layer adds an epilogue to the kernel's code, and a pipeline to its shared memory.
const MOST_LAYERS: usize = 4;

/// A schedule. `docs/chains.md` describes the settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chain {
    tile_m: usize,
    /// The most columns in a slab.
    tile_n: usize,
    /// The warpgroups that share a tile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cooperative: Option<usize>,
    /// The last layer holds all its sums in registers, and takes the slabs of the one before as they come.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    accumulate: bool,
    /// The blocks that share a tile, each with an even part of every layer's slabs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    split_n: Option<usize>,
    /// How many of the last layers keep their filters in shared memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    resident_filters: Option<usize>,
    /// The most stages in a pipeline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stages: Option<usize>,
    /// These three are for the first layer, as in `hopper`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    halo: Option<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    fold: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pack: Option<usize>,
}

/// Whether a chain is one of GEMMs already.
fn is_arranged(problem: &ConvolutionChain) -> bool {
    matches!(problem.layers[0].op, Op::ImplicitGemm(_))
}

/// Whether a slab needs no other slab of its tile, as a layer that reads another needs all of them.
fn can_split(problem: &ConvolutionChain) -> bool {
    problem.layers.iter().all(|layer| layer.source.is_none())
}

/// Each layer as a GEMM, and the first one by this arrangement.
fn arrange(problem: &ConvolutionChain, first: Arrangement) -> Result<Vec<Arranged>> {
    let arrangements = [first].into_iter().chain(std::iter::repeat(Arrangement::PLAIN));
    let one = |(layer, arrangement): (&ChainLayer, Arrangement)| match &layer.op {
        Op::Convolution(convolution) => Arranged::new(convolution, arrangement),
        Op::ImplicitGemm(gemm) if arrangement == Arrangement::PLAIN => Ok(Arranged::alone(gemm)),
        _ => bail!("fold and pack are for convolutions, not for GEMMs"),
    };
    izip!(&problem.layers, arrangements).map(one).collect()
}

impl Chain {
    fn arranged(&self, problem: &ConvolutionChain) -> Result<Vec<Arranged>> {
        arrange(problem, Arrangement { fold: self.fold, pack: self.pack.unwrap_or(1), ..Arrangement::PLAIN })
    }

    /// The ops around the kernel, and the kernel.
    fn settle(&self, problem: &ConvolutionChain, machine: &Machine) -> Result<(Vec<Arranged>, ChainKernel)> {
        let arranged = self.arranged(problem)?;
        let kernel = self.kernel(problem, &arranged, machine)?;
        Ok((arranged, kernel))
    }
}

impl Solver for Chain {
    const NAME: &str = "chain";
    type Problem = ConvolutionChain;

    /// Only dense 1×1 layers have been seen to gain. Unless blocks can share a tile, each multiprocessor needs one.
    fn is_ahead_of_cudnn(problem: &ConvolutionChain, _: &Machine) -> bool {
        let pixels = if can_split(problem) { 0 } else { 128 * Gpu::H100.multiprocessors };
        problem.layers.iter().all(|layer| match &layer.op {
            Op::Convolution(it) => it.taps() == 1 && it.groups == 1 && it.output_pixels() >= pixels,
            _ => false,
        })
    }

    fn applies(problem: &ConvolutionChain, machine: &Machine) -> Result<()> {
        let count = problem.layers.len();
        ensure!(count <= MOST_LAYERS, "takes {MOST_LAYERS} convolutions at most, not {count}");
        for layer in &problem.layers {
            let (element, channels) = match &layer.op {
                Op::Convolution(it) => Arranged::applies(it).map(|()| (it.element, it.channels))?,
                Op::ImplicitGemm(gemm) => (gemm.element, gemm.channels),
                _ => unreachable!("a chain has no other ops"),
            };
            warpgroups::atom(element, machine)?;
            ensure!(element.bytes() > 1 || element == ElementType::I8, "takes no {element}");
            ensure!(
                layer.source.is_none() || (channels * element.bytes()).is_multiple_of(PIECE),
                "hands on only multiples of {PIECE} bytes, not {channels} channels of {element}"
            );
        }
        Ok(())
    }

    fn space(problem: &ConvolutionChain, _: &Machine) -> Vec<Self> {
        let arrangements = match &problem.layers[0].op {
            Op::Convolution(first) => Arranged::space(first),
            _ => vec![Arrangement::PLAIN],
        };
        let schedules = |first| Some(space::schedules(problem, &arrange(problem, first).ok()?, first));
        arrangements.into_iter().filter_map(schedules).flatten().collect()
    }

    fn validate(&self, problem: &ConvolutionChain, machine: &Machine) -> Result<()> {
        self.settle(problem, machine).map(drop)
    }

    fn estimate(&self, problem: &ConvolutionChain, machine: &Machine) -> f64 {
        self.terms(problem, machine).value()
    }

    fn terms(&self, problem: &ConvolutionChain, machine: &Machine) -> Term {
        let Ok((arranged, kernel)) = self.settle(problem, machine) else { return Term::INVALID };
        cost::time(problem, &arranged, &kernel)
    }

    fn resolve(&self, problem: &ConvolutionChain, machine: &Machine, _: &[bool]) -> Result<Resolved> {
        let (arranged, kernel) = self.settle(problem, machine)?;
        let written = kernel.write(problem, &arranged)?;
        let registers = Some(warpgroups::registers(kernel.cooperative));
        let resources = Resources::new(written.threads(), registers, written.shared_memory().bytes);
        let settings = Self {
            cooperative: Some(kernel.cooperative),
            resident_filters: self.resident_filters.or(Some(0)),
            ..*self
        };
        Resolved::new(&settings, Some(resources.with_blocks(1)))
    }

    fn takes_view(&self, problem: &ConvolutionChain, machine: &Machine, port: Port, view: &View) -> bool {
        let Ok((arranged, kernel)) = self.settle(problem, machine) else { return false };
        let must_be_dense = |(layer, arranged): (&ChainLayer, &Arranged)| {
            let is_rearranged = !arranged.before[0].stages.is_empty();
            let mut taken = layer.taken().filter(|&(_, argument)| port == Port::Operand(argument));
            taken.any(|(operand, _)| operand == 1 || (operand == 0 && is_rearranged))
        };
        !izip!(&problem.layers, &arranged).any(must_be_dense)
            && kernel.write(problem, &arranged).is_ok_and(|it| TileGenerator::takes_view(&it, port, view))
    }

    fn expand(&self, problem: &ConvolutionChain, _: &Machine, _: &[bool]) -> Result<Option<Expansion>> {
        if is_arranged(problem) {
            return Ok(None);
        }
        let mut gemms = problem.clone();
        let mut values = problem.layers.iter().flat_map(|layer| layer.arguments.clone()).collect_vec();
        let mut expansion = Expansion::new(values.len());
        for (layer, arranged) in izip!(&mut gemms.layers, self.arranged(problem)?) {
            for (operand, value) in layer.taken().filter(|&(operand, _)| operand < 2) {
                values[value] = arranged.expand_operand(&mut expansion, operand, value)?;
            }
            layer.op = arranged.gemm.into();
        }
        let schedule = schedule_of(&Self { fold: false, pack: None, ..*self })?;
        expansion.results = expansion.push(gemms.to_fusion()?, Some(schedule), values);
        Ok(Some(expansion))
    }

    fn tile_kernel(&self, problem: &ConvolutionChain, machine: &Machine) -> Result<Option<Kernel>> {
        if !is_arranged(problem) {
            return Ok(None);
        }
        let (arranged, kernel) = self.settle(problem, machine)?;
        kernel.write(problem, &arranged).map(Some)
    }

    fn plan<'c>(
        &self,
        problem: &ConvolutionChain,
        plan: &Plan<'_, 'c>,
        operands: &[Slot<'c>],
    ) -> Result<Vec<Slot<'c>>> {
        match (self.expand(problem, plan.machine(), &[])?, self.tile_kernel(problem, plan.machine())?) {
            (Some(expansion), _) => plan.expanded(&expansion, operands),
            (_, kernel) => plan.launch_tile(&kernel.expect("GEMMs have a kernel"), operands),
        }
    }
}
