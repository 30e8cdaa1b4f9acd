//! The expected time of a kernel, from its waves, its traffic and the depth of its pipeline.

use super::kernel::HopperKernel;
use crate::gemm::cycles::{self, LATENCY};
use crate::target::{Term, roofline};
use convoy_bundle::Gpu;
use convoy_tile::Buffer;

/// What starting a cluster and waiting for its slowest block take.
const EXCHANGE_CYCLES: f64 = 700.0;
/// The bytes that a block receives from its cluster in a cycle.
const EXCHANGE_RATE: f64 = 20.0;

/// The clusters of this size that run at once. Each lies within one of an H100's eight groups of multiprocessors,
/// whose sizes differ from card to card: most have 16 or 18, but one may have far fewer.
pub fn resident_clusters(blocks: usize) -> usize {
    7 * (16 / blocks) + 8 / blocks
}

/// The cycles of one tile's main loop, over all its phases.
pub fn main_loop(kernel: &HopperKernel) -> Term {
    let tiling = &kernel.tiling;
    let steps = tiling.steps() as f64;
    let halos = kernel.halos.as_ref().map_or(0, |halos| halos.rounds * halos.tiles.len()) as f64;
    let straddling = cycles::straddling(tiling);
    let lines =
        |buffer: Buffer| (buffer.rows * buffer.row_bytes()) as f64 / buffer.swizzle.unwrap_or(1) as f64;
    let [a, b] = kernel.buffers().map(lines);
    let lines = match tiling.gemm.correlates() {
        _ if kernel.is_resident => halos * a * straddling,
        _ if kernel.halos.is_some() => halos * a * straddling + steps * b,
        true => steps * (a + b * straddling),
        false => steps * (a * straddling + b),
    };
    let stages = if kernel.is_resident { halos } else { steps };
    let waiting =
        if kernel.stages < kernel.most_steps() { LATENCY / (kernel.stages - 1) as f64 } else { 0.0 };
    let main = cycles::main_loop(cycles::products(tiling, tiling.n), lines, stages * waiting.max(120.0));
    if let Some(prologue) = &kernel.prologue {
        return (main + prologue.cycles(tiling)).named("main loop with its prologue");
    }
    match kernel.promotion {
        Some(promotion) => {
            Term::overlap([main, promotion.cycles(tiling, tiling.m / kernel.cooperative, stages)])
        }
        None => main,
    }
}

/// The cycles of one item's epilogue.
fn epilogue(kernel: &HopperKernel) -> Term {
    let mut cycles = cycles::epilogue(kernel.staging(), kernel.tiling.m, kernel.cooperative);
    if kernel.tiling.cluster.is_some() {
        cycles +=
            Term::cycles("cluster exchange", EXCHANGE_CYCLES + kernel.inbox_bytes() as f64 / EXCHANGE_RATE);
    }
    cycles.named("epilogue")
}

pub fn time(kernel: &HopperKernel) -> Term {
    let tiling = &kernel.tiling;
    let multiprocessors = Gpu::H100.multiprocessors;
    let main = main_loop(kernel);
    let epilogue = epilogue(kernel);
    let in_turn = main.clone() + Term::factor("phases", tiling.gemm.phases() as f64) * epilogue.clone();
    let tile = match kernel.ping_pong {
        1 => in_turn,
        turns => Term::overlap([main.clone(), in_turn / Term::factor("ping-pong", turns as f64)]),
    };
    let tile = tile.named("tile");
    let blocks = match tiling.cluster {
        Some(parts) => resident_clusters(parts) * parts,
        None => (multiprocessors / kernel.block_multiple()).max(1) * kernel.block_multiple(),
    };
    let waves = (tiling.tiles().div_ceil(blocks) * blocks.div_ceil(multiprocessors)) as f64;
    let first =
        (Term::overlap([main, cycles::filling(kernel.resident_bytes())]) + epilogue).max(tile.clone());
    // Some block has a tile with all taps, and over many tiles the blocks even out.
    let later = match kernel.needed_taps() {
        Some(taps) => Term::factor("taps needed", taps.share) * tile,
        None => tile,
    };
    let cycles = Term::factor("later waves", waves - 1.0) * later + first.named("first tile");
    let cycles = cycles::with_totals(cycles, &kernel.sink);

    // Tiles that end inside one of the cache's lines write it twice.
    let result = tiling.gemm.result_type();
    let is_split = tiling.across() > 1 && !(tiling.n * result.element.bytes()).is_multiple_of(128);
    roofline::launch(cycles, tiling.gemm.bytes() + if is_split { result.bytes() / 6 } else { 0 })
}
