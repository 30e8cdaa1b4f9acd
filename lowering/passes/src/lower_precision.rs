//! `--conv-lower-precision`.

use crate::missed::Missed;
use crate::norms::{self, Part};
use crate::rewrite::{Built, erase_dead, rebuild};
use convoy_ir::{At, Builder, Failure, Fidelity, Location, Operation, Pass, Rewriter, Value};
use convoy_semantics::ElementType::{self, F32};
use convoy_semantics::{
    Binary, Conversion, Convolution, Formula, Map, Op, Pad, Pool, PoolKind, ReduceKind, Scalar, ScalarOp,
    ScatterKind, Unary, reference,
};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};

/// Computes an f32 model's convolutions, and the activations between them, in f16 or bf16
///
/// The pass is lossy, and no pipeline runs it unless asked. Arguments and results keep their types. Work on weights
/// alone, such as batch norm's square root, is done in f32 and rounded once. Softmax, long sums, ops with a
/// constant that the type cannot hold, and norms stay in f32: their statistics, the squares behind those, and the
/// ops that apply them. So do exponentials, and the elementwise ops after one until they meet another activation, which
/// keeps the tails of a sigmoid. It does best after `conv-simplify`.
///
///                                         %h = conv.convert %x : f32 -> f16
///     %0 = conv.forward %x, %w : f32  →   %0 = conv.forward %h, %w : f16
///     %1 = conv.clamp %0 [0.0, inf]       %c = conv.clamp %0 [0.0, inf]
///                                         %1 = conv.convert %c : f16 -> f32
#[derive(clap::Parser)]
#[command(name = "conv-lower-precision", verbatim_doc_comment)]
pub struct LowerPrecision {
    /// The type to compute in: f16 or bf16
    #[arg(long = "type", value_enum, default_value = "f16")]
    precision: Precision,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    F16,
    Bf16,
}

impl Pass for LowerPrecision {
    fn fidelity(&self) -> Fidelity {
        Fidelity::Lossy
    }

    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        let narrow = match self.precision {
            Precision::F16 => ElementType::F16,
            Precision::Bf16 => ElementType::BF16,
        };
        erase_dead(ir);
        let norms = norms::find(ir);
        let mut lowering =
            Lowering { narrow, narrowed: HashMap::new(), origins: HashMap::new(), wide: HashSet::new() };
        for operation in ir.operations() {
            let Some(op) = operation.op() else { continue };
            if let Some(&part) = norms.get(&operation) {
                lowering.keep(operation, part);
            } else if let Some(result) = lowering.lower(operation, op)? {
                // The operands stay until the end, as the maps know them.
                operation.result().replace_uses_with(result);
            }
        }
        erase_dead(ir);
        Ok(())
    }
}

struct Lowering<'c> {
    narrow: ElementType,
    /// The narrow form of each f32 value that has one.
    narrowed: HashMap<Value<'c>, Value<'c>>,
    /// For each activation, the latest convolution behind it.
    origins: HashMap<Value<'c>, Location<'c>>,
    /// The exponentials and the functions of them alone, whose values may be outside the narrow type's range.
    wide: HashSet<Value<'c>>,
}

