//! Skipping the taps that meet only padding in all of a tile's windows.
//!
//! A tile's windows follow each other, so it spans few positions along the outermost sweep, and may do without some of
//! that sweep's taps. That pays with a large dilation, and along the frames of a short video:
//!
//! ```text
//!  image     · · a b c d        a filter of 3 frames, with 2 of padding ahead
//!  window 0  · · a              tap 2
//!  window 1    · a b            taps 1 and 2
//!  window 2      a b c          all
//! ```

use super::{Item, Tiling};
use convoy_semantics::Sweep;
use convoy_tile::{Index, Writer};
use std::ops::Range;

/// The most windows along the sweep, which bounds the tables.
const MOST_WINDOWS: usize = 256;
/// With more of the taps left than this, looking them up is not worth it.
const MOST_LEFT: f64 = 0.95;

/// The taps along the outermost sweep that each tile needs.
#[derive(Clone, Debug)]
pub struct NeededTaps {
    /// By the sum of a tile's first and last position along the sweep, which tells both. The last may lie in the next image.
    ranges: Vec<Range<usize>>,
    /// The windows at one position.
    inner: usize,
    /// The windows of an image.
    period: usize,
    tile_m: usize,
    /// The share of the taps that is left, over all tiles.
    pub share: f64,
}

impl NeededTaps {
    /// Those of a tiling, if its tiles can skip enough.
    pub fn of(tiling: &Tiling) -> Option<Self> {
        let gemm = &tiling.gemm;
        let (sweep, others) = gemm.sweeps.split_first()?;
        let inner: usize = others.iter().map(|sweep| sweep.windows).product();
        let period = inner * sweep.windows;
        let is_plain = !gemm.correlates() && gemm.phases() == 1 && gemm.sweeps.iter().all(Sweep::is_full);
        if !is_plain || sweep.windows > MOST_WINDOWS || tiling.m > period {
            return None;
        }
        let span = (tiling.m - 1) / inner;
        let range = |sum: usize| {
            let first = sum.saturating_sub(span) / 2;
            reaching(sweep, first, sum - first)
        };
        let ranges: Vec<_> = (0..2 * sweep.windows + span).map(range).collect();
        // A tile is taken to start at any window as often as at any other.
        let crossing = (tiling.m - 1) % inner;
        let at = |first: usize| {
            (inner - crossing) * ranges[2 * first + span].len()
                + crossing * ranges[2 * first + span + 1].len()
        };
        let share = (0..sweep.windows).map(at).sum::<usize>() as f64 / (period * sweep.taps) as f64;
        (share <= MOST_LEFT).then_some(Self { ranges, inner, period, tile_m: tiling.m, share })
    }

    fn look_up(&self, w: &Writer, name: &str, item: &Item, entry: fn(&Range<usize>) -> usize) -> Index {
        let first = &item.m % self.period;
        let sum = &first / self.inner + (&first + (self.tile_m - 1)) / self.inner;
        w.look_up(name, &sum, self.ranges.iter().map(|range| entry(range) as i64).collect())
    }

    /// An item's first tap, and the end of them.
    pub fn bounds(&self, w: &Writer, item: &Item) -> [Index; 2] {
        [self.look_up(w, "first_tap", item, |it| it.start), self.look_up(w, "end_tap", item, |it| it.end)]
    }

    /// How many an item has, which is at least one.
    pub fn count(&self, w: &Writer, item: &Item) -> Index {
        self.look_up(w, "taps", item, Range::len)
    }
}

/// The taps from the first to the last that meets the image in a window from `first` to `last`.
fn reaching(sweep: &Sweep, first: usize, last: usize) -> Range<usize> {
    if last >= sweep.windows {
        return 0..sweep.taps;
    }
    let pixel = |window: usize, tap: usize| {
        sweep.start + (window * sweep.stride + sweep.phases[0].offset + tap * sweep.offset_step) as i64
    };
    let mut taps =
        (0..sweep.taps).filter(|&tap| pixel(last, tap) >= 0 && pixel(first, tap) < sweep.size as i64);
    taps.next().map_or(0..1, |start| start..taps.next_back().unwrap_or(start) + 1)
}
