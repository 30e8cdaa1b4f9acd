//! What makes a tensor-core family a [`Solver`]: first its convolution becomes a GEMM, and then that a tile kernel.

use super::{Arranged, Arrangement, GemmProblem, Prologue, Sink, Tiling};
use crate::kernel::{Port, View};
use crate::lower_tile::TileGenerator;
use crate::plan::{Expansion, Plan, Resolved, Slot, Solver, schedule_of};
use crate::target::{Machine, Resources, Term};
use anyhow::{Result, bail, ensure};
use convoy_semantics::{ColumnReduction, Convolution, Direction, ElementType, ImplicitGemm, Op};
use convoy_tile::{Amax, Atom, Grid, Kernel, Name, Site, Writer};
use itertools::chain;
use serde::{Serialize, de::DeserializeOwned};

/// A family of tile kernels. A value of the type is one schedule.
pub trait GemmSolver: Copy + Serialize + DeserializeOwned + 'static {
    /// The family's name in a schedule.
    const FAMILY: &str;

    /// A schedule with all its defaults settled.
    type Kernel: GemmKernel;

    /// Whether, untuned, its kernels are a better guess than cuDNN's.
    fn is_ahead_of_cudnn(problem: &Convolution, machine: &Machine) -> bool;

    /// What multiplies this type on this machine, or why the family cannot.
    fn atom(element: ElementType, machine: &Machine) -> Result<Atom>;

    /// The schedules to search for a GEMM that an arrangement gives.
    fn space(gemm: &ImplicitGemm, arrangement: Arrangement, machine: &Machine) -> Vec<Self>;

    /// Arranges a convolution as the schedule says. A constant filter is transposed at compile time.
    fn arrange(&self, problem: &Convolution, atom: Atom, constant_filter: bool) -> Result<Arranged>;

    /// The parts of K that a second kernel adds, and the elements in a chunk of it.
    fn split_k(&self, gemm: &ImplicitGemm) -> Result<[usize; 2]>;

    /// The settings that are left once the convolution is arranged and split.
    fn on_gemm(&self) -> Self;

    /// The kernel for a GEMM, or why there is none.
    fn kernel(&self, gemm: &ImplicitGemm, reductions: &[ColumnReduction], atom: Atom)
    -> Result<Self::Kernel>;

    /// The same kernel with a prologue, which [`Prologue::declare`] will add to it.
    fn with_prologue(_: Self::Kernel, _: &Prologue) -> Result<Self::Kernel> {
        bail!("takes no map ahead of its convolution")
    }

    /// The same schedule, with the defaults that its kernel has settled.
    fn resolved(&self, kernel: &Self::Kernel) -> Self;

    /// How many times slower than its cost model says it is ranked.
    fn handicap(_: &ImplicitGemm, _: &Machine) -> f64 {
        1.0
    }
}

/// A main loop over the parts in this module.
pub trait GemmKernel {
    fn tiling(&self) -> &Tiling;

    fn sink(&self) -> &Sink;

    fn grid(&self) -> Grid;

    /// Declares the pipeline and the loaders, and writes the roles.
    fn write(&self, w: &Writer);

    /// The expected time.
    fn time(&self) -> Term;

    /// The registers of a thread.
    fn registers(&self) -> usize;
}

/// What the problem's operands hold, and whether it is a filter gradient.
fn kind(op: &Op) -> Result<(ElementType, bool)> {
    match op {
        Op::Convolution(problem) => Ok((problem.element, problem.direction == Direction::BackwardFilter)),
        Op::ImplicitGemm(gemm) => Ok((gemm.element, gemm.correlates())),
        _ => bail!("takes a convolution or an implicit GEMM"),
    }
}

