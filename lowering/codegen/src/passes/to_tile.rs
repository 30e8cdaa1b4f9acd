//! The two passes from a scheduled convolution to a tile kernel.

use crate::plan::Stage;
use crate::solvers::{self, Settled};
use crate::target::Machine;
use anyhow::{Context, Result};
use convoy_ir::{Block, Builder, Failure, Fidelity, Operation, Pass, Rewriter, Value};
use convoy_semantics::{Fusion, Op, permute};
use itertools::Itertools;

/// Rewrites each convolution that has a tensor-core schedule as a `conv.implicit_gemm`
///
/// What the schedule's `fold`, `merge`, `pack` and `split_k` ask for becomes ops around it, and so does the padding of
/// channels to 16 bytes. The GEMM keeps the other settings. A convolution without a schedule gets the most promising.
///
/// ```mlir
/// %y = conv.forward %x, %w … schedule hopper<split_k = 2, tile_m = 64, tile_n = 64>
/// ```
///
/// becomes
///
/// ```mlir
/// %parts = conv.implicit_gemm gather %x, %w mnk [49, 64, 2304] … split_k [2, 128] schedule hopper<tile_m = 64, tile_n = 64>
/// %y = conv.fusion (%a = %parts : …) -> (…) schedule reduce { … conv.reduce sum %a dims [0] … }
/// ```
#[derive(clap::Parser)]
#[command(name = "convert-conv-to-implicit-gemm", verbatim_doc_comment)]
pub struct ConvertConvToImplicitGemm {
    #[command(flatten)]
    machine: Machine,
}

/// Rewrites each `conv.implicit_gemm` as a `tile.kernel`, by its schedule or else the most promising one
///
/// The reductions in a fusion with it go into the same kernel. The kernel keeps what it replaces as its `computes`.
#[derive(clap::Parser)]
#[command(name = "convert-implicit-gemm-to-tile", verbatim_doc_comment)]
pub struct ConvertImplicitGemmToTile {
    #[command(flatten)]
    machine: Machine,
}

/// A problem with its schedule.
struct Scheduled<'a, 'c> {
    /// Where its replacement goes.
    builder: Builder<'c>,
    settled: &'a dyn Settled,
    /// What it computes, normalized.
    fusion: &'a Fusion,
    operands: Vec<Value<'c>>,
    /// Whether each of those is a constant.
    constants: Vec<bool>,
}

/// Gives the values that replace a problem's results, unless it stays.
type Rewrite<'a, 'c> = &'a dyn Fn(Scheduled<'_, 'c>) -> Result<Option<Vec<Value<'c>>>>;

/// Rewrites the problems whose first op passes a test.
struct Walk<'a, 'c> {
    ir: &'a Rewriter<'c>,
    machine: &'a Machine,
    rewrites: fn(&Op) -> bool,
    rewrite: Rewrite<'a, 'c>,
}

impl<'c> Walk<'_, 'c> {
    fn module(&self) -> Result<(), Failure<'c>> {
        let mut functions = self.ir.functions().into_iter().filter(|_| self.machine.is_gpu());
        functions.try_for_each(|function| self.block(function.body(), &[]))
    }

    /// `constants` are those of the block's arguments that stand for constants.
    fn block(&self, block: Block<'c>, constants: &[Value<'c>]) -> Result<(), Failure<'c>> {
        let is_constant = |value: &Value<'c>| value.is_constant() || constants.contains(value);
        for op in block.operations().into_iter().filter(|op| op.block().is_some()) {
            let Some(choice) = op.choice() else {
                self.operation(op, &is_constant).map_err(|error| op.failure(error))?;
                continue;
            };
            for (_, candidate) in choice.candidates {
                let inner =
                    op.operands().into_iter().zip(candidate.arguments()).filter(|pair| is_constant(&pair.0));
                self.block(candidate, &inner.map(|pair| pair.1).collect_vec())?;
            }
        }
        Ok(())
    }

    fn operation(&self, op: Operation<'c>, is_constant: &dyn Fn(&Value<'c>) -> bool) -> Result<()> {
        let Some(fusion) = op.to_fusion().ok().filter(|_| !op.is_cudnn()) else { return Ok(()) };
        let normal = fusion.normalized();
        if !solvers::needs_kernel(&normal.fusion)
            || !normal.fusion.nodes.iter().any(|node| (self.rewrites)(&node.op))
        {
            return Ok(());
        }
        let best = || Some(solvers::fusion_schedules(&fusion, self.machine).into_iter().next()?.schedule);
        let Some(schedule) = op.schedule()?.or_else(|| op.fusion_body().is_none().then(best)?) else {
            return Ok(());
        };
        let operands = permute(&op.operands(), &normal.operands);
        let follow = || {
            (self.rewrite)(Scheduled {
                builder: Builder::before(op),
                settled: &*solvers::settle(&schedule, &normal.fusion, self.machine)?,
                fusion: &normal.fusion,
                constants: operands.iter().map(is_constant).collect(),
                operands,
            })
        };
        if let Some(results) = follow().with_context(|| format!("cannot follow the schedule {schedule}"))? {
            self.ir.replace_all(op, &normal.original_results(&op.operands(), &results));
        }
        Ok(())
    }
}

impl Pass for ConvertConvToImplicitGemm {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        let rewrite = |Scheduled { builder, settled, operands, constants, .. }: Scheduled<'_, 'c>| {
            let Some(expansion) = settled.expand(&self.machine, &constants)? else { return Ok(None) };
            let apply = |stage: &Stage, operands: &[Value<'c>]| {
                let written = builder.op_or_fusion(&stage.fusion, operands)?;
                stage.schedule.iter().for_each(|schedule| written.set_schedule(schedule));
                Ok::<_, Failure>(written.results())
            };
            Ok(Some(expansion.evaluate(&operands, |tensor| builder.constant(tensor), apply)?))
        };
        Walk {
            ir,
            machine: &self.machine,
            rewrites: |op| matches!(op, Op::Convolution(_)),
            rewrite: &rewrite,
        }
        .module()
    }

    fn fidelity(&self) -> Fidelity {
        Fidelity::Reassociating
    }
}

impl Pass for ConvertImplicitGemmToTile {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        let rewrite = |Scheduled { builder, settled, fusion, operands, .. }: Scheduled<'_, 'c>| {
            let Some(kernel) = settled.tile_kernel(&self.machine)? else { return Ok(None) };
            Ok(Some(builder.tile_kernel(&kernel, fusion, &operands)?.results()))
        };
        Walk {
            ir,
            machine: &self.machine,
            rewrites: |op| matches!(op, Op::ImplicitGemm(_)),
            rewrite: &rewrite,
        }
        .module()
    }
}
