//! Depthwise convolutions on a GPU, computed directly: a thread has a vector of channels and a tile of pixels.

mod access;
mod cost;
mod gradient;
mod slide;
mod span;
mod tile;

use crate::generic::spread::even_share;
use crate::generic::window::reaches;
use crate::kernel::WIDEST_ACCESS;
use crate::plan::{Plan, Resolved, Slot, Solver};
use crate::target::{Machine, Term};
use anyhow::{Result, ensure};
use convoy_semantics::ElementType::{BF16, F16, F32, I8};
use convoy_semantics::{Convolution, Direction, TensorType};
use gradient::Gradient;
use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};
use slide::Slide;
use span::Span;
use tile::Tile;

/// The most results along one dimension of a tile.
const LONGEST_SIDE: usize = 32;
/// The most taps that are unrolled. In a filter gradient it bounds the sums of a thread, which then fit in the
/// shared memory of every GPU.
const MOST_TAPS: usize = 99;
/// The most multiplications in a tile, which bounds the size of the code.
const MOST_PRODUCTS: usize = 2048;
const MOST_REGISTERS: usize = 216;
/// The most parts of a filter gradient, one for each block that has the same channels.
const MOST_PARTS: usize = 2048;

/// A schedule. `docs/schedules.md` describes the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Depthwise {
    /// A thread's channels.
    lanes: usize,
    /// A tile's size along the last dimension but one.
    rows: usize,
    /// Its size along the last.
    columns: usize,
    /// The tiles that each thread takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rounds: Option<usize>,
    /// The leading dimensions whose taps are not unrolled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    looped: Option<usize>,
}

impl Depthwise {
    /// The tiles of a schedule that is valid, except perhaps for the size of its grid.
    fn tile(&self, problem: &Convolution) -> Result<Tile> {
        let Self { lanes, rows, columns, .. } = *self;
        let (rounds, looped) = (self.rounds.unwrap_or(1), self.looped.unwrap_or(0));
        let (rank, direction, widest) =
            (problem.axes.len(), problem.direction, WIDEST_ACCESS / problem.element.bytes());
        ensure!(
            lanes.is_power_of_two() && lanes <= widest && problem.channels.is_multiple_of(lanes),
            "lanes is {lanes}, but must be a power of two up to {widest} that divides {} channels",
            problem.channels
        );
        ensure!(looped <= rank, "looped is {looped}, but there are {rank} spatial dimensions");
        for (name, size, from_end) in [("rows", rows, 2), ("columns", columns, 1)] {
            ensure!(
                (1..=LONGEST_SIDE).contains(&size),
                "{name} is {size}, but must be in 1..={LONGEST_SIDE}"
            );
            ensure!(
                size == 1 || looped + from_end <= rank,
                "{name} is {size}, but must be 1 where the dimension is looped or missing"
            );
        }
        let taps = problem.axes[looped..].iter().map(|axis| axis.taps).product::<usize>();
        let most = if direction == Direction::BackwardFilter { MOST_TAPS / lanes } else { MOST_TAPS };
        ensure!(taps <= most, "would unroll {taps} taps, but has room for {most}");

        let spans = problem.axes.iter().enumerate().map(|(dim, axis)| match rank - dim {
            _ if dim < looped => Ok(Span::looped(axis, direction)),
            1 => Span::unrolled(axis, direction, columns),
            2 => Span::unrolled(axis, direction, rows),
            _ => Span::unrolled(axis, direction, span::period(axis, direction).min(LONGEST_SIDE)),
        });
        let tile = Tile { problem: problem.clone(), lanes, looped, spans: spans.try_collect()?, rounds };
        ensure!(
            (1..=tile.count()).contains(&rounds),
            "rounds is {rounds}, but must be in 1..={}",
            tile.count()
        );
        let products = lanes * tile.terms().max(4 * tile.results());
        ensure!(
            products <= MOST_PRODUCTS,
            "would unroll {products} multiplications, but has room for {MOST_PRODUCTS}"
        );
        let registers = cost::registers(&tile);
        ensure!(
            registers <= MOST_REGISTERS,
            "a thread would need about {registers} registers, but has {MOST_REGISTERS}"
        );
        ensure!(tile.count() < 1 << 30, "needs fewer than 2^30 tiles");
        Ok(tile)
    }
}

impl Solver for Depthwise {
    const NAME: &str = "depthwise";
    type Problem = Convolution;

    fn is_ahead_of_cudnn(_: &Convolution, _: &Machine) -> bool {
        true
    }

    fn applies(problem: &Convolution, machine: &Machine) -> Result<()> {
        ensure!(machine.is_gpu(), "is for GPUs, not {}", machine.target);
        let Convolution { element, channels, filters, groups, .. } = *problem;
        ensure!(channels == groups && filters == groups, "needs one channel and one filter in each group");
        ensure!(matches!(element, F16 | BF16 | F32 | I8), "takes f16, bf16, f32 and i8, not {element}");
        ensure!(problem.is_channels_last(), "needs a channels-last layout, not {}", problem.layout);
        ensure!(!problem.has_empty_tensor(), "needs tensors that are not empty");
        ensure!(
            reaches(&problem.axes).chain([channels * problem.taps()]).all(|reach| reach < 1 << 30),
            "needs an image of fewer than 2^30 pixels, and a filter of fewer than 2^30 elements"
        );
        Ok(())
    }

