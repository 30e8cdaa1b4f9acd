//! The expected time of a kernel, from the instructions of the busiest multiprocessor.

use super::kernel::DirectKernel;
use super::pooled::PooledKernel;
use crate::target::Term;
use crate::target::roofline::{self, COPY_CYCLES};
use convoy_bundle::Gpu;

/// The registers of a thread, in a warp with so many fragments.
fn registers_for(kernel: &DirectKernel, fragments: usize) -> usize {
    // Fitted to ptxas 13.0, which loads a word ahead for each piece, and for every other one in a long window.
    let ahead = kernel.runs.pieces().min(7 + kernel.runs.pieces() / 2);
    36 + fragments * (kernel.tiling.n / 2 + 1 + ahead)
}

/// The registers of a thread.
pub fn registers(kernel: &DirectKernel) -> usize {
    registers_for(kernel, kernel.staging().warp.fragments)
}

/// A pool has a row to remember, but none of the addresses that strips of a result take.
pub fn pooled_registers(kernel: &PooledKernel) -> usize {
    registers_for(&kernel.direct, 2) + kernel.lead() * kernel.direct.tiling.n / 8 - 18
}

fn fits(kernel: &DirectKernel, registers: usize, shared_bytes: usize) -> bool {
    kernel.blocks * kernel.warps <= roofline::resident_warps(registers)
        && kernel.blocks <= roofline::resident_blocks(32 * kernel.warps, registers, shared_bytes)
}

/// Whether a multiprocessor holds all its blocks at once, with none of their state spilled.
pub fn is_resident(kernel: &DirectKernel) -> bool {
    fits(kernel, registers(kernel), kernel.shared_bytes())
}

pub fn is_pool_resident(kernel: &PooledKernel) -> bool {
    fits(&kernel.direct, pooled_registers(kernel), kernel.shared_bytes())
}

pub fn time(kernel: &DirectKernel) -> Term {
    let tiling = &kernel.tiling;
    let tiles = tiling.tiles().div_ceil(Gpu::H100.multiprocessors);
    let waves = tiling.tiles().div_ceil(kernel.blocks * Gpu::H100.multiprocessors);
    let cycles = cycles(kernel, kernel.staging().warp.fragments, tiles, waves);
    roofline::launch(loading(kernel, kernel.blocks.min(tiles)) + cycles, tiling.gemm.bytes())
}

/// A step is a tile of two fragments for each warp, and every block loads the filter.
pub fn pooled_time(kernel: &PooledKernel) -> Term {
    let direct = &kernel.direct;
    let gemm = &direct.tiling.gemm;
    let blocks = kernel.counts().iter().product::<usize>().div_ceil(Gpu::H100.multiprocessors);
    let steps = kernel.segment + kernel.lead();
    let cycles = cycles(direct, 2, blocks * steps, blocks.div_ceil(direct.blocks) * steps);
    // Bytes are widened before they are compared.
    let cycles =
        Term::factor("pooling", if kernel.result.element.bytes() == 1 { 1.25 } else { 0.95 }) * cycles;
    let bytes = gemm.bytes() - gemm.result_type().bytes() + kernel.result.bytes();
    roofline::launch(loading(direct, blocks) + cycles, bytes)
}

/// The start of so many blocks on a multiprocessor.
fn loading(kernel: &DirectKernel, blocks: usize) -> Term {
    Term::cycles(
        "loading the filter",
        COPY_CYCLES + 3.0 * (kernel.filter_words() * kernel.warps * blocks) as f64,
    )
}

/// So many tiles on a multiprocessor, of which a block takes `waves` one after the other.
fn cycles(kernel: &DirectKernel, fragments: usize, tiles: usize, waves: usize) -> Term {
    let (tiling, gemm, runs) = (&kernel.tiling, &kernel.tiling.gemm, &kernel.runs);
    let [fragments, columns, pieces, warps, stage] =
        [fragments, tiling.n, runs.pieces(), kernel.warps, kernel.stage_bytes()].map(|count| count as f64);
    let (words, accumulators) = (2.0 * fragments * pieces, fragments * columns / 2.0);

    // One warp's cycles for a tile: at its scheduler, at its tensor core, and at shared memory.
    let steps = gemm.epilogue.as_ref().map_or(0, |epilogue| epilogue.formula.steps.len()) as f64;
    let per_word = if runs.drifts { 5.0 } else { 3.0 };
    let issuing = 120.0
        + 60.0 * fragments
        + stage / warps / 64.0
        + per_word * words
        + pieces * (accumulators / 8.0 + columns / 32.0)
        + (1.5 + 0.7 * steps) * accumulators;
    let multiplying = pieces * accumulators * 0.8;
    let reading =
        1.5 * words + pieces * columns / 8.0 + accumulators * gemm.result_type().element.bytes() as f64 / 2.0;

    let resident = kernel.blocks.min(tiles.div_ceil(waves));
    let (turns, all) = ((tiles * kernel.warps).div_ceil(4) as f64, tiles as f64);
    let busy = Term::overlap([
        Term::cycles("instructions", turns * (issuing + multiplying)),
        Term::cycles("shared memory", all * (warps * reading + stage / 64.0)),
    ]);
    // A block's warps go in step, so only other blocks' multiplications can hide its epilogue.
    let busy = busy * Term::factor("exposed epilogue", 1.0 + 0.1 / resident.min(3) as f64);
    // A warp by itself issues every other cycle at best.
    let alone = Term::factor("waves", waves as f64)
        * Term::cycles("one tile", (2.0 * issuing + multiplying).max(COPY_CYCLES));
    Term::overlap([busy.named("throughput"), alone.named("latency")])
}
