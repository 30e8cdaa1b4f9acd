//! `--conv-recompute`.

mod decide;
mod masks;
mod repeat;

use crate::rewrite::erase_dead;
use convoy_ir::{Builder, Failure, Operation, Pass, Rewriter, Value};
use convoy_semantics::{Op, ReduceKind};
use itertools::Itertools;
use repeat::Repeater;
use std::collections::{HashMap, HashSet};

/// Repeats elementwise work for each kernel that needs it, where that costs less than storing its result
///
/// A value is repeated if what it is made from is no larger than itself, and its arithmetic takes less time than the
/// traffic that this saves. So a backward pass reads a convolution's 16-bit result again, and no f32 copy is kept for
/// it. Where a value would be stored only for a clamp and its mask, the mask reads the clamp's result. The pass is exact.
///
///     %wide = conv.convert %y                  %0 = conv.convert %y
///     %a = arith.subf %wide, %mean       →     %a = arith.subf %0, %mean
///     …                                        …
///     %b = arith.mulf %wide, %gradient         %1 = conv.convert %y
///                                              %b = arith.mulf %1, %gradient
#[derive(clap::Parser)]
#[command(name = "conv-recompute", verbatim_doc_comment)]
pub struct Recompute {}

impl Pass for Recompute {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        erase_dead(ir);
        for function in ir.functions() {
            let ops = function.body().operations();
            let kernels = kernels(&ops);
            let shared = ops.iter().copied().filter(|op| kernels.get(op) == Some(&Kernels::Several));
            let mut repeated = decide::repeated(&shared.collect_vec());
            // The copy behind a reshape is made in the new shape.
            for reshape in ops.iter().copied().filter(|op| op.name() == "conv.reshape" && is_inlinable(*op)) {
                if reshape.operand(0).defining_operation().is_some_and(|source| repeated.contains(&source)) {
                    repeated.insert(reshape);
                }
            }
            ir.count("repeated ops", repeat(&function.body().operations(), &repeated)?);
        }
        erase_dead(ir);
        Ok(())
    }
}

/// The kernels that an op would be part of, each named by its last op.
#[derive(Clone, Copy, PartialEq)]
enum Kernels<'c> {
    One(Operation<'c>),
    Several,
}

/// Whether an op can be computed element by element inside its user's kernel.
fn is_elementwise(operation: Operation) -> bool {
    operation.is_open() && matches!(operation.op(), Some(Op::Elementwise(_) | Op::Reshape { .. }))
}

/// Whether an op is elementwise, and no user needs its result in memory.
fn is_inlinable(operation: Operation) -> bool {
    let takes_formula = |user: Operation| {
        let sums = matches!(user.op(), Some(Op::Reduce { kind: ReduceKind::Sum | ReduceKind::Mean, .. }));
        user.block() == operation.block() && (sums || is_elementwise(user))
    };
    is_elementwise(operation) && operation.result().all_users(takes_formula)
}

/// The kernels of each op, if those that can join their users' do, and the others end their own.
fn kernels<'c>(ops: &[Operation<'c>]) -> HashMap<Operation<'c>, Kernels<'c>> {
    let mut kernels = HashMap::new();
    for &operation in ops.iter().rev() {
        let users = || operation.result().users().into_iter().map(|user| kernels[&user]);
        let own = match is_inlinable(operation) {
            true => users().all_equal_value().unwrap_or(Kernels::Several),
            false => Kernels::One(operation),
        };
        kernels.insert(operation, own);
    }
    kernels
}

/// Gives each kernel its own copy of the repeated ops that it reads, and returns how many ops that added.
fn repeat<'c>(ops: &[Operation<'c>], repeated: &HashSet<Operation<'c>>) -> Result<usize, Failure<'c>> {
    let mut ends = HashMap::new();
    for &operation in ops.iter().rev().filter(|op| !repeated.contains(op)) {
        let end_of_users = || {
            let users = operation.result().users().into_iter().map(|user| ends.get(&user).copied());
            { users }.all_equal_value().ok().flatten()
        };
        let end = is_inlinable(operation).then(end_of_users).flatten();
        ends.insert(operation, end.unwrap_or(operation));
    }
    let mut repeaters = HashMap::new();
    let is_repeated = |value: &Value<'c>| value.defining_operation().is_some_and(|op| repeated.contains(&op));
    for &operation in ops.iter().filter(|op| !repeated.contains(op)) {
        let operands = operation.operands();
        if operands.iter().any(is_repeated) {
            let repeater = repeaters.entry(ends[&operation]).or_insert_with(|| Repeater::new(repeated));
            let copy = |operand: Value<'c>| repeater.copy(Builder::before(operation), operand);
            operation.set_operands(&operands.into_iter().map(copy).collect::<Result<Vec<_>, _>>()?);
        }
    }
    Ok(repeaters.values().map(Repeater::added).sum::<usize>().saturating_sub(repeated.len()))
}
