//! Cutting a product into items of work, and the index arithmetic of one item.

use super::{Form, Product, Sweep};
use crate::kernel::{Kernel, Val};
use anyhow::{Result, ensure};
use convoy_semantics::ElementType::I1;
use itertools::izip;

/// A product in tiles. Each step of a tile's main loop takes one chunk of the reduction at one tap.
#[derive(Clone, Debug)]
pub struct Tiling {
    pub product: Product,
    pub rows: usize,
    pub columns: usize,
    /// The elements in a chunk.
    pub depth: usize,
}

/// One tile of one part of the reduction, in one phase. All values are `i32`.
#[derive(Clone)]
pub struct Item<'k> {
    pub part: Val<'k>,
    pub group: Val<'k>,
    /// The first row in the group's product.
    pub row: Val<'k>,
    /// The first column in the group's product.
    pub column: Val<'k>,
    /// The phase along each sweep.
    phase: Vec<Val<'k>>,
}

/// One tap of a window.
#[derive(Clone)]
pub struct Tap<'k> {
    /// Its distance from the window's start along each sweep.
    pub offsets: Vec<Val<'k>>,
    /// Its number in the filter.
    pub index: Val<'k>,
}

/// Where a row of a tile goes.
#[derive(Clone, Copy)]
pub(super) struct Row<'k> {
    /// Whether the result has this row.
    pub(super) inside: Val<'k>,
    /// Its number there.
    pub(super) index: Val<'k>,
}

impl Tiling {
    /// Refuses a split that leaves a part nothing to do, and a count or a coordinate that an `i32` may not hold.
    pub fn validate(&self) -> Result<()> {
        let (parts, all) = (self.product.parts, self.product.depth().div_ceil(self.depth));
        ensure!(
            (parts - 1) * self.chunks() < all,
            "{parts} parts are too many for a reduction of {all} chunks"
        );
        let rows = parts * self.product.result_rows().max(self.product.rows() * self.product.phases());
        let Product { groups, channels, filter_pitch, ref sweeps, .. } = self.product;
        let counts =
            [self.tiles(), self.steps(), rows, self.product.columns(), groups * channels.max(filter_pitch)];
        let sizes = sweeps.iter().map(|sweep| sweep.size);
        ensure!(counts.into_iter().chain(sizes).all(|count| count < 1 << 30), "the product is too large");
        Ok(())
    }

    fn grid(&self) -> [usize; 4] {
        let Product { parts, groups, .. } = self.product;
        [
            parts,
            self.product.rows().div_ceil(self.rows),
            groups,
            self.product.columns().div_ceil(self.columns),
        ]
    }

    /// The number of tiles, each of which is an item in every phase. Neighbours share their rows.
    pub fn tiles(&self) -> usize {
        self.grid().iter().product()
    }

    /// The tiles that share their rows.
    pub fn across(&self) -> usize {
        self.grid()[2..].iter().product()
    }

    /// The chunks in one part of the reduction.
    pub fn chunks(&self) -> usize {
        self.product.depth().div_ceil(self.depth).div_ceil(self.product.parts)
    }

    /// The steps of one tile, over all its phases.
    pub fn steps(&self) -> usize {
        self.chunks() * if self.product.form == Form::Correlate { 1 } else { self.product.taps() }
    }

    /// Writes `body` for each phase of the tile with this number.
    pub fn for_phases<'k>(&self, tile: Val<'k>, body: impl FnOnce(&Item<'k>)) {
        let (k, grid) = (tile.kernel(), self.grid());
        let at = tile.coordinates(&grid);
        let part = if grid[0] == 1 { k.i32(0) } else { at[0] };
        let shape: Vec<_> = self.product.sweeps.iter().map(|sweep| sweep.phases.len()).collect();
        k.for_rolled(k.i32(0), self.product.phases(), 1, |phase| {
            let (row, column) = (at[1] * self.rows, at[3] * self.columns);
            body(&Item { part, group: at[2], row, column, phase: phase.coordinates(&shape) });
        });
    }

