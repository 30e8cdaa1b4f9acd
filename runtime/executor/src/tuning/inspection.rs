//! The data that candidates are tried on, and the judging of what they return.

use super::{Outcome, Verdict};
use anyhow::Result;
use convoy_bundle::{Bundle, Call, Permissions, Place};
use convoy_semantics::check::{Leeway, Sample};
use convoy_semantics::random::Random;
use convoy_semantics::{Binary, Convolution, Op, ScalarOp, Tensor, TensorType};
use itertools::Itertools;
use std::ops::Range;

/// What results and scratch memory hold before each of two runs. The first is a NaN in every float type. No value
/// is both, so an element that shows both was never written.
pub const POISONS: [u8; 2] = [0xff, 0x5a];

/// The multiplications that the reference may spend when tuning, and when only checking.
const WORK: [usize; 2] = [1 << 27, 1 << 28];

/// The most elements that a check computes. Bounding the error of each costs far more than a multiplication.
const CHECKED_ELEMENTS: usize = 1 << 18;

/// Sampled elements that lie closer than this are read back together, since a transfer costs about as much.
const GAP_BYTES: usize = 64 << 10;

/// A result up to this size is read back whole when tuning, and when only checking.
pub const WHOLE_BYTES: [usize; 2] = [1 << 20, 1 << 27];

/// Operands for a problem: the bundle's own where they are constants, since a candidate may hold those repacked, and
/// otherwise random.
pub fn operands(bundle: &Bundle, problem: &Call) -> Result<Vec<Tensor>> {
    let mut random = Random::new(0);
    let scale = match &problem.op {
        Op::Convolution(convolution) => scale_operand(convolution),
        _ => None,
    };
    let operands = problem.operands.iter().enumerate().map(|(index, operand)| {
        let ty = operand.ty.clone();
        if let Place::Constant(hash) = &operand.place {
            return Tensor::from_bytes(ty, bundle.file(hash)?.slice(..operand.ty.bytes()));
        }
        let values = random.repeating(&ty);
        Ok(match scale {
            Some((scale, factor)) if scale == index => {
                Tensor::from_fn(ty, |at| (values.get(at).as_f64() * factor).into())
            }
            _ => values,
        })
    });
    operands.collect()
}

/// The operand that first multiplies an integer convolution's sums, and a size for it that brings them into the
/// range of an `i8`. At its usual size nearly every result would saturate, and hide what is wrong with it.
fn scale_operand(convolution: &Convolution) -> Option<(usize, f64)> {
    let formula = &convolution.epilogue.as_ref().filter(|_| !convolution.sums.is_float())?.formula;
    let product =
        formula.steps.iter().find(|step| step.op == ScalarOp::Binary(Binary::Mul) && step.ty.is_float())?;
    // The formula's arguments are the sums and then the operands after the first two.
    let argument = product.operands.iter().find(|&value| (1..formula.arguments.len()).contains(value))?;
    Some((argument + 1, 0.01 / (convolution.reduction_length().max(1) as f64).sqrt()))
}

/// Expected values for some elements of a result, and the parts of the result that hold them.
pub struct Inspection {
    sample: Sample,
    ty: TensorType,
    /// The bytes to read back, in order.
    pub spans: Vec<Range<usize>>,
    repeatable: bool,
}

impl Inspection {
    /// Computes the reference. A thorough inspection takes more time, and reads back more of the result.
    pub fn new(
        problem: &Call,
        operands: &[Tensor],
        permissions: Permissions,
        contraction: bool,
        thorough: bool,
    ) -> Result<Self> {
        let ty = problem.result.ty.clone();
        let leeway = Leeway { contraction, tf32: permissions.tf32 };
        let sample = Sample::new(&problem.op, operands, places(&problem.op, thorough), leeway)?;
        let spans = if ty.bytes() <= WHOLE_BYTES[usize::from(thorough)] {
            std::iter::once(0..ty.bytes()).collect()
        } else {
            spans(sample.indices(), ty.element.bytes())
        };
        Ok(Self { sample, ty, spans, repeatable: !permissions.nondeterministic })
    }

    /// Judges the spans as they were after each of the two runs.
    pub fn judge(&self, runs: &[Vec<Vec<u8>>; 2]) -> Outcome {
        let size = self.ty.element.bytes();
        let differing =
            itertools::izip!(&self.spans, &runs[0], &runs[1]).filter(|(_, first, second)| first != second);
        for (span, first, second) in differing {
            for (offset, pair) in first.chunks(size).zip(second.chunks(size)).enumerate() {
                let is_poison = |element: &[u8], poison| element.iter().all(|&byte| byte == poison);
                let fault = match pair {
                    (first, second) if is_poison(first, POISONS[0]) && is_poison(second, POISONS[1]) => {
                        "is never written"
                    }
                    (first, second) if first != second && self.repeatable => "differs from run to run",
                    _ => continue,
                };
                let at = self.ty.coordinates(span.start / size + offset);
                return Outcome::new(Verdict::Wrong, format!("the element at {at:?} {fault}"));
            }
        }
        // The first run had NaNs in its scratch memory, which show if it reads what it has not written.
        let report = self.sample.compare_by(|index| {
            let span = self.spans.partition_point(|span| span.end <= index * size);
            self.ty.element.read(&runs[0][span], index - self.spans[span].start / size)
        });
        Outcome::new(if report.matches() { Verdict::Right } else { Verdict::Wrong }, report)
    }
}

/// The number of pixels at which to compute a convolution.
fn places(op: &Op, thorough: bool) -> usize {
    let Op::Convolution(convolution) = op else { return 0 };
    let channel = convolution.layout.of(convolution.result_role()).channel();
    let channels = convolution.sums_type().shape[channel].max(1);
    let work = channels.saturating_mul(convolution.reduction_length());
    let affordable = WORK[usize::from(thorough)] / work.max(1);
    if thorough { affordable.min(CHECKED_ELEMENTS / channels).max(64) } else { affordable.clamp(16, 128) }
}

/// The ranges of bytes that cover these elements.
fn spans(indices: &[usize], size: usize) -> Vec<Range<usize>> {
    let elements = indices.iter().sorted_unstable().map(|index| index * size..(index + 1) * size);
    let join = |left: Range<usize>, right: Range<usize>| {
        if right.start <= left.end + GAP_BYTES { Ok(left.start..right.end) } else { Err((left, right)) }
    };
    elements.coalesce(join).collect()
}
