//! Filling a stage of the ring, by the tensor memory accelerator.
//!
//! The image comes in im2col mode, which gathers a run of windows at one tap and does padding and strides for free.
//! Whatever lies outside a tensor reads as zero, so ragged tiles need no code.

use super::band::Band;
use super::instructions::{Barrier, Matrix};
use crate::gemm::{Form, Item, Product, Sweep, Tiling};
use crate::kernel::{Pointer, Val};
use anyhow::{Result, ensure};
use convoy_bundle::{TensorMap, TensorMapMode};
use itertools::{Itertools, chain};

const IMAGE: usize = 0;
const OTHER: usize = 1;

/// Waits for a free stage, and has the closure fill it: that gets the stage's start and its barrier.
pub type Fill<'a, 'k> = &'a dyn Fn(&dyn Fn(Pointer<'k>, Barrier<'k>));

/// The loads of a tiling.
///
/// Without bands, a stage holds the tile's rows and then its columns, for one tap and one chunk. With them, a stage
/// holds one band of one chunk, and the block's columns of the whole filter are resident beside the ring.
#[derive(Clone, Debug)]
pub struct Loader {
    pub tiling: Tiling,
    pub bands: Vec<Band>,
}

/// The image of a window, and its start along each sweep.
type Start<'k> = (Val<'k>, Vec<Val<'k>>);

/// The offsets of the first window from the start, and of the last one from the end.
fn corners(sweep: &Sweep) -> [i64; 2] {
    [sweep.start, sweep.start + ((sweep.windows - 1) * sweep.stride) as i64 - (sweep.size as i64 - 1)]
}

/// The values that a corner or a tap's offset can have along one sweep, since the sweeps share 16 bits for each.
fn range(sweeps: &[Sweep]) -> i64 {
    1 << (16 / sweeps.len().max(1))
}

/// Refuses taps whose offsets a copy cannot hold. That also bounds the gaps that bands add to the windows.
pub fn validate_reach(sweeps: &[Sweep]) -> Result<()> {
    let range = range(sweeps);
    let fits = sweeps.iter().all(|sweep| (sweep.reach() as i64) < range - 1);
    ensure!(fits, "takes padding and filters that reach under {} pixels", range / 2);
    Ok(())
}

/// The widest box that divides this many columns of a transposed operand.
pub fn box_width(columns: usize) -> usize {
    1 << columns.trailing_zeros().min(6)
}

impl Loader {
    /// Refuses windows and tiles that a tensor map cannot describe.
    pub fn validate(&self) -> Result<()> {
        let Product { sweeps, batch_pitch, .. } = &self.tiling.product;
        let range = range(sweeps);
        for sweep in sweeps {
            ensure!(sweep.stride <= 8, "takes strides up to 8, not {}", sweep.stride);
            let fits = corners(sweep).iter().all(|corner| (-range / 2..range / 2).contains(corner));
            ensure!(fits, "takes padding and filters that reach under {} pixels", range / 2);
            ensure!(sweep.pitch < 1 << 36, "takes windows that are under 2^36 elements apart");
        }
        let (rows, most) = (self.stage_rows(), if sweeps.is_empty() { 256 } else { 1024 });
        ensure!(rows <= most, "a stage would hold {rows} rows, but one copy brings {most} at most");
        ensure!(*batch_pitch < 1 << 36, "takes images of under 2^36 elements");
        Ok(())
    }

    pub fn is_resident(&self) -> bool {
        !self.bands.is_empty()
    }

    /// The bytes of the reduction in a chunk.
    pub fn line(&self) -> usize {
        self.tiling.depth * self.tiling.product.element.bytes()
    }

    pub fn stage_rows(&self) -> usize {
        self.tiling.rows + self.bands.iter().flat_map(|band| &band.taps).map(|tap| tap.1).max().unwrap_or(0)
    }

    /// The bytes of a stage's rows, after which its columns start.
    pub fn row_bytes(&self) -> usize {
        self.stage_rows() * self.line()
    }

