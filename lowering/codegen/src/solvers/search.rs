//! Ranking all solvers' schedules, and following one.

use super::registry::{Registered, settle, solvers};
use crate::generic;
use crate::kernel::{Port, View};
use crate::plan::{Plan, Resolved, Slot};
use crate::target::{Machine, Term};
use anyhow::{Context, Result, bail, ensure};
use convoy_ir::Schedule;
use convoy_semantics::{Convolution, Fusion, Node, Op, permute};
use itertools::Itertools;

/// A schedule and the microseconds that it is expected to take.
#[derive(Clone, Debug)]
pub struct Ranked {
    /// The solver and its settings.
    pub schedule: Schedule,
    /// The solver's estimate, for an H100 or a few cores of a CPU.
    pub microseconds: f64,
    /// Whether, untuned, it is a better guess than cuDNN.
    pub ahead_of_cudnn: bool,
}

/// What a solver makes of a schedule.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cost {
    /// The microseconds by which it is [ranked](Ranked).
    pub estimate: Term,
    /// Its defaults and its resources.
    pub resolved: Resolved,
}

/// The cost of a fusion by a schedule, unless it needs no kernel. `constants` says which operands are known at
/// compile time.
pub fn cost(
    schedule: &Schedule,
    fusion: &Fusion,
    machine: &Machine,
    constants: &[bool],
) -> Result<Option<Cost>> {
    let normal = fusion.normalized();
    let constants = permute(constants, &normal.operands);
    let cost = || settle(schedule, &normal.fusion, machine)?.cost(machine, &constants);
    needs_kernel(&normal.fusion).then(cost).transpose()
}

/// Every valid schedule of every solver, the most promising first. With none, the error has each solver's reason.
pub fn schedules(problem: &Convolution, machine: &Machine) -> Result<Vec<Ranked>> {
    let ranked = rank(&Fusion::of(problem.clone(), &problem.operand_types())?, machine);
    if ranked.is_empty() {
        let reasons = refusals(problem, machine).into_iter().map(|(name, reason)| format!("{name} {reason}"));
        bail!("no generated kernel computes this convolution: {}", reasons.format("; "));
    }
    Ok(ranked)
}

/// The solvers for convolutions that do not apply, each with its reason.
pub fn refusals(problem: &Convolution, machine: &Machine) -> Vec<(&'static str, String)> {
    let Ok(fusion) = Fusion::of(problem.clone(), &problem.operand_types()) else { return Vec::new() };
    reasons(solvers().into_iter().filter(|solver| (solver.reads)(&fusion)), &fusion, machine)
}

/// Every valid schedule that computes a whole fusion, the most promising first. There may be none.
pub fn fusion_schedules(fusion: &Fusion, machine: &Machine) -> Vec<Ranked> {
    let normal = fusion.normalized().fusion;
    if needs_kernel(&normal) { rank(&normal, machine) } else { Vec::new() }
}

/// The solvers that do not take a fusion, each with its reason.
pub fn fusion_refusals(fusion: &Fusion, machine: &Machine) -> Vec<(&'static str, String)> {
    reasons(solvers().into_iter(), &fusion.normalized().fusion, machine)
}

/// Whether solvers are asked about a normalized fusion. They need not think of empty results.
pub(crate) fn needs_kernel(fusion: &Fusion) -> bool {
    !fusion.results.is_empty() && fusion.result_types().iter().all(|ty| ty.count() > 0)
}

fn rank(fusion: &Fusion, machine: &Machine) -> Vec<Ranked> {
    let found = solvers().into_iter().filter_map(|solver| (solver.search)(fusion, machine).ok()).flatten();
    found.sorted_by(|a, b| a.microseconds.total_cmp(&b.microseconds)).collect()
}

fn reasons(
    solvers: impl Iterator<Item = Registered>,
    fusion: &Fusion,
    machine: &Machine,
) -> Vec<(&'static str, String)> {
    let refusal =
        |solver: Registered| Some((solver.name, format!("{:#}", (solver.search)(fusion, machine).err()?)));
    solvers.filter_map(refusal).collect()
}

