//! An arranged convolution as stages: the ops before its GEMM, the GEMM, split-K's total, and the ops after it.

use super::chain::Chain;
use super::{Arranged, Tiling};
use crate::generic::split_k_total;
use crate::plan::Expansion;
use crate::target::roofline;
use anyhow::Result;
use convoy_ir::Schedule;
use convoy_semantics::{Fusion, Op, SplitK};
use itertools::{Itertools, chain};

impl Arranged {
    /// Cuts K into parts that are whole chunks of `k`, which a second kernel adds in order.
    pub fn split(&mut self, parts: usize, k: usize) -> Result<()> {
        let gemm = &mut self.gemm;
        let length = Tiling::part_length(gemm, parts, k)?;
        if parts > 1 {
            self.total = Some((gemm.sums, gemm.epilogue.take()));
            gemm.split_k = Some(SplitK { parts, length });
            gemm.sums = gemm.element.accumulator();
            gemm.shape.insert(0, parts);
        }
        Ok(())
    }

    /// Whether the GEMM's result is the convolution's.
    pub fn ends_with_gemm(&self) -> bool {
        self.total.is_none() && self.after.stages.is_empty() && self.finish.is_none()
    }

    /// The expected microseconds of everything but the GEMM.
    pub fn overhead(&self) -> f64 {
        let total = self.total.as_ref().map(|_| self.gemm.result_type().bytes());
        let finish = self.finish.as_ref().map(|_| 2 * self.after.ty.bytes());
        let chains = self.before.iter().chain([&self.after]).flat_map(|chain| chain.traffic.clone());
        chain!(chains, total, finish).map(roofline::rearranging_microseconds).sum()
    }

    /// Adds the ops that lead from the value of one of the convolution's two operands to the GEMM's.
    pub fn expand_operand(&self, expansion: &mut Expansion, operand: usize, value: usize) -> Result<usize> {
        self.before[operand].expand(expansion, value)
    }

    /// The stages, in which this fusion of the GEMM has this schedule. Operands between the image and the filter are a
    /// prologue's.
    pub fn expansion(&self, fusion: Fusion, schedule: Schedule, filter: usize) -> Result<Expansion> {
        let epilogues = [
            self.gemm.epilogue.as_ref(),
            self.total.as_ref().and_then(|it| it.1.as_ref()),
            self.finish.as_ref(),
        ];
        let extras =
            (filter + 1..).take(epilogues.iter().flatten().map(|map| map.operands.len()).sum()).collect_vec();
        let with_extras =
            |first: &[usize], stage: usize| [first, epilogues[stage].map_or(&[], |_| &extras)].concat();

        let mut expansion = Expansion::new(filter + 1 + extras.len());
        let mut operands = (0..=filter).collect_vec();
        operands[0] = self.expand_operand(&mut expansion, 0, 0)?;
        operands[filter] = self.expand_operand(&mut expansion, 1, filter)?;
        let mut results = expansion.push(fusion, Some(schedule), with_extras(&operands, 0));
        if let Some((sums, epilogue)) = &self.total {
            let (total, schedule) = split_k_total(&self.gemm.result_type(), *sums, epilogue.as_ref())?;
            results = expansion.push(total, Some(schedule), with_extras(&results, 1));
        }
        results[0] = self.after.expand(&mut expansion, results[0])?;
        if let Some(epilogue) = &self.finish {
            let map = epilogue.after(self.after.ty.clone());
            let types = map.operand_types().collect_vec();
            let finish = Fusion::of(Op::Map { shape: self.after.ty.shape.clone(), map }, &types)?;
            results = expansion.push(finish, None, with_extras(&results, 2));
        }
        expansion.results = results;
        Ok(expansion)
    }
}

impl Chain {
    /// Adds its ops, from a value on, and returns the last one's.
    fn expand(&self, expansion: &mut Expansion, mut value: usize) -> Result<usize> {
        let mut ty = self.first.clone();
        for (op, constants) in &self.stages {
            let types = chain!([ty], constants.iter().map(|constant| constant.ty().clone())).collect_vec();
            let fusion = Fusion::of(op.clone(), &types)?;
            let operands =
                chain!([value], constants.iter().map(|it| expansion.constant(it.clone()))).collect();
            ty = fusion.result_types().remove(0);
            value = expansion.push(fusion, None, operands)[0];
        }
        Ok(value)
    }
}
