//! The pixels of a block, and which thread has each.
//!
//! A row of `mma.sync` may stand for any pixel. The 8 groups of four threads each take two neighbouring columns of the
//! result, and the columns of the input at which those windows start. The rest of a window comes from the next group.
//!
//! ```text
//! group           0     1     2    …   7
//! input column   0 1   2 3   4 5   …  14 15        with 3 taps and no stride
//! result column  0 1   2 3   4 5   …   ·  ·        column 1 needs input columns 1, 2 and 3
//! ```

use crate::generic::spread::even_share;
use anyhow::{Result, ensure};
use convoy_semantics::{Axis, Convolution};

/// The groups of four threads in a warp.
pub const GROUPS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub struct Patch {
    pub down: Axis,
    pub across: Axis,
    pub batch: usize,
    /// Its rows and columns of the result.
    pub rows: usize,
    pub columns: usize,
}

impl Patch {
    /// Refuses windows that do not fit this layout.
    pub fn applies(depthwise: &Convolution) -> Result<()> {
        ensure!(depthwise.axes.len() == 2, "takes 2-D images");
        for axis in &depthwise.axes {
            ensure!(axis.dilation == 1 && axis.input_dilation == 1, "takes no dilation");
            ensure!(axis.stride <= 2, "takes strides up to 2, not {}", axis.stride);
            ensure!(axis.taps <= 7, "takes 7 taps at most along a dimension, not {}", axis.taps);
            ensure!(axis.low.unsigned_abs() < 1 << 20, "takes padding under 2^20 pixels");
        }
        let pixels = depthwise.axes.iter().fold(depthwise.batch, |all, axis| all.saturating_mul(axis.input));
        ensure!(pixels.max(depthwise.output_pixels()) < 1 << 30, "takes under 2^30 pixels");
        Ok(())
    }

    pub fn new(depthwise: &Convolution, rows: usize) -> Self {
        let [down, across] = [depthwise.axes[0], depthwise.axes[1]];
        let most = (2 * GROUPS * across.stride - across.taps) / across.stride + 1;
        let columns = even_share(across.output(), most);
        Self { down, across, batch: depthwise.batch, rows, columns }
    }

    /// How many there are, along the batch, down and across.
    pub fn counts(&self) -> [usize; 3] {
        [self.batch, self.down.output().div_ceil(self.rows), self.across.output().div_ceil(self.columns)]
    }

    pub fn count(&self) -> usize {
        self.counts().iter().product()
    }

    /// The rows of the input that its windows span.
    pub fn input_rows(&self) -> usize {
        (self.rows - 1) * self.down.stride + self.down.taps
    }

    /// The columns of the input that a thread has.
    pub fn own_columns(&self) -> usize {
        2 * self.across.stride
    }

    /// The columns of the input that a thread's two windows span.
    pub fn spanned_columns(&self) -> usize {
        self.across.stride + self.across.taps
    }

    /// Whether this one of its input's rows is padding in some patch.
    pub fn may_be_padding(&self, row: usize) -> bool {
        let first = row as i64 - self.down.low;
        let last = first + ((self.counts()[1] - 1) * self.rows * self.down.stride) as i64;
        first < 0 || last >= self.down.input as i64
    }
}
