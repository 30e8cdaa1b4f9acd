//! The steps that ops lower to, found without building their kernels.

use crate::passes::to_exec::lower_all;
use crate::plan::{Kernels, Plan, Slot};
use crate::solvers::AllKernels;
use crate::target::Machine;
use anyhow::Result;
use convoy_ir::exec::ExecOp;
use convoy_ir::{Builder, Module, Operation, Value};
use itertools::Itertools;
use serde::Serialize;
use std::collections::HashMap;

/// A launch or a call.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// The kind of kernel, such as `pad` or a solver's name, or `cudnn`.
    pub kernel: String,
    /// The size of all that it reads and writes.
    pub bytes: usize,
}

/// The steps of a run of ops. Each of the values that they take from outside is paired with the one that it stands
/// for, since what is done to a constant takes no step.
pub fn outline<'c>(
    operations: &[Operation<'c>],
    operands: impl IntoIterator<Item = (Value<'c>, Value<'c>)>,
    machine: &Machine,
) -> Result<Vec<Step>> {
    let Some(location) = operations.first().map(|first| first.location()) else { return Ok(Vec::new()) };
    let scratch = Module::new(location);
    let builder = Builder::at_end(scratch.body(), location);
    let kernels = Kernels::new(*machine, &AllKernels);
    let slot = |outer: Value<'c>| {
        Slot::new(outer.tensor_type(), builder.buffer(&outer.tensor_type()), outer.constant_attribute())
    };
    let mut slots: HashMap<_, _> = operands.into_iter().map(|(inner, outer)| (inner, slot(outer))).collect();
    lower_all(Plan::new(&kernels, builder), operations, &mut slots)?;
    let mut steps = Vec::new();
    for step in scratch.body().operations() {
        let Some(kernel) = kernel_of(&ExecOp::decode(step)?) else { continue };
        let mut sizes = step.operands().into_iter().map(|buffer| buffer.ty().shaped());
        let bytes = sizes.fold_ok(0, |sum: usize, ty| sum.saturating_add(ty.bytes()))?;
        steps.push(Step { kernel, bytes });
    }
    Ok(steps)
}

/// Whether a step has nothing to write, so that the runtime passes over it.
pub fn writes_nothing(step: Operation) -> bool {
    step.operands().last().is_none_or(|result| result.ty().shaped().is_ok_and(|ty| ty.count() == 0))
}

/// The kind of kernel that an op runs, if it runs one.
pub fn kernel_of(op: &ExecOp) -> Option<String> {
    let kind = match op {
        ExecOp::Launch { kernel, .. } => kernel.rsplit_once('_').map_or(kernel.as_str(), |name| name.0),
        ExecOp::Call(_) => "cudnn",
        ExecOp::Copy => "copy",
        _ => return None,
    };
    Some(kind.to_owned())
}
