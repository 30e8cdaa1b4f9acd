//! Families of convolution kernels, and the choice among them.

use crate::{Machine, Plan, Slot};
use anyhow::{Context, Result, bail};
use convoy_ir::Schedule;
use convoy_semantics::Convolution;
use itertools::Itertools;
use serde::{Serialize, de::DeserializeOwned};

/// Every solver. Of two schedules with one estimate, the earlier solver's goes first.
fn solvers() -> Vec<Registered> {
    vec![
        Registered::of::<crate::hopper::Hopper>(),
        Registered::of::<crate::depthwise::Depthwise>(),
        Registered::of::<crate::direct::Direct>(),
        Registered::of::<crate::portable::Portable>(),
        Registered::of::<crate::cpu::Blocked>(),
        Registered::of::<crate::cpu::Channelwise>(),
        Registered::of::<crate::plain::Plain>(),
    ]
}

/// A family of kernels. A value of the type is one schedule: its fields are the settings in the IR.
///
/// A solver's workspace is whatever buffers its [`Self::plan`] asks for.
pub trait Solver: Serialize + DeserializeOwned {
    /// The family's name in a schedule.
    const NAME: &str;

    /// Whether, untuned, its kernels are a better guess than cuDNN's.
    fn is_ahead_of_cudnn(_: &Convolution, _: &Machine) -> bool {
        false
    }

    /// Whether the family computes this problem on this machine, and if not, why.
    fn applies(problem: &Convolution, machine: &Machine) -> Result<()>;

    /// The schedules to search, for a problem that it applies to. Invalid ones are dropped.
    fn space(problem: &Convolution, machine: &Machine) -> Vec<Self>;

    /// Whether this schedule, which a user may have written, works for a problem that the family applies to.
    fn validate(&self, problem: &Convolution, machine: &Machine) -> Result<()>;

    /// The expected microseconds for a valid schedule, by which all solvers' schedules are ranked.
    fn estimate(&self, problem: &Convolution, machine: &Machine) -> f64;

    /// Adds the steps of a valid schedule, and returns the result. That is never empty, but an operand may be.
    fn plan<'c>(&self, problem: &Convolution, plan: &Plan<'_, 'c>, operands: &[Slot<'c>])
    -> Result<Slot<'c>>;
}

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

type Planner = for<'c> fn(&Schedule, &Convolution, &Plan<'_, 'c>, &[Slot<'c>]) -> Result<Slot<'c>>;

/// A solver without its type.
struct Registered {
    name: &'static str,
    search: fn(&Convolution, &Machine) -> Result<Vec<Ranked>>,
    plan: Planner,
}

impl Registered {
    fn of<S: Solver>() -> Self {
        Self { name: S::NAME, search: search::<S>, plan: plan::<S> }
    }
}

fn search<S: Solver>(problem: &Convolution, machine: &Machine) -> Result<Vec<Ranked>> {
    S::applies(problem, machine)?;
    let rank = |settings: S| {
        settings.validate(problem, machine)?;
        let fields = serde_json::from_value(serde_json::to_value(&settings)?)?;
        let schedule = Schedule { solver: S::NAME.to_owned(), fields };
        anyhow::Ok(Ranked {
            schedule,
            microseconds: settings.estimate(problem, machine),
            ahead_of_cudnn: S::is_ahead_of_cudnn(problem, machine),
        })
    };
    let (valid, mut refusals): (Vec<_>, Vec<_>) =
        S::space(problem, machine).into_iter().map(rank).partition_result();
    if valid.is_empty()
        && let Some(refusal) = refusals.pop()
    {
        return Err(refusal);
    }
    Ok(valid)
}

fn plan<'c, S: Solver>(
    schedule: &Schedule,
    problem: &Convolution,
    plan: &Plan<'_, 'c>,
    operands: &[Slot<'c>],
) -> Result<Slot<'c>> {
    let settings: S = serde_json::from_value(schedule.fields.clone().into())?;
    S::applies(problem, plan.machine())?;
    settings.validate(problem, plan.machine())?;
    settings.plan(problem, plan, operands)
}

/// Every valid schedule of every solver, the most promising first. With none, the error has each solver's reason.
pub fn schedules(problem: &Convolution, machine: &Machine) -> Result<Vec<Ranked>> {
    let found = solvers().into_iter().filter_map(|solver| (solver.search)(problem, machine).ok()).flatten();
    let ranked = found.sorted_by(|a, b| a.microseconds.total_cmp(&b.microseconds)).collect_vec();
    if ranked.is_empty() {
        let reasons = refusals(problem, machine).into_iter().map(|(name, reason)| format!("{name} {reason}"));
        bail!("no generated kernel computes this convolution: {}", reasons.format("; "));
    }
    Ok(ranked)
}

/// The solvers that do not apply, each with its reason.
pub fn refusals(problem: &Convolution, machine: &Machine) -> Vec<(&'static str, String)> {
    let refusal =
        |solver: Registered| Some((solver.name, format!("{:#}", (solver.search)(problem, machine).err()?)));
    solvers().into_iter().filter_map(refusal).collect()
}

/// Adds the steps of a convolution by this schedule.
pub(crate) fn follow<'c>(
    schedule: &Schedule,
    problem: &Convolution,
    plan: &Plan<'_, 'c>,
    operands: &[Slot<'c>],
) -> Result<Slot<'c>> {
    let Some(solver) = solvers().into_iter().find(|solver| solver.name == schedule.solver) else {
        let known = solvers().iter().map(|solver| solver.name).join(", ");
        bail!("there is no solver '{}'; there are {known}", schedule.solver);
    };
    (solver.plan)(schedule, problem, plan, operands)
        .with_context(|| format!("cannot follow the schedule {schedule}"))
}
