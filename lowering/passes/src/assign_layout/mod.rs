//! `--conv-assign-layout`.

mod reorder;
mod values;

use crate::rewrite::{Built, erase_dead, inverse, rebuild};
use convoy_ir::{Builder, Failure, Operation, Pass, Rewriter, Value};
use convoy_semantics::{Convolution, Layout, Map, MapOperand, Op, permute};
use itertools::Itertools;
use values::{Held, Values, identity};

/// Makes every convolution channels-last, and transposes as little as that allows
///
/// A result stays channels-last through elementwise ops, broadcasts, pads, slices, concatenations, reshapes, pools,
/// resizes and reductions, and is transposed only for an op that needs its original order, such as the return.
/// Transposes cancel, and fold into constants and broadcasts. The pass is exact.
///
///     %0 = conv.forward %x, %w layout(nchw, …)     %t = conv.transpose %x dims [0, 2, 3, 1]
///     %1 = conv.pool max %0 window [1, 1, 2, 2] →  %0 = conv.forward %t, %w layout(nhwc, krsc -> nhwc)
///                                                  %p = conv.pool max %0 window [1, 2, 2, 1]
///                                                  %1 = conv.transpose %p dims [0, 3, 1, 2]
#[derive(clap::Parser)]
#[command(name = "conv-assign-layout", verbatim_doc_comment)]
pub struct AssignLayout {}

impl Pass for AssignLayout {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        erase_dead(ir);
        // Each op is rebuilt beside itself. The originals stay whole until nothing needs them.
        let mut values = Values::default();
        for operation in ir.operations() {
            match operation.op() {
                Some(op) => {
                    let held = assign(&mut values, operation, op)?;
                    values.hold(operation.result(), held);
                }
                None => values.restore_operands(operation)?,
            }
        }
        erase_dead(ir);
        Ok(())
    }
}

/// Computes an op's result in whichever order suits its operands.
fn assign<'c>(values: &mut Values<'c>, operation: Operation<'c>, op: Op) -> Result<Held<'c>, Failure<'c>> {
    let (builder, operands) = (Builder::before(operation), operation.operands());
    let rank = operation.result().tensor_type().rank();
    match op {
        Op::Convolution(problem) => convolution(values, operation, *problem),
        Op::Transpose { permutation } => {
            let held = values.held(operands[0]);
            let origin = held.origin.or(Some(operation.location()));
            Ok(Held { order: permute(&inverse(&permutation), &held.order), origin, ..held })
        }
        Op::Broadcast { dims, shape } => {
            let held = values.held(operands[0]);
            Ok(Held::plain(
                builder.op(Op::Broadcast { dims: permute(&dims, &held.order), shape }, &[held.value])?,
            ))
        }
        Op::Reshape { shape } => {
            let held = values.held(operands[0]);
            let [before, order] = reorder::reshape(&operands[0].tensor_type().shape, &shape, &held.order);
            let input = values.get(builder, operands[0], &before)?;
            Ok(Held { value: values::reshaped(builder, input, &permute(&shape, &order))?, order, ..held })
        }
        Op::Map { shape, map } => {
            let whole = operands.iter().zip(&map.operands).filter(|pair| pair.1.dims == identity(rank));
            let leader = values.leader(whole.filter(|pair| pair.1.ty.shape == shape).map(|pair| *pair.0));
            let order = leader.as_ref().map_or(identity(rank), |leader| leader.order.clone());
            let (map, operands) = reorder_map(values, builder, map, &operands, &order)?;
            let value = builder.op(Op::Map { shape: permute(&shape, &order), map }, &operands)?;
            Ok(leader.map_or(Held::plain(value), |leader| Held { value, ..leader }))
        }
        _ => {
            let leader = values.leader(operands.iter().copied());
            let shape = operands[0].tensor_type().shape;
            let reordered =
                leader.and_then(|leader| Some((reorder::op(&op, &shape, &leader.order)?, leader)));
            let Some(((op, order), leader)) = reordered else {
                values.restore_operands(operation)?;
                return Ok(Held::plain(operation.result()));
            };
            let operands: Vec<_> = operands
                .into_iter()
                .map(|operand| values.get(builder, operand, &leader.order))
                .try_collect()?;
            Ok(Held { value: builder.op(op, &operands)?, order, ..leader })
        }
    }
}

fn convolution<'c>(
    values: &mut Values<'c>,
    operation: Operation<'c>,
    problem: Convolution,
) -> Result<Held<'c>, Failure<'c>> {
    let (builder, old) = (Builder::before(operation), operation.operands());
    let layout = Layout::channels_last(problem.axes.len());
    let [first, second, order] =
        problem.direction.roles().map(|role| problem.layout.of(role).transpose_to(layout.of(role)));
    let mut operands = vec![values.get(builder, old[0], &first)?, values.get(builder, old[1], &second)?];
    let mut problem = Convolution { layout, ..problem };
    if let Some(epilogue) = problem.epilogue.take() {
        let (epilogue, extras) = reorder_map(values, builder, epilogue, &old[2..], &order)?;
        problem.epilogue = Some(epilogue);
        operands.extend(extras);
    }
    let value = rebuild(builder, operation, problem, &operands)?;
    Ok(Held { value, order, origin: Some(operation.location()), follows_convolution: true })
}

/// A map for a result in this order. Each operand's dimensions come in the result's order, to be read in step.
fn reorder_map<'c>(
    values: &mut Values<'c>,
    builder: Builder<'c>,
    mut map: Map,
    operands: &[Value<'c>],
    order: &[usize],
) -> Result<(Map, Vec<Value<'c>>), Failure<'c>> {
    let positions = inverse(order);
    let reorder = |(operand, &value): (&mut MapOperand, &Value<'c>)| -> Built<'c> {
        let dims = permute(&positions, &operand.dims);
        let own = (0..dims.len()).sorted_by_key(|&dim| dims[dim]).collect_vec();
        let value = values.get(builder, value, &own)?;
        *operand = MapOperand { ty: value.tensor_type(), dims: permute(&dims, &own) };
        Ok(value)
    };
    let operands = map.operands.iter_mut().zip(operands).map(reorder).try_collect()?;
    Ok((map, operands))
}
