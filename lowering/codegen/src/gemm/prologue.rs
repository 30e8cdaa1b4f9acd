//! A prologue: elementwise work on the image of a 1×1 layer, which each warpgroup does on its rows of every stage.
//!
//! ```text
//! producer    acquire ─ load ─ commit
//!                                 │
//! consumer                      wait ─ tile.apply ─ tile.publish ─ wgmma       the last step's wgmma runs meanwhile
//! ```

use super::{Item, Tiling};
use crate::target::Term;
use anyhow::{Result, ensure};
use convoy_semantics::ElementType::{BF16, F16};
use convoy_semantics::{Map, ScalarOp, Unary};
use convoy_tile::{self as tile, Apply, Index, Kernel, Name, Rows, Site, TileOp, Writer};
use itertools::Itertools;

/// An operand besides the image is read from the first-level cache, and so must be this many times smaller.
const LEAST_REUSE: usize = 16;
/// Each takes registers for four lines.
const MOST_OPERANDS: usize = 5;
/// The loads, the fence and the barrier of one step, in cycles.
const LATENCY: f64 = 400.0;

/// A map whose first operand is the image as it is loaded.
#[derive(Clone, Debug)]
pub struct Prologue(pub Map);

impl Prologue {
    /// Its operands besides the image, which come between that and the filter.
    pub fn extras(&self) -> usize {
        self.0.operands.len() - 1
    }

    /// Refuses what no kernel would do well.
    pub fn validate(&self) -> Result<()> {
        let (image, extras) = self.0.operands.split_first().expect("the first is the image");
        ensure!([F16, BF16].contains(&image.ty.element), "takes a map only of f16 or bf16");
        ensure!(extras.len() <= MOST_OPERANDS, "takes a map with {MOST_OPERANDS} more operands at most");
        let rank = image.ty.rank();
        for operand in extras {
            let is_small = operand.ty.count() * LEAST_REUSE <= image.ty.count();
            ensure!(
                is_small && operand.strides(rank)[rank - 1] <= 1,
                "takes a map whose other operands are small, and run along the channels if they vary there"
            );
        }
        Ok(())
    }

    /// Declares it in a kernel that was written as if the filter came right after the image.
    pub fn declare(&self, kernel: &mut Kernel) {
        let count = self.extras();
        let views = kernel.views.iter_mut().map(|view| &mut view.tensor);
        let epilogues =
            kernel.epilogues.iter_mut().flat_map(|it| it.operands.iter_mut().chain([&mut it.result]));
        views.chain(epilogues).filter(|tensor| **tensor > 0).for_each(|tensor| *tensor += count);
        let map = Map { operands: self.0.operands[1..].to_vec(), formula: self.0.formula.clone() };
        let names = (1..).map(|number| Name(format!("before{number}")));
        kernel.tensors.splice(1..1, names.zip(map.operand_types()));
        kernel.operands += count;
        let operands = (1..=count).collect_vec();
        kernel.prologues.push(tile::Prologue {
            site: Site::default(),
            name: "prologue".into(),
            tensor: 0,
            operands,
            map,
        });
    }

    /// Rewrites so many of an item's rows in the current stage, which holds this chunk.
    pub fn apply(w: &Writer, tiling: &Tiling, item: &Item, chunk: &Index, to: Rows, rows: usize) {
        let at = [&item.m + &to.first, tiling.start_of_chunk(item, chunk)];
        w.push(TileOp::Apply(Apply { prologue: 0, at, to, rows }));
        w.push(TileOp::Publish);
    }

    /// What it adds to one tile's main loop. Warpgroups go in step, so little of it hides behind their products.
    pub fn cycles(&self, tiling: &Tiling) -> Term {
        let cost = |op: ScalarOp| match op {
            ScalarOp::Constant(..) => 0.0,
            ScalarOp::Unary(Unary::Neg | Unary::Abs) => 1.0,
            ScalarOp::Unary(_) => 8.0,
            _ => 1.0,
        };
        let each = 1.5 + self.0.formula.steps.iter().map(|step| cost(step.op)).sum::<f64>();
        let issuing = each * (tiling.m * tiling.k / 128) as f64;
        Term::cycles("prologue", tiling.steps() as f64 * (LATENCY + issuing))
    }
}
