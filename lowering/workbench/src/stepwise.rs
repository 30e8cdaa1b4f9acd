//! Judging each sum of products by the operands that it really had.
//!
//! The comparator adds the errors that such a sum inherits in squares. That is an estimate, which right results
//! exceed when the errors are alike. Exact operands leave nothing to estimate, and give tighter bounds.

use crate::Inputs;
use crate::compare::{Run, Tally, run_candidates};
use crate::graph::{Graph, Node, Origin};
use anyhow::Result;
use convoy_compiler::Options;
use convoy_ir::{Context, interpreter};
use convoy_semantics::Op;
use itertools::{Itertools, izip};

pub(crate) struct Stepwise {
    /// The program, with each computed operand of a sum of products as a further result.
    exposed: Graph,
    /// The same, but the sums take those operands from further arguments, which come first.
    reference: Graph,
    /// The number of those operands.
    operands: usize,
}

impl Stepwise {
    pub fn of(graph: &Graph) -> Self {
        let sums = |node: &Node| matches!(node.op(), Some(Op::Convolution(_) | Op::Matmul { .. }));
        let factors = graph.nodes.iter().filter(|node| sums(node)).flat_map(|node| &node.operands[..2]);
        let computed =
            factors.copied().filter(|&factor| graph.nodes[factor].op().is_some()).unique().collect_vec();
        let exposed = Graph { nodes: graph.nodes.clone(), results: [&graph.results[..], &computed].concat() };

        let given = graph.types(&computed).into_iter().map(|ty| Node::leaf(ty, Origin::Argument));
        let mut reference = Graph { nodes: given.collect(), results: Vec::new() };
        reference.append(&exposed);
        for node in reference.nodes.iter_mut().filter(|node| sums(node)) {
            for factor in &mut node.operands[..2] {
                *factor = computed.iter().position(|own| own + computed.len() == *factor).unwrap_or(*factor);
            }
        }
        Self { exposed, reference, operands: computed.len() }
    }

    /// Whether the exposed program gives the results of these runs, bit for bit, by steps that are all right.
    pub fn proves(
        &self,
        context: Context,
        options: &Options,
        inputs: &[Inputs],
        runs: &[Run],
    ) -> Result<bool> {
        if self.operands == 0 {
            return Ok(false);
        }
        let bundle = convoy_compiler::compile(&mut self.exposed.module(context)?, options)?;
        let (again, reference) = (run_candidates(&bundle, inputs)?, self.reference.module(context)?);
        let (mut tally, mut is_same) = (Tally::default(), again.len() == runs.len());
        for (run, again) in runs.iter().zip(&again) {
            for (inputs, results, found) in izip!(inputs, &run.results, &again.results) {
                let (own, operands) = found.split_at(results.len());
                is_same &= own.iter().zip(results).all(|(own, result)| own.values().eq(result.values()));
                let arguments = [operands, &inputs.tensors].concat();
                let expected = interpreter::expect(reference.entry()?, &arguments, again.leeway)?;
                tally.add_bounded(inputs, &again.candidates, &expected, found)?;
            }
        }
        Ok(is_same && tally.mismatch.is_none())
    }
}
