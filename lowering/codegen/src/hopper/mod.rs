//! Implicit matrix products on Hopper, with the tensor memory accelerator and `wgmma`.

mod cost;
mod instructions;
mod kernel;
mod loader;

use crate::gemm::{Arranged, Arrangement, Form, Tiling};
use crate::roofline::MULTIPROCESSORS;
use crate::{Machine, Plan, Slot, Solver};
use anyhow::{Result, ensure};
use convoy_bundle::Target;
use convoy_semantics::ElementType::{BF16, F16, F32, I8};
use convoy_semantics::{Convolution, Direction};
use itertools::{Itertools, iproduct};
use kernel::HopperKernel;
use loader::{Loader, box_width};
use serde::{Deserialize, Serialize};

/// A schedule. `docs/kernels.md` describes the settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hopper {
    rows: usize,
    columns: usize,
    /// The warpgroups that share a tile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    team: Option<usize>,
    /// The warpgroups that take tiles in turns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    turns: Option<usize>,
    /// The bytes of the reduction in a stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    depth: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stages: Option<usize>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    fold: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pack: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    parts: Option<usize>,
}

/// More stages than this only lengthen the start of a kernel.
const MOST_STAGES: usize = 16;

impl Hopper {
    /// The kernel of a valid schedule, and the ops around it. A constant filter is transposed at compile time.
    fn arrange(&self, problem: &Convolution, constant_filter: bool) -> Result<(Arranged, HopperKernel)> {
        let Self { rows, columns, fold, .. } = *self;
        let (team, turns, bytes) = (self.team.unwrap_or(1), self.turns.unwrap_or(1), problem.element.bytes());
        ensure!(
            team.min(turns) == 1 && team.max(turns) <= 3,
            "either team or turns may be 2 or 3, and the other must be 1"
        );
        ensure!(
            (1..=256).contains(&rows) && rows.is_multiple_of(64 * team),
            "rows is {rows}, but must be a multiple of {} up to 256",
            64 * team
        );
        let multiple = if bytes == 1 || problem.direction == Direction::BackwardFilter { 16 } else { 8 };
        ensure!(
            (1..=256).contains(&columns) && columns.is_multiple_of(multiple),
            "columns is {columns}, but must be a multiple of {multiple} up to 256"
        );
        let (sums, most) = (rows / team * columns / 128, if team * turns == 3 { 96 } else { 160 });
        ensure!(sums <= most, "a thread would hold {sums} sums, but has registers for {most}");

        let mut arrangement = Arrangement {
            fold,
            pack: self.pack.unwrap_or(1),
            parts: self.parts.unwrap_or(1),
            transposes: bytes == 2 && !constant_filter && columns.is_multiple_of(16),
            span_multiple: 16,
        };
        let mut arranged = Arranged::new(problem, arrangement)?;
        if arranged.product.form == Form::Correlate && arranged.product.span > 32 {
            arrangement.span_multiple = box_width(columns);
            arranged = Arranged::new(problem, arrangement)?;
        }
        let product = arranged.product.clone();
        // Of the depths that waste least, the greatest.
        let padded =
            |depth: &usize| (product.depth() * bytes).next_multiple_of(*depth) * (depth + 64) / depth;
        let depth = self.depth.or([128, 64, 32].into_iter().min_by_key(padded)).unwrap_or(128);
        ensure!([32, 64, 128].contains(&depth), "depth is {depth}, but must be 32, 64 or 128");

        let tiling = Tiling { product, rows, columns, depth: depth / bytes };
        let mut kernel = HopperKernel { tiling, warpgroups: team * turns, alternate: turns > 1, stages: 0 };
        kernel.tiling.validate()?;
        kernel.store().validate()?;
        Loader(&kernel.tiling).validate()?;
        let room = kernel.room_for_stages().min(MOST_STAGES);
        kernel.stages = self.stages.unwrap_or(room.max(2));
        ensure!(
            (2..=room).contains(&kernel.stages),
            "needs 2 stages or more and has room for {room}, not {}",
            kernel.stages
        );
        Ok((arranged, kernel))
    }
}

