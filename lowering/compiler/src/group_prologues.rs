//! `--conv-group-prologues`.

use convoy_codegen::{Machine, fusion_schedules, unfused_microseconds};
use convoy_ir::{At, Builder, Failure, Operation, Pass, Rewriter, Value};
use convoy_semantics::{Convolution, Fusion, Map, WithPrologue, permute};
use itertools::{Itertools, chain};
use std::collections::HashMap;

/// How the remark on a prologue that was made starts.
pub(crate) const AS_PROLOGUE: &str = "with a prologue";

/// Fuses a 1×1 convolution with the elementwise work that makes its image, where one kernel is expected to beat the two
///
/// That is work which no epilogue could take: a batch norm after a concatenation, as in a DenseNet, or the scaling of a
/// squeeze-and-excite block. The kernel rewrites each tile of the image in shared memory. The pass is exact.
///
///     %a = conv.map (%x, %scale dims [0, 3]) …       %y = conv.fusion (%0 = %x, %1 = %scale, %2 = %w) {
///     %y = conv.forward %a, %w …                →      %a = conv.map (%0, %1 dims [0, 3]) …
///                                                      %y = conv.forward %a, %2 …
#[derive(clap::Parser)]
#[command(name = "conv-group-prologues", verbatim_doc_comment)]
pub struct GroupPrologues {
    #[command(flatten)]
    machine: Machine,
}

impl Pass for GroupPrologues {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        let mut known = HashMap::new();
        for operation in ir.operations().filter(|operation| operation.is_open()) {
            let Some(problem) = operation.convolution().filter(Convolution::is_pointwise) else { continue };
            let Some((prologue, own)) = prologue_of(operation) else { continue };
            let location = operation.location();
            let whole = WithPrologue { prologue, op: problem.clone().into() };
            let fusion = whole.to_fusion(&problem.operand_types()).at(location)?;
            let times = known.entry(fusion.clone()).or_insert_with_key(|fusion| self.times(fusion));
            let Some([fused, apart]) = *times else { continue };
            let words = format!("about {fused:.1} µs in one kernel, and {apart:.1} µs in 2");
            if fused >= apart {
                location.remark(format_args!("not fused with the elementwise work before it: {words}"));
                continue;
            }
            location.remark(format_args!("{AS_PROLOGUE}: {words}"));
            let operands = [&own[..], &operation.operands()[1..]].concat();
            ir.replace(operation, Builder::before(operation).fusion(&fusion, &operands)?.result());
            ir.count("prologues", 1);
        }
        Ok(())
    }
}

impl GroupPrologues {
    /// The expected microseconds in one kernel and in two, if a solver takes the fusion.
    fn times(&self, fusion: &Fusion) -> Option<[f64; 2]> {
        let fused = fusion_schedules(fusion, &self.machine).first()?.microseconds;
        Some([fused, unfused_microseconds(fusion, &self.machine)?])
    }
}

/// The map that exists only to give a convolution's image, with an operand that lies as the image does first.
fn prologue_of<'c>(convolution: Operation<'c>) -> Option<(Map, Vec<Value<'c>>)> {
    let image = Some(convolution.operand(0)).filter(|image| !convolution.operands()[1..].contains(image))?;
    let ty = image.tensor_type();
    let (producer, op) =
        image.producer().filter(|(producer, _)| producer.is_open() && image.only_user().is_some())?;
    let operands = producer.operands();
    let map = op.as_map(&operands.iter().map(|operand| operand.tensor_type()).collect_vec())?;
    let first = map.operands.iter().position(|operand| operand.ty == ty && operand.is_whole(&ty.shape))?;
    let order = chain!([first], (0..operands.len()).filter(|&other| other != first)).collect_vec();
    let positions = (0..order.len()).sorted_by_key(|&position| order[position]).collect_vec();
    let formula = map.formula.over(permute(&map.formula.arguments, &order), &positions).ok()?;
    Some((Map { operands: permute(&map.operands, &order), formula }, permute(&operands, &order)))
}
