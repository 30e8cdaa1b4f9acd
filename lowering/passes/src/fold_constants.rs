//! `--conv-fold-constants`.

use crate::rewrite::{erase_dead, map_of, open_op};
use convoy_ir::{Builder, Failure, Operation, Pass, Rewriter, Value};
use convoy_semantics::{MapOperand, Op, Scalar, Tensor, permute, reference};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};

/// Computes ops on constants at compile time
///
/// Weights are transposed, padded and converted here, and only the last value of a chain is stored. A splat stays
/// a splat, and a broadcast is never stored in full, nor is elementwise work on one. A constant that a map or an epilogue
/// would read across its rows is transposed. The pass is exact.
///
///     %w = arith.constant dense<[[1, 2], [3, 4]]>
///     %0 = conv.transpose %w dims [1, 0]            →   %0 = arith.constant dense<[[1, 3], [2, 4]]>
#[derive(clap::Parser)]
#[command(name = "conv-fold-constants", verbatim_doc_comment)]
pub struct FoldConstants {
    /// How many times more elements than its operands store a padded, concatenated or resized constant may have
    #[arg(long, default_value_t = 32)]
    max_growth: usize,
    /// The most elements of a tensor that is made only to fold a convolution or a reduction, or by one
    #[arg(long, default_value_t = 1 << 24)]
    max_elements: usize,
}

/// The most multiplications and additions that one fold may take: a few seconds of the reference loops.
const MAX_OPERATIONS: f64 = 4e9;

/// An op whose operands are all known at compile time.
struct Known<'c> {
    operation: Operation<'c>,
    op: Op,
    /// Whether its result is worth its room as a constant.
    is_compact: bool,
}

impl Pass for FoldConstants {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        erase_dead(ir);
        let known = self.survey(ir);
        // An op that is not compact stays if anything that stays uses it. The constants to make are the compact
        // results that such ops use.
        let (mut gone, mut stored) = (HashSet::new(), HashSet::new());
        let mut reads = HashMap::<Value, usize>::new();
        for Known { operation, is_compact, .. } in known.iter().rev() {
            let is_inner = operation.result().all_users(|user| gone.contains(&user));
            if *is_compact || is_inner {
                gone.insert(*operation);
            }
            if *is_compact && !is_inner {
                stored.insert(*operation);
            }
            if stored.contains(operation) || reads.contains_key(&operation.result()) {
                operation.operands().into_iter().for_each(|operand| *reads.entry(operand).or_default() += 1);
            }
        }
        let mut values = HashMap::<Value, Tensor>::new();
        let mut folded = Vec::new();
        for Known { operation, op, .. } in &known {
            let is_read = reads.contains_key(&operation.result());
            if !is_read && !stored.contains(operation) {
                continue;
            }
            let read = |operand: Value<'c>| {
                let tensor = values.get(&operand).cloned().or_else(|| operand.constant().ok());
                if *reads.entry(operand).and_modify(|left| *left -= 1).or_default() == 0 {
                    values.remove(&operand);
                }
                tensor
            };
            // A constant whose data is not in the file, or a lack of memory, leaves the op for later.
            let operands: Option<Vec<_>> = operation.operands().into_iter().map(read).collect();
            let Some(tensor) = operands.and_then(|operands| reference::evaluate(op, &operands).ok()) else {
                continue;
            };
            if stored.contains(operation) {
                folded.push((*operation, Builder::before(*operation).constant(&tensor)));
            }
            if is_read {
                values.insert(operation.result(), tensor);
            }
        }
        folded.into_iter().for_each(|(operation, constant)| ir.replace(operation, constant));
        ir.operations().try_for_each(|operation| transpose_constants(ir, operation))
    }
}