impl Solver for Hopper {
    const NAME: &str = "hopper";
    const AHEAD_OF_CUDNN: bool = true;

    fn applies(problem: &Convolution, machine: &Machine) -> Result<()> {
        ensure!(machine.target == Target::Sm90a, "is for sm_90a, not {}", machine.target);
        let element = problem.element;
        let is_taken = matches!(element, F16 | BF16 | I8) || (element == F32 && machine.allow_tf32);
        ensure!(is_taken, "takes f16, bf16, i8, and with --allow-tf32 f32, not {element}");
        let transposes = problem.direction != Direction::BackwardFilter || element.bytes() == 2;
        ensure!(transposes, "takes a filter gradient only in f16 and bf16, which wgmma can transpose");
        Arranged::applies(problem)
    }

    fn space(problem: &Convolution, _: &Machine) -> Vec<Self> {
        // Rows, and the warpgroups in a team or in turns.
        const SHAPES: [(usize, usize, usize); 9] = [
            (64, 1, 2),
            (64, 1, 3),
            (128, 1, 2),
            (128, 1, 3),
            (128, 2, 1),
            (192, 1, 2),
            (192, 3, 1),
            (256, 1, 2),
            (256, 2, 1),
        ];
        let unless_one = |count: usize| (count > 1).then_some(count);
        let mut all = Vec::new();
        for arrangement in Arranged::space(problem) {
            let Ok(Arranged { product, .. }) =
                Arranged::new(problem, Arrangement { span_multiple: 16, ..arrangement })
            else {
                continue;
            };
            let is_gradient = product.form == Form::Correlate;
            // A tile's row is whole sectors of the result, since a part of one is slow to write.
            let multiple = if product.columns() <= 8
                && product.element != I8
                && product.result.element.bytes() > 1
                && !is_gradient
            {
                8
            } else {
                16.max(32 / product.result.element.bytes())
            };
            // The columns are dealt out evenly to as few tiles as each limit allows.
            let even = |most: usize| {
                product.columns().div_ceil(product.columns().div_ceil(most)).next_multiple_of(multiple)
            };
            let widths = match is_gradient && product.span > 32 {
                true => vec![64, 128, 192, 256],
                false => [16, 32, 64, 96, 112, 128, 160, 192, 256].map(even).into_iter().dedup().collect(),
            };
            for ((rows, team, turns), &columns) in iproduct!(SHAPES, &widths) {
                let tiles =
                    product.rows().div_ceil(rows) * product.columns().div_ceil(columns) * product.groups;
                let (team, turns, pack) = (unless_one(team), unless_one(turns), unless_one(arrangement.pack));
                let whole = Self {
                    rows,
                    columns,
                    team,
                    turns,
                    depth: None,
                    stages: None,
                    fold: arrangement.fold,
                    pack,
                    parts: None,
                };
                let chunks = (product.depth() * product.element.bytes()).div_ceil(128);
                // The most parts that one or two waves take, with none of them empty.
                let parts = |waves: usize| {
                    unless_one(chunks.div_ceil(chunks.div_ceil((waves * MULTIPROCESSORS / tiles).max(1))))
                };
                let splits = [1, 2].into_iter().take(if is_gradient { 2 } else { 1 }).map(parts);
                all.extend([None].into_iter().chain(splits).map(|parts| Self { parts, ..whole }));
            }
        }
        all.into_iter().unique().collect()
    }

    fn validate(&self, problem: &Convolution, _: &Machine) -> Result<()> {
        self.arrange(problem, false).map(drop)
    }

    fn estimate(&self, problem: &Convolution, _: &Machine) -> f64 {
        self.arrange(problem, false)
            .map_or(f64::INFINITY, |(arranged, kernel)| arranged.overhead() + cost::microseconds(&kernel))
    }

    fn plan<'c>(
        &self,
        problem: &Convolution,
        plan: &Plan<'_, 'c>,
        operands: &[Slot<'c>],
    ) -> Result<Slot<'c>> {
        let (arranged, kernel) = self.arrange(problem, operands[1].is_constant())?;
        arranged.plan(&kernel, plan, operands)
    }
}
