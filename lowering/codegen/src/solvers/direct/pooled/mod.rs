//! A first layer and its pool: `direct`'s main loop, with the pool done in the registers of its warps.

mod kernel;

use super::{Direct, cost, validate_room};
use crate::generic::spread::even_share;
use crate::kernel::{Port, View};
use crate::lower_tile::Plateau;
use crate::plan::{Plan, Resolved, Slot, Solver};
use crate::target::{Machine, Resources, Term};
use anyhow::{Result, ensure};
use convoy_bundle::{PIECE, Target};
use convoy_semantics::ElementType::{BF16, F16, I8};
use convoy_semantics::{PoolKind, PooledConvolution};
use itertools::{Itertools, iproduct};
pub use kernel::PooledKernel;
use serde::{Deserialize, Serialize};

/// A block spans the image's width, and has at most so many warps.
const MOST_WARPS: usize = 16;

/// A schedule. `docs/chains.md` describes the settings.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pooled {
    tile_n: usize,
    blocks: usize,
    segment: usize,
}

/// The warps that span the pool's result.
fn warps(problem: &PooledConvolution) -> usize {
    let across = problem.pool.axes[2];
    across.output().div_ceil(kernel::warp_columns(&across))
}

impl Pooled {
    fn kernel(&self, problem: &PooledConvolution, machine: &Machine) -> Result<PooledKernel> {
        let Self { tile_n, blocks, segment } = *self;
        let PooledConvolution { convolution, pool } = problem;
        let warps = warps(problem);
        let height = pool.axes[1].output();
        ensure!((1..=32 / warps).contains(&blocks), "blocks is {blocks}, but must be in 1..={}", 32 / warps);
        ensure!((1..=height).contains(&segment), "segment is {segment}, but must be in 1..={height}");
        ensure!(
            (1..=96).contains(&tile_n) && tile_n.is_multiple_of(16),
            "tile_n is {tile_n}, but must be a multiple of 16 up to 96"
        );
        let tile_m = 2 * pool.axes[2].input;
        let direct = Direct { tile_m, tile_n, warps, blocks }.unchecked(convolution)?;
        let kernel = PooledKernel::new(direct, problem, segment);
        validate_room(kernel.shared_bytes(), machine).map(|()| kernel)
    }
}

impl Solver for Pooled {
    const NAME: &str = "pooled";
    type Problem = PooledConvolution;

    /// Only floats have been seen to gain, and only where the convolution's result is too large for the cache.
    fn is_ahead_of_cudnn(problem: &PooledConvolution, machine: &Machine) -> bool {
        let between = problem.convolution.result_type();
        machine.target == Target::Sm90a && between.element.is_float() && between.bytes() > 40 << 20
    }

    fn applies(problem: &PooledConvolution, machine: &Machine) -> Result<()> {
        let PooledConvolution { convolution, pool } = problem;
        Direct::applies(convolution, machine)?;
        ensure!(convolution.axes.len() == 2, "takes 2-D images");
        ensure!(matches!(pool.kind, PoolKind::Max | PoolKind::Min), "takes a pool of maxima or minima");
        let fits = |axis: &convoy_semantics::Axis| {
            let is_dense = axis.dilation == 1 && axis.input_dilation == 1;
            is_dense
                && axis.stride == 2
                && (2..=3).contains(&axis.taps)
                && [axis.low, axis.high].iter().all(|it| (-1..=2).contains(it))
        };
        ensure!(
            pool.axes[1..3].iter().all(fits),
            "takes a pool with stride 2, 2 or 3 taps and padding up to 2"
        );
        let element = convolution.result_type().element;
        ensure!([F16, BF16, I8].contains(&element), "pools f16, bf16 and i8, not {element}");
        let multiple = PIECE / 2;
        ensure!(convolution.filters.is_multiple_of(multiple), "takes multiples of {multiple} filters");
        let warps = warps(problem);
        ensure!(
            warps <= MOST_WARPS,
            "would need {warps} warps to span the image, but has {MOST_WARPS} at most"
        );
        Ok(())
    }

    fn space(problem: &PooledConvolution, machine: &Machine) -> Vec<Self> {
        let filters = problem.convolution.filters;
        let height = problem.pool.axes[1].output();
        let widths = [96, 64, 32].map(|most| even_share(filters, most).next_multiple_of(16));
        let segments = [1, 2, 4, 7, 14, 28, 64].map(|most| even_share(height, most));
        iproduct!(widths.into_iter().unique(), [4, 3, 2, 1], segments.into_iter().unique().collect_vec())
            .map(|(tile_n, blocks, segment)| Self { tile_n, blocks, segment })
            .filter(|own| {
                own.kernel(problem, machine).ok().is_none_or(|kernel| cost::is_pool_resident(&kernel))
            })
            .collect()
    }

    fn validate(&self, problem: &PooledConvolution, machine: &Machine) -> Result<()> {
        self.kernel(problem, machine).map(drop)
    }

    fn estimate(&self, problem: &PooledConvolution, machine: &Machine) -> f64 {
        self.terms(problem, machine).value()
    }

    fn terms(&self, problem: &PooledConvolution, machine: &Machine) -> Term {
        self.kernel(problem, machine).map_or(Term::INVALID, |kernel| cost::pooled_time(&kernel))
    }

    fn resolve(&self, problem: &PooledConvolution, machine: &Machine, _: &[bool]) -> Result<Resolved> {
        let kernel = self.kernel(problem, machine)?;
        let registers = Some(cost::pooled_registers(&kernel));
        let resources = Resources::new(32 * kernel.direct.warps, registers, kernel.shared_bytes());
        Resolved::new(self, Some(resources.with_blocks(self.blocks)))
    }

    fn takes_view(&self, _: &PooledConvolution, _: &Machine, port: Port, view: &View) -> bool {
        port == Port::Result(0) && view.pitch().is_some()
    }

    fn plan<'c>(
        &self,
        problem: &PooledConvolution,
        plan: &Plan<'_, 'c>,
        operands: &[Slot<'c>],
    ) -> Result<Vec<Slot<'c>>> {
        let mut kernel = self.kernel(problem, plan.machine())?;
        let result = plan.result(0, &kernel.result);
        let constant = |operand: usize| operands[operand].constant();
        kernel.direct.plateaus =
            Plateau::find(&kernel.direct.sink.epilogue, &problem.convolution.result_type(), constant)?;
        kernel.direct.pitch = result.view().and_then(|view| view.pitch());
        plan.launch_into(&kernel, operands, &result);
        Ok(vec![result])
    }
}
