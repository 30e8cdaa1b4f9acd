//! `--conv-requantize-in-fixed-point`.

mod fit;

use crate::rewrite::{map_of, open_op};
use anyhow::Result;
use convoy_ir::{At, Builder, Failure, Pass, Rewriter};
use convoy_semantics::ElementType::I8;
use convoy_semantics::{Binary, Formula, ScalarOp, permute};
use fit::{Line, Requantization};
use std::collections::HashMap;

/// Computes in integers what goes from one or two int8 values through floats to int8 again
///
/// A quantized addition dequantizes both sides, adds them and quantizes the sum. In a map or an epilogue, those dozen
/// steps become two multiplications, two additions and a shift. The pass is exact: it tries all 65,536 pairs of bytes,
/// and leaves the steps as they are if it finds no factors that give the same result for each.
///
///     %0 = arith.mulf %a_as_f32, 0.021         %0 = arith.muli %a_as_i32, 5505024
///     %1 = arith.mulf %b_as_f32, 0.017         %1 = arith.muli %b_as_i32, 4456448
///     %2 = arith.addf %0, %1             →     %2 = arith.addi %0, 2097152
///     %3 = arith.divf %2, 0.016                %3 = arith.addi %1, %2
///     %y = conv.convert %3 round(even)         %4 = arith.shrsi %3, 22
///                                              %y = conv.convert %4 overflow(saturate)
#[derive(clap::Parser)]
#[command(name = "conv-requantize-in-fixed-point", verbatim_doc_comment)]
pub struct RequantizeInFixedPoint {}

impl Pass for RequantizeInFixedPoint {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        for operation in ir.operations() {
            let Some(mut op) = open_op(operation) else { continue };
            let Some(map) = map_of(&mut op) else { continue };
            if let Some(formula) = rewritten(&map.formula).at(operation.location())? {
                map.formula = formula;
                ir.replace(operation, Builder::before(operation).op(op, &operation.operands())?);
                ir.count("formulas", 1);
            }
        }
        Ok(())
    }
}

/// The formula with its requantizations in fixed point, if any can be.
fn rewritten(formula: &Formula) -> Result<Option<Formula>> {
    let mut new = Formula::new(formula.arguments.clone());
    let mut numbers = Vec::from_iter(0..formula.arguments.len());
    let mut is_changed = false;
    for step in &formula.steps {
        let fixed = match requantization(formula, numbers.len())? {
            Some((bytes, floats)) => floats.in_fixed_point()?.map(|fixed| (bytes, fixed)),
            None => None,
        };
        is_changed |= fixed.is_some();
        numbers.push(match fixed {
            Some((bytes, fixed)) => new.inline(&fixed, &permute(&numbers, &bytes))?,
            None => new.push(step.op, &permute(&numbers, &step.operands))?,
        });
    }
    let arguments = Vec::from_iter(0..new.arguments.len());
    is_changed.then(|| new.between(&arguments, numbers[formula.result])).transpose()
}

/// The int8 values that a value is a requantization of, and the steps from them, if it is one.
fn requantization(formula: &Formula, value: usize) -> Result<Option<(Vec<usize>, Requantization)>> {
    let rounds = |op| matches!(op, ScalarOp::Convert(it) if it.to == I8 && it.rounding.is_some());
    let Some(last) = formula.step_of(value).filter(|step| rounds(step.op)) else { return Ok(None) };
    let mut lines = HashMap::new();
    for (step, number) in formula.steps.iter().zip(formula.arguments.len()..value) {
        let line = |position: usize| lines.get(&step.operands[position]);
        let own = match step.op {
            _ if !step.ty.is_float() => None,
            ScalarOp::Constant(_, constant) => Some(Line::constant(constant.as_f64())),
            ScalarOp::Convert(conversion) if formula.type_of(step.operands[0]) == I8 => {
                Some(Line::of_byte(step.operands[0], conversion.unsigned))
            }
            ScalarOp::Convert(_) | ScalarOp::Round(_) | ScalarOp::Clamp(..) => line(0).cloned(),
            ScalarOp::Binary(op) => line(0).zip(line(1)).and_then(|(left, right)| combined(op, left, right)),
            _ => None,
        };
        lines.extend(own.map(|line| (number, line)));
    }
    let Some(line) = lines.remove(&last.operands[0]).filter(|line| !line.slopes.is_empty()) else {
        return Ok(None);
    };
    let bytes = Vec::from_iter(line.slopes.keys().map(|byte| byte.value));
    let formula = formula.between(&bytes, value)?;
    Ok(Some((bytes, Requantization { formula, line })))
}

/// The line that an op on two others comes near to, if there is one with at most two slopes.
fn combined(op: Binary, left: &Line, right: &Line) -> Option<Line> {
    let line = match op {
        Binary::Add => left.plus(right),
        Binary::Sub => left.plus(&right.times(-1.0)),
        Binary::Mul if left.slopes.is_empty() => right.times(left.offset),
        Binary::Mul if right.slopes.is_empty() => left.times(right.offset),
        Binary::Div if right.slopes.is_empty() => left.times(1.0 / right.offset),
        _ => return None,
    };
    (line.slopes.len() <= 2).then_some(line)
}