/// The expected microseconds of a fusion's ops other than convolutions, each by a kernel of its own.
pub fn general_microseconds(fusion: &Fusion, machine: &Machine) -> f64 {
    let takes_kernel = |node: &&Node| !matches!(node.op, Op::Convolution(_) | Op::Reshape { .. });
    let time = |node: &Node| {
        generic::time(machine, fusion.types_of(&node.operands).iter().chain([&node.ty])).value()
    };
    fusion.nodes.iter().filter(takes_kernel).map(time).sum()
}

/// The same with its convolutions, if each has a kernel.
pub fn unfused_microseconds(fusion: &Fusion, machine: &Machine) -> Option<f64> {
    let time = |node: &Node| match &node.op {
        Op::Convolution(problem) => Some(schedules(problem, machine).ok()?.first()?.microseconds),
        _ => Some(0.0),
    };
    Some(general_microseconds(fusion, machine) + fusion.nodes.iter().map(time).sum::<Option<f64>>()?)
}

/// A fusion's most promising schedule, unless its ops are expected to be faster one by one.
pub(crate) fn best_fused(fusion: &Fusion, machine: &Machine) -> Option<Schedule> {
    let best = fusion_schedules(fusion, machine).into_iter().next()?;
    let unfused = unfused_microseconds(fusion, machine).unwrap_or(f64::INFINITY);
    (best.microseconds <= unfused).then_some(best.schedule)
}

/// Whether a schedule takes one of a fusion's tensors as this view. One that cannot be followed takes none.
pub(crate) fn takes_view(
    schedule: &Schedule,
    fusion: &Fusion,
    machine: &Machine,
    port: Port,
    view: &View,
) -> bool {
    let normal = fusion.normalized();
    let settled = needs_kernel(&normal.fusion).then(|| settle(schedule, &normal.fusion, machine));
    let Some(Ok(settled)) = settled else { return false };
    match port {
        Port::Operand(given) => {
            let mut uses = normal.operands.iter().positions(|&operand| operand == given);
            uses.all(|own| settled.takes_view(machine, Port::Operand(own), view))
        }
        Port::Result(given) => {
            let own = normal.results[given].checked_sub(fusion.arguments.len());
            own.is_some_and(|own| settled.takes_view(machine, Port::Result(own), view))
        }
    }
}

/// Adds the steps of a fusion by this schedule.
pub(crate) fn follow<'c>(
    schedule: &Schedule,
    fusion: &Fusion,
    plan: &Plan<'_, 'c>,
    operands: &[Slot<'c>],
) -> Result<Vec<Slot<'c>>> {
    let normal = fusion.normalized();
    if !needs_kernel(&normal.fusion) {
        return fusion.evaluate(operands, |op, operands| plan.apply(op.clone(), operands));
    }
    let steps = || {
        let settled = settle(schedule, &normal.fusion, plan.machine())?;
        let takes = |port, slot: &Slot| {
            slot.view().is_none_or(|view| settled.takes_view(plan.machine(), port, &view))
        };
        let given = permute(operands, &normal.operands).into_iter().enumerate();
        let given =
            given.map(|(at, slot)| if takes(Port::Operand(at), &slot) { slot } else { plan.dense(&slot) });
        let mut destinations = vec![None; normal.fusion.results.len()];
        for (position, destination) in normal.results.iter().zip(plan.destinations) {
            if let Some((at, slot)) = position.checked_sub(operands.len()).zip(destination.as_ref())
                && takes(Port::Result(at), slot)
            {
                destinations[at] = Some(slot.clone());
            }
        }
        let results = settled.plan(&plan.aiming_at(&destinations), &given.collect_vec())?;
        let expected = normal.fusion.result_types();
        ensure!(
            results.iter().map(Slot::ty).eq(&expected),
            "the solver gives ({}), but must give ({})",
            results.iter().map(Slot::ty).join(", "),
            expected.iter().join(", ")
        );
        Ok(normal.original_results(operands, &results))
    };
    steps().with_context(|| format!("cannot follow the schedule {schedule}"))
}
