//! The roles: each warpgroup takes its rows of a tile through all the layers, slab by slab.
//!
//! ```text
//! shared memory  │ kept slabs, for each warpgroup │ each layer's pipeline or resident filter │ staging │ barriers │
//!
//! producer       layer 0, slab 0 ─ slab 1 ─ layer 1's filter ─ …
//!                        │            │            │
//! consumer            wgmma ─ keep ─ wgmma ─ keep ─ publish ─ wgmma ─ store
//!
//! with accumulate     wgmma ─ keep ─ publish ─ wgmma ─ wgmma ─ keep ─ publish ─ wgmma ─ store
//!                     └─ layer 0, slab 0 ──┘  layer 1  └─ layer 0, slab 1 ──┘  layer 1
//! ```
//!
//! The producer loads in the order in which the consumers multiply. Warpgroups share stages, but nothing that is kept,
//! so none waits for another's epilogue.

use super::kernel::ChainKernel;
use super::layer::{Layer, Product};
use super::pointwise::{Filter, Pointwise, Run};
use crate::gemm::{Arranged, Loader, Sink, warpgroups};
use crate::solvers::hopper::HopperKernel;
use anyhow::Result;
use convoy_semantics::ConvolutionChain;
use convoy_tile::*;
use itertools::{Itertools, izip};

/// A layer's product, with what it has declared.
enum Feed<'a> {
    Gathered(&'a HopperKernel, Loader<'a>),
    Pointwise(&'a Pointwise, Filter),
}

/// A kernel with its declarations. Each list has an entry for each layer, whose position is its epilogue's too.
struct Roles<'a> {
    w: &'a Writer,
    kernel: &'a ChainKernel,
    feeds: Vec<Feed<'a>>,
    kept: Vec<Option<usize>>,
}

impl ChainKernel {
    /// The verified tile kernel.
    pub fn write(&self, problem: &ConvolutionChain, arranged: &[Arranged]) -> Result<Kernel> {
        let w = Writer::new(self.begin(problem, arranged));
        let mut roles = Roles { w: &w, kernel: self, feeds: Vec::new(), kept: Vec::new() };
        for (layer, given, Arranged { gemm, .. }) in izip!(&self.layers, &problem.layers, arranged) {
            let first = given.arguments.start;
            roles.feeds.push(match &layer.product {
                Product::Gathered(it) => Feed::Gathered(it, it.loader(&w, first, layer.slabs())),
                Product::Pointwise(it) => {
                    Feed::Pointwise(it, it.declare(&w, first, gemm.channels, self.cooperative))
                }
            });
            roles.kept.push(layer.kept_buffer().map(|buffer| w.buffer(buffer)));
        }
        warpgroups::roles(&w, self.cooperative, || roles.produce(), |warpgroup| roles.consume(&warpgroup));
        drop(roles);
        let written = w.finish();
        written.verify()?;
        Ok(written)
    }
}

/// The loader for a slab, whose share of a resident filter lies further into B.
fn for_slab<'a>(product: &HopperKernel, loader: &Loader<'a>, slab: &Index) -> Loader<'a> {
    let rows = if product.is_resident { product.buffers()[1].rows } else { 0 };
    loader.with_filter_at(slab * rows)
}

