//! The families of kernels, and the choice among them.

mod chain;
mod cpu;
mod depthwise;
mod direct;
mod hopper;
mod inverted;
mod plain;
mod portable;
mod registry;
mod search;
mod sliding;

pub use registry::register_solver;
pub(crate) use registry::{Settled, settle};
pub use search::{
    Cost, Ranked, cost, fusion_refusals, fusion_schedules, general_microseconds, refusals, schedules,
    unfused_microseconds,
};
pub(crate) use search::{best_fused, follow, needs_kernel, takes_view};

use crate::generic;
use crate::plan::{Library, Plan, Slot, Solver, schedule_of};
use crate::target::Machine;
use anyhow::{Context, Result};
use convoy_ir::Schedule;
use convoy_semantics::{Convolution, Fusion, Op, TensorType};

/// For a convolution that `blocked` computes best: its best schedule that packs the filter alike for any batch and image.
pub fn schedule_for_all_sizes(problem: &Convolution, machine: &Machine) -> Option<Schedule> {
    schedules(problem, machine).ok()?.first().filter(|best| best.schedule.solver == cpu::Blocked::NAME)?;
    schedule_of(&cpu::Blocked::for_all_sizes(problem, machine)?).ok()
}

/// The registered solvers, and the generic kernels.
pub(crate) struct AllKernels;

impl Library for AllKernels {
    fn compute<'c>(
        &self,
        plan: &Plan<'_, 'c>,
        op: &Op,
        operands: &[Slot<'c>],
        result: &TensorType,
    ) -> Result<Slot<'c>> {
        let machine = plan.machine();
        let (fusion, ranked) = match op {
            Op::ImplicitGemm(gemm) => {
                let fusion = Fusion::of(op.clone(), &gemm.operand_types())?;
                let ranked = fusion_schedules(&fusion, machine);
                (fusion, ranked)
            }
            Op::Convolution(problem) => {
                (Fusion::of(op.clone(), &problem.operand_types())?, schedules(problem, machine)?)
            }
            _ => return generic::plan(plan, op, operands, result),
        };
        let best =
            ranked.first().with_context(|| format!("no kernel for {} computes this GEMM", machine.target))?;
        Ok(follow(&best.schedule, &fusion, plan, operands)?.remove(0))
    }

    fn best_fused(&self, fusion: &Fusion, machine: &Machine) -> Option<Schedule> {
        best_fused(fusion, machine)
    }

    fn follow<'c>(
        &self,
        schedule: &Schedule,
        fusion: &Fusion,
        plan: &Plan<'_, 'c>,
        operands: &[Slot<'c>],
    ) -> Result<Vec<Slot<'c>>> {
        follow(schedule, fusion, plan, operands)
    }

    fn takes_views(&self, op: &Op) -> bool {
        generic::takes_views(op)
    }

    fn copy<'c>(&self, plan: &Plan<'_, 'c>, from: &Slot<'c>, to: &Slot<'c>) {
        generic::copy_into(plan, from, to, &vec![0; to.ty.rank()]);
    }
}
