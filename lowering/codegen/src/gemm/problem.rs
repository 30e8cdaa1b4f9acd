//! What a tensor-core family computes.

use super::Prologue;
use crate::plan::Problem;
use anyhow::Result;
use convoy_semantics::{
    Amax, ColumnReduction, ColumnReductions, Fusion, ImplicitGemm, Op, TensorType, WithAmax, WithPrologue,
};
use itertools::chain;

/// A convolution or a GEMM: alone, with a prologue, with sums of its columns, or with a largest magnitude.
pub struct GemmProblem {
    pub prologue: Option<Prologue>,
    pub op: Op,
    pub reductions: Vec<ColumnReduction>,
    pub amax: Option<Amax>,
}

impl Problem for GemmProblem {
    fn read(fusion: &Fusion) -> Result<Self> {
        let alone = |op| Self { prologue: None, op, reductions: Vec::new(), amax: None };
        if matches!(&fusion.nodes[..], [first, _] if first.op.as_map(&fusion.types_of(&first.operands)).is_some())
        {
            let WithPrologue { prologue, op } = WithPrologue::read(fusion)?;
            return Ok(Self { prologue: Some(Prologue(prologue)), ..alone(op) });
        }
        if let Ok(WithAmax { op, amax }) = WithAmax::read(fusion) {
            return Ok(Self { amax: Some(amax), ..alone(op) });
        }
        let ColumnReductions { op, reductions } = ColumnReductions::read(fusion)?;
        Ok(Self { reductions, ..alone(op) })
    }
}

impl GemmProblem {
    /// The filter's position among the operands.
    pub fn filter(&self) -> usize {
        1 + self.prologue.as_ref().map_or(0, Prologue::extras)
    }

    /// The names and the types of the results after the first.
    pub fn further_results(&self) -> impl Iterator<Item = (String, TensorType)> {
        let totals = self.reductions.iter().map(|it| (it.kind.to_string(), it.ty.clone()));
        chain!(totals, self.amax.iter().map(|amax| ("amax".to_owned(), amax.ty.clone())))
    }

    /// The fusion in which a GEMM takes the op's place.
    pub fn around(&self, gemm: &ImplicitGemm) -> Result<Fusion> {
        let op = gemm.clone().into();
        if let Some(Prologue(prologue)) = self.prologue.clone() {
            return WithPrologue { prologue, op }.to_fusion(&gemm.operand_types());
        }
        match self.amax.clone() {
            Some(amax) => WithAmax { op, amax }.to_fusion(&gemm.operand_types()),
            None => {
                ColumnReductions { op, reductions: self.reductions.clone() }.to_fusion(&gemm.operand_types())
            }
        }
    }
}
