//! Forward convolutions straight from an image of few channels, as in a first layer.
//!
//! The other tensor-core families have each pixel padded to 16 bytes by a kernel of its own, which costs as much as a
//! third of the convolution. Here a block copies a stretch of the image as it lies in memory, and its warps pick their
//! operands out of that word by word.

mod cost;
mod gather;
mod kernel;
mod pooled;
mod runs;

pub use pooled::Pooled;

use crate::gemm::{Arranged, Sink, Tiling};
use crate::generic::spread::even_share;
use crate::kernel::{Port, View};
use crate::lower_tile::Plateau;
use crate::plan::{Plan, Resolved, Slot, Solver};
use crate::target::{Machine, Resources, Term};
use anyhow::{Result, ensure};
use convoy_bundle::{Gpu, PIECE};
use convoy_semantics::{Convolution, Direction};
use convoy_tile::{Atom, Unit};
use itertools::{Itertools, iproduct};
use kernel::DirectKernel;
use runs::Runs;
use serde::{Deserialize, Serialize};

/// A schedule. `docs/schedules.md` describes the settings.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Direct {
    #[serde(alias = "rows")]
    tile_m: usize,
    #[serde(alias = "columns")]
    tile_n: usize,
    warps: usize,
    blocks: usize,
}

/// The most accumulators that a thread holds.
const MOST_ACCUMULATORS: usize = 96;
/// The most words of the filter that a thread loads. They are unrolled.
const MOST_FILTER_WORDS: usize = 80;

impl Direct {
    fn kernel(&self, problem: &Convolution, machine: &Machine) -> Result<DirectKernel> {
        let Self { tile_m, tile_n, warps, blocks } = *self;
        ensure!((1..=16).contains(&warps), "warps is {warps}, but must be in 1..=16");
        ensure!((1..=32 / warps).contains(&blocks), "blocks is {blocks}, but must be in 1..={}", 32 / warps);
        ensure!(
            [16, 32, 64].contains(&(tile_m / warps)) && tile_m.is_multiple_of(warps),
            "tile_m is {tile_m}, but must be 16, 32 or 64 for each warp"
        );
        ensure!(
            (1..=192).contains(&tile_n) && tile_n.is_multiple_of(16),
            "tile_n is {tile_n}, but must be a multiple of 16 up to 192"
        );
        let accumulators = tile_m / warps * tile_n / 32;
        ensure!(
            accumulators <= MOST_ACCUMULATORS,
            "a thread would hold {accumulators} accumulators, but has registers for {MOST_ACCUMULATORS}"
        );

        let kernel = self.unchecked(problem)?;
        validate_room(kernel.shared_bytes(), machine).map(|()| kernel)
    }

    /// The same, for a tile that warps may share in another way.
    fn unchecked(&self, problem: &Convolution) -> Result<DirectKernel> {
        let Self { tile_m, tile_n, warps, blocks } = *self;
        let (gemm, runs) = Runs::of(problem)?;
        let tiling = Tiling { k: gemm.channels, gemm, m: tile_m, n: tile_n, cluster: None };
        tiling.validate()?;
        let atom = Atom::of(Unit::MmaSync, problem.element)?;
        let sink = Sink::new(&tiling, &[]);
        let kernel =
            DirectKernel { tiling, sink, atom, runs, warps, blocks, plateaus: Vec::new(), pitch: None };
        let words = kernel.filter_words();
        ensure!(
            words <= MOST_FILTER_WORDS,
            "a thread would load {words} words of the filter, but takes {MOST_FILTER_WORDS} at most"
        );
        Ok(kernel)
    }
}

/// Refuses a kernel that needs more shared memory than a block has.
pub(super) fn validate_room(needed: usize, machine: &Machine) -> Result<()> {
    let room = Gpu::of(machine.target).map_or(0, |gpu| gpu.shared_bytes);
    ensure!(needed <= room, "needs {needed} bytes of shared memory, but has {room}");
    Ok(())
}

impl Solver for Direct {
    const NAME: &str = "direct";
    type Problem = Convolution;

    fn is_ahead_of_cudnn(_: &Convolution, _: &Machine) -> bool {
        true
    }

    fn applies(problem: &Convolution, machine: &Machine) -> Result<()> {
        ensure!(machine.is_gpu(), "is for GPUs, not {}", machine.target);
        let element = problem.element;
        Atom::choose(&[Unit::MmaSync], element, machine.allow_tf32)?;
        ensure!(
            problem.direction == Direction::Forward && problem.groups == 1,
            "takes forward convolutions with one group"
        );
        let pixel = problem.channels * element.bytes();
        ensure!(
            !pixel.is_multiple_of(4 * PIECE),
            "takes no pixels of {pixel} bytes, which would share their banks of shared memory"
        );
        Arranged::applies(problem)?;
        Runs::of(problem).map(drop)
    }

    fn space(problem: &Convolution, machine: &Machine) -> Vec<Self> {
        let even = |most| even_share(problem.filters, most).next_multiple_of(16);
        // The smallest comes last, since its refusal is the one to report if none fits.
        let shapes = [(12, 1), (8, 2), (8, 1), (4, 3), (4, 4), (4, 2)];
        iproduct!([192, 96, 64, 32].map(even).into_iter().unique(), [64, 32, 16], shapes)
            .map(|(tile_n, tile_m, (warps, blocks))| Self { tile_m: tile_m * warps, tile_n, warps, blocks })
            .filter(|own| own.kernel(problem, machine).ok().is_none_or(|kernel| cost::is_resident(&kernel)))
            .collect()
    }

    fn validate(&self, problem: &Convolution, machine: &Machine) -> Result<()> {
        self.kernel(problem, machine).map(drop)
    }

    fn estimate(&self, problem: &Convolution, machine: &Machine) -> f64 {
        self.terms(problem, machine).value()
    }

    fn terms(&self, problem: &Convolution, machine: &Machine) -> Term {
        self.kernel(problem, machine).map_or(Term::INVALID, |kernel| cost::time(&kernel))
    }

    fn resolve(&self, problem: &Convolution, machine: &Machine, _: &[bool]) -> Result<Resolved> {
        let kernel = self.kernel(problem, machine)?;
        let resources =
            Resources::new(32 * self.warps, Some(cost::registers(&kernel)), kernel.shared_bytes());
        Resolved::new(self, Some(resources.with_blocks(self.blocks)))
    }

    fn takes_view(&self, _: &Convolution, _: &Machine, port: Port, view: &View) -> bool {
        port == Port::Result(0) && view.pitch().is_some()
    }

    fn plan<'c>(
        &self,
        problem: &Convolution,
        plan: &Plan<'_, 'c>,
        operands: &[Slot<'c>],
    ) -> Result<Vec<Slot<'c>>> {
        let mut kernel = self.kernel(problem, plan.machine())?;
        let result = plan.result(0, &problem.result_type());
        kernel.plateaus =
            Plateau::find(&kernel.sink.epilogue, result.ty(), |operand| operands[operand].constant())?;
        kernel.pitch = result.view().and_then(|view| view.pitch());
        plan.launch_into(&kernel, operands, &result);
        Ok(vec![result])
    }
}