impl Roles<'_> {
    /// Writes `body` for each tile that the block has a part of, with that part.
    fn for_tiles(&self, body: impl FnOnce(Index, Index)) {
        let grid = self.w.grid();
        let parts = self.kernel.split_n;
        let bounds = [grid.block().into(), grid.blocks.into(), grid.started().into()];
        self.w.for_range("tile", bounds, |item| body(&item / parts, &item % parts));
    }

    /// Writes `body` for each of a layer's slabs in a part.
    fn for_slabs(&self, layer: &Layer, part: &Index, body: impl FnOnce(Index)) {
        let count = layer.slabs() / self.kernel.split_n;
        self.w.repeat("slab", count, |nth| body(part * count + nth));
    }

    /// The layers that have a loop over their slabs.
    fn leading(&self) -> impl Iterator<Item = (usize, &Layer)> {
        let all = self.kernel.layers.iter().enumerate().dropping_back(usize::from(self.kernel.accumulates));
        all.filter(|&(position, _)| !self.kernel.is_held(position))
    }

    /// The accumulating layer, if it takes the slabs of the one at this position.
    fn follower(&self, position: usize) -> Option<(&Pointwise, Filter)> {
        match self.feeds[position + 1..] {
            [Feed::Pointwise(product, filter)] if self.kernel.accumulates => Some((product, filter)),
            _ => None,
        }
    }

    fn pointwise(&self) -> impl Iterator<Item = (&Pointwise, Filter)> {
        self.feeds.iter().filter_map(|feed| {
            if let Feed::Pointwise(it, filter) = feed { Some((*it, *filter)) } else { None }
        })
    }

    fn produce(&self) {
        let Self { w, kernel, .. } = *self;
        self.pointwise().for_each(|(it, filter)| it.load_resident(w, filter, &kernel.layers[it.source]));
        self.for_tiles(|tile, part| {
            for (position, layer) in self.leading() {
                self.for_slabs(layer, &part, |slab| {
                    self.load_slab(position, &tile, &slab);
                    if let Some((product, filter)) = self.follower(position) {
                        let run = Run { slab: 0.into(), first_chunk: slab * product.run };
                        product.load(w, filter, layer, run);
                    }
                });
            }
        });
    }

    /// The producer's work on one slab of a layer.
    fn load_slab(&self, position: usize, tile: &Index, slab: &Index) {
        let Self { w, kernel, .. } = *self;
        let layer = &kernel.layers[position];
        layer.residual.inspect(|residual| self.load_slab(residual.layer, tile, slab));
        match &self.feeds[position] {
            Feed::Gathered(product, loader) => {
                product.load(w, &for_slab(product, loader, slab), &layer.item(tile, slab).named(w));
            }
            Feed::Pointwise(product, filter) => {
                product.load(w, *filter, &kernel.layers[product.source], Run::whole(slab.clone()));
            }
        }
    }

    fn consume(&self, warpgroup: &Index) {
        let w = self.w;
        let (waits, releases): (Vec<_>, Vec<_>) = self
            .pointwise()
            .filter_map(|(product, filter)| product.holding(filter))
            .map(|[a, b]| (a, b))
            .unzip();
        waits.into_iter().for_each(|wait| w.push(wait));
        self.for_tiles(|tile, part| {
            for (position, layer) in self.leading() {
                let follower =
                    self.follower(position).map(|(it, filter)| (it, filter, self.accumulator(it, true)));
                self.for_slabs(layer, &part, |slab| {
                    self.slab(position, warpgroup, &tile, &slab);
                    if let Some((product, filter, sums)) = follower {
                        w.push(TileOp::Publish);
                        let run = Run { slab: 0.into(), first_chunk: slab * product.run };
                        product.multiply(w, filter, sums, run, |chunk| self.kept(position, warpgroup, chunk));
                    }
                });
                if let Some((.., accumulator)) = follower {
                    let output = self.output(position + 1, warpgroup, &tile, &0.into());
                    w.push(TileOp::Store { accumulator, output });
                } else if layer.kept.is_some() {
                    w.push(TileOp::Publish);
                }
            }
        });
        releases.into_iter().for_each(|release| w.push(release));
    }

    fn accumulator(&self, product: &Pointwise, zeroed: bool) -> Accumulator {
        let shape = [product.tiling.m / self.kernel.cooperative, product.tiling.n];
        self.w.accumulator(product.atom.unit, shape, product.atom.element.accumulator(), zeroed)
    }

    /// A warpgroup's chunk with this number, among those that a layer keeps at once.
    fn kept(&self, position: usize, warpgroup: &Index, chunk: Index) -> Rows {
        let (buffer, kept) =
            self.kept[position].zip(self.kernel.layers[position].kept).expect("the layer is kept");
        Rows { buffer, first: kept.row(warpgroup, chunk) }
    }

    fn output(&self, position: usize, warpgroup: &Index, tile: &Index, slab: &Index) -> usize {
        let layer = &self.kernel.layers[position];
        let tiling = self.kernel.placed(layer);
        let item = layer.item(tile, slab).named(self.w);
        let rows = tiling.m / self.kernel.cooperative;
        Sink::output_of(self.w, position, [rows, tiling.n], None, |[row, column]| {
            Sink::at(&tiling, &item, [warpgroup * rows + row, column.into()])
        })
    }

    /// A warpgroup's work on one slab of a layer.
    fn slab(&self, position: usize, warpgroup: &Index, tile: &Index, slab: &Index) {
        let w = self.w;
        let layer = &self.kernel.layers[position];
        layer.residual.inspect(|residual| self.slab(residual.layer, warpgroup, tile, slab));
        let output = self.output(position, warpgroup, tile, slab);
        let accumulator = match &self.feeds[position] {
            Feed::Gathered(product, loader) => {
                let first_row = warpgroup * (product.tiling.m / product.cooperative);
                let item = layer.item(tile, slab);
                let rounds = product.rounds(w, &item);
                product.main_loop(w, &for_slab(product, loader, slab), &item, &first_row, &rounds)
            }
            Feed::Pointwise(product, filter) => {
                let sums = self.accumulator(product, false);
                let kept = |chunk| self.kept(product.source, warpgroup, chunk);
                product.multiply(w, *filter, sums, Run::whole(slab.clone()), kept);
                sums
            }
        };
        w.push(match layer.kept {
            Some(kept) => {
                let to = self.kept(position, warpgroup, slab % kept.slabs * kept.chunks);
                TileOp::Keep { accumulator, output, to }
            }
            None if self.kernel.is_held(position) => TileOp::Hold { accumulator, output },
            None => TileOp::Store { accumulator, output },
        });
    }
}
