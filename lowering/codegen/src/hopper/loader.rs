//! Filling a stage of the ring, by the tensor memory accelerator.
//!
//! The image comes in im2col mode, which gathers a run of windows at one tap and does padding and strides for free.
//! Whatever lies outside a tensor reads as zero, so ragged tiles need no code.

use super::instructions::{Barrier, Matrix};
use crate::gemm::{Form, Item, Product, Sweep, Tap, Tiling};
use crate::kernel::{Pointer, Val};
use anyhow::{Result, ensure};
use convoy_bundle::{TensorMap, TensorMapMode};
use itertools::chain;

const IMAGE: usize = 0;
const OTHER: usize = 1;

/// Waits for a free stage, and has the closure fill it: that gets the stage's start and its barrier.
pub type Fill<'a, 'k> = &'a dyn Fn(&dyn Fn(Pointer<'k>, Barrier<'k>));

/// The loads of a tiling. A stage holds the tile's rows and then its columns.
#[derive(Clone, Copy)]
pub struct Loader<'a>(pub &'a Tiling);

/// The offsets of the first window from the start, and of the last one from the end.
fn corners(sweep: &Sweep) -> [i64; 2] {
    [sweep.start, sweep.start + ((sweep.windows - 1) * sweep.stride) as i64 - (sweep.size as i64 - 1)]
}

/// The widest box that divides this many columns of a transposed operand.
pub fn box_width(columns: usize) -> usize {
    1 << columns.trailing_zeros().min(6)
}

impl Loader<'_> {
    /// Refuses windows that a tensor map cannot describe.
    pub fn validate(self) -> Result<()> {
        let sweeps = &self.0.product.sweeps;
        // The dimensions share 16 bits for each corner, and for a tap's offsets.
        let range = 1_i64 << (16 / sweeps.len().max(1));
        for sweep in sweeps {
            ensure!(sweep.stride <= 8, "takes strides up to 8, not {}", sweep.stride);
            let fits = corners(sweep).iter().all(|corner| (-range / 2..range / 2).contains(corner));
            ensure!(
                fits && (sweep.reach() as i64) < range - 1,
                "takes padding and filters that reach under {} pixels",
                range / 2
            );
        }
        ensure!(self.0.product.batch_pitch < 1 << 36, "takes images of under 2^36 elements");
        Ok(())
    }

    fn line(self) -> usize {
        self.0.depth * self.0.product.element.bytes()
    }

    /// Where a stage's columns start.
    pub fn columns_offset(self) -> usize {
        self.0.rows * self.line()
    }

    /// The bytes that are copied into a stage.
    pub fn bytes(self) -> usize {
        (self.0.rows + self.0.columns) * self.line()
    }

    /// The bytes from 64 rows to the next 64.
    pub fn block_pitch(self) -> usize {
        64 * self.line()
    }

    /// The layouts of a stage's rows and of its columns.
    pub fn matrices(self) -> [Matrix; 2] {
        let straight = Matrix { line: self.line(), transposed: None };
        let transposed = |width: usize| Matrix { line: 2 * width, transposed: Some(width * self.line()) };
        match self.0.product.form {
            Form::Gather => [straight, straight],
            Form::GatherTransposed => [straight, transposed(self.column_box())],
            Form::Correlate => [transposed(64), transposed(self.column_box())],
        }
    }

    /// In a filter gradient, a box stays within one tap.
    fn column_box(self) -> usize {
        let Tiling { product, columns, .. } = self.0;
        box_width(*columns).min(if product.form == Form::Correlate { box_width(product.span) } else { 64 })
    }

    pub fn tensor_maps(self) -> Vec<TensorMap> {
        let Tiling { ref product, rows, columns, depth } = *self.0;
        let Product { groups, channels, filters, filter_pitch, .. } = *product;
        let (taps, width) = (product.taps(), self.column_box());
        let other = |sizes: Vec<usize>, tile: Vec<usize>| {
            let pitches = (1..sizes.len()).map(|dim| sizes[..dim].iter().product()).collect();
            self.map(OTHER, sizes, pitches, tile[0], TensorMapMode::Tiled(tile))
        };
        match product.form {
            Form::Gather => vec![
                self.image_map(depth, rows),
                other(vec![channels, taps, groups * filters], vec![depth, 1, columns]),
            ],
            Form::GatherTransposed => {
                vec![
                    self.image_map(depth, rows),
                    other(vec![filter_pitch, taps, channels, groups], vec![width, 1, depth, 1]),
                ]
            }
            Form::Correlate => {
                vec![
                    self.image_map(width, depth),
                    other(vec![filter_pitch, groups, product.windows()], vec![64, 1, depth]),
                ]
            }
        }
    }

    fn map(
        self,
        buffer: usize,
        sizes: Vec<usize>,
        pitches: Vec<usize>,
        line: usize,
        mode: TensorMapMode,
    ) -> TensorMap {
        let element = self.0.product.element;
        let strides = pitches.into_iter().map(|pitch| pitch * element.bytes()).collect();
        let (steps, swizzle) = (vec![1; sizes.len()], line * element.bytes());
        TensorMap { buffer, offset: 0, element, sizes, strides, steps, swizzle, mode }
    }

    fn image_map(self, channels: usize, pixels: usize) -> TensorMap {
        let product = &self.0.product;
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

    /// Writes the loops that fill a stage for each step of an item.
    pub fn load<'k>(self, item: &Item<'k>, fill: Fill<'_, 'k>) {
        let (tiling, product, line) = (self.0, &self.0.product, self.line());
        let boxes = || (0..tiling.columns).step_by(self.column_box());
        let image =
            |barrier: Barrier<'k>, to, (batch, starts): &(Val<'k>, Vec<Val<'k>>), tap: &Tap<'k>, channel| {
                let at =
                    chain!([item.group * product.channels + channel], starts.iter().rev().copied(), [*batch]);
                barrier.load(
                    to,
                    IMAGE,
                    &at.collect::<Vec<_>>(),
                    &tap.offsets.iter().rev().copied().collect::<Vec<_>>(),
                );
            };
        if product.form == Form::Correlate {
            let taps: Vec<_> =
                boxes().map(|column| (column, tiling.tap_of_column(item.column + column))).collect();
            return tiling.for_chunks(item, |window| {
                let start = tiling.start_of(window);
                fill(&|stage, barrier| {
                    for row in (0..tiling.rows).step_by(64) {
                        barrier.load(stage + row * line, OTHER, &[item.row + row, item.group, window], &[]);
                    }
                    for (column, (tap, channel)) in &taps {
                        image(barrier, stage + (tiling.rows + column) * line, &start, tap, *channel);
                    }
                });
            });
        }
        let start = tiling.start_of(item.row);
        tiling.for_taps(item, &|tap| {
            tiling.for_chunks(item, |channel| {
                fill(&|stage, barrier| {
                    image(barrier, stage, &start, tap, channel);
                    let columns = stage + self.columns_offset();
                    if product.form == Form::Gather {
                        return barrier.load(
                            columns,
                            OTHER,
                            &[channel, tap.index, item.group * product.filters + item.column],
                            &[],
                        );
                    }
                    for column in boxes() {
                        barrier.load(
                            columns + column * line,
                            OTHER,
                            &[item.column + column, tap.index, channel, item.group],
                            &[],
                        );
                    }
                });
            });
        });
    }
}
