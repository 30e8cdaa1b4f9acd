//! Inverted residual blocks: a warp takes a patch of pixels through expand, depthwise and project in its registers.

mod cost;
mod kernel;
mod patch;
mod results;
mod slide;
mod weights;

use super::direct::validate_room;
use crate::kernel::{Port, View};
use crate::lower_tile::Plateau;
use crate::plan::{Plan, Resolved, Slot, Solver};
use crate::target::{Machine, Resources, Term};
use anyhow::{Result, ensure};
use convoy_bundle::{Gpu, PIECE, Target};
use convoy_semantics::ElementType::{BF16, F16};
use convoy_semantics::InvertedResidual;
use convoy_tile::{Atom, Unit};
use itertools::iproduct;
use kernel::InvertedKernel;
use patch::Patch;
use serde::{Deserialize, Serialize};

/// The channels between the layers that a warp works on at once.
const CHUNK: usize = 16;
/// A thread holds four channels of each tap.
const MOST_TAPS: usize = 25;
/// The channels that a 1×1 layer has on its narrow side at most, which are unrolled.
const WIDEST: usize = 320;

/// A schedule. `docs/chains.md` describes the settings.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inverted {
    rows: usize,
    warps: usize,
}

/// The channels of a block's image, or of its projection if that has more.
fn ends(block: &InvertedResidual) -> usize {
    block.first().channels.max(block.project.as_ref().map_or(0, |project| project.filters))
}

impl Inverted {
    fn kernel(&self, block: &InvertedResidual, machine: &Machine) -> Result<InvertedKernel> {
        let Self { rows, warps } = *self;
        ensure!((1..=8).contains(&rows), "rows is {rows}, but must be in 1..=8");
        let most = block.depthwise.channels.div_ceil(CHUNK).min(12);
        ensure!((1..=most).contains(&warps), "warps is {warps}, but must be in 1..={most}");
        let patch = Patch::new(&block.depthwise, rows);
        let atom = Atom::of(Unit::MmaSync, block.depthwise.element)?;
        let kernel = InvertedKernel::new(block, patch, atom, warps);
        kernel.staging().iter().try_for_each(|staging| staging.validate())?;
        let registers = cost::registers(&kernel);
        let room = (Gpu::H100.registers / (128 * warps.div_ceil(4)) / 8 * 8).min(255);
        ensure!(registers <= room, "a thread would need about {registers} registers, but has {room}");
        validate_room(kernel.shared_bytes(), machine).map(|()| kernel)
    }
}

impl Solver for Inverted {
    const NAME: &str = "inverted";
    type Problem = InvertedResidual;

    /// Only small windows and narrow ends have been seen to gain.
    fn is_ahead_of_cudnn(block: &InvertedResidual, machine: &Machine) -> bool {
        machine.target == Target::Sm90a && block.depthwise.taps() <= 9 && ends(block) <= 64
    }

    fn applies(block: &InvertedResidual, machine: &Machine) -> Result<()> {
        ensure!(machine.is_gpu(), "is for GPUs, not {}", machine.target);
        let depthwise = &block.depthwise;
        let element = depthwise.element;
        ensure!([F16, BF16].contains(&element), "takes f16 and bf16, not {element}");
        ensure!(
            block.layers().all(|layer| layer.element == element)
                && depthwise.result_type().element == element,
            "needs {element} between all its layers"
        );
        ensure!(block.layers().all(|layer| !layer.has_empty_tensor()), "takes no empty tensor");
        Patch::applies(depthwise)?;
        ensure!(depthwise.taps() <= MOST_TAPS, "takes {MOST_TAPS} taps at most, not {}", depthwise.taps());
        for layer in block.expand.iter().chain([depthwise]) {
            ensure!(
                (layer.channels * element.bytes()).is_multiple_of(PIECE),
                "takes multiples of {PIECE} bytes, not {} channels of {element}",
                layer.channels
            );
            let mut operands = layer.epilogue.iter().flat_map(|map| &map.operands);
            ensure!(
                operands.all(|operand| operand.varying_dims().iter().all(|&dim| dim == 3)),
                "needs the operands of the expand's and the depthwise's epilogues to be the same in all pixels"
            );
        }
        ensure!(ends(block) <= WIDEST, "takes an image and a projection of {WIDEST} channels at most");
        ensure!(depthwise.channels < 1 << 16, "takes under 2^16 channels between its layers");
        Ok(())
    }

    fn space(block: &InvertedResidual, _: &Machine) -> Vec<Self> {
        let height = block.depthwise.axes[0].output();
        let chunks = block.depthwise.channels.div_ceil(CHUNK);
        // Each deals its work out evenly. The smallest comes last, since its refusal is the one to report.
        let is_even = |count: usize, all: usize| all.div_ceil(all.div_ceil(count)) == count;
        iproduct!((1..=8).rev(), [12, 8, 6, 5, 4, 3, 2, 1])
            .filter(|&(rows, warps)| is_even(rows, height) && is_even(warps, chunks))
            .map(|(rows, warps)| Self { rows, warps })
            .collect()
    }

    fn validate(&self, block: &InvertedResidual, machine: &Machine) -> Result<()> {
        self.kernel(block, machine).map(drop)
    }

    fn estimate(&self, block: &InvertedResidual, machine: &Machine) -> f64 {
        self.terms(block, machine).value()
    }

    fn terms(&self, block: &InvertedResidual, machine: &Machine) -> Term {
        self.kernel(block, machine).map_or(Term::INVALID, |kernel| cost::time(&kernel))
    }

    fn resolve(&self, block: &InvertedResidual, machine: &Machine, _: &[bool]) -> Result<Resolved> {
        let kernel = self.kernel(block, machine)?;
        let resources =
            Resources::new(32 * self.warps, Some(cost::registers(&kernel)), kernel.shared_bytes());
        Resolved::new(self, Some(resources))
    }

    fn takes_view(&self, block: &InvertedResidual, _: &Machine, port: Port, view: &View) -> bool {
        let is_pixels = match port {
            Port::Operand(0) | Port::Result(_) => true,
            Port::Operand(position) => kernel::last_operands(block).contains(&position),
        };
        is_pixels && view.pitch().is_some()
    }

    fn plan<'c>(
        &self,
        block: &InvertedResidual,
        plan: &Plan<'_, 'c>,
        operands: &[Slot<'c>],
    ) -> Result<Vec<Slot<'c>>> {
        let mut kernel = self.kernel(block, plan.machine())?;
        let result = plan.result(0, &block.last().result_type());
        if let Some(epilogue) = &kernel.epilogue {
            kernel.plateaus = Plateau::find(epilogue, result.ty(), |operand| operands[operand].constant())?;
        }
        kernel.pitches = operands.iter().chain([&result]).map(|slot| slot.view()?.pitch()).collect();
        let mut packed = operands.to_vec();
        for (part, problem, filter) in kernel::parts(block) {
            packed[filter] = part.pack(problem, plan, &operands[filter])?;
        }
        plan.launch_into(&kernel, &packed, &result);
        Ok(vec![result])
    }
}
