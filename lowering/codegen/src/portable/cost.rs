//! The expected time of a kernel, from the work of the busiest multiprocessor and the waits that it cannot hide.

use super::kernel::PortableKernel;
use crate::gemm::{Form, PIECE, Panel, Unit};
use crate::roofline::{self, MULTIPROCESSORS};

/// The cycles from a copy's start to its data.
const LATENCY: f64 = 900.0;

/// The blocks that a multiprocessor holds at once.
pub fn resident_blocks(kernel: &PortableKernel) -> usize {
    let ([rows, columns], bytes) = (kernel.warp_tile(), kernel.tiling.product.element.accumulator().bytes());
    let operands = if kernel.unit == Unit::Scalar { rows + columns } else { (rows + columns) / 2 };
    let copies = Panel::pair(&kernel.tiling).iter().map(|panel| panel.lines * panel.pieces).sum::<usize>()
        / (32 * kernel.warps);
    let registers = (40 + rows * columns * bytes / 128 + operands + 2 * copies).min(255);
    roofline::resident_blocks(32 * kernel.warps, registers, kernel.shared_bytes())
}

pub fn microseconds(kernel: &PortableKernel) -> f64 {
    let (tiling, product, warps) = (&kernel.tiling, &kernel.tiling.product, kernel.warps as f64);
    let ([rows, columns], depth) = (kernel.warp_tile().map(|size| size as f64), tiling.depth as f64);
    let line = depth * product.element.bytes() as f64;
    let copied = (tiling.rows + tiling.columns) as f64 * line;

    // One warp's cycles in a step: at its scheduler, and at shared memory.
    let addressing = if product.form == Form::Correlate { 9.0 } else { 6.0 };
    let copying = 25.0 + addressing * copied / (32 * PIECE) as f64 / warps;
    let (issuing, reading) = match kernel.unit {
        Unit::Tensor => (rows * columns * line / 640.0 + copying, (rows + columns) * line / 128.0),
        Unit::Scalar => {
            let [left, right] = Panel::pair(tiling).map(|panel| panel.transposed);
            let loads = rows / 8.0 * if left { depth } else { line / 16.0 }
                + columns / 8.0 * if right { depth } else { line / 8.0 };
            (rows * columns * line / 128.0 + loads + copying, 2.0 * loads)
        }
    };
    let per_sum = 4.0 + product.epilogue.as_ref().map_or(0.0, |epilogue| epilogue.formula.steps.len() as f64);
    let (steps, phases) = (tiling.steps() as f64, product.phases() as f64);
    let ends = phases * (200.0 + per_sum * rows * columns / 32.0 + (kernel.stages - 1) as f64 * copying);

    // Each of the four schedulers has whole warps.
    let (blocks, resident) = (tiling.tiles().div_ceil(MULTIPROCESSORS), resident_blocks(kernel));
    let (turns, all) = ((blocks * kernel.warps).div_ceil(4) as f64, blocks as f64);
    // The second-level cache hands a multiprocessor about 32 bytes a cycle, in lines of 64 or more.
    let fetching = copied * (64.0 / line).max(1.0) / 32.0;
    let step =
        roofline::overlapped(&[turns * issuing, all * (warps * reading + copied / 64.0), all * fetching]);
    // Only another block can fill the wait for a block's first copies.
    let busy = steps * step + turns * ends + if resident == 1 { all * phases * LATENCY } else { 0.0 };
    let alone =
        steps * (issuing + 100.0).max(LATENCY / (kernel.stages - 1) as f64) + phases * LATENCY + 2.0 * ends;
    let waves = blocks.div_ceil(resident) as f64;
    roofline::microseconds(roofline::overlapped(&[busy, waves * alone]), product.bytes())
}
