//! Slack through a formula, by interval arithmetic.

use super::{Expected, Leeway};
use crate::reference::elementwise::operand_indices;
use crate::{
    Binary, ElementType, Formula, Map, Predicate, Scalar, ScalarOp, Step, Tensor, TensorType, Unary,
};
use itertools::Itertools;
use rayon::prelude::*;

/// How many float spacings a backend's result may be from the rounded exact one.
///
/// Plain arithmetic gets one: the reference rounds and a backend need not. The rest are approximated.
fn spacings(op: ScalarOp) -> f64 {
    match op {
        ScalarOp::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div)
        | ScalarOp::Unary(Unary::Sqrt)
        | ScalarOp::Convert(_) => 1.0,
        ScalarOp::Binary(Binary::Pow) | ScalarOp::Unary(Unary::Erfc) => 16.0,
        ScalarOp::Unary(Unary::Neg | Unary::Abs) => 0.0,
        ScalarOp::Unary(_) => 4.0,
        _ => 0.0,
    }
}

pub(super) fn expect_map(map: &Map, operands: &[Expected], value: Tensor, leeway: Leeway) -> Expected {
    let formula = &map.formula;
    let mut reproducible = operands.iter().map(|operand| operand.reproducible).collect_vec();
    let is_tainted = |operand: &Expected| operand.spreads && operand.value.ty().element.is_float();
    let mut may_be_nan = operands.iter().map(is_tainted).collect_vec();
    for step in &formula.steps {
        may_be_nan.push(step.ty.is_float() && step.operands.iter().any(|&operand| may_be_nan[operand]));
        let contracts = leeway.contraction && step.ty.is_float() && matches!(step.op, ScalarOp::Binary(_));
        let inputs = step.operands.iter().all(|&operand| reproducible[operand]);
        reproducible.push(inputs && spacings(step.op) <= 1.0 && !contracts);
    }
    let ty = value.ty().clone();
    let exact = reproducible[formula.result] && !ty.element.is_float();
    let slack = (!exact).then(|| {
        let indices = operand_indices(map, &ty.shape);
        let slack_at = |known: &mut Vec<(Scalar, f64)>, index| {
            known.clear();
            known.extend(operands.iter().zip(&indices).map(|(operand, own)| {
                let index = own(index);
                (operand.value.get(index), operand.slack_at(index))
            }));
            for step in &formula.steps {
                let (value, slack) = bound(formula, step, known);
                let slack = slack.max(moved_by_nan(formula, step, value, &may_be_nan));
                let exact = reproducible[known.len()] && !step.ty.is_float();
                known.push((value, if exact { 0.0 } else { slack }));
            }
            known[formula.result].1
        };
        let slack: Vec<_> =
            (0..ty.count()).into_par_iter().with_min_len(256).map_init(Vec::new, slack_at).collect();
        Tensor::from_values(TensorType::new(ElementType::F64, ty.shape.clone()), &slack)
    });
    let spreads = operands.iter().any(|operand| operand.spreads);
    Expected { value, slack, reproducible: reproducible[formula.result], spreads }
}

/// How far a NaN that has spread moves a step from floats to an integer, in which it no longer shows.
fn moved_by_nan(formula: &Formula, step: &Step, value: Scalar, may_be_nan: &[bool]) -> f64 {
    if step.ty.is_float() || !step.operands.iter().any(|&operand| may_be_nan[operand]) {
        return 0.0;
    }
    (formula.unrounded(step, [Scalar::Float(f64::NAN); 3]).as_f64() - value.as_f64()).abs()
}

/// A step's reference value and slack, from those of the values before it.
fn bound(formula: &Formula, step: &Step, known: &[(Scalar, f64)]) -> (Scalar, f64) {
    let inputs =
        [0, 1, 2].map(|at| step.operands.get(at).map_or((Scalar::Int(0), 0.0), |&number| known[number]));
    let centre = inputs.map(|input| input.0);
    let exact = formula.unrounded(step, centre);
    let value = step.ty.fit(exact);
    let uncertain = (0..3).filter(|&at| inputs[at].1 > 0.0).fold(0, |mask, at| mask | 1 << at);

    if !value.as_f64().is_finite() {
        // An overflow or an invalid operation may not happen with more precision, or a nearby operand.
        let arises_here = centre.iter().all(|operand| operand.as_f64().is_finite());
        let avoidable = arises_here && (uncertain != 0 || exact.as_f64().is_finite());
        let inherited = inputs.iter().any(|input| input.1 == f64::INFINITY);
        return (value, if avoidable || inherited { f64::INFINITY } else { 0.0 });
    }

    // Every operation is monotonic in each operand over a short interval, so the corners are the extremes.
    let mut slack = 0.0f64;
    for corner in (0..8).filter(|corner| uncertain != 0 && corner & !uncertain == 0) {
        let moved = [0, 1, 2].map(|at| {
            let (value, slack) = inputs[at];
            let by = if corner >> at & 1 == 1 { slack } else { -slack };
            match value {
                _ if slack == 0.0 => value,
                Scalar::Float(_) if slack == f64::INFINITY => Scalar::Float(by),
                Scalar::Float(value) => Scalar::Float(value + by),
                Scalar::Int(value) => {
                    let (least, greatest) = formula.type_of(step.operands[at]).range();
                    Scalar::Int(value.saturating_add(by as i64).clamp(least.as_i64(), greatest.as_i64()))
                }
            }
        });
        let there = formula.unrounded(step, moved);
        let distance = (there.as_f64() - exact.as_f64()).abs();
        slack = if distance.is_nan() { f64::INFINITY } else { slack.max(distance) };
    }
    // The exceptions: equality holds inside an interval, a quotient or a power has a pole there, and a remainder
    // starts again.
    let [(a, a_slack), (b, b_slack), _] = inputs.map(|(value, slack)| (value.as_f64(), slack));
    match step.op {
        ScalarOp::Compare(Predicate::Eq | Predicate::Ne)
            if uncertain != 0 && (a - b).abs() <= a_slack + b_slack =>
        {
            slack = 1.0
        }
        ScalarOp::Binary(Binary::Div) if b_slack > 0.0 && b.abs() <= b_slack => slack = f64::INFINITY,
        ScalarOp::Binary(Binary::Pow) if a_slack > 0.0 && a.abs() <= a_slack && b < b_slack => {
            slack = f64::INFINITY
        }
        ScalarOp::Binary(Binary::Rem) if uncertain != 0 => {
            let (least, most) =
                ((a.abs() - a_slack) / (b.abs() + b_slack), (a.abs() + a_slack) / (b.abs() - b_slack));
            if least.trunc() != most.trunc() {
                slack = slack.max(value.as_f64().abs()).max(b.abs() + b_slack - value.as_f64().abs());
            }
        }
        ScalarOp::Convert(_) if !step.ty.is_float() && value != exact && uncertain != 0 => {
            slack = wrapped(step.ty, value, slack)
        }
        _ => {}
    }
    let rounds = slack > 0.0 || value != exact || spacings(step.op) > 1.0;
    (
        value,
        if rounds { slack + spacings(step.op) * step.ty.spacing(value.as_f64().abs() + slack) } else { 0.0 },
    )
}

/// The slack of an integer that has wrapped: unbounded if its interval reaches over the seam.
fn wrapped(ty: ElementType, value: Scalar, slack: f64) -> f64 {
    if value.as_f64().abs() + slack > ty.range().1.as_f64() { f64::INFINITY } else { slack }
}
