//! From tensors to buffers and launches.

mod homes;
mod ops;
mod reasons;
mod views;

pub use reasons::{LoneOp, lone_ops};

pub(crate) use ops::lower_all;

use crate::plan::constants::LiveSlots;
use crate::plan::{Kernels, Plan, Slot};
use crate::solvers::AllKernels;
use crate::target::Machine;
use convoy_ir::exec::Header;
use convoy_ir::{At, Block, Builder, Failure, Function, Holders, Operation, Pass, Rewriter, Value};
use homes::{Homes, joined_dim};
use itertools::{Itertools, izip};
use std::cell::RefCell;
use std::collections::HashMap;
use views::{is_read_in_place, is_written_in_place};

/// Lowers the entry function to buffers, launches of generated kernels and calls of cuDNN
///
/// A convolution or a fusion follows its schedule, or else the most promising one. Each kernel becomes a nested module
/// of `arith`, `scf`, `llvm` and `nvvm` ops, and equal kernels share one. What a kernel needs done to a constant, such
/// as packing a filter, is done here. The other functions are dropped.
///
/// A kernel that can take a view writes straight into its part of a concatenation, and reads a slice in place. For
/// any other kernel that tensor is copied.
#[derive(clap::Parser)]
#[command(name = "convert-conv-to-exec", verbatim_doc_comment)]
pub struct ConvertConvToExec {
    #[command(flatten)]
    machine: Machine,
}

impl Pass for ConvertConvToExec {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        let module = ir.module();
        if Header::of(module)?.is_some() {
            return Ok(());
        }
        let kernels = Kernels {
            module: Some(Builder::at_end(module.blocks()[0], module.location())),
            ..Kernels::new(self.machine, &AllKernels)
        };
        lower_entry(ir, &kernels)?;
        self.machine.header().write(module);
        Ok(())
    }
}

/// Replaces a module's functions with its entry function on buffers.
pub(super) fn lower_entry<'c>(ir: &Rewriter<'c>, kernels: &Kernels<'c>) -> Result<Function<'c>, Failure<'c>> {
    let body = ir.module().blocks()[0];
    let source = Function::entry(ir.module())?;
    let others = body.operations();
    let inputs = source.inputs()?;
    let location = source.operation().location();
    let outputs = source.outputs()?;
    let function = Function::on_buffers(body, location, &source.name(), &inputs, &outputs);
    function.describe_buffers(&inputs, &outputs, &source.donations()?);
    let buffers = function.body().arguments();
    let arguments = inputs.into_iter().zip(&buffers).map(|(port, &buffer)| Slot::new(port.ty, buffer, None));
    let holders = RefCell::new(ir.holders());
    Lowering { ir, kernels, holders: &holders }.block(source.body(), function.body(), arguments.collect())?;
    function.finish(&[]);
    others.into_iter().for_each(|op| ir.erase(op));
    Ok(function)
}

#[derive(Clone, Copy)]
struct Lowering<'a, 'c> {
    ir: &'a Rewriter<'c>,
    kernels: &'a Kernels<'c>,
    holders: &'a RefCell<Holders>,
}

impl<'a, 'c> Lowering<'a, 'c> {
    fn plan(self, target: Block<'c>, op: Operation<'c>) -> Plan<'a, 'c> {
        Plan::new(self.kernels, Builder::at_end(target, op.location()))
    }

