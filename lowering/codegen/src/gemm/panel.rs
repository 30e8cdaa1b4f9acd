//! One operand's share of a stage, as it lies in shared memory.

use super::{Form, PIECE, Tiling};
use crate::kernel::{Pointer, Val};
use itertools::Itertools;

/// Lines of elements, laid out as in the GPU's memory. Each is padded so that neighbours start in different banks,
/// which leaves all of a thread's addresses at constant distances.
#[derive(Clone, Copy, Debug)]
pub struct Panel {
    /// Where it starts in a stage, in bytes.
    offset: usize,
    pub lines: usize,
    /// The pieces in a line.
    pub pieces: usize,
    /// The bytes from one line to the next.
    pub pitch: usize,
    /// Whether each line is one element of the reduction, and not one row or column of the tile.
    pub transposed: bool,
    element_bytes: usize,
}

/// The pieces that one thread copies: each of these in each of its lines.
pub struct Deal<'k> {
    pub lines: Vec<Val<'k>>,
    pub pieces: Vec<Val<'k>>,
}

impl Panel {
    /// A panel of `size` rows or columns, each with `depth` elements of the reduction.
    pub fn new(offset: usize, [size, depth]: [usize; 2], transposed: bool, element_bytes: usize) -> Self {
        let (lines, length) = if transposed { (depth, size) } else { (size, depth) };
        let (bytes, padding) = (length * element_bytes, if transposed { 8 * element_bytes } else { PIECE });
        Self { offset, lines, pieces: bytes / PIECE, pitch: bytes + padding, transposed, element_bytes }
    }

    /// The panels of a tile's rows and of its columns.
    pub fn pair(tiling: &Tiling) -> [Self; 2] {
        let (form, bytes) = (tiling.product.form, tiling.product.element.bytes());
        let panel = |offset, size, transposed| Self::new(offset, [size, tiling.depth], transposed, bytes);
        let rows = panel(0, tiling.rows, form == Form::Correlate);
        [rows, panel(rows.end(), tiling.columns, form != Form::Gather)]
    }

    /// Where it ends in a stage.
    pub fn end(&self) -> usize {
        self.offset + self.lines * self.pitch
    }

    /// The bytes from one row or column to the next, and from one element of the reduction to the next.
    pub fn strides(&self) -> [usize; 2] {
        if self.transposed { [self.element_bytes, self.pitch] } else { [self.pitch, self.element_bytes] }
    }

    /// The address of a row or column at an element of the reduction. `stage` points to bytes.
    pub fn at<'k>(&self, stage: Pointer<'k>, index: Val<'k>, depth: Val<'k>) -> Pointer<'k> {
        stage + (index * self.strides()[0] + depth * self.strides()[1]) + self.offset
    }

    /// The address of a piece of a line.
    pub fn piece<'k>(&self, stage: Pointer<'k>, line: Val<'k>, piece: Val<'k>) -> Pointer<'k> {
        stage + line * self.pitch + piece * PIECE + self.offset
    }

    /// Deals the pieces out, 128 bytes of a line to neighbouring threads. With too few, some are copied twice.
    pub fn deal<'k>(&self, thread: Val<'k>, threads: usize) -> Deal<'k> {
        let across = (threads / self.lines).max(8).min(self.pieces);
        let down = (threads / across).min(self.lines);
        let each =
            |first: Val<'k>, count, step| (0..count).step_by(step).map(|at: usize| first + at).collect_vec();
        Deal {
            lines: each(thread / across % down, self.lines, down),
            pieces: each(thread % across, self.pieces, across),
        }
    }
}
