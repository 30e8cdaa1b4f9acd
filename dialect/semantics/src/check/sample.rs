//! Checking part of a result, where the whole reference would take too long.

use super::{Expected, Judgement, Leeway, Report, Site, expect_at, products};
use crate::random::Random;
use crate::reference::convolution::{Rows, row_sums};
use crate::reference::elementwise::operand_indices;
use crate::{
    Conversion, Convolution, ElementType, Formula, Map, MapOperand, Op, ReduceKind, Scalar, ScalarOp, Tensor,
    TensorType, Unary,
};
use anyhow::{Result, ensure};
use itertools::Itertools;

/// Expected values for some elements of an op's result.
#[derive(Clone, Debug)]
pub struct Sample {
    pub(super) ty: TensorType,
    pub(super) indices: Vec<usize>,
    pub(super) expected: Expected,
}

impl Sample {
    /// Computes a convolution at about `places` pixels, in every channel: the first and last few, where tiles are
    /// ragged, and a seeded choice of the rest. Any other op is computed in full.
    pub fn new(op: &Op, operands: &[Tensor], places: usize, leeway: Leeway) -> Result<Self> {
        let ty = op.result_type(&operands.iter().map(|operand| operand.ty().clone()).collect_vec())?;
        let exact = operands.iter().cloned().map(Expected::from).collect_vec();
        match op {
            Op::Convolution(problem) if ty.count() > 0 => {
                Self::of_convolution(problem, &exact, places, leeway)
            }
            _ => Ok(Self::whole(expect_at(op, &exact, leeway, Site::default())?)),
        }
    }

    pub(super) fn whole(expected: Expected) -> Self {
        let ty = expected.value.ty().clone();
        Self { indices: (0..ty.count()).collect(), expected, ty }
    }

    fn of_convolution(
        problem: &Convolution,
        operands: &[Expected],
        places: usize,
        leeway: Leeway,
    ) -> Result<Self> {
        Self::of_sums(problem, operands, places, leeway).after_epilogue(problem, &operands[2..], None, leeway)
    }

    /// A convolution's sums, before its epilogue.
    pub(super) fn of_sums(
        problem: &Convolution,
        operands: &[Expected],
        places: usize,
        leeway: Leeway,
    ) -> Self {
        let all = Rows::of(problem);
        let rows = choose(all.count(), places);
        let indices = rows.iter().flat_map(|&row| all.indices(row)).collect_vec();
        let value =
            row_sums(problem, [&operands[0].value, &operands[1].value], &rows, problem.sums, |value| value);
        let sums =
            products::of_products(value, &operands[..2], problem.reduction_length(), leeway, None, |pair| {
                row_sums(problem, pair, &rows, ElementType::F64, products::magnitude)
            });
        Self { ty: problem.sums_type(), indices, expected: sums }
    }

    /// From a convolution's sums, and the operands of its epilogue. The one at the position `sampled` is given at the
    /// sums' indices only.
    pub(super) fn after_epilogue(
        self,
        problem: &Convolution,
        operands: &[Expected],
        sampled: Option<usize>,
        leeway: Leeway,
    ) -> Result<Self> {
        let Self { indices, expected: sums, .. } = self;
        let ty = problem.result_type();
        let Some(epilogue) = &problem.epilogue else { return Ok(Self { ty, indices, expected: sums }) };

        let given = |at: usize| (sampled == Some(at)).then(|| operands[at].clone());
        let gathered = gather(epilogue, operands, &ty, &indices, given);
        let expected = apply(&epilogue.formula, &[vec![sums], gathered].concat(), leeway)?;
        Ok(Self { expected, ty, indices })
    }

    /// A map's result at about `places` pixels of a channels-last tensor, in every channel.
    pub(super) fn of_map(
        map: &Map,
        operands: &[Expected],
        ty: TensorType,
        places: usize,
        leeway: Leeway,
    ) -> Result<Self> {
        let width = ty.shape[ty.rank() - 1];
        let pixels = choose(ty.count() / width, places).into_iter();
        let indices = pixels.flat_map(|pixel| (pixel * width..).take(width)).collect_vec();
        let expected = apply(&map.formula, &gather(map, operands, &ty, &indices, |_| None), leeway)?;
        Ok(Self { expected, ty, indices })
    }

    /// The largest magnitude among the sampled elements, as this type.
    pub(super) fn amax(&self, ty: &TensorType, leeway: Leeway) -> Result<Expected> {
        let ops = [
            Op::Elementwise(ScalarOp::Convert(Conversion::to(ty.element))),
            Op::Elementwise(ScalarOp::Unary(Unary::Abs)),
            Op::Reduce { kind: ReduceKind::Max, dims: (0..self.expected.value.ty().rank()).collect() },
        ];
        ops.iter()
            .try_fold(self.expected.clone(), |value, op| expect_at(op, &[value], leeway, Site::default()))
    }

    /// Compares the sampled elements of a backend's whole result.
    pub fn compare(&self, actual: &Tensor) -> Result<Report> {
        ensure!(*actual.ty() == self.ty, "the result is {}, but must be {}", actual.ty(), self.ty);
        Ok(self.compare_by(|index| actual.get(index)))
    }

    /// The row-major indices of the sampled elements, in no particular order.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    /// Judges a result of which only the sampled elements are at hand: `actual` gives each by its index.
    pub fn judge_by(&self, actual: impl Fn(usize) -> Scalar + Sync) -> Judgement {
        self.expected.judge_with(&self.ty, |position| {
            let index = self.indices[position];
            (index, actual(index))
        })
    }

    /// The report of [`Self::judge_by`], which leaves out the elements that cannot be judged.
    pub fn compare_by(&self, actual: impl Fn(usize) -> Scalar + Sync) -> Report {
        self.judge_by(actual).report
    }
}

/// The elements of a map's operands that meet at these indices of its result, unless they are `given` already.
fn gather(
    map: &Map,
    operands: &[Expected],
    result: &TensorType,
    indices: &[usize],
    given: impl Fn(usize) -> Option<Expected>,
) -> Vec<Expected> {
    let each = operands.iter().zip(operand_indices(map, &result.shape)).enumerate();
    each.map(|(at, (operand, own))| {
        let flat = TensorType::new(operand.value.ty().element, [indices.len()]);
        given(at).unwrap_or_else(|| {
            Tensor::from_fn(flat, |position| operand.value.get(own(indices[position]))).into()
        })
    })
    .collect()
}

/// A formula of lists of one length.
fn apply(formula: &Formula, lists: &[Expected], leeway: Leeway) -> Result<Expected> {
    let operands = lists.iter().map(|list| MapOperand::whole(list.value.ty().clone())).collect();
    let map = Map { operands, formula: formula.clone() };
    expect_at(&Op::Map { shape: lists[0].value.ty().shape.clone(), map }, lists, leeway, Site::default())
}

pub(super) fn choose(count: usize, wanted: usize) -> Vec<usize> {
    if count <= wanted {
        return (0..count).collect();
    }
    let (ends, mut random) = (wanted.div_ceil(8), Random::new(count as u64));
    let inner = (2 * ends..wanted).map(|_| random.between(0..=count - 1));
    (0..ends).chain(count - ends..count).chain(inner).sorted().dedup().collect()
}
