//! Finished values pass through the warp's own shared memory, so that they reach the result in whole lines.
//!
//! As a rule they go in strips of 128 bytes a row, and rows may go anywhere. Short rows that follow each other in the
//! result go as one run for each fragment.

use super::{PIECE, Share, Store};
use crate::kernel::Val;
use convoy_bundle::Target;
use convoy_semantics::ElementType::{I8, I32};
use itertools::{Itertools, iproduct};

const STRIP_BYTES: usize = 128;
/// The least that the GPU's memory is written in.
const SECTOR: usize = 32;

impl Store<'_> {
    /// The bytes between a strip's rows, which keep a fragment's rows in different banks.
    pub(super) fn strip_pitch(&self) -> usize {
        STRIP_BYTES + PIECE.max(8 * self.result_bytes())
    }

    /// The bytes of a row, if strips would cut sectors, and a fragment can go as one run of whole pieces instead.
    pub(super) fn short_row(&self) -> Option<usize> {
        let (tiling, product) = (self.tiling, &self.tiling.product);
        let bytes = product.columns() * self.result_bytes();
        let has_whole_rows = tiling.across() == 1 && self.columns == tiling.columns;
        let is_run =
            has_whole_rows && !tiling.scatters_rows() && (product.rows() * bytes).is_multiple_of(PIECE);
        (is_run && bytes <= self.strip_pitch() && !bytes.is_multiple_of(SECTOR)).then_some(bytes)
    }
}

impl<'k> Share<'_, 'k> {
    pub(super) fn write_runs(&self, sums: &[Vec<Val<'k>>], row_bytes: usize) {
        let (k, store, product) = (self.thread.kernel(), self.store, &self.store.tiling.product);
        let (count, result) = (product.columns(), self.buffers[self.buffers.len() - 1]);
        let (own, together) = (self.thread % 4 * 2, if count.is_multiple_of(2) { 2 } else { 1 });
        for (fragment, sums) in sums.iter().enumerate() {
            for (first, half) in iproduct!((0..count).step_by(4 * store.lanes()), 0..2) {
                let values = self.compute(sums, fragment, half, first);
                let start = self.shared.cast(values.element()) + (self.thread / 4 * count + own);
                for lane in (0..store.lanes()).step_by(together) {
                    let column = first + lane / 2 * 8 + lane % 2;
                    let part = values.shuffle(values, lane..lane + together);
                    k.when((own + column).below(count), || (start + (8 * half * count + column)).store(part));
                }
            }
            k.sync_warp();
            let first = self.item.row + self.row + fragment * store.fragment_pitch;
            let length = (k.i32(product.rows()) - first).max(0).min(16) * row_bytes;
            let start = self.address(result, self.row(fragment, k.i32(0)), k.i32(0)).cast(I8);
            let places = (0..16 * row_bytes).step_by(32 * PIECE).map(|at| self.thread * PIECE + at);
            let read = |at: Val<'k>| (self.shared + at.min(16 * row_bytes - PIECE)).cast(I32).load_vector(4);
            for (at, data) in places.map(|at| (at, read(at))).collect_vec() {
                k.when(at.below(length), || (start + at).cast(I32).store(data));
            }
            k.sync_warp();
        }
    }

    pub(super) fn write_strips(&self, sums: &[Vec<Val<'k>>]) {
        let (k, store) = (self.thread.kernel(), self.store);
        let strip = STRIP_BYTES / store.result_bytes();
        for first in (0..store.columns).step_by(strip) {
            let width = strip.min(store.columns - first);
            for (fragment, sums) in sums.iter().enumerate() {
                let places = (first..first + width).step_by(4 * store.lanes()).cartesian_product(0..2);
                let values =
                    places.map(|(column, half)| self.compute(sums, fragment, half, column)).collect_vec();
                self.stage(&values);
                k.sync_warp();
                self.write_strip(fragment, first, width);
                k.sync_warp();
            }
        }
    }

    /// Writes a strip to shared memory. The values alternate between the thread's two rows.
    fn stage(&self, values: &[Val<'k>]) {
        let (k, pitch) = (self.thread.kernel(), self.store.strip_pitch());
        let bytes = self.store.lanes() * self.store.result_bytes();
        if bytes == 4 && k.machine().target == Target::Sm90a {
            let start = self.shared + self.thread % 16 * pitch + self.thread / 16 * PIECE;
            for (index, words) in values.chunks(4).enumerate() {
                k.store_matrices(
                    start + index * 2 * PIECE,
                    &words.iter().map(|word| word.bitcast(I32)).collect_vec(),
                );
            }
            return;
        }
        let start = self.shared + self.thread / 4 * pitch + self.thread % 4 * bytes;
        for (index, &value) in values.iter().enumerate() {
            (start + (index % 2 * 8 * pitch + index / 2 * 4 * bytes)).cast(value.element()).store(value);
        }
    }

    fn write_strip(&self, fragment: usize, first: usize, width: usize) {
        let (k, bytes) = (self.thread.kernel(), self.store.result_bytes());
        let result = self.buffers[self.buffers.len() - 1];
        // Rows of the result that are not whole pieces are written in smaller ones.
        let unit = 1 << (self.store.tiling.product.columns() * bytes).trailing_zeros().min(PIECE.ilog2());
        let mut pieces = Vec::new();
        self.for_pieces(width * bytes / PIECE, |local, piece, exists| {
            let data =
                (self.shared + local * self.store.strip_pitch() + piece * PIECE).cast(I32).load_vector(4);
            pieces.push((self.row(fragment, local), piece * (PIECE / bytes), exists, data));
        });
        for (row, column, exists, data) in pieces {
            // With 4 lanes, each word has two values from either half of the piece.
            let data = match data.bitcast(I8) {
                mixed if bytes == 1 => {
                    mixed.shuffle(mixed, (0..16).map(|at| at % 8 / 2 * 4 + at / 8 * 2 + at % 2))
                }
                ordered => ordered,
            };
            let start = (self.address(result, row, column) + first).cast(I8);
            for offset in (0..PIECE).step_by(unit) {
                k.when(exists & row.inside & self.has_column(column + (first + offset / bytes)), || {
                    let part = data.shuffle(data, offset..offset + unit);
                    let part = if unit >= 4 { part.bitcast(I32) } else { part };
                    (start + offset).cast(part.element()).store(part);
                });
            }
        }
    }
}
