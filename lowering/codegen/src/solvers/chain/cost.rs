//! The expected time of a chain. Where it is in doubt it is too long, so that a chain is made only for a clear gain.

use super::kernel::ChainKernel;
use super::layer::{Layer, Product};
use super::pointwise::Pointwise;
use crate::gemm::Arranged;
use crate::gemm::cycles::{self, LATENCY};
use crate::solvers::hopper;
use crate::target::{Term, roofline};
use convoy_bundle::Gpu;
use convoy_semantics::{ConvolutionChain, ImplicitGemm};
use itertools::izip;

/// How many times slower a chain is ranked than its terms say.
const CAUTION: f64 = 1.1;
/// The fence and the two barriers around a kept slab, and the wait for the first `wgmma` that reads it.
const HANDOVER: f64 = 200.0;
/// From asking for a residual to its use, while the GPU's memory is busy.
const SIDE_LATENCY: f64 = 1500.0;
/// The bytes of streamed filters that delay a multiprocessor by a cycle.
const CACHE_RATE: f64 = 60.0;
/// A tensor of up to this many bytes is mostly still in the L2 cache when the next kernel starts.
const CACHED_BYTES: usize = 20 << 20;

/// The cycles of one slab's main loop, over all its runs.
fn pointwise(product: &Pointwise) -> Term {
    let tiling = &product.tiling;
    let steps = tiling.steps() as f64;
    let products = cycles::products(tiling, tiling.n);
    if product.is_resident {
        return cycles::main_loop(products, 0.0, 0.0);
    }
    // The stages fill up during the epilogue ahead of each run.
    let late = product.run.saturating_sub(product.stages) as f64 / product.run as f64;
    let waiting = steps * f64::max(120.0, late * LATENCY / (product.stages - 1) as f64);
    cycles::main_loop(products, steps * tiling.n as f64, waiting)
}

/// The cycles that a layer adds to a part of a tile. An accumulating layer asks for its residual only after its main loop.
fn layer(layer: &Layer, &ChainKernel { cooperative, split_n, .. }: &ChainKernel, accumulates: bool) -> Term {
    let tiling = layer.tiling();
    let staging = layer.staging(cooperative);
    let main = match &layer.product {
        Product::Gathered(product) => hopper::main_loop(product),
        Product::Pointwise(product) => pointwise(product),
    };
    let exposed = SIDE_LATENCY - if accumulates { 0.0 } else { main.value() };
    let mut slab = main + cycles::epilogue(staging, tiling.m, cooperative).named("epilogue");
    if exposed > 0.0 && staging.staged().next().is_some() {
        slab += Term::cycles("residual", exposed);
    }
    if layer.kept.is_some() {
        let bytes = tiling.m * tiling.n * staging.result.element.bytes();
        slab += Term::cycles("handover", HANDOVER + bytes as f64 / 128.0);
    }
    (Term::factor("slabs", (layer.slabs() / split_n) as f64) * slab.named("slab")).named("layer")
}

/// The bytes of a GEMM's image that it reads.
fn image_bytes(gemm: &ImplicitGemm) -> usize {
    let others: usize = gemm.operand_types()[1..].iter().map(|ty| ty.bytes()).sum();
    gemm.bytes().saturating_sub(others + gemm.result_type().bytes())
}

/// The bytes that go to and from the GPU's memory, where images are taken to be one tensor. Separate kernels would
/// have found a small tensor in the cache, so only half of what is saved on such a one counts.
fn traffic(problem: &ConvolutionChain, arranged: &[Arranged]) -> usize {
    let saved = |bytes: usize, tensor: usize| if tensor <= CACHED_BYTES { bytes / 2 } else { bytes };
    let mut total = 0;
    let mut read = 0;
    for (layer, Arranged { gemm, .. }) in izip!(&problem.layers, arranged) {
        let image = image_bytes(gemm);
        let result = gemm.result_type().bytes();
        let on_chip = if layer.source.is_some() { image } else { image.min(read) };
        read = read.max(if layer.source.is_some() { 0 } else { image });
        total +=
            gemm.bytes() - saved(on_chip, image) - if layer.is_stored { 0 } else { saved(result, result) };
        let held = layer.residual.map_or(0, |it| arranged[it.layer].gemm.result_type().bytes());
        total -= saved(held, held);
    }
    total
}

pub fn time(problem: &ConvolutionChain, arranged: &[Arranged], kernel: &ChainKernel) -> Term {
    let last = kernel.layers.len() - 1;
    let layers = kernel.layers.iter().enumerate();
    let layers = layers.map(|(at, it)| layer(it, kernel, kernel.accumulates && at == last));
    let tile = layers.reduce(|sum, next| sum + next).expect("a chain has layers").named("tile");
    let filters = |resident: bool| -> usize {
        kernel.layers.iter().filter(|it| it.is_resident() == resident).map(Layer::filter_bytes).sum()
    };
    let waves = Term::factor("waves", kernel.items().div_ceil(Gpu::H100.multiprocessors) as f64);
    // One warpgroup has no other to hide its waits, and three have too few registers to hold a residual well.
    let holds = kernel.layers.iter().any(|layer| layer.residual.is_some());
    let is_cramped = kernel.cooperative == 1 || (kernel.cooperative == 3 && holds);
    let tile = Term::factor("stalls", if is_cramped { 1.25 } else { 1.0 }) * tile;
    let cycles = waves.clone() * tile + cycles::filling(filters(true));
    let mut time = roofline::launch(cycles, traffic(problem, arranged));
    if filters(false) > 0 && kernel.split_n == 1 {
        // All blocks ask the cache for the same lines at once, which those with different slabs do not.
        let streaming = waves * Term::cycles("for a tile", filters(false) as f64 / CACHE_RATE);
        time += roofline::time_of(streaming).named("streamed filters");
    }
    let overhead: f64 = arranged.iter().map(Arranged::overhead).sum();
    if overhead > 0.0 {
        time += Term::microseconds("other kernels", overhead);
    }
    Term::factor("caution", CAUTION) * time
}