/// The ops around a schedule's kernel, and that kernel.
fn settle<S: GemmSolver>(
    schedule: &S,
    problem: &GemmProblem,
    machine: &Machine,
    constant_filter: bool,
) -> Result<(Arranged, S::Kernel)> {
    let atom = S::atom(kind(&problem.op)?.0, machine)?;
    let arranged = match &problem.op {
        Op::Convolution(convolution) => {
            let mut arranged = schedule.arrange(convolution, atom, constant_filter)?;
            let [parts, k] = schedule.split_k(&arranged.gemm)?;
            arranged.split(parts, k)?;
            arranged
        }
        Op::ImplicitGemm(gemm) => {
            let is_left = serde_json::to_value(schedule)? == serde_json::to_value(schedule.on_gemm())?;
            ensure!(
                is_left,
                "fold, merge, pack and split_k without a cluster are for a convolution, not for a GEMM"
            );
            Arranged::alone(gemm)
        }
        _ => unreachable!("the op has a kind"),
    };
    let is_final =
        arranged.ends_with_gemm() && arranged.gemm.split_k.is_none() && !arranged.gemm.correlates();
    ensure!(
        problem.further_results().next().is_none() || is_final,
        "takes reductions only with no split_k, merge or filter gradient"
    );
    let kernel = schedule.on_gemm().kernel(&arranged.gemm, &problem.reductions, atom)?;
    let Some(prologue) = &problem.prologue else { return Ok((arranged, kernel)) };
    ensure!(
        arranged.before[0].stages.is_empty() && arranged.gemm.sweeps.is_empty(),
        "takes a map only of an image whose channels are a multiple of 16 bytes"
    );
    Ok((arranged, S::with_prologue(kernel, prologue)?))
}

/// The tile kernel for the GEMM of a problem.
fn write<S: GemmSolver>(kernel: &S::Kernel, arranged: &Arranged, problem: &GemmProblem) -> Result<Kernel> {
    let operands = arranged.gemm.operand_types();
    let extras = (2..operands.len()).map(|number| format!("operand{number}"));
    let second = if kernel.tiling().gemm.correlates() { "dy" } else { "weights" };
    let (totals, further): (Vec<_>, Vec<_>) = problem.further_results().unzip();
    let names = chain!(["x".to_owned(), second.to_owned()], extras, ["y".to_owned()], totals).map(Name);
    let types = chain!(operands.clone(), [arranged.gemm.result_type()], further);
    let w = Writer::new(Kernel::new(S::FAMILY, kernel.grid(), names.zip(types).collect(), operands.len()));
    w.epilogue(kernel.sink().epilogue.clone());
    kernel.write(&w);
    let mut written = w.finish();
    written.amax = problem.amax.as_ref().zip(arranged.gemm.epilogue.as_ref()).map(|(amax, epilogue)| Amax {
        site: Site::default(),
        epilogue: 0,
        result: operands.len() + 1,
        formula: amax.of(&epilogue.formula),
    });
    problem.prologue.iter().for_each(|prologue| prologue.declare(&mut written));
    written.verify()?;
    Ok(written)
}

impl<S: GemmSolver> Solver for S {
    const NAME: &str = S::FAMILY;
    type Problem = GemmProblem;

    fn is_ahead_of_cudnn(problem: &GemmProblem, machine: &Machine) -> bool {
        matches!(&problem.op, Op::Convolution(problem) if <S as GemmSolver>::is_ahead_of_cudnn(problem, machine))
    }

    fn applies(problem: &GemmProblem, machine: &Machine) -> Result<()> {
        let (element, correlates) = kind(&problem.op)?;
        let atom = S::atom(element, machine)?;
        problem.prologue.iter().try_for_each(Prologue::validate)?;
        ensure!(
            !correlates || atom.transposes,
            "takes no filter gradient in {element}, which {} cannot transpose",
            atom.unit
        );
        if let Op::Convolution(problem) = &problem.op { Arranged::applies(problem) } else { Ok(()) }
    }

