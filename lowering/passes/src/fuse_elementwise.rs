//! `--conv-fuse-elementwise`.

use crate::fusion::{Expression, MAX_OPS, absorb_producers};
use crate::rewrite::erase_dead;
use convoy_ir::{Builder, Failure, Pass, Rewriter};
use convoy_semantics::Op;

/// Fuses elementwise ops, broadcasts and transposes with each other, into `conv.map`
///
/// No arithmetic is repeated: a value that is needed elsewhere, or that is broadcast afterwards, is stored. An op
/// with nothing to fuse stays as it is. The pass is exact.
///
///     %b = conv.broadcast %mean dims [1]       %1 = conv.map (%a = %x, %b = %mean dims [1]) {
///     %0 = arith.subf %x, %b               →     %0 = arith.subf %a, %b
///     %1 = math.exp %0                           %1 = math.exp %0
///                                                conv.yield %1 }
#[derive(clap::Parser)]
#[command(name = "conv-fuse-elementwise", verbatim_doc_comment)]
pub struct FuseElementwise {
    /// The most ops to fuse into one map
    #[arg(long, default_value_t = MAX_OPS)]
    max_ops: usize,
}

impl Pass for FuseElementwise {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        erase_dead(ir);
        for root in ir.operations().rev() {
            if !matches!(root.op(), Some(Op::Elementwise(_) | Op::Map { .. } | Op::Transpose { .. })) {
                continue;
            }
            // A transposed constant is better made at compile time.
            let group = absorb_producers(&[root], self.max_ops, |producer, op| {
                !(matches!(op, Op::Transpose { .. }) && producer.operand(0).is_constant())
            });
            let reads_a_view = root.operands().into_iter().any(|operand| {
                operand.splat().is_some() || matches!(operand.producer(), Some((_, Op::Broadcast { .. })))
            });
            if group.len() == 1 && !reads_a_view {
                continue;
            }
            let (builder, shape) = (Builder::before(root), root.result().tensor_type().shape);
            let Expression { map, operands } = Expression::of(builder, root.result(), &shape, &group)?;
            if operands.is_empty() || map.formula.steps.is_empty() {
                ir.erase_unused(operands);
            } else {
                ir.replace(root, builder.op(Op::Map { shape, map }, &operands)?);
            }
        }
        Ok(())
    }
}