/// Gives the constants of a map or an epilogue their dimensions in the result's order.
fn transpose_constants<'c>(ir: &Rewriter<'c>, operation: Operation<'c>) -> Result<(), Failure<'c>> {
    let Some(mut op) = open_op(operation) else { return Ok(()) };
    let Some(map) = map_of(&mut op) else { return Ok(()) };
    let builder = Builder::before(operation);
    let mut operands = operation.operands();
    for (operand, value) in map.operands.iter_mut().rev().zip(operands.iter_mut().rev()) {
        if operand.varying_dims().is_sorted() || !value.is_constant() || value.splat().is_some() {
            continue;
        }
        let permutation = (0..operand.dims.len()).sorted_by_key(|&dim| operand.dims[dim]).collect_vec();
        let dims = permute(&operand.dims, &permutation);
        let transposed =
            value.constant().and_then(|it| reference::evaluate(&Op::Transpose { permutation }, &[it]));
        if let Ok(transposed) = transposed {
            *value = builder.constant(&transposed);
            *operand = MapOperand { ty: transposed.ty().clone(), dims };
        }
    }
    if operands != operation.operands() {
        ir.replace(operation, builder.op(op, &operands)?);
    }
    Ok(())
}

impl FoldConstants {
    /// Folds the ops that give splats, and lists the others that could be computed, in order.
    fn survey<'c>(&self, ir: &Rewriter<'c>) -> Vec<Known<'c>> {
        let (mut known, mut compact) = (Vec::new(), HashMap::new());
        for operation in ir.operations() {
            let operands = operation.operands();
            let is_compact = |operand: &Value<'c>| {
                compact.get(operand).copied().or(operand.is_constant().then(|| operand.splat().is_none()))
            };
            let Some(each_compact) = operands.iter().map(is_compact).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let Some(op) = operation.op() else { continue };
            let result = operation.result().tensor_type();
            if let Some(value) = splat_result(&op, &operands) {
                ir.replace(operation, Builder::before(operation).splat(&result, value));
                continue;
            }
            let counts = operands.iter().map(|operand| operand.tensor_type().count()).collect_vec();
            let stored =
                counts.iter().zip(each_compact).filter(|pair| pair.1).map(|pair| *pair.0).collect_vec();
            let largest = stored.iter().copied().max().unwrap_or(0);
            let affordable = largest.max(self.max_elements);
            let room = match op {
                Op::Pad(_) | Op::Concatenate { .. } | Op::Gather { .. } | Op::Resize(_) => {
                    stored.iter().sum::<usize>().saturating_mul(self.max_growth)
                }
                Op::Convolution(_) | Op::Matmul { .. } | Op::Reduce { .. } | Op::Pool(_) => affordable,
                _ => largest,
            };
            let fits =
                counts.iter().all(|&count| count <= affordable) && result.count() <= room.max(affordable);
            if fits && reference::work(&op, &operands[0].tensor_type(), &result) <= MAX_OPERATIONS {
                let is_compact = result.count() <= room;
                compact.insert(operation.result(), is_compact);
                known.push(Known { operation, op, is_compact });
            }
        }
        known
    }
}

/// The one value of an op's result, if that follows from its operands being splats.
pub(crate) fn splat_result(op: &Op, operands: &[Value]) -> Option<Scalar> {
    let values: Vec<_> = operands.iter().map(|operand| operand.splat()).collect::<Option<_>>()?;
    match op {
        Op::Elementwise(_) | Op::Map { .. } => {
            let types = operands.iter().map(|operand| operand.tensor_type()).collect_vec();
            Some(op.as_map(&types)?.formula.evaluate(&mut values.clone()))
        }
        Op::Pad(pad) => (pad.value == values[0]).then_some(pad.value),
        Op::Broadcast { .. }
        | Op::Transpose { .. }
        | Op::Reshape { .. }
        | Op::Reverse { .. }
        | Op::Slice(_)
        | Op::Gather { .. }
        | Op::Concatenate { .. } => values.into_iter().all_equal_value().ok(),
        _ => None,
    }
}
