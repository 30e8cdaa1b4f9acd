//! One dimension of a tile: which pixels it reads, and which taps carry each of them to which of its results.
//!
//! The source is the input, or in an input gradient the output's gradient. Every tile has the same pattern, since
//! its size is a multiple of the period. So a strided input gradient never meets an inserted zero.

use crate::kernel::Val;
use anyhow::{Result, ensure};
use convoy_semantics::{Axis, Direction};
use num_integer::gcd;
use std::collections::BTreeMap;

/// A pixel that a tile reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Read {
    /// Its distance from the tile's base.
    pub offset: i64,
    /// The tile's results that it adds to, each with the tap that it is multiplied by.
    pub meetings: Vec<(usize, usize)>,
}

/// The tiles along one dimension.
#[derive(Clone, Debug)]
pub struct Span {
    pub sources: usize,
    pub results: usize,
    /// The taps that are unrolled.
    pub taps: usize,
    /// The results in a tile.
    pub size: usize,
    /// From one of them to the next. Results that are a dilation apart share their pixels.
    pub spacing: usize,
    pub tiles: usize,
    /// How far a result and a source pixel each move in the dilated input.
    steps: [usize; 2],
    /// In ascending order. Those that always lie in the padding are left out.
    pub reads: Vec<Read>,
}

fn steps(axis: &Axis, direction: Direction) -> [usize; 2] {
    match direction {
        Direction::BackwardInput => [axis.input_dilation, axis.stride],
        _ => [axis.stride, axis.input_dilation],
    }
}

/// The results after which the same taps meet pixels again.
pub fn period(axis: &Axis, direction: Direction) -> usize {
    let [result_step, source_step] = steps(axis, direction);
    source_step / gcd(result_step, source_step)
}

impl Span {
    /// A dimension whose taps a loop goes through. A tile has one result, and its base is the pixel for one tap.
    pub fn looped(axis: &Axis, direction: Direction) -> Self {
        let (sources, results) = match direction {
            Direction::BackwardInput => (axis.output(), axis.input),
            _ => (axis.input, axis.output()),
        };
        let reads = vec![Read { offset: 0, meetings: vec![(0, 0)] }];
        Self { sources, results, taps: 1, size: 1, spacing: 1, tiles: results, steps: [0, 1], reads }
    }

    /// Tiles of `size` results, with all taps unrolled.
    pub fn unrolled(axis: &Axis, direction: Direction, size: usize) -> Result<Self> {
        let (steps, period) = (steps(axis, direction), period(axis, direction));
        ensure!(
            size.is_multiple_of(period),
            "a tile's size is {size}, but must be a multiple of the {period} phases"
        );
        let spacing = if steps == [1, 1] && size > 1 && axis.taps > 1 { axis.dilation } else { 1 };
        let mut span = Self { taps: axis.taps, size, spacing, steps, ..Self::looped(axis, direction) };
        span.tiles = span.results.div_ceil(size * spacing) * spacing;
        ensure!((span.tiles * size).saturating_mul(steps[0]) < 1 << 30, "the tiles reach past 2^30 pixels");

        let sign = if direction == Direction::BackwardInput { -1 } else { 1 };
        let mut reads = BTreeMap::<_, Vec<_>>::new();
        for (nth, tap) in itertools::iproduct!(0..size, 0..axis.taps) {
            let place = (nth * spacing * steps[0]) as i64 + sign * ((tap * axis.dilation) as i64 - axis.low);
            if place % steps[1] as i64 == 0 && nth * spacing < span.results {
                reads.entry(place / steps[1] as i64).or_default().push((nth, tap));
            }
        }
        let reached = -span.last_base()..span.sources as i64;
        reads.retain(|offset, _| reached.contains(offset));
        span.reads = reads.into_iter().map(|(offset, meetings)| Read { offset, meetings }).collect();
        Ok(span)
    }

    fn last_first(&self) -> usize {
        (self.tiles - self.spacing) * self.size + self.spacing - 1
    }

    fn last_base(&self) -> i64 {
        (self.last_first() * self.steps[0] / self.steps[1]) as i64
    }

    /// The first result of the tile with this number, and its base in the source.
    pub fn start<'k>(&self, tile: Val<'k>) -> (Val<'k>, Val<'k>) {
        if self.spacing == 1 {
            return (tile * self.size, tile * (self.size * self.steps[0] / self.steps[1]));
        }
        let first = tile / self.spacing * (self.spacing * self.size) + tile % self.spacing;
        (first, first)
    }

    /// Whether the source has a pixel at this offset from a base, unless it has for every tile.
    pub fn has_source<'k>(&self, base: Val<'k>, offset: i64) -> Option<Val<'k>> {
        let always = offset >= 0 && self.last_base() + offset < self.sources as i64;
        (!always).then(|| (base + offset).below(self.sources))
    }

    /// Whether a tile's result with this number exists, unless it does in every tile.
    pub fn has_result<'k>(&self, first: Val<'k>, nth: usize) -> Option<Val<'k>> {
        let offset = nth * self.spacing;
        (self.last_first() + offset >= self.results).then(|| (first + offset).below(self.results))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::{Itertools, iproduct};

    /// Every `(result, tap, source)` that the tiles multiply.
    fn products(span: &Span) -> Vec<(usize, usize, usize)> {
        let mut all = Vec::new();
        for (tile, read) in iproduct!(0..span.tiles, &span.reads) {
            let first = tile / span.spacing * span.spacing * span.size + tile % span.spacing;
            let source = (first * span.steps[0] / span.steps[1]) as i64 + read.offset;
            for &(nth, tap) in &read.meetings {
                let result = first + nth * span.spacing;
                if result < span.results && (0..span.sources as i64).contains(&source) {
                    all.push((result, tap, source as usize));
                }
            }
        }
        all.into_iter().sorted().collect()
    }

    #[test]
    fn tiles_have_each_product_once() {
        for (input, taps, stride, low, dilation, input_dilation, periods) in
            iproduct!([1, 6, 11], 1..4, 1..4, [-1, 0, 3], 1..4, 1..3, [1, 3])
        {
            let axis = Axis { input, taps, stride, low, high: 2, dilation, input_dilation };
            if axis.output() == 0 {
                continue;
            }
            let meets = |&(output, tap, input): &(usize, usize, usize)| {
                (output * stride + tap * dilation) as i64 - low == (input * input_dilation) as i64
            };
            let forward = iproduct!(0..axis.output(), 0..taps, 0..input).filter(meets).collect_vec();
            let backward =
                forward.iter().map(|&(output, tap, input)| (input, tap, output)).sorted().collect();
            for (direction, expected) in [(Direction::Forward, forward), (Direction::BackwardInput, backward)]
            {
                let span = Span::unrolled(&axis, direction, periods * period(&axis, direction)).unwrap();
                assert_eq!(products(&span), expected, "{direction} {axis:?}");
            }
        }
    }
}