impl<'c> Lowering<'c> {
    fn origin_among(&self, operands: &[Value<'c>]) -> Option<Location<'c>> {
        operands.iter().rev().find_map(|operand| self.origins.get(operand).copied())
    }

    /// Leaves an op of a norm in f32. The ops after the norm are lowered again.
    fn keep(&mut self, operation: Operation<'c>, part: Part) {
        let origin = self.origin_among(&operation.operands()).filter(|_| part == Part::Applies);
        self.origins.extend(origin.map(|origin| (operation.result(), origin)));
    }

    /// An op's result, in its own type but computed in the narrow one, if the op is to be lowered.
    fn lower(&mut self, operation: Operation<'c>, mut op: Op) -> Result<Option<Value<'c>>, Failure<'c>> {
        let (builder, mut operands) = (Builder::before(operation), operation.operands());
        if let Some((mean, input)) = as_mean(&op, &operands).filter(|mean| self.origins.contains_key(&mean.1))
        {
            (op, operands) = (mean, vec![input]);
        }
        let origin = match op {
            Op::Convolution(_) | Op::Matmul { .. } => is_f32(operands[0]).then(|| operation.location()),
            _ => self.origin_among(&operands),
        };
        let Some(origin) = origin else { return Ok(None) };
        let is_exponential = matches!(op, Op::Elementwise(ScalarOp::Unary(Unary::Exp | Unary::Expm1)));
        let takes_wide = matches!(op, Op::Elementwise(_)) && operands.iter().any(|it| self.wide.contains(it));
        if (is_exponential || takes_wide) && is_f32(operation.result()) {
            let is_narrow = |operand| self.origins.contains_key(operand) && !self.wide.contains(operand);
            if !is_exponential && operands.iter().any(is_narrow) {
                let value = self.rounded(builder, rebuild(builder, operation, op, &operands)?)?;
                return self.widened(builder, value, origin).map(Some);
            }
            self.wide.insert(operation.result());
            self.origins.insert(operation.result(), origin);
            return Ok(None);
        }
        let lowered = self.lower_op(op.clone(), is_f32(operation.result())).at(operation.location())?;
        let in_range = self.attributes_fit(&op) && operands.iter().all(|&operand| self.fits(operand));
        if lowered.is_some() && !in_range {
            origin.remark(Missed::OutOfRange { op: operation.into(), to: self.narrow });
        }
        let Some(op) = lowered.filter(|_| in_range) else { return Ok(None) };
        let operands: Vec<_> =
            operands.into_iter().map(|operand| self.narrowed(builder, operand)).try_collect()?;
        let value = match op {
            Op::Elementwise(ScalarOp::Convert(conversion)) => builder.convert(operands[0], conversion)?,
            op => rebuild(builder, operation, op, &operands)?,
        };
        if !is_f32(operation.result()) {
            return Ok(Some(value));
        }
        self.widened(builder, value, origin).map(Some)
    }

    /// A narrow activation in f32, for the ops that have not been lowered.
    fn widened(&mut self, builder: Builder<'c>, value: Value<'c>, origin: Location<'c>) -> Built<'c> {
        let wide = builder.convert(value, Conversion::to(F32))?;
        self.narrowed.insert(wide, value);
        self.origins.insert(wide, origin);
        Ok(wide)
    }

    /// The op for narrow operands, unless it is one that stays in f32.
    fn lower_op(&self, op: Op, gives_f32: bool) -> anyhow::Result<Option<Op>> {
        let narrow = self.narrow;
        Ok(Some(match op {
            Op::Softmax { .. }
            | Op::Scatter { kind: ScatterKind::Sum | ScatterKind::Product, .. }
            | Op::Reduce { kind: ReduceKind::Sum | ReduceKind::Product, .. }
            | Op::Pool(Pool { kind: PoolKind::Sum, .. }) => return Ok(None),
            Op::Elementwise(ScalarOp::Convert(_)) if gives_f32 => return Ok(None),
            Op::Elementwise(ScalarOp::Clamp(low, high)) => {
                ScalarOp::Clamp(narrow.fit(low), narrow.fit(high)).into()
            }
            Op::Pad(pad) => Op::Pad(Pad { value: narrow.fit(pad.value), ..pad }),
            Op::Matmul { .. } => Op::Matmul { sums: narrow },
            Op::Map { shape, map } => Op::Map { shape, map: self.lower_map(map)? },
            Op::Convolution(problem) => {
                let epilogue =
                    problem.epilogue.clone().map(|epilogue| self.lower_map(epilogue)).transpose()?;
                let sums = if epilogue.is_some() { F32 } else { narrow };
                Convolution { element: narrow, sums, epilogue, ..*problem }.into()
            }
            op => op,
        }))
    }

    /// A region keeps its arithmetic, and only reads and writes narrow values.
    fn lower_map(&self, mut map: Map) -> anyhow::Result<Map> {
        let sums = map.formula.arguments.len() - map.operands.len();
        for operand in map.operands.iter_mut().filter(|operand| operand.ty.element == F32) {
            operand.ty.element = self.narrow;
        }
        let old = map.formula;
        let elements = map.operands.iter().map(|operand| operand.ty.element);
        let mut formula = Formula::new(old.arguments[..sums].iter().copied().chain(elements).collect_vec());
        let convert = |to| ScalarOp::Convert(Conversion::to(to));
        let mut arguments = (0..old.arguments.len()).collect_vec();
        for argument in arguments[sums..].iter_mut().filter(|argument| old.arguments[**argument] == F32) {
            *argument = formula.push(convert(F32), &[*argument])?;
        }
        let result = formula.inline(&old, &arguments)?;
        if old.result_type() == F32 {
            formula.push(convert(self.narrow), &[result])?;
        }
        Ok(Map { formula, ..map })
    }

    fn overflows(&self, value: Scalar) -> bool {
        value.as_f64().is_finite() && self.narrow.fit(value).as_f64().is_infinite()
    }

    /// A bound past the range only stops cutting, unless it is on the other side.
    fn attributes_fit(&self, op: &Op) -> bool {
        match *op {
            Op::Pad(Pad { value, .. }) => !self.overflows(value),
            Op::Elementwise(ScalarOp::Clamp(low, high)) => {
                !(low.as_f64() > 0.0 && self.overflows(low) || high.as_f64() < 0.0 && self.overflows(high))
            }
            _ => true,
        }
    }

    /// Whether an operand, if it is constant, has no value that becomes infinite, and does not vanish.
    fn fits(&self, operand: Value<'c>) -> bool {
        let source = broadcast_of(operand).map_or(operand, |broadcast| broadcast.0);
        if !is_f32(source) || !source.is_constant() || self.narrowed.contains_key(&operand) {
            return true;
        }
        let greatest = source
            .splat()
            .map(Scalar::as_f64)
            .or_else(|| Some(source.constant().ok()?.greatest_finite_magnitude()));
        greatest.is_none_or(|greatest| {
            !self.overflows(greatest.into())
                && (greatest == 0.0 || self.narrow.fit(greatest.into()).as_f64() != 0.0)
        })
    }

    /// The narrow form of an operand. A broadcast is narrowed at its source.
    fn narrowed(&mut self, builder: Builder<'c>, value: Value<'c>) -> Built<'c> {
        if !is_f32(value) {
            return Ok(value);
        }
        if let Some(&known) = self.narrowed.get(&value) {
            return Ok(known);
        }
        let narrowed = match broadcast_of(value) {
            Some((source, op)) => builder.op(op, &[self.rounded(builder, source)?])?,
            None => self.rounded(builder, value)?,
        };
        self.narrowed.insert(value, narrowed);
        Ok(narrowed)
    }

    fn rounded(&self, builder: Builder<'c>, value: Value<'c>) -> Built<'c> {
        if let Some(splat) = value.splat() {
            return Ok(builder.splat(&value.tensor_type().with_element(self.narrow), self.narrow.fit(splat)));
        }
        let convert = Op::from(ScalarOp::Convert(Conversion::to(self.narrow)));
        match value.constant().and_then(|tensor| reference::evaluate(&convert, &[tensor])) {
            Ok(tensor) => Ok(builder.constant(&tensor)),
            Err(_) => builder.op(convert, &[value]),
        }
    }
}

fn is_f32(value: Value) -> bool {
    value.tensor_type().element == F32
}

fn broadcast_of(value: Value<'_>) -> Option<(Value<'_>, Op)> {
    let (producer, op) = value.producer().filter(|(_, op)| matches!(op, Op::Broadcast { .. }))?;
    Some((producer.operand(0), op))
}

/// Reads a sum over its number of terms as a mean, which cannot overflow as the sum can.
fn as_mean<'c>(op: &Op, operands: &[Value<'c>]) -> Option<(Op, Value<'c>)> {
    let Op::Elementwise(ScalarOp::Binary(Binary::Div)) = op else { return None };
    let (divisor, (sum, op)) = (operands[1].splat()?, operands[0].producer()?);
    let input = *sum.operands().first()?;
    let (mean, terms): (_, usize) = match op {
        Op::Reduce { kind: ReduceKind::Sum, dims } => {
            let shape = input.tensor_type().shape;
            let terms = dims.iter().map(|&dim| shape[dim]).product();
            (Op::Reduce { kind: ReduceKind::Mean, dims }, terms)
        }
        Op::Pool(Pool { kind: PoolKind::Sum, axes }) => {
            let terms = axes.iter().map(|axis| axis.taps).product();
            (Op::Pool(Pool { kind: PoolKind::AveragePadded, axes }), terms)
        }
        _ => return None,
    };
    (divisor.as_f64() == terms as f64).then_some((mean, input))
}
