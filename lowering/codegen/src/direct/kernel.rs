//! The main loop: a persistent block keeps its filters in shared memory, and copies the next tile's stretch of the
//! image while it multiplies this one's.

use super::gather::{self, Window};
use super::runs::{self, Runs, WORD};
use crate::gemm::{Item, PIECE, Panel, Side, Store, Tiling, multiply_fragments};
use crate::kernel::{Generator, Kernel, Pointer, Val};
use convoy_bundle::{Dispatch, GpuDispatch};
use convoy_semantics::ElementType::{I8, I32};
use itertools::Itertools;

#[derive(Clone, Debug)]
pub struct DirectKernel {
    pub tiling: Tiling,
    pub runs: Runs,
    pub warps: usize,
    /// The blocks on a multiprocessor, which share its registers.
    pub blocks: usize,
}

impl DirectKernel {
    pub fn store(&self) -> Store<'_> {
        let tiling = &self.tiling;
        Store {
            tiling,
            fragments: tiling.rows / self.warps / 16,
            fragment_pitch: 16,
            columns: tiling.columns,
        }
    }

    fn panel(&self) -> Panel {
        let bytes = self.tiling.product.element.bytes();
        Panel::new(0, [self.tiling.columns, self.runs.pieces() * PIECE / bytes], false, bytes)
    }

    /// The words of the filter that a thread loads.
    pub fn filter_words(&self) -> usize {
        self.tiling.columns.div_ceil(self.warps) * (self.runs.pieces() * PIECE / WORD).div_ceil(32)
    }

    /// The bytes from a window's start to the end of its last run.
    fn reach(&self) -> usize {
        let product = &self.tiling.product;
        let last = runs::offsets(product).pop().unwrap_or_default();
        runs::distance(product, &last) * product.element.bytes() + self.runs.bytes
    }

    /// A stage starts up to a piece before its first window, and words are read up to two past its last.
    pub fn stage_bytes(&self) -> usize {
        let product = &self.tiling.product;
        let stretch = runs::stretch(product, self.tiling.rows - 1) * product.element.bytes();
        (stretch + self.reach()).next_multiple_of(PIECE) + 3 * PIECE
    }

    /// Shared memory holds the filters, two stages, and each warp's room for its stores.
    fn stores_offset(&self) -> usize {
        self.panel().end() + 2 * self.stage_bytes()
    }

    pub fn shared_bytes(&self) -> usize {
        self.stores_offset() + self.warps * self.store().shared_bytes()
    }

    /// A window of a tile. One past the last repeats it, and its sums are dropped.
    fn window<'k>(&self, item: &Item<'k>, row: Val<'k>) -> Val<'k> {
        (item.row + row).min(self.tiling.product.windows() - 1)
    }

    /// The byte of the image that a tile's stage starts at, which may lie before the image.
    fn origin<'k>(&self, item: &Item<'k>) -> Val<'k> {
        gather::locate(&self.tiling, item.row).0 & -(PIECE as i64)
    }

    /// Starts the copies of a tile's stretch. What lies outside the image is filled with zeros.
    fn fetch<'k>(&self, tile: Val<'k>, image: Pointer<'k>, stage: Pointer<'k>) {
        let (k, product) = (tile.kernel(), &self.tiling.product);
        let size = product.batch * product.batch_pitch * product.element.bytes();
        self.tiling.for_phases(tile, |item| {
            let (origin, last) = (self.origin(item), self.window(item, k.i32(self.tiling.rows - 1)));
            let length = (gather::locate(&self.tiling, last).0 - origin).to(I32) + self.reach();
            let clipped = |byte: Val<'k>| byte.max(0).min(self.stage_bytes()).to(I32);
            let [first, end] = [0, size].map(|byte| clipped(k.i64(byte) - origin));
            k.for_rolled(k.thread() * PIECE, length, 32 * self.warps * PIECE, |at| {
                let read = at.below(first).select(k.i32(0), (end - at).max(0).min(PIECE));
                k.copy_async(stage + at, image.cast(I8) + origin + at, Some(read));
            });
        });
    }

    /// The sums of the warp whose first row this is.
    fn multiply<'k>(&self, item: &Item<'k>, row: Val<'k>, stage: Pointer<'k>) -> Vec<Vec<Val<'k>>> {
        let (k, Self { tiling, runs, .. }, fragments) = (row.kernel(), self, self.store().fragments);
        let (element, offsets) = (tiling.product.element, runs::offsets(&tiling.product));
        let (stage, row) = ((stage, self.origin(item)), row + k.thread() % 32 / 4);
        let window = |half: usize| Window::new(tiling, runs, stage, self.window(item, row + 8 * half));
        let windows = (0..2 * fragments).map(window).collect_vec();
        let word = |window: &Window<'_, 'k>, piece: usize| match piece {
            _ if piece == runs.count * runs.words() => k.i32(0),
            _ if runs.is_run_major() => window.word(&offsets[piece / runs.words()], piece % runs.words()),
            _ => window.word(&offsets[piece % runs.count], piece / runs.count),
        };

        let (panel, count) = (self.panel(), tiling.columns);
        let filters = Side { panel, stage: k.shared_memory(I8), element, first: k.i32(0), count };
        let mut sums = vec![vec![k.constant(element.accumulator(), 0); count / 2]; fragments];
        for piece in (0..runs.pieces()).step_by(2) {
            let fragment =
                |pair: &[Window<'_, 'k>]| [0, 1, 2, 3].map(|at| word(&pair[at % 2], piece + at / 2));
            let rows = windows.chunks(2).flat_map(fragment).collect_vec();
            multiply_fragments(&rows, filters, piece * PIECE / element.bytes(), &mut sums);
        }
        sums
    }
}

impl Generator for DirectKernel {
    fn name(&self) -> &'static str {
        "direct"
    }

    fn dispatch(&self) -> Dispatch {
        Dispatch::Gpu(GpuDispatch {
            blocks: self.tiling.tiles(),
            blocks_per_multiprocessor: Some(self.blocks),
            // This keeps a block to the filters that it has loaded.
            block_multiple: Some(self.tiling.across()).filter(|&multiple| multiple > 1),
            threads: 32 * self.warps,
            shared_bytes: self.shared_bytes(),
            ..GpuDispatch::default()
        })
    }

    fn build<'k>(&self, k: Kernel<'k>, buffers: &[Pointer<'k>]) {
        let (tiling, store, shared) = (&self.tiling, self.store(), k.shared_memory(I8));
        let (stages, warp) = (shared + self.panel().end(), k.thread() / 32);
        self.fetch(k.block(), buffers[0], stages);
        let filter = (buffers[1], k.block() % tiling.across() * tiling.columns);
        gather::load_filter((&tiling.product, &self.runs), (self.panel(), shared), filter, self.warps);

        let current = k.variable(k.i32(0));
        k.for_rolled(k.block(), tiling.tiles(), k.blocks(), |tile| {
            k.wait_for_copies();
            // Past it, all threads' copies for this tile have landed, and all warps have read the last one's.
            k.sync_block();
            let (stage, next) = (stages + current.get(), tile + k.blocks());
            current.update(|offset| k.i32(self.stage_bytes()) - offset);
            k.when(next.below(tiling.tiles()), || self.fetch(next, buffers[0], stages + current.get()));
            tiling.for_phases(tile, |item| {
                let (row, own) = (warp * (16 * store.fragments), warp * store.shared_bytes());
                let share =
                    store.begin(item, [row, k.i32(0)], shared + self.stores_offset() + own, &buffers[2..]);
                share.finish(&self.multiply(item, row, stage));
            });
        });
    }
}
