//! `tile.apply`: each thread rewrites 16 bytes of some lines, at the same columns in all of them.

use super::keep::swizzled;
use super::role::Lowering;
use crate::kernel::{Pointer, Precision, Strided, Val};
use convoy_bundle::PIECE;
use convoy_semantics::ElementType::{I8, I32};
use convoy_semantics::TensorType;
use convoy_tile::{Apply, Prologue, TileOp};
use itertools::{Itertools, chain, iproduct, izip};

const THREADS: usize = 128;
/// The first-level cache is filled in pieces of this many bytes.
const SECTOR: usize = 32;
/// The most sectors of an operand's row that a thread loads ahead.
const MOST_AHEAD: usize = 3;
/// The rows that are loaded ahead of an operand that differs from row to row.
const MOST_ROWS_AHEAD: usize = 9;

/// The coordinates in a tensor of one of its rows and a column.
fn coordinates<'k>(ty: &TensorType, row: Val<'k>, column: Val<'k>) -> Vec<Val<'k>> {
    let outer = &ty.shape[..ty.rank() - 1];
    chain!(if outer.is_empty() { Vec::new() } else { row.coordinates(outer) }, [column]).collect()
}

impl<'k> Lowering<'_, 'k> {
    /// A prologue's tensor, and its operands with their strides over that.
    fn prologue(&self, apply: &Apply) -> (&TensorType, Vec<(Pointer<'k>, Strided)>) {
        let Prologue { tensor, operands, map, .. } = &self.generator.kernel.prologues[apply.prologue];
        let ty = self.generator.kernel.tensor(*tensor);
        let each = izip!(operands, &map.operands);
        (
            ty,
            each.map(|(&tensor, operand)| (self.tensor(tensor), Strided::broadcast(operand, &ty.shape)))
                .collect(),
        )
    }

    /// A load that misses the first-level cache waits behind TMA's, for as long as a step takes. So the first step loads
    /// what later ones will need. This gives a zero that depends on those loads, or the assembler would drop them.
    fn load_ahead(&self, apply: &Apply) -> Val<'k> {
        let k = self.k;
        let (ty, operands) = self.prologue(apply);
        let width = ty.shape[ty.rank() - 1];
        let [row, column] = apply.at.each_ref().map(|at| self.indices.value(at));
        let mut all = k.i32(0);
        for (tensor, strided) in operands.iter().filter(|(_, it)| it.strides.last() == Some(&1)) {
            let is_alike = strided.strides.iter().rev().skip(1).all(|&stride| stride == 0);
            // Rows this far apart meet each image of 32 pixels or more.
            let rows = chain!((0..apply.rows).step_by(32), [apply.rows - 1]);
            let rows = rows.take(if is_alike { 1 } else { MOST_ROWS_AHEAD });
            let each = SECTOR / tensor.element().bytes();
            let firsts = (0..width).step_by(THREADS * each).take(MOST_AHEAD);
            for (down, first) in iproduct!(rows, firsts) {
                let row = (row + down).max(0).min(ty.count() / width - 1);
                let column = (column + k.thread() % THREADS * each + first).max(0).min(width - 1);
                let address = strided.address(*tensor, &coordinates(ty, row, column));
                all = all ^ address.cast(I8).load().to(I32);
            }
        }
        // Grids have one dimension, which the assembler does not know.
        all & k.special_register("ctaid.y")
    }

    pub fn apply(&self, apply: &Apply) {
        let k = self.k;
        let kernel = self.generator.kernel;
        let formula = &kernel.prologues[apply.prologue].map.formula;
        let (ty, operands) = self.prologue(apply);
        let width = ty.shape[ty.rank() - 1];
        let line = kernel.buffers[apply.to.buffer].row_bytes();
        let lanes = PIECE / ty.element.bytes();
        let pieces = line / PIECE;
        let thread = k.thread() % THREADS;
        let mut applies =
            kernel.ops().filter_map(|op| if let TileOp::Apply(it) = op { Some(it) } else { None });
        let is_first =
            applies.find(|it| it.prologue == apply.prologue).is_some_and(|it| std::ptr::eq(it, apply));
        let has_later_columns = width > pieces * lanes;
        let zero = if is_first && has_later_columns { self.load_ahead(apply) } else { k.i32(0) };

        // What lies outside the tensor is computed from the first row or column, and stays as it is.
        let place = |side: usize, offset: Val<'k>, size: usize, reach: usize| {
            let at = self.indices.value(&apply.at[side]) + offset;
            let inside = (!apply.at[side].is_below((size + 1).saturating_sub(reach))).then(|| at.below(size));
            (inside.map_or(at, |inside| inside.select(at, 0)), inside)
        };
        let (column, has_column) = place(1, thread % pieces * lanes, width, pieces * lanes);
        let first = self.current(apply.to.buffer) + self.indices.value(&apply.to.first) * line;
        let own = first + swizzled(thread * PIECE, line);
        let rewritten = |first: usize| {
            let (row, has_row) = place(0, thread / pieces + first, ty.count() / width, apply.rows);
            let at = coordinates(ty, row, column);
            let extras = operands.iter().map(|(tensor, it)| it.load(*tensor, &at, ty.rank() - 1, lanes));
            let address = own + first * line;
            let loaded = address.cast(ty.element).load_vector(lanes);
            let arguments = chain!([loaded], extras).collect_vec();
            let words = k.formula(formula, &arguments, lanes, Precision::Exact).bitcast(I32);
            // LLVM would move the loads into a branch, where each waits for the store before.
            let inside = chain!(has_row, has_column).reduce(|both, next| both & next);
            (address, inside.map_or(words, |inside| inside.select(words, loaded.bitcast(I32))))
        };
        // Loads that follow a store would wait for it, so they go four lines at a time.
        for firsts in &(0..apply.rows).step_by(THREADS / pieces).chunks(4) {
            for (address, words) in firsts.map(rewritten).collect_vec() {
                (address + zero).cast(I32).store(words);
            }
        }
    }
}
