//! Filling a stage with `cp.async`, by all threads of the block.
//!
//! A piece that lies in the padding, past the end of the reduction or outside an operand is filled with zeros, and
//! its address is never used. So offsets may wrap there.

use crate::gemm::{Deal, Form, Item, PIECE, Panel, Product, Tap, Tiling};
use crate::kernel::{Pointer, Val, Variable};
use anyhow::{Result, ensure};
use convoy_semantics::ElementType::{self, I32, I64};
use itertools::{Itertools, izip};

/// Refuses windows whose positions do not fit in an `i32`.
pub fn validate(product: &Product) -> Result<()> {
    for sweep in &product.sweeps {
        let extent = sweep.windows * sweep.stride + sweep.reach() + sweep.start.unsigned_abs() as usize;
        ensure!(extent < 1 << 30, "takes windows that reach under 2^30 pixels");
    }
    Ok(())
}

/// One term of a piece's address: an offset in elements, and whether there is anything.
#[derive(Clone)]
struct Term<'k> {
    offset: Val<'k>,
    exists: Option<Val<'k>>,
    /// In the image, what it adds to the position along each sweep.
    position: Vec<Val<'k>>,
}

/// A thread's way through the steps of one item.
pub struct Loader<'a, 'k> {
    tiling: &'a Tiling,
    item: &'a Item<'k>,
    /// The image and the other operand.
    operands: [Pointer<'k>; 2],
    panels: [(Panel, Deal<'k>); 2],
    /// The type of offsets.
    index: ElementType,
    /// The next step's tap along each sweep, and its chunk, each with its limit.
    counters: Vec<(Variable<'k>, Val<'k>)>,
}

impl<'a, 'k> Loader<'a, 'k> {
    pub fn new(tiling: &'a Tiling, item: &'a Item<'k>, operands: [Pointer<'k>; 2], threads: usize) -> Self {
        let (k, product) = (item.row.kernel(), &tiling.product);
        let (taps, other) = match product.form {
            Form::Correlate => (Vec::new(), product.windows()),
            _ => (tiling.tap_counts(item), product.taps() * product.channels),
        };
        let largest =
            (product.batch * product.batch_pitch).max(other * product.groups * product.filter_pitch);
        let limits = taps.into_iter().chain([k.i32(tiling.chunks())]);
        Self {
            tiling,
            item,
            operands,
            panels: Panel::pair(tiling).map(|panel| (panel, panel.deal(k.thread(), threads))),
            index: if largest < 1 << 31 { I32 } else { I64 },
            counters: limits.map(|limit| (k.variable(k.i32(0)), limit)).collect(),
        }
    }

    /// Starts the next step's copies into a stage. Unless `wanted` is set, it reads nothing.
    pub fn load(&self, stage: Pointer<'k>, wanted: Val<'k>) {
        let (tiling, product, item) = (self.tiling, &self.tiling.product, self.item);
        let Product { groups, channels, filters, filter_pitch, .. } = *product;
        let numbers = self.counters.iter().map(|counter| counter.0.get()).collect_vec();
        let (chunk, numbers) = numbers.split_last().expect("chunks are always counted");
        let start = (item.part * tiling.chunks() + *chunk) * tiling.depth;
        let copy =
            |panel, operand, line: &dyn Fn(Val<'k>) -> Term<'k>, piece: &dyn Fn(Val<'k>) -> Term<'k>| {
                self.copy((stage, wanted), panel, operand, line, piece);
            };
        // The reduction, and the rows or columns, at a place in the tile. Each ends within its last tile, if at all.
        let covered = product.parts * tiling.chunks() * tiling.depth;
        let along = |at: Val<'k>| {
            (start + at, (covered > product.depth()).then(|| (start + at).below(product.depth())))
        };
        let across = |first: Val<'k>, at: Val<'k>, tile: usize, size: usize| {
            (first + at, (!filters.is_multiple_of(tile)).then(|| (first + at).below(size)))
        };
        let term = |(at, exists): (Val<'k>, _), pitch: usize, outer: Val<'k>| Term {
            offset: at.to(self.index) * pitch + outer,
            exists,
            position: Vec::new(),
        };
        let (group, zero) = (item.group.to(self.index), item.group.like(0).to(self.index));

        if product.form == Form::Correlate {
            copy(0, 1, &|line| term(along(line), groups * filter_pitch, group * filter_pitch), &|row| {
                term(across(item.row, row, tiling.rows, filter_pitch), 1, zero)
            });
            copy(1, 0, &|line| self.window(along(line)), &|column| {
                let (tap, channel) = tiling.tap_of_column(item.column + column);
                self.tap(&tap, (channel, None))
            });
        } else {
            let tap = tiling.tap(item, numbers);
            // A row past the last repeats it, and its sums are dropped.
            let window = |row| self.window(((item.row + row).min(product.windows() - 1), None));
            copy(0, 0, &window, &|channel| self.tap(&tap, along(channel)));
            let (taps, tap) = (product.taps(), tap.index.to(self.index));
            if product.form == Form::Gather {
                let first = group * (filters * taps * channels);
                let filter = |column| {
                    term(across(item.column, column, tiling.columns, filters), taps * channels, first)
                };
                copy(1, 1, &filter, &|channel| term(along(channel), 1, tap * channels));
            } else {
                let first = (group * (channels * taps) + tap) * filter_pitch;
                let filter =
                    |column| term(across(item.column, column, tiling.columns, filter_pitch), 1, zero);
                copy(1, 1, &|channel| term(along(channel), taps * filter_pitch, first), &filter);
            }
        }
        self.advance();
    }

    /// The start of a window in the image.
    fn window(&self, (window, exists): (Val<'k>, Option<Val<'k>>)) -> Term<'k> {
        let (product, (image, position)) = (&self.tiling.product, self.tiling.start_of(window));
        let offset =
            image.to(self.index) * product.batch_pitch + self.item.group.to(self.index) * product.channels;
        Term { offset: self.moved(offset, &position), exists, position }
    }

    /// The way from a window's start to a channel under a tap.
    fn tap(&self, tap: &Tap<'k>, (channel, exists): (Val<'k>, Option<Val<'k>>)) -> Term<'k> {
        Term {
            offset: self.moved(channel.to(self.index), &tap.offsets),
            exists,
            position: tap.offsets.clone(),
        }
    }

    fn moved(&self, offset: Val<'k>, by: &[Val<'k>]) -> Val<'k> {
        izip!(by, &self.tiling.product.sweeps)
            .fold(offset, |offset, (by, sweep)| offset + by.to(self.index) * sweep.pitch)
    }

    /// Fills a panel from an operand. `line` gets a line's number, and `piece` a piece's first element.
    fn copy(
        &self,
        (stage, wanted): (Pointer<'k>, Val<'k>),
        panel: usize,
        operand: usize,
        line: &dyn Fn(Val<'k>) -> Term<'k>,
        piece: &dyn Fn(Val<'k>) -> Term<'k>,
    ) {
        let (k, product, (panel, deal)) = (wanted.kernel(), &self.tiling.product, &self.panels[panel]);
        let pieces =
            deal.pieces.iter().map(|&at| (at, piece(at * (PIECE / product.element.bytes())))).collect_vec();
        for &number in &deal.lines {
            let line = line(number);
            for (at, piece) in &pieces {
                let inside = izip!(&product.sweeps, &line.position, &piece.position).filter_map(
                    |(sweep, &start, &offset)| sweep.is_padded().then(|| (start + offset).below(sweep.size)),
                );
                let exists =
                    inside.chain(line.exists).chain(piece.exists).fold(wanted, |all, next| all & next);
                let from = self.operands[operand] + (line.offset + piece.offset);
                k.copy_async(panel.piece(stage, number, *at), from, Some(exists.select(k.i32(PIECE), 0)));
            }
        }
    }

    /// Counts one step on. The outermost counter never wraps.
    fn advance(&self) {
        let mut carry = self.item.row.like(1);
        for &(counter, limit) in self.counters[1..].iter().rev() {
            let next = counter.get() + carry;
            let wraps = next.equals(limit);
            counter.set(wraps.select(next.like(0), next));
            carry = wraps.to(I32);
        }
        self.counters[0].0.update(|outermost| outermost + carry);
    }
}