    fn space(problem: &GemmProblem, machine: &Machine) -> Vec<Self> {
        match &problem.op {
            Op::Convolution(problem) => {
                let space = |arrangement| {
                    Some(<S as GemmSolver>::space(
                        &Arranged::new(problem, arrangement).ok()?.gemm,
                        arrangement,
                        machine,
                    ))
                };
                Arranged::space(problem).into_iter().filter_map(space).flatten().collect()
            }
            Op::ImplicitGemm(gemm) => <S as GemmSolver>::space(gemm, Arrangement::PLAIN, machine),
            _ => Vec::new(),
        }
    }

    fn validate(&self, problem: &GemmProblem, machine: &Machine) -> Result<()> {
        settle(self, problem, machine, false).map(drop)
    }

    fn estimate(&self, problem: &GemmProblem, machine: &Machine) -> f64 {
        self.terms(problem, machine).value()
    }

    fn terms(&self, problem: &GemmProblem, machine: &Machine) -> Term {
        let Ok((arranged, kernel)) = settle(self, problem, machine, false) else { return Term::INVALID };
        let mut time = kernel.time();
        let overhead = arranged.overhead();
        if overhead > 0.0 {
            time = Term::microseconds("other kernels", overhead) + time.named("GEMM");
        }
        let handicap = S::handicap(&arranged.gemm, machine);
        if handicap == 1.0 { time } else { Term::factor("handicap", handicap) * time }
    }

    fn resolve(&self, problem: &GemmProblem, machine: &Machine, constants: &[bool]) -> Result<Resolved> {
        let (arranged, kernel) = settle(self, problem, machine, constants[problem.filter()])?;
        let written = write::<S>(&kernel, &arranged, problem)?;
        let resources =
            Resources::new(written.threads(), Some(kernel.registers()), written.shared_memory().bytes);
        Resolved::new(&self.resolved(&kernel), Some(resources.with_blocks(written.grid.occupancy)))
    }

    fn takes_view(&self, problem: &GemmProblem, machine: &Machine, port: Port, view: &View) -> bool {
        let Ok((arranged, kernel)) = settle(self, problem, machine, false) else { return false };
        let is_the_gemms = match port {
            Port::Operand(0) => arranged.before[0].stages.is_empty(),
            Port::Operand(position) if position <= problem.filter() => false,
            Port::Operand(_) | Port::Result(_) => arranged.ends_with_gemm(),
        };
        is_the_gemms
            && write::<S>(&kernel, &arranged, problem)
                .is_ok_and(|it| TileGenerator::takes_view(&it, port, view))
    }

    fn expand(
        &self,
        problem: &GemmProblem,
        machine: &Machine,
        constants: &[bool],
    ) -> Result<Option<Expansion>> {
        if matches!(problem.op, Op::ImplicitGemm(_)) {
            return Ok(None);
        }
        let (arranged, _) = settle(self, problem, machine, constants[problem.filter()])?;
        arranged
            .expansion(problem.around(&arranged.gemm)?, schedule_of(&self.on_gemm())?, problem.filter())
            .map(Some)
    }

    fn tile_kernel(&self, problem: &GemmProblem, machine: &Machine) -> Result<Option<Kernel>> {
        if matches!(problem.op, Op::Convolution(_)) {
            return Ok(None);
        }
        let (arranged, kernel) = settle(self, problem, machine, false)?;
        write::<S>(&kernel, &arranged, problem).map(Some)
    }

    fn plan<'c>(
        &self,
        problem: &GemmProblem,
        plan: &Plan<'_, 'c>,
        operands: &[Slot<'c>],
    ) -> Result<Vec<Slot<'c>>> {
        let constants: Vec<_> = operands.iter().map(Slot::is_constant).collect();
        match (self.expand(problem, plan.machine(), &constants)?, self.tile_kernel(problem, plan.machine())?)
        {
            (Some(expansion), _) => plan.expanded(&expansion, operands),
            (_, kernel) => plan.launch_tile(&kernel.expect("a GEMM has a kernel"), operands),
        }
    }
}
