//! Checking the results of a fusion, where the whole reference would take too long.

use super::{Expected, Judgement, Leeway, Sample, Site, expect, expect_at};
use crate::reference::elementwise::operand_indices;
use crate::{ColumnReductions, Fusion, Map, MapOperand, Op, Scalar, Tensor, TensorType, WithAmax, permute};
use anyhow::Result;
use itertools::Itertools;

/// About the most elements whose sums are checked. Each channel is checked whole, or not at all.
const SUMMED_ELEMENTS: usize = 1 << 21;

/// Expected values for some elements of each of a fusion's results.
#[derive(Clone, Debug)]
pub struct RegionSample {
    /// One for each of the first results.
    samples: Vec<Sample>,
    /// The other results, which are judged by the first as the backend gave it, and the operands of the epilogue.
    columns: Option<(ColumnReductions, Vec<Tensor>)>,
    /// The largest magnitude among the sampled elements, which that of all elements is no less than.
    amax: Option<Expected>,
    types: Vec<TensorType>,
    leeway: Leeway,
}

impl RegionSample {
    /// A single op, a chain, or a convolution with a prologue or with reductions, is sampled as by [`Sample::new`]. Of
    /// other convolutions and pools two images are computed, and any other fusion is computed in full.
    pub fn new(fusion: &Fusion, operands: &[Tensor], places: usize, leeway: Leeway) -> Result<Self> {
        let types = fusion.result_types();
        if let Some(op) = fusion.as_op() {
            return Ok(Self {
                samples: vec![Sample::new(op, operands, places, leeway)?],
                columns: None,
                amax: None,
                types,
                leeway,
            });
        }
        if let Ok(read) = WithAmax::read(fusion)
            && types[0].count() > 0
        {
            let amax = Sample::new(&read.measured()?, operands, places, leeway)?.amax(&types[1], leeway)?;
            let samples = vec![Sample::new(&read.op, operands, places, leeway)?];
            return Ok(Self { samples, columns: None, amax: Some(amax), types, leeway });
        }
        if let Ok(columns) = ColumnReductions::read(fusion)
            && types[0].count() > 0
        {
            return Ok(Self {
                samples: vec![Sample::new(&columns.op, operands, places, leeway)?],
                columns: Some((columns, operands[2..].to_vec())),
                amax: None,
                types,
                leeway,
            });
        }
        let normal = fusion.normalized();
        if fusion.results.iter().all(|&result| result >= operands.len())
            && let Some(all) =
                Sample::of_layers(&normal.fusion, &permute(operands, &normal.operands), places, leeway)?
        {
            let samples = normal.results.iter().map(|result| all[result - operands.len()].clone()).collect();
            return Ok(Self { samples, columns: None, amax: None, types, leeway });
        }
        let exact = operands.iter().cloned().map(Expected::from).collect_vec();
        let expected = fusion.evaluate(&exact, |op, operands| expect(op, operands, leeway))?;
        Ok(Self {
            samples: expected.into_iter().map(Sample::whole).collect(),
            columns: None,
            amax: None,
            types,
            leeway,
        })
    }

    /// The row-major indices of a result that a comparison reads, unless it may read any.
    pub fn indices(&self, result: usize) -> Option<&[usize]> {
        self.samples.get(result).filter(|_| self.columns.is_none()).map(Sample::indices)
    }

    /// The verdict on each result. `actual(result, index)` gives a backend's element.
    pub fn judge_by(&self, actual: impl Fn(usize, usize) -> Scalar + Sync) -> Result<Vec<Judgement>> {
        let sampled = self.samples.iter().enumerate();
        let mut judgements =
            sampled.map(|(result, sample)| sample.judge_by(|index| actual(result, index))).collect_vec();
        if let Some(least) = &self.amax {
            let found = actual(1, 0);
            let is_above = found.as_f64().is_finite() && found.as_f64() > least.value_at(0);
            judgements.push(
                least.judge_with(&self.types[1], |_| (0, if is_above { least.value.get(0) } else { found })),
            );
        }
        let Some((columns, extras)) = &self.columns else { return Ok(judgements) };

        let stored = &self.types[0];
        let dim = ColumnReductions::channel_dim(&columns.op).expect("the op is a convolution");
        let width = stored.shape[dim];
        let inner: usize = stored.shape[dim + 1..].iter().product();
        let pixels = stored.count() / width;
        let channels = super::sample::choose(width, (SUMMED_ELEMENTS / pixels).max(4));
        let ty = TensorType::new(stored.element, [pixels, channels.len()]);
        let index = |at: usize| {
            let pixel = at / channels.len();
            (pixel / inner * width + channels[at % channels.len()]) * inner + pixel % inner
        };
        let values = Expected::from(Tensor::from_fn(ty.clone(), |at| actual(0, index(at))));
        for (result, reduction) in (1..).zip(&columns.reductions) {
            let (map, used) = reduction.terms(stored, columns.epilogue_operands())?;
            let mut columns = vec![values.clone()];
            for (extra, own) in used.into_iter().zip(operand_indices(&map, &stored.shape).into_iter().skip(1))
            {
                let gathered = ty.with_element(extras[extra].ty().element);
                columns.push(Tensor::from_fn(gathered, |at| extras[extra].get(own(index(at)))).into());
            }
            let whole = |operand: &MapOperand| MapOperand::whole(ty.with_element(operand.ty.element));
            let map = Map { operands: map.operands.iter().map(whole).collect(), formula: map.formula };
            let terms =
                expect_at(&Op::Map { shape: ty.shape.clone(), map }, &columns, self.leeway, Site::default())?;
            let totals = expect_at(
                &Op::Reduce { kind: reduction.kind, dims: vec![0] },
                &[terms],
                self.leeway,
                Site::default(),
            )?;
            judgements
                .push(totals.judge_with(&reduction.ty, |at| (channels[at], actual(result, channels[at]))));
        }
        Ok(judgements)
    }
}
