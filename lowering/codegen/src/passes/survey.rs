//! The launches and copies of a whole run, found without building any kernel.

use super::guard_donations::guard;
use super::outline::{kernel_of, writes_nothing};
use super::to_exec::lower_entry;
use crate::generic::Batch;
use crate::plan::copies::{Copied, Copies};
use crate::plan::{Kernels, Plan, Solver};
use crate::solvers::AllKernels;
use crate::target::Machine;
use anyhow::Result;
use convoy_ir::exec::ExecOp;
use convoy_ir::{Block, Builder, Function, Operation, Rewriter};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

/// What a run comes to if each choice takes its first candidate.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Survey {
    /// Its kernels, copies and calls of cuDNN.
    pub launches: usize,
    /// How many of those there are of each kind.
    pub kernels: BTreeMap<String, usize>,
    /// The maps that its `batch` launches compute.
    pub batched_maps: usize,
    /// How many of its launches only move data.
    pub copy_launches: usize,
    /// What these move, in order. One launch may copy several operands of a concatenation.
    pub copies: Vec<Copied>,
}

/// Lowers a module as `--convert-conv-to-exec` does, and counts the steps. That leaves launches without their
/// kernels, so the module is of no further use.
pub fn survey(ir: &Rewriter, machine: &Machine) -> Result<Survey> {
    let kernels = Kernels { copies: Some(Copies::default()), ..Kernels::new(*machine, &AllKernels) };
    let is_batch =
        |op: &Operation| op.schedule().is_ok_and(|it| it.is_some_and(|it| it.solver == Batch::NAME));
    let batches = Function::entry(ir.module())?.body().operations().into_iter().filter(is_batch);
    let members = batches.filter_map(Operation::fusion_body).flat_map(Block::operations);
    let batched_maps = members.filter(|op| !matches!(op.name(), "conv.reshape" | "conv.yield")).count();
    let function = lower_entry(ir, &kernels)?;
    for copy in guard(function)? {
        let plan = Plan::new(&kernels, Builder::before(copy));
        let reason = "it takes the buffer of a donated argument, which is still needed when it is computed";
        let ty = copy.operand(0).ty().shaped()?;
        plan.copying(|| [plan.copied("copy", &ty, reason)], || plan.account_for(copy));
    }
    let mut survey = Survey { batched_maps, ..Survey::default() };
    survey.add(function.body(), &mut kernels.copies.unwrap_or_default().steps.take())?;
    Ok(survey)
}

impl Survey {
    fn add<'c>(&mut self, block: Block<'c>, copies: &mut HashMap<Operation<'c>, Vec<Copied>>) -> Result<()> {
        for step in block.operations().into_iter().filter(|&op| Some(op) != block.terminator()) {
            let decoded = ExecOp::decode(step)?;
            if let ExecOp::Choice(choice) = &decoded {
                self.add(choice.candidates[0].1, copies)?;
            }
            let Some(kernel) = kernel_of(&decoded).filter(|_| !writes_nothing(step)) else { continue };
            self.launches += 1;
            *self.kernels.entry(kernel).or_default() += 1;
            if let Some(copied) = copies.remove(&step) {
                self.copy_launches += 1;
                let tag = step.location().tag();
                self.copies.extend(copied.into_iter().map(|copied| Copied { tag, ..copied }));
            }
        }
        Ok(())
    }
}
