//! Chains of convolutions, with sizes that a tensor-core kernel takes.

use super::Writer;
use crate::fusions::Fused;
use crate::graph::{Node, Origin};
use anyhow::{Context, Result};
use convoy_semantics::permute;

impl Writer<'_> {
    /// A chain's ops: in a fusion, which then has its candidates whatever they gain, or left to be found.
    pub(super) fn chain(&mut self) -> Result<usize> {
        let fusion = match self.random.between(0..=4) {
            0 => self.random.inverted_residual(17, &[8, 16, 24]).to_fusion(),
            1 => self.random.pooled_convolution(16).to_fusion(),
            2 => self.random.convolution_with_prologue(12, &[8, 16, 40, 80]),
            _ => self.random.chain(120, &[16, 16, 32, 48, 80]).to_fusion(),
        }?;
        let image = self.argument(&fusion.arguments[0]);
        let mut values = vec![image];
        for ty in &fusion.arguments[1..] {
            values.push(if *ty == fusion.arguments[0] { image } else { self.fresh(ty)? });
        }
        let is_fused = self.random.one_in(2);
        for (position, node) in fusion.nodes.into_iter().enumerate() {
            let fused = match position {
                _ if !is_fused => Fused::No,
                0 => Fused::First(None),
                _ => Fused::Next,
            };
            let operands = permute(&values, &node.operands);
            values.push(self.graph.push(Node {
                ty: node.ty,
                origin: Origin::Op(node.op, None),
                operands,
                fused,
            }));
        }
        let mut results = permute(&values, &fusion.results);
        let last = results.pop().context("a chain has a result");
        self.stored.extend(results);
        last
    }
}
