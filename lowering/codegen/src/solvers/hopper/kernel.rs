//! The main loop: one producer thread keeps a pipeline full by TMA, and consumer warpgroups multiply what is in it.
//!
//! ```text
//! shared memory  │ resident filter │ stage 0: A, B │ stage 1 │ … │ each warp's staging │ inbox │ barriers │
//!
//! producer       acquire ─ load ─ commit ─ acquire ─ load ─ commit ─ … ─ acquire (waits for the release)
//!                                    │                        │            ▲
//! consumer                         wait ─ wgmma ───────────  wait ─ wgmma ─ release the previous stage ─ … ─ store
//! ```
//!
//! The grid is persistent. Cooperative warpgroups share each tile's rows. In a ping-pong they take whole tiles in turns,
//! so that one's epilogue hides behind another's main loop. In a cluster each block has one part of one tile.
//!
//! | a stage holds | the filter |
//! | --- | --- |
//! | A and B for one tap and one chunk | |
//! | a halo tile for one chunk | is resident: the block's columns of it are loaded with its first tile |
//! | B for one tap and one chunk | streams past halo tiles, which have a short pipeline of their own |

use super::cost;
use crate::gemm::warpgroups::{self, fill, multiply, multiply_held, release};
use crate::gemm::{
    GemmKernel, Halos, Item, Loader, NeededTaps, Prologue, Promotion, Sink, Step, Taps, Tiling,
};
use crate::target::Term;
use convoy_bundle::Gpu;
use convoy_tile::*;
use itertools::Itertools;

#[derive(Clone, Debug)]
pub struct HopperKernel {
    pub tiling: Tiling,
    pub halos: Option<Halos>,
    pub is_resident: bool,
    pub sink: Sink,
    pub atom: Atom,
    pub prologue: Option<Prologue>,
    pub promotion: Option<Promotion>,
    pub cooperative: usize,
    pub ping_pong: usize,
    pub stages: usize,
}

impl HopperKernel {
    pub fn warpgroups(&self) -> usize {
        self.cooperative * self.ping_pong
    }

    /// The stages of the halo tiles' own pipeline, if they have one.
    pub fn halo_stages(&self) -> Option<usize> {
        let halos = self.halos.as_ref().filter(|_| !self.is_resident)?;
        Some(if halos.taps() < 6 * halos.tiles.len() { 3 } else { 2 })
    }

    /// The taps that each tile needs, if it skips the others. A resident filter comes with a tile that has them all.
    pub fn needed_taps(&self) -> Option<NeededTaps> {
        let may_skip = !self.is_resident && self.halos.as_ref().is_none_or(Halos::has_outer_sweep);
        may_skip.then(|| NeededTaps::of(&self.tiling))?
    }

    /// A warpgroup's accumulator.
    fn shape(&self) -> [usize; 2] {
        [self.tiling.m / self.cooperative, self.tiling.n]
    }

    /// A cluster's tile is stored by as many blocks as can each take whole pieces of it.
    fn slices(&self) -> usize {
        let [m, n] = self.shape();
        let fits =
            |slices: &usize| self.sink.staging(WarpTile::of_warpgroup([m, n / slices])).validate().is_ok();
        (1..=self.tiling.cluster.unwrap_or(1))
            .filter(|&slices| n.is_multiple_of(slices))
            .rfind(fits)
            .unwrap_or(1)
    }

