//! The data that candidates are tried on, and the judging of what they return.

use super::{Outcome, Verdict};
use anyhow::Result;
use convoy_bundle::{Buffer, Bundle, Permissions, Place, Region};
use convoy_semantics::check::{Judgement, Leeway, RegionSample};
use convoy_semantics::random::Random;
use convoy_semantics::{Binary, Convolution, ElementType, Fusion, Op, ScalarOp, Tensor, TensorType};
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
pub fn operands(bundle: &Bundle, problem: &Region) -> Result<Vec<Tensor>> {
    let mut random = Random::new(0);
    let scale = problem.fusion.nodes.iter().find_map(|node| match &node.op {
        Op::Convolution(convolution) => {
            scale_operand(convolution).map(|(at, factor)| (node.operands[at], factor))
        }
        _ => None,
    });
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

/// What one run left in the spans of one result.
pub type Readout = Vec<Vec<u8>>;

/// Expected values for some elements of each result, and the parts of the results that hold them.
pub struct Inspection {
    sample: RegionSample,
    results: Vec<Buffer>,
    /// For each result, the bytes to read back, in order.
    pub spans: Vec<Vec<Range<usize>>>,
    repeatable: bool,
}

impl Inspection {
    /// Computes the reference. A thorough inspection takes more time, and reads back more of the results.
    pub fn new(
        problem: &Region,
        operands: &[Tensor],
        permissions: Permissions,
        leeway: Leeway,
        thorough: bool,
    ) -> Result<Self> {
        let sample = RegionSample::new(&problem.fusion, operands, places(&problem.fusion, thorough), leeway)?;
        let spans = problem.results.iter().enumerate().map(|(number, result)| match sample.indices(number) {
            Some(indices) if result.extent() > WHOLE_BYTES[usize::from(thorough)] => spans(result, indices),
            _ => std::iter::once(0..result.extent()).collect(),
        });
        let spans = spans.collect();
        Ok(Self {
            sample,
            results: problem.results.clone(),
            spans,
            repeatable: !permissions.nondeterministic,
        })
    }

    /// Judges the results' spans as they were after each of the two runs.
    pub fn judge(&self, runs: &[Vec<Readout>; 2]) -> Result<Outcome> {
        let of_result = |number: usize, words: &dyn std::fmt::Display| match self.results.len() {
            1 => words.to_string(),
            _ => format!("in result {number}, {words}"),
        };
        for (number, (first, second)) in runs[0].iter().zip(&runs[1]).enumerate() {
            if let Some(fault) = self.fault(number, [first, second]) {
                return Ok(Outcome::new(Verdict::Wrong, of_result(number, &fault)));
            }
        }
        // The first run had NaNs in its scratch memory, which show if it reads what it has not written.
        let judgements = self.sample.judge_by(|number, index| {
            let result = &self.results[number];
            let spans = &self.spans[number];
            let size = result.ty.element.bytes();
            let offset = result.offset_of(index);
            let span = spans.partition_point(|span| span.end <= offset * size);
            result.ty.element.read(&runs[0][number][span], offset - spans[span].start / size)
        })?;
        if let Some(number) = judgements.iter().position(Judgement::is_wrong) {
            return Ok(Outcome::new(Verdict::Wrong, of_result(number, &judgements[number])));
        }
        let is_inconclusive = judgements.iter().any(Judgement::is_inconclusive);
        let words = judgements.iter().enumerate().map(|(number, found)| of_result(number, found)).join("; ");
        Ok(Outcome::new(if is_inconclusive { Verdict::Skipped } else { Verdict::Right }, words))
    }

    /// What the two runs show to be wrong with a result, whatever its values should be.
    fn fault(&self, number: usize, [first, second]: [&Readout; 2]) -> Option<String> {
        let result = &self.results[number];
        let size = result.ty.element.bytes();
        let is_poison = |element: &[u8], poison| element.iter().all(|&byte| byte == poison);
        let readouts = itertools::izip!(&self.spans[number], first, second);
        for (span, first, second) in
            readouts.filter(|(_, first, second)| result.has_gaps() || first != second)
        {
            for (offset, first, second) in
                itertools::izip!(span.start / size.., first.chunks(size), second.chunks(size))
            {
                let is_untouched = is_poison(first, POISONS[0]) && is_poison(second, POISONS[1]);
                let (index, fault) = match result.index_at(offset) {
                    None if !is_untouched => {
                        return Some(format!("it writes into a gap of its view, at byte {}", offset * size));
                    }
                    Some(index) if is_untouched => (index, "is never written"),
                    Some(index) if first != second && self.repeatable => (index, "differs from run to run"),
                    _ => continue,
                };
                return Some(format!("the element at {:?} {fault}", result.ty.coordinates(index)));
            }
        }
        None
    }
}

/// The type of the memory that a buffer spans.
pub fn memory_type(buffer: &Buffer) -> TensorType {
    TensorType::new(ElementType::I8, [buffer.extent()])
}

/// A tensor as it lies in a buffer, with `gap` in the bytes between its rows.
pub fn laid_out(tensor: &Tensor, buffer: &Buffer, gap: u8) -> Result<Tensor> {
    if !buffer.has_gaps() {
        return Ok(tensor.clone());
    }
    let size = buffer.ty.element.bytes();
    let width = buffer.ty.shape[buffer.ty.rank() - 1];
    let mut bytes = vec![gap; buffer.extent()];
    for (number, row) in tensor.bytes().chunks(width * size).enumerate() {
        bytes[buffer.offset_of(number * width) * size..][..row.len()].copy_from_slice(row);
    }
    Tensor::from_bytes(memory_type(buffer), bytes)
}

/// The number of pixels at which to compute a convolution.
fn places(fusion: &Fusion, thorough: bool) -> usize {
    let mut ops = fusion.nodes.iter().map(|node| &node.op);
    let Some(Op::Convolution(convolution)) = ops.find(|op| matches!(op, Op::Convolution(_))) else {
        return 0;
    };
    let channel = convolution.layout.of(convolution.result_role()).channel();
    let channels = convolution.sums_type().shape[channel].max(1);
    let work = channels.saturating_mul(convolution.reduction_length());
    let affordable = WORK[usize::from(thorough)] / work.max(1);
    if thorough { affordable.min(CHECKED_ELEMENTS / channels).max(64) } else { affordable.clamp(16, 128) }
}

/// The ranges of bytes that cover these elements.
fn spans(result: &Buffer, indices: &[usize]) -> Vec<Range<usize>> {
    let size = result.ty.element.bytes();
    let offsets = indices.iter().map(|&index| result.offset_of(index)).sorted_unstable();
    let elements = offsets.map(|offset| offset * size..(offset + 1) * size);
    let join = |left: Range<usize>, right: Range<usize>| {
        if right.start <= left.end + GAP_BYTES { Ok(left.start..right.end) } else { Err((left, right)) }
    };
    elements.coalesce(join).collect()
}