    /// Lowers a block of tensor ops into `target`, whose arguments after the inputs take the results.
    fn block(self, source: Block<'c>, target: Block<'c>, inputs: Vec<Slot<'c>>) -> Result<(), Failure<'c>> {
        let Some(last) = source.terminator() else { return Ok(()) };
        let machine = &self.kernels.machine;
        let outputs = izip!(last.operands(), target.arguments().split_off(inputs.len()));
        let outputs =
            outputs.map(|(value, output)| Slot::new(value.tensor_type(), output, None)).collect_vec();
        let views: HashMap<_, _> =
            izip!(last.operands(), &outputs).filter(|pair| pair.1.view().is_some()).collect();
        let mut homes = Homes::new(self.plan(target, last), source);
        let mut slots = LiveSlots::new(source, inputs);
        // The ops that cannot read a view share one copy of it.
        let mut copies = HashMap::<Value, Slot>::new();
        for op in source.operations() {
            let plan = self.plan(target, op);
            let mut operands = slots.operands(op);
            if op == last {
                self.give(plan, last, &operands, &outputs);
                break;
            }
            for (value, slot) in izip!(op.operands(), &mut operands) {
                if slot.view().is_some_and(|view| !is_read_in_place(op, value, machine, &view)) {
                    let why = || [reasons::of_view(plan, op, value)];
                    *slot =
                        copies.entry(value).or_insert_with(|| plan.copying(why, || plan.dense(slot))).clone();
                }
            }
            let results = if let Some(dim) = joined_dim(op) {
                vec![homes.concatenate(plan, op, dim, &operands)]
            } else {
                let destination = |result: Value<'c>| {
                    let slot = views.get(&result).copied().cloned().or_else(|| homes.slot(plan, result))?;
                    slot.view().is_none_or(|view| is_written_in_place(result, machine, &view)).then_some(slot)
                };
                let destinations = op.results().into_iter().map(destination).collect_vec();
                let results = self.operation(plan.aiming_at(&destinations), op, &operands)?;
                for (value, result, destination) in izip!(op.results(), &results, &destinations) {
                    if !views.contains_key(&value) && destination.as_ref().is_some_and(|slot| slot.is(result))
                    {
                        homes.fill(value);
                    }
                }
                results
            };
            slots.define(self.ir, &mut self.holders.borrow_mut(), op, results);
        }
        for op in target.operations().into_iter().rev() {
            let is_buffer =
                matches!(op.name(), "exec.buffer" | "exec.constant" | "exec.view" | "exec.subview");
            if is_buffer && !op.result().is_used() {
                self.ir.erase(op);
            }
        }
        Ok(())
    }

    fn operation(
        self,
        plan: Plan<'_, 'c>,
        op: Operation<'c>,
        operands: &[Slot<'c>],
    ) -> Result<Vec<Slot<'c>>, Failure<'c>> {
        let Some(choice) = op.choice() else {
            let results =
                plan.copying(|| reasons::of_moves(plan, op, operands), || ops::lower(plan, op, operands));
            return results.map_err(|error| format!("'{}' op {error:#}", op.name())).at(op.location());
        };
        let problem = choice.problem.to_fusion().at(op.location())?;
        let (names, sources): (Vec<_>, Vec<_>) = choice.candidates.into_iter().unzip();
        let results =
            problem.result_types().iter().enumerate().map(|(at, ty)| plan.result(at, ty)).collect_vec();
        let buffers = operands.iter().chain(&results).map(|slot| plan.memref(slot)).collect_vec();
        // Equal candidates get equal code whatever is ahead of them, and what follows goes by the first.
        let mut first = None;
        for (source, target) in izip!(sources, plan.builder.fusion_buffer_choice(&problem, &buffers, &names)?)
        {
            let inputs = izip!(operands, target.arguments()).map(|(slot, argument)| slot.through(argument));
            self.kernels.was_reversed.set(false);
            self.block(source, target, inputs.collect())?;
            first.get_or_insert(self.kernels.was_reversed.get());
        }
        self.kernels.was_reversed.set(first.unwrap_or_default());
        Ok(results)
    }

    /// Gets a block's results into its outputs.
    fn give(self, plan: Plan<'_, 'c>, last: Operation<'c>, results: &[Slot<'c>], outputs: &[Slot<'c>]) {
        // Each plain result starts as a copy, whose operand follows the buffers as they move.
        let mut copies = Vec::new();
        let all = izip!(last.operands(), results, outputs);
        for (value, result, output) in all.filter(|(_, result, _)| result.ty().count() > 0) {
            let why = || [reasons::of_result(plan, value, output)];
            if result.view().is_none() && output.view().is_none() {
                let copy = plan.builder.copy_buffer(plan.memref(result), plan.memref(output));
                plan.copying(why, || plan.account_for(copy));
                copies.push(copy);
            } else if !result.is(output) {
                plan.copying(why, || plan.copy(result, output));
            }
        }
        copies.into_iter().for_each(|copy| self.write_in_place(copy));
    }

    /// Drops the copy of a result to its output, if the result's buffer can be that output.
    fn write_in_place(self, copy: Operation<'c>) {
        let mut whole = copy.operand(0);
        while let Some(view) = whole.defining_operation().filter(|op| op.name() == "exec.view") {
            whole = view.operand(0);
        }
        let buffer = whole.defining_operation().filter(|op| op.name() == "exec.buffer");
        if let (Some(buffer), Ok(ty)) = (buffer, whole.ty().shaped()) {
            whole.replace_uses_with(Builder::before(buffer).view(copy.operand(1), &ty));
            self.ir.erase(copy);
        }
    }
}