    /// The steps of one item, which may be none.
    pub fn steps_of<'k>(&self, item: &Item<'k>) -> Val<'k> {
        let chunks = item.row.kernel().i32(self.chunks());
        let sweeps =
            self.product.sweeps.iter().zip(&item.phase).filter(|_| self.product.form != Form::Correlate);
        sweeps.fold(chunks, |steps, (sweep, &phase)| steps * look_up(sweep, phase, |phase| phase.count))
    }

    /// Writes `body` for each chunk of an item's part. It gets the chunk's start in the reduction.
    pub fn for_chunks<'k>(&self, item: &Item<'k>, body: impl FnOnce(Val<'k>)) {
        let (k, first) = (item.row.kernel(), item.part * self.chunks());
        k.for_rolled(k.i32(0), self.chunks(), 1, |chunk| body((first + chunk) * self.depth));
    }

    /// Writes `body` for each tap of an item's phase.
    pub fn for_taps<'k>(&self, item: &Item<'k>, body: &dyn Fn(&Tap<'k>)) {
        self.nest_taps(item, Tap { offsets: Vec::new(), index: item.row.kernel().i32(0) }, body);
    }

    fn nest_taps<'k>(&self, item: &Item<'k>, outer: Tap<'k>, body: &dyn Fn(&Tap<'k>)) {
        let (k, dim) = (item.row.kernel(), outer.offsets.len());
        let Some(sweep) = self.product.sweeps.get(dim) else { return body(&outer) };
        let phase = item.phase[dim];
        k.for_rolled(k.i32(0), look_up(sweep, phase, |phase| phase.count), 1, |nth| {
            let offset = look_up(sweep, phase, |phase| phase.offset) + nth * sweep.offset_step;
            let tap = look_up(sweep, phase, |phase| phase.tap) + nth * sweep.tap_step;
            let offsets = [&outer.offsets[..], &[offset]].concat();
            self.nest_taps(item, Tap { offsets, index: outer.index * sweep.taps + tap }, body);
        });
    }

    /// The taps of an item's phase along each sweep, for a loop that counts them itself.
    pub fn tap_counts<'k>(&self, item: &Item<'k>) -> Vec<Val<'k>> {
        izip!(&self.product.sweeps, &item.phase)
            .map(|(sweep, &phase)| look_up(sweep, phase, |phase| phase.count))
            .collect()
    }

    /// The tap of an item's phase that has these numbers among [`Self::tap_counts`].
    pub fn tap<'k>(&self, item: &Item<'k>, numbers: &[Val<'k>]) -> Tap<'k> {
        let mut tap = Tap { offsets: Vec::new(), index: item.row.kernel().i32(0) };
        for (sweep, &phase, &nth) in izip!(&self.product.sweeps, &item.phase, numbers) {
            tap.offsets.push(look_up(sweep, phase, |phase| phase.offset) + nth * sweep.offset_step);
            tap.index =
                tap.index * sweep.taps + look_up(sweep, phase, |phase| phase.tap) + nth * sweep.tap_step;
        }
        tap
    }

    /// In a filter gradient, the tap and the channel of a column. One past the last is at the last tap.
    pub fn tap_of_column<'k>(&self, column: Val<'k>) -> (Tap<'k>, Val<'k>) {
        let Product { sweeps, span, .. } = &self.product;
        let index = (column / *span).min(self.product.taps() - 1);
        let taps = index.coordinates(&sweeps.iter().map(|sweep| sweep.taps).collect::<Vec<_>>());
        let offsets = taps.into_iter().zip(sweeps).map(|(tap, sweep)| tap * sweep.offset_step).collect();
        (Tap { offsets, index }, column % *span)
    }

    /// The image of a window, which is past the batch for one that does not exist, and then its number along each
    /// sweep.
    fn place_of<'k>(&self, window: Val<'k>) -> Vec<Val<'k>> {
        let windows = self.product.sweeps.iter().map(|sweep| sweep.windows);
        window.coordinates(&[self.product.batch].into_iter().chain(windows).collect::<Vec<_>>())
    }

    /// The image of a window, and its start along each sweep.
    pub fn start_of<'k>(&self, window: Val<'k>) -> (Val<'k>, Vec<Val<'k>>) {
        let place = self.place_of(window);
        let starts =
            place[1..].iter().zip(&self.product.sweeps).map(|(&at, sweep)| at * sweep.stride + sweep.start);
        (place[0], starts.collect())
    }

    /// Whether neighbouring rows of a tile may lie apart in the result.
    pub(super) fn scatters_rows(&self) -> bool {
        let scatters = |sweep: &Sweep| sweep.phases.len() > 1 || sweep.windows != sweep.result;
        self.product.form != Form::Correlate && self.product.sweeps.iter().any(scatters)
    }

    /// Where an item's row with this number goes.
    pub(super) fn row<'k>(&self, item: &Item<'k>, local: Val<'k>) -> Row<'k> {
        let (k, product, row) = (local.kernel(), &self.product, item.row + local);
        let mut inside =
            if product.rows().is_multiple_of(self.rows) { yes(k) } else { row.below(product.rows()) };
        let mut index =
            if product.form == Form::Correlate { item.group * product.filters + row } else { row };
        if self.scatters_rows() {
            let place = self.place_of(row);
            index = place[0];
            for (sweep, &window, &phase) in izip!(&product.sweeps, &place[1..], &item.phase) {
                let at = window * sweep.phases.len() + phase;
                if sweep.windows * sweep.phases.len() > sweep.result {
                    inside = inside & at.below(sweep.result);
                }
                index = index * sweep.result + at;
            }
        }
        let part = if product.adds_parts { k.i32(0) } else { item.part };
        Row { inside, index: part * product.result_rows() + index }
    }
}

pub(super) fn yes(k: Kernel) -> Val {
    k.constant(I1, 1)
}

/// A field of the phase with this number.
fn look_up<'k>(sweep: &Sweep, number: Val<'k>, field: fn(&super::product::Phase) -> usize) -> Val<'k> {
    let first = number.like(field(&sweep.phases[0]));
    let later = sweep.phases.iter().enumerate().skip(1);
    later.fold(first, |found, (index, phase)| number.equals(index).select(number.like(field(phase)), found))
}