    pub fn staging(&self) -> Staging<'_> {
        let [m, n] = self.shape();
        self.sink.staging(WarpTile::of_warpgroup([m, n / self.slices()]))
    }

    /// A and B, which are in no pipeline yet.
    pub fn buffers(&self) -> [Buffer; 2] {
        let [mut a, mut b] = self.tiling.swizzled_buffers();
        a.rows += self.halos.as_ref().map_or(0, Halos::extra_rows);
        b.rows *= if self.is_resident { self.tiling.steps() } else { 1 };
        [a, b]
    }

    pub fn resident_bytes(&self) -> usize {
        if self.is_resident { self.buffers()[1].bytes() } else { 0 }
    }

    /// The bytes that a block receives from its cluster.
    pub fn inbox_bytes(&self) -> usize {
        self.tiling.cluster.map_or(0, |blocks| 4 * blocks * self.tiling.m * self.tiling.n / self.slices())
    }

    /// A bound on the stages that a block ever fills.
    pub fn most_steps(&self) -> usize {
        self.tiling.cluster.map_or(usize::MAX, |_| self.tiling.steps())
    }

    /// The most stages that fit, each with its barriers.
    pub fn room_for_stages(&self) -> usize {
        let [a, b] = self.buffers().map(|buffer| buffer.bytes());
        let [stage, fixed] = match self.halo_stages() {
            Some(stages) => [b, stages * (a + SharedMemory::BARRIER_BYTES)],
            None if self.is_resident => [a, b],
            None => [a + b, 0],
        };
        let inbox = self.tiling.cluster.map_or(0, |_| self.inbox_bytes() + SharedMemory::BARRIER_BYTES);
        let rest = fixed + 4 * self.warpgroups() * self.staging().bytes() + inbox;
        Gpu::H100.shared_bytes.saturating_sub(rest) / (stage + SharedMemory::BARRIER_BYTES)
    }

    /// The grid is a multiple of this, which keeps a block to the columns whose filter or totals it holds.
    pub fn block_multiple(&self) -> usize {
        if self.is_resident || !self.sink.epilogue.reductions.is_empty() { self.tiling.across() } else { 1 }
    }

    /// Where a tap of a round lies in B.
    fn filter_row(&self, halos: &Halos, round: &Index, tap: impl Into<Index>) -> Index {
        if self.is_resident { (round * halos.taps() + tap.into()) * self.tiling.n } else { 0.into() }
    }

    /// Loads a round's halo tiles, and their taps of the filter unless they are there.
    fn load_round(
        &self,
        w: &Writer,
        loader: &Loader,
        halos: &Halos,
        item: &Item,
        start: &[Index],
        number: Index,
    ) {
        let round = halos.round(w, &self.tiling, &number);
        let load_tap = |tap: Index| {
            loader.tma_filter(item, &round.chunk, round.tap(&tap), &self.filter_row(halos, &number, tap))
        };
        for tile in &halos.tiles {
            let for_taps = |load: &dyn Fn(Index)| {
                w.repeat("nth", tile.taps.len(), |nth| load(w.look_up("tap", &nth, tile.table(|tap| tap.0))))
            };
            fill(w, loader.pipelines[0], || {
                loader.tma_halo(item, start, &round, tile);
                if self.is_resident {
                    w.when(Condition::less(&item.tile, w.grid().started()), || for_taps(&load_tap));
                }
            });
            if !self.is_resident {
                for_taps(&|tap| fill(w, loader.pipelines[1], || load_tap(tap)));
            }
        }
    }

    /// Declares the pipelines, the views and the buffers. The GEMM's operands are the kernel's from `first` on, and a
    /// resident filter has the columns of so many tiles.
    pub fn loader<'a>(&'a self, w: &'a Writer, first: usize, tiles: usize) -> Loader<'a> {
        let engine = Engine::Tma { consumers: self.cooperative };
        let pipeline = w.pipeline("pipe", self.stages, engine);
        let [mut a, mut b] = self.buffers();
        a.pipeline = Some(self.halo_stages().map_or(pipeline, |stages| w.pipeline("halos", stages, engine)));
        b.pipeline = (!self.is_resident).then_some(pipeline);
        b.rows *= if self.is_resident { tiles } else { 1 };
        Loader::from_operand(w, [&self.tiling; 2], first, pipeline, [a, b])
    }

    /// The producer's work on one item.
    pub fn load(&self, w: &Writer, loader: &Loader, item: &Item) {
        let tiling = &self.tiling;
        let start = (!tiling.gemm.correlates()).then(|| tiling.named_start_of(w, &item.m));
        let needed = self.needed_taps().map(|taps| taps.bounds(w, item));
        if let Some((halos, start)) = self.halos.as_ref().zip(start.as_ref()) {
            return halos.for_rounds(w, tiling, needed, |round| {
                self.load_round(w, loader, halos, item, start, round)
            });
        }
        Taps::of(w, tiling, item).for_each(w, needed, &|tap| {
            w.repeat("chunk", tiling.chunks(), |chunk| {
                let step = Step { item, tap, k: tiling.start_of_chunk(item, &chunk) };
                let start = start.clone().unwrap_or_else(|| tiling.named_start_of(w, &step.k));
                fill(w, loader.pipelines[0], || loader.tma(&step, &start));
            });
        });
    }

    /// The rounds of an item's main loop. Without halo tiles, each is one step.
    pub fn rounds(&self, w: &Writer, item: &Item) -> Index {
        let tiling = &self.tiling;
        let all = self.halos.as_ref().map(|halos| halos.rounds);
        match self.needed_taps() {
            Some(taps) => taps.count(w, item) * (all.unwrap_or(tiling.steps()) / tiling.gemm.sweeps[0].taps),
            None => all.map_or_else(|| tiling.steps_of(w, item), Index::from),
        }
    }

    fn consume(&self, w: &Writer, loader: &Loader, warpgroup: Index) {
        let tiling = &self.tiling;
        let first_row = &warpgroup % self.cooperative * self.shape()[0];
        let turns = (self.ping_pong > 1).then(|| w.counter("turns", vec![self.ping_pong.into()]));
        tiling.for_items(w, |item| {
            let rounds = self.rounds(w, item);
            let work = || self.work(w, loader, &item.named(w), &first_row, &rounds);
            let Some(turns) = &turns else { return work() };
            let turn = w.next(turns, &["turn"]).remove(0);
            let skip = || {
                let stages = self.halos.as_ref().map_or([1, 1], |halos| [halos.tiles.len(), halos.taps()]);
                for (pipeline, stages) in pipelines(loader).into_iter().zip(stages) {
                    w.push(TileOp::Advance { pipeline, by: &rounds * stages });
                }
            };
            w.branch(Condition::Equal([turn, warpgroup]), work, skip);
        });
        self.sink.total(w, tiling);
    }

    /// A warpgroup's work on one item.
    fn work(&self, w: &Writer, loader: &Loader, item: &Item, first_row: &Index, rounds: &Index) {
        let output =
            |column, shape| Sink::output(w, &self.tiling, item, [first_row.clone(), column], shape, None);
        let early = self.tiling.cluster.is_none().then(|| output(0.into(), self.shape()));
        let accumulator = self.main_loop(w, loader, item, first_row, rounds);
        if let Some(output) = early {
            return w.push(TileOp::Store { accumulator, output });
        }
        let slices = self.slices();
        w.push(TileOp::Send { accumulator, slices });
        w.when(Condition::less(&item.part, slices), || {
            let slice = accumulator.slice(w.name("slice"), slices);
            let output = output(&item.part % slices * slice.shape[1], slice.shape);
            w.push(TileOp::Receive { sent: accumulator, slice });
            w.push(TileOp::Store { accumulator: slice, output });
        });
    }

    /// A warpgroup's sums for one item, from this row of the tile on. It holds no stage afterwards.
    pub fn main_loop(
        &self,
        w: &Writer,
        loader: &Loader,
        item: &Item,
        first_row: &Index,
        rounds: &Index,
    ) -> Accumulator {
        // The first round overwrites the accumulator, which saves zeroing it, unless there may be no round at all,
        // or a round is a loop of its own.
        let is_peeled = !self.tiling.gemm.has_empty_phase() && self.halo_stages().is_none();
        let accumulator =
            w.accumulator(self.atom.unit, self.shape(), self.atom.element.accumulator(), !is_peeled);
        let partials = self.promotion.map_or(Vec::new(), |promotion| promotion.partials(w, accumulator));
        let round = |round: Index, is_first| match self.prologue {
            Some(_) => self.step_with_prologue(w, loader, (accumulator, item), first_row, &round, is_first),
            None => self.round(w, loader, (accumulator, &partials), first_row, &round, is_first),
        };
        let main_loop = || {
            if is_peeled {
                round(0.into(), true);
            }
            w.for_range("step", [usize::from(is_peeled).into(), rounds.clone(), 1.into()], |step| {
                round(step, false)
            });
        };
        // Warpgroups take turns at the pipeline, or a wait for a parity could match an older round.
        if self.ping_pong > 1 {
            w.push(TileOp::Ordered(w.nested(main_loop)))
        } else {
            main_loop()
        }
        w.push(TileOp::MmaWait(0));
        let is_held = |pipeline: &usize| self.promotion.is_none() || *pipeline != loader.pipelines[1];
        pipelines(loader).into_iter().filter(is_held).for_each(|pipeline| release(w, pipeline, rounds));
        accumulator
    }

    /// A 1×1 layer's round is one chunk, whose rows are rewritten before they are multiplied.
    fn step_with_prologue(
        &self,
        w: &Writer,
        loader: &Loader,
        (accumulator, item): (Accumulator, &Item),
        first_row: &Index,
        chunk: &Index,
        is_first: bool,
    ) {
        let [pipeline, _] = loader.pipelines;
        let filter_row = self.halos.as_ref().map_or(0.into(), |halos| self.filter_row(halos, chunk, 0));
        let product = loader.product(accumulator, [first_row.clone(), filter_row], is_first);
        w.push(TileOp::Wait { pipeline, pending: None });
        Prologue::apply(w, &self.tiling, item, chunk, product.operands[0].clone(), self.shape()[0]);
        multiply_held(w, pipeline, vec![product], chunk);
    }

    /// Starts a round's multiplications, stage by stage.
    fn round(
        &self,
        w: &Writer,
        loader: &Loader,
        (accumulator, partials): (Accumulator, &[Accumulator]),
        first_row: &Index,
        round: &Index,
        is_first: bool,
    ) {
        let [image, filter] = loader.pipelines;
        let product = |row: Index, filter_row, overwrite| {
            loader.product(accumulator, [first_row + row, filter_row], overwrite)
        };
        let multiply = |w, pipeline, products: Vec<Mma>, earlier: &Index| match self.promotion {
            Some(promotion) => promotion.multiply(w, pipeline, &products, partials),
            None => multiply(w, pipeline, products, earlier),
        };
        let Some(halos) = &self.halos else {
            return multiply(w, image, vec![product(0.into(), 0.into(), is_first)], round);
        };
        for (stage, tile) in halos.tiles.iter().enumerate() {
            let earlier = round + stage;
            if self.is_resident {
                let of_tap = |(nth, &(tap, row)): (usize, &(usize, usize))| {
                    product(row.into(), self.filter_row(halos, round, tap), is_first && stage + nth == 0)
                };
                multiply(w, image, tile.taps.iter().enumerate().map(of_tap).collect(), &earlier);
                continue;
            }
            w.push(TileOp::Wait { pipeline: image, pending: None });
            w.repeat("nth", tile.taps.len(), |nth| {
                let row = w.look_up("row", &nth, tile.table(|tap| tap.1));
                multiply(w, filter, vec![product(row, 0.into(), false)], &(&earlier + &nth));
                w.when(Condition::less(nth, 1), || release(w, image, &earlier));
            });
            w.push(TileOp::Advance { pipeline: image, by: 1.into() });
        }
    }
}

/// A's pipeline, and B's if that is another.
fn pipelines(loader: &Loader) -> Vec<usize> {
    loader.pipelines.into_iter().dedup().collect()
}

impl GemmKernel for HopperKernel {
    fn tiling(&self) -> &Tiling {
        &self.tiling
    }

    fn sink(&self) -> &Sink {
        &self.sink
    }

    fn grid(&self) -> Grid {
        match self.tiling.cluster {
            None => self.sink.persistent_grid(self.tiling.tiles(), self.block_multiple()),
            cluster => Grid { blocks: self.tiling.tiles(), persistent: None, cluster, occupancy: 1 },
        }
    }

    fn write(&self, w: &Writer) {
        let loader = self.loader(w, 0, 1);
        let produce = || self.tiling.for_items(w, |item| self.load(w, &loader, &item.named(w)));
        let consume = |warpgroup| self.consume(w, &loader, warpgroup);
        warpgroups::roles(w, self.warpgroups(), produce, consume);
    }

    fn time(&self) -> Term {
        cost::time(self)
    }

    fn registers(&self) -> usize {
        warpgroups::registers(self.warpgroups())
    }
}
