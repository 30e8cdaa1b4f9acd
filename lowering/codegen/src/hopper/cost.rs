//! The expected time of a kernel, from its waves, its traffic and the depth of its pipeline.

use super::exchange::resident_clusters;
use super::kernel::HopperKernel;
use crate::gemm::Form;
use crate::kernel::Generator;
use crate::roofline::{self, MULTIPROCESSORS, overlapped};

/// From asking for a stage to its use.
const LATENCY: f64 = 1100.0;
/// What the tensor memory accelerator takes for a line, whatever its length.
const LINE_CYCLES: f64 = 1.9;
/// What starting a cluster and waiting for its slowest block take.
const EXCHANGE_CYCLES: f64 = 700.0;
/// The bytes that a block receives from its cluster in a cycle.
const EXCHANGE_RATE: f64 = 20.0;

/// The cycles of one tile's main loop, over all its phases.
fn main_loop(kernel: &HopperKernel) -> f64 {
    let (loader, tiling, product) = (&kernel.loader, &kernel.loader.tiling, &kernel.loader.tiling.product);
    let [rows, columns, line, steps] =
        [tiling.rows, tiling.columns, loader.line(), tiling.steps()].map(|count| count as f64);
    let multiplying = steps * rows * columns * line / 4096.0;
    let reading = steps * rows / 64.0 * (64.0 + columns) * line / 128.0;

    let stages = if loader.is_resident() { (tiling.chunks() * loader.bands.len()) as f64 } else { steps };
    let [left, right] = loader.matrices().map(|matrix| matrix.line as f64);
    // A line that does not start at a multiple of its length may lie in two of the cache's.
    let pitch =
        product.sweeps.last().map_or(product.batch_pitch, |sweep| sweep.pitch) * product.element.bytes();
    let straddling = if pitch.is_multiple_of(loader.line()) { 1.0 } else { 1.6 };
    let (row_lines, column_lines) = (loader.row_bytes() as f64 / left, loader.column_bytes() as f64 / right);
    let lines = match product.form {
        _ if loader.is_resident() => row_lines * straddling,
        Form::Correlate => row_lines + column_lines * straddling,
        _ => row_lines * straddling + column_lines,
    };
    let waiting =
        if kernel.stages < kernel.most_steps() { LATENCY / (kernel.stages - 1) as f64 } else { 0.0 };
    overlapped(&[multiplying, reading, stages * lines * LINE_CYCLES, stages * waiting.max(120.0)])
}

/// The cycles of one item's epilogue.
fn epilogue(kernel: &HopperKernel) -> f64 {
    let (tiling, product) = (&kernel.loader.tiling, &kernel.loader.tiling.product);
    let steps = product.epilogue.as_ref().map_or(0, |epilogue| epilogue.formula.steps.len());
    let per_sum = 1.5 * product.result.element.bytes() as f64 + 1.5 * steps as f64;
    let exchange =
        kernel.exchange().map_or(0.0, |exchange| EXCHANGE_CYCLES + exchange.bytes() as f64 / EXCHANGE_RATE);
    let sums = tiling.rows * kernel.store().columns / 128;
    500.0 + exchange + per_sum * sums as f64 / (kernel.team() as f64).sqrt()
}

pub fn microseconds(kernel: &HopperKernel) -> f64 {
    let (tiling, product) = (&kernel.loader.tiling, &kernel.loader.tiling.product);
    let (main, epilogue, phases) = (main_loop(kernel), epilogue(kernel), product.phases() as f64);
    let tile = match kernel.alternate {
        true => overlapped(&[main, (main + phases * epilogue) / kernel.warpgroups as f64]),
        false => main + phases * epilogue,
    };
    let blocks = match kernel.cluster() {
        Some(parts) => resident_clusters(parts) * parts,
        None => (MULTIPROCESSORS / kernel.block_multiple()).max(1) * kernel.block_multiple(),
    };
    let waves = (tiling.tiles().div_ceil(blocks) * blocks.div_ceil(MULTIPROCESSORS)) as f64;
    let filling = kernel.loader.resident_bytes() as f64 / 64.0;
    let first = overlapped(&[main, filling]) + epilogue;
    let cycles = (waves - 1.0) * tile + first.max(tile);

    // Tiles that end inside one of the cache's lines write it twice.
    let is_split =
        tiling.across() > 1 && !(tiling.columns * product.result.element.bytes()).is_multiple_of(128);
    let bytes = product.bytes() + if is_split { product.result.bytes() / 6 } else { 0 };
    roofline::microseconds(cycles, bytes)
}