    /// The bytes of the columns for one tap and one chunk.
    pub fn column_bytes(&self) -> usize {
        self.tiling.columns * self.line()
    }

    /// A swizzle repeats every 1,024 bytes at most, and a stage starts where it does.
    pub fn stage_bytes(&self) -> usize {
        (self.row_bytes() + if self.is_resident() { 0 } else { self.column_bytes() }).next_multiple_of(1024)
    }

    pub fn resident_bytes(&self) -> usize {
        if self.is_resident() {
            (self.tiling.steps() * self.column_bytes()).next_multiple_of(1024)
        } else {
            0
        }
    }

    /// Where in the resident filter the chunk with this number starts. Its taps follow each other.
    pub fn resident_chunk<'k>(&self, chunk: Val<'k>) -> Val<'k> {
        chunk * (self.tiling.product.taps() * self.column_bytes())
    }

    /// The layouts of the rows and of the columns.
    pub fn matrices(&self) -> [Matrix; 2] {
        let straight = Matrix { line: self.line(), transposed: None };
        let transposed = |width: usize| Matrix { line: 2 * width, transposed: Some(width * self.line()) };
        match self.tiling.product.form {
            Form::Gather => [straight, straight],
            Form::GatherTransposed => [straight, transposed(self.column_box())],
            Form::Correlate => [transposed(64), transposed(self.column_box())],
        }
    }

    /// In a filter gradient, a box stays within one tap.
    fn column_box(&self) -> usize {
        let Tiling { product, columns, .. } = &self.tiling;
        box_width(*columns).min(if product.form == Form::Correlate { box_width(product.span) } else { 64 })
    }

    fn column_boxes(&self) -> impl Iterator<Item = usize> {
        (0..self.tiling.columns).step_by(self.column_box())
    }

    pub fn tensor_maps(&self) -> Vec<TensorMap> {
        let Tiling { ref product, columns, depth, .. } = self.tiling;
        let Product { groups, channels, filters, filter_pitch, .. } = *product;
        let (taps, width) = (product.taps(), self.column_box());
        let (sizes, tile) = match product.form {
            Form::Gather => (vec![channels, taps, groups * filters], vec![depth, 1, columns]),
            Form::GatherTransposed => (vec![filter_pitch, taps, channels, groups], vec![width, 1, depth, 1]),
            Form::Correlate => (vec![filter_pitch, groups, product.windows()], vec![64, 1, depth]),
        };
        let pitches = (1..sizes.len()).map(|dim| sizes[..dim].iter().product()).collect();
        let other = self.map(OTHER, sizes, pitches, tile[0], TensorMapMode::Tiled(tile));
        match product.form {
            Form::Correlate => vec![self.image_map(width, depth), other],
            _ => vec![self.image_map(depth, self.stage_rows()), other],
        }
    }

    fn map(
        &self,
        buffer: usize,
        sizes: Vec<usize>,
        pitches: Vec<usize>,
        line: usize,
        mode: TensorMapMode,
    ) -> TensorMap {
        let element = self.tiling.product.element;
        let strides = pitches.into_iter().map(|pitch| pitch * element.bytes()).collect();
        let (steps, swizzle) = (vec![1; sizes.len()], line * element.bytes());
        TensorMap { buffer, offset: 0, element, sizes, strides, steps, swizzle, mode }
    }

    fn image_map(&self, channels: usize, pixels: usize) -> TensorMap {
        let product = &self.tiling.product;
        let each = |field: fn(&Sweep) -> usize| product.sweeps.iter().rev().map(field);
        let corner =
            |end: usize| product.sweeps.iter().rev().map(|sweep| corners(sweep)[end] as i32).collect();
        let mode = match product.sweeps.len() {
            0 => TensorMapMode::Tiled(vec![channels, pixels]),
            _ => TensorMapMode::Im2col { lower: corner(0), upper: corner(1), channels, pixels },
        };
        let sizes =
            chain!([product.groups * product.channels], each(|sweep| sweep.size), [product.batch]).collect();
        let pitches = chain!(each(|sweep| sweep.pitch), [product.batch_pitch]).collect();
        let steps = chain!([1], each(|sweep| sweep.stride), [1]).collect();
        TensorMap { steps, ..self.map(IMAGE, sizes, pitches, channels, mode) }
    }

    /// Writes the loops that fill a stage for each step of an item. The block's first item, for which `is_first` is
    /// set, also brings the resident filter.
    pub fn load<'k>(&self, item: &Item<'k>, is_first: Val<'k>, resident: Pointer<'k>, fill: Fill<'_, 'k>) {
        let (tiling, k) = (&self.tiling, is_first.kernel());
        if tiling.product.form == Form::Correlate {
            return self.load_correlation(item, fill);
        }
        let start = tiling.start_of(item.row);
        if !self.is_resident() {
            return tiling.for_taps(item, &|tap| {
                tiling.for_chunks(item, |channel| {
                    fill(&|stage, barrier| {
                        barrier.expect(k.i32(self.row_bytes() + self.column_bytes()));
                        self.copy_image(barrier, stage, item, &start, &tap.offsets, channel);
                        self.copy_filter(barrier, stage + self.row_bytes(), item, tap.index, channel);
                    });
                });
            });
        }
        tiling.for_chunks(item, |channel| {
            for Band { offsets, taps } in &self.bands {
                fill(&|stage, barrier| {
                    barrier.expect(
                        is_first.select(k.i32(taps.len() * self.column_bytes()), 0) + self.row_bytes(),
                    );
                    let offsets = offsets.iter().map(|&offset| k.i32(offset)).collect_vec();
                    self.copy_image(barrier, stage, item, &start, &offsets, channel);
                    k.when(is_first, || {
                        let chunk = resident + self.resident_chunk(channel / tiling.depth);
                        for &(tap, _) in taps {
                            self.copy_filter(
                                barrier,
                                chunk + tap * self.column_bytes(),
                                item,
                                k.i32(tap),
                                channel,
                            );
                        }
                    });
                });
            }
        });
    }

    fn load_correlation<'k>(&self, item: &Item<'k>, fill: Fill<'_, 'k>) {
        let (tiling, line) = (&self.tiling, self.line());
        let taps = self
            .column_boxes()
            .map(|column| (column, tiling.tap_of_column(item.column + column)))
            .collect_vec();
        tiling.for_chunks(item, |window| {
            let start = tiling.start_of(window);
            fill(&|stage, barrier| {
                barrier.expect(window.like(self.row_bytes() + self.column_bytes()));
                for row in (0..tiling.rows).step_by(64) {
                    barrier.load(stage + row * line, OTHER, &[item.row + row, item.group, window], &[]);
                }
                for (column, (tap, channel)) in &taps {
                    self.copy_image(
                        barrier,
                        stage + (tiling.rows + column) * line,
                        item,
                        &start,
                        &tap.offsets,
                        *channel,
                    );
                }
            });
        });
    }

    fn copy_image<'k>(
        &self,
        barrier: Barrier<'k>,
        to: Pointer<'k>,
        item: &Item<'k>,
        (batch, starts): &Start<'k>,
        offsets: &[Val<'k>],
        channel: Val<'k>,
    ) {
        let channel = item.group * self.tiling.product.channels + channel;
        let at = chain!([channel], starts.iter().rev().copied(), [*batch]).collect_vec();
        barrier.load(to, IMAGE, &at, &offsets.iter().rev().copied().collect_vec());
    }

    fn copy_filter<'k>(
        &self,
        barrier: Barrier<'k>,
        to: Pointer<'k>,
        item: &Item<'k>,
        tap: Val<'k>,
        channel: Val<'k>,
    ) {
        let Product { form, filters, .. } = self.tiling.product;
        if form == Form::Gather {
            return barrier.load(to, OTHER, &[channel, tap, item.group * filters + item.column], &[]);
        }
        for column in self.column_boxes() {
            barrier.load(
                to + column * self.line(),
                OTHER,
                &[item.column + column, tap, channel, item.group],
                &[],
            );
        }
    }
}