    fn space(problem: &Convolution, _: &Machine) -> Vec<Self> {
        let (rank, direction) = (problem.axes.len(), problem.direction);
        let lanes = [8, 4, 2, 1].into_iter().filter(|&lanes| {
            // Less than a word is only for channels that allow no more, or a filter that would fill the registers.
            let bytes = lanes * problem.element.bytes();
            let is_long = problem.axes[rank - 1].taps > 32;
            problem.channels.is_multiple_of(lanes)
                && (bytes >= 4 || is_long || !problem.channels.is_multiple_of(2 * lanes))
        });
        let mut all = Vec::new();
        let mut fewest_looped = rank;
        for looped in 0..=rank {
            // Each length is shortened to what its number of tiles needs.
            let sizes = |from_end: usize, lengths: &[usize]| match rank.checked_sub(from_end) {
                Some(dim) if dim >= looped => {
                    let period = span::period(&problem.axes[dim], direction);
                    let periods = Span::looped(&problem.axes[dim], direction).results.div_ceil(period);
                    lengths.iter().map(|&most| even_share(periods, most) * period).dedup().collect()
                }
                _ => vec![1],
            };
            let widths: &[_] = if looped + 1 == rank { &[1, 2, 4, 8, 16] } else { &[1, 2, 4] };
            for (lanes, rows, columns) in
                iproduct!(lanes.clone(), sizes(2, &[1, 2, 4, 8, 14]), sizes(1, widths))
            {
                let single =
                    Self { lanes, rows, columns, rounds: None, looped: (looped > 0).then_some(looped) };
                let Ok(tile) = single.tile(problem) else { continue };
                fewest_looped = fewest_looped.min(looped);
                let waves = cost::waves(&tile);
                let rounds = [1.0, 4.0].map(|wanted| ((waves / wanted).ceil() as usize).min(tile.count()));
                let rounds = [1].into_iter().chain(rounds).unique();
                all.extend(rounds.map(|rounds| Self { rounds: (rounds > 1).then_some(rounds), ..single }));
            }
            // A loop pays only where the filter takes most of the registers.
            if looped > fewest_looped || (looped == fewest_looped && problem.taps() < 25) {
                break;
            }
        }
        all
    }

    fn validate(&self, problem: &Convolution, _: &Machine) -> Result<()> {
        let (tile, is_gradient) = (self.tile(problem)?, problem.direction == Direction::BackwardFilter);
        let threads = tile.workers() * tile.vectors();
        ensure!(
            threads.saturating_mul(if is_gradient { tile.looped_taps() } else { 1 }) < 1 << 30,
            "needs more rounds, or it has too many threads"
        );
        let parts = if is_gradient { Gradient(&tile).parts() } else { 1 };
        ensure!(parts <= MOST_PARTS, "needs more rounds, or it has {parts} parts and room for {MOST_PARTS}");
        Ok(())
    }

    fn estimate(&self, problem: &Convolution, machine: &Machine) -> f64 {
        self.terms(problem, machine).value()
    }

    fn terms(&self, problem: &Convolution, _: &Machine) -> Term {
        self.tile(problem).map_or(Term::INVALID, |tile| cost::time(&tile))
    }

    fn resolve(&self, problem: &Convolution, _: &Machine, _: &[bool]) -> Result<Resolved> {
        let tile = self.tile(problem)?;
        let settings = Self { rounds: Some(tile.rounds), looped: Some(tile.looped), ..*self };
        Resolved::new(&settings, Some(cost::grid(&tile).1))
    }

    fn plan<'c>(
        &self,
        problem: &Convolution,
        plan: &Plan<'_, 'c>,
        operands: &[Slot<'c>],
    ) -> Result<Vec<Slot<'c>>> {
        let tile = self.tile(problem)?;
        if problem.direction == Direction::BackwardFilter {
            let (tile, result) = (Tile { problem: problem.bare(), ..tile }, problem.result_type());
            let (parts, wide) = (Gradient(&tile).parts(), problem.element.accumulator());
            // The filter's last dimension is 1, which only an epilogue needs to know.
            let shape = if problem.epilogue.is_some() { result.shape.clone() } else { vec![result.count()] };
            let parts = TensorType::new(wide, [&[parts], &shape[..]].concat());
            let parts = plan.launch(&Gradient(&tile), &operands[..2], &parts);
            let total = plan.total(&parts, problem.sums, problem.epilogue.as_ref(), &operands[2..])?;
            return Ok(vec![plan.reshape(&total, &result.shape)?]);
        }
        let transposed = operands[1].is_constant() || cost::transposing_pays(&tile);
        let mut operands = operands.to_vec();
        if transposed {
            operands[1] =
                plan.transpose(&plan.reshape(&operands[1], &[problem.channels, problem.taps()])?, &[1, 0])?;
        }
        Ok(vec![plan.launch(&Slide { tile, transposed }, &operands, &problem.result_type())])
    }
}
