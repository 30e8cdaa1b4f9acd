//! The expected time of a kernel, from its waves, its traffic and the depth of its pipeline.

use super::kernel::HopperKernel;
use crate::roofline::{self, MULTIPROCESSORS};

pub fn microseconds(kernel: &HopperKernel) -> f64 {
    let (tiling, product) = (&kernel.tiling, &kernel.tiling.product);
    let (rows, columns, line) =
        (tiling.rows as f64, tiling.columns as f64, (tiling.depth * product.element.bytes()) as f64);

    // A step waits for the tensor cores, for their reads of shared memory, for its copies, or for a stage.
    let multiplying = rows * columns * line / 4096.0;
    let reading = rows / 64.0 * (64.0 + columns) * line / 128.0;
    let copying = (rows + columns) * line.max(96.0) / 64.0;
    let step = multiplying.max(reading).max(copying).max(100.0).max(1200.0 / kernel.stages as f64);
    let main = step * tiling.steps() as f64;
    let per_sum =
        4.0 + product.epilogue.as_ref().map_or(0.0, |epilogue| 1.5 * epilogue.formula.steps.len() as f64);
    let epilogue = 400.0 + per_sum * rows * columns / 128.0 / (kernel.team() as f64).sqrt();

    let (waves, phases) = (tiling.tiles().div_ceil(MULTIPROCESSORS) as f64, product.phases() as f64);
    let tile = match kernel.alternate {
        true => main.max((main + phases * epilogue) / kernel.warpgroups as f64),
        false => main + phases * epilogue,
    };
    roofline::microseconds((waves - 1.0) * tile + (main + epilogue).max(tile), product.bytes())
}
