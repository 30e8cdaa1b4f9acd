//! The expected time of a block, from the instructions of the busiest multiprocessor.

use super::CHUNK;
use super::kernel::InvertedKernel;
use crate::target::Term;
use crate::target::roofline::{self, COPY_CYCLES};
use convoy_bundle::Gpu;
use convoy_semantics::{Convolution, ScalarOp};

/// The cycles that a scheduler takes for an instruction, and that a warp by itself does.
const ISSUE: f64 = 1.65;
const ALONE: f64 = 2.0;
/// The bytes of the filters that a multiprocessor gets in a cycle, at their first use.
const CACHE_RATE: f64 = 50.0;

/// The registers of a thread.
pub fn registers(kernel: &InvertedKernel) -> usize {
    let InvertedKernel { block, patch, .. } = kernel;
    let expanding = block.expand.as_ref().map_or(0, |expand| 16 + expand.channels / 2);
    let open = patch.down.taps.div_ceil(patch.down.stride).min(patch.rows);
    let depthwise = 6 * block.depthwise.taps() + 8 * open;
    36 + expanding + depthwise + (2 * patch.rows + 1) * kernel.columns() / 4
}

pub fn resident_blocks(kernel: &InvertedKernel) -> usize {
    roofline::resident_blocks(32 * kernel.warps, registers(kernel), kernel.shared_bytes())
}

/// The instructions of an epilogue, for one element.
fn epilogue(layer: &Convolution) -> f64 {
    let step = |op: ScalarOp| match op {
        ScalarOp::Constant(..) => 0.0,
        ScalarOp::Unary(_) => 10.0,
        _ => 1.0,
    };
    0.5 + layer.epilogue.iter().flat_map(|map| &map.formula.steps).map(|it| step(it.op)).sum::<f64>()
}

/// A warp's instructions for one chunk. An `mma.sync` counts as four.
fn instructions(kernel: &InvertedKernel) -> f64 {
    let InvertedKernel { block, patch, .. } = kernel;
    let [own, spanned, taps, columns, inputs, rows] = [
        patch.own_columns(),
        patch.spanned_columns(),
        block.depthwise.taps(),
        kernel.columns(),
        patch.input_rows(),
        patch.rows,
    ]
    .map(|count| count as f64);
    let steps = block.expand.as_ref().map_or(0, |expand| expand.channels.div_ceil(CHUNK)) as f64;
    let expanding = block.expand.as_ref().map_or(0.5, |expand| 4.5 * steps + 4.0 * epilogue(expand) + 2.0);
    let input = own * expanding + 4.0 * spanned + 2.0 * (spanned - own).max(0.0);
    let leaving = if block.project.is_some() { columns / 2.0 } else { 24.0 };
    let output = 8.0 * (taps + epilogue(&block.depthwise)) + leaving;
    let weights = 30.0 + 5.0 * taps + 8.0 * steps + columns / 2.0;
    inputs * input + rows * output + weights
}

pub fn time(kernel: &InvertedKernel) -> Term {
    let InvertedKernel { block, patch, warps, .. } = kernel;
    let each = instructions(kernel);
    let copying = kernel.image().bytes() as f64 / 24.0;
    let storing = |rows: usize| (rows * (2 * kernel.columns() + kernel.columns() * warps / 2)) as f64;
    let turns = kernel.chunks().div_ceil(*warps) as f64;

    let patches = patch.count().div_ceil(Gpu::H100.multiprocessors);
    let resident = resident_blocks(kernel).min(patches);
    let schedulers = (resident * warps) as f64 / (resident * warps).div_ceil(4) as f64;
    let all = kernel.chunks() as f64 * each + 100.0 * *warps as f64 + copying + storing(patch.rows);
    // Warps that share a patch wait for each other at its start and at its end.
    let busy = Term::factor("barriers", if *warps > 1 { 1.1 } else { 1.0 })
        * Term::cycles("instructions", patches as f64 * all * ISSUE / schedulers);
    let rows = patch.rows.div_ceil(*warps);
    let one = (turns * each + copying / *warps as f64 + storing(rows)) * ALONE + COPY_CYCLES;
    let alone = Term::factor("waves", patches.div_ceil(resident) as f64) * Term::cycles("one patch", one);
    let filters: usize = block.layers().map(|layer| layer.operand_types()[1].bytes()).sum();
    let cycles = Term::overlap([busy.named("throughput"), alone.named("latency")])
        + Term::cycles("loading the filters", filters as f64 / CACHE_RATE);

    let others = block.layers().flat_map(|layer| layer.operand_types().split_off(1));
    let tensors =
        [block.first().operand_types().swap_remove(0), kernel.result.clone()].into_iter().chain(others);
    roofline::launch(cycles, tensors.map(|ty| ty.bytes()).fold(0, usize::saturating_add))
}
