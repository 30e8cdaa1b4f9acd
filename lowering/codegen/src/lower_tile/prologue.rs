//! `tile.apply`: each thread rewrites 16 bytes of some lines, at the same columns in all of them.

use super::keep::swizzled;
use super::role::Lowering;
use crate::kernel::{Precision, Strided, Val};
use convoy_bundle::PIECE;
use convoy_tile::{Apply, Prologue};
use itertools::{Itertools, chain, izip};

const THREADS: usize = 128;

impl<'k> Lowering<'_, 'k> {
    pub fn apply(&self, apply: &Apply) {
        let k = self.k;
        let kernel = self.generator.kernel;
        let Prologue { tensor, operands, map, .. } = &kernel.prologues[apply.prologue];
        let ty = kernel.tensor(*tensor);
        let (&width, outer) = ty.shape.split_last().expect("the kernel is verified");
        let height = ty.count() / width;
        let line = kernel.buffers[apply.to.buffer].row_bytes();
        let lanes = PIECE / ty.element.bytes();
        let pieces = line / PIECE;
        let thread = k.thread() % THREADS;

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
            let (row, has_row) = place(0, thread / pieces + first, height, apply.rows);
            let at = chain!(if outer.is_empty() { Vec::new() } else { row.coordinates(outer) }, [column]);
            let at = at.collect_vec();
            let extras = izip!(operands, &map.operands).map(|(&tensor, operand)| {
                Strided::broadcast(operand, &ty.shape).load(self.tensor(tensor), &at, outer.len(), lanes)
            });
            let address = (own + first * line).cast(ty.element);
            let arguments = chain!([address.load_vector(lanes)], extras).collect_vec();
            let inside = chain!(has_row, has_column).reduce(|both, next| both & next);
            (address, k.formula(&map.formula, &arguments, lanes, Precision::Exact), inside)
        };
        // Loads that follow a store would wait for it, so they go four lines at a time.
        for firsts in &(0..apply.rows).step_by(THREADS / pieces).chunks(4) {
            for (address, value, inside) in firsts.map(rewritten).collect_vec() {
                match inside {
                    Some(inside) => k.when(inside, || address.store(value)),
                    None => address.store(value),
                }
            }
        }
    }
}
