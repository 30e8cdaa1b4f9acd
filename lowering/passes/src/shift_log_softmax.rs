//! Keeping cuDNN's log-softmax accurate.

use convoy_ir::{At, Builder, Failure, Fidelity, Pass, Rewriter, Value};
use convoy_semantics::{Binary, Conversion, Formula, Map, MapOperand, Op, ReduceKind, ScalarOp};
use itertools::Itertools;

/// Subtracts each line's maximum before a `cudnn.log_softmax`
///
/// cuDNN's results are only as fine as the spacing of that maximum: for f32 values near 1000, they are multiples of
/// 2⁻¹⁴. With a maximum of 0 they are accurate. Types of 16 bits are shifted and passed to cuDNN in f32.
///
/// The pass is reassociating, since the difference is rounded. It runs before every lowering for a GPU.
#[derive(clap::Parser)]
#[command(name = "cudnn-shift-log-softmax", verbatim_doc_comment)]
pub struct ShiftLogSoftmax {}

impl Pass for ShiftLogSoftmax {
    fn fidelity(&self) -> Fidelity {
        Fidelity::Reassociating
    }

    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        let choices = ir.operations().filter(|operation| operation.name() == "conv.choice");
        let candidates = choices.filter_map(|choice| choice.choice()).flat_map(|choice| choice.candidates);
        let all = ir.operations().chain(candidates.flat_map(|(_, block)| block.operations()));
        for call in all.filter(|operation| operation.is_cudnn()).collect_vec() {
            let Ok(op @ Op::Softmax { dim, log: true }) = call.decode() else { continue };
            let (builder, input) = (Builder::before(call), call.operand(0));
            let result = builder.cudnn(op, &[shifted(builder, input, dim)?])?;
            ir.replace(call, builder.convert(result, Conversion::to(input.tensor_type().element))?);
        }
        Ok(())
    }
}

/// The input less its maximum along `dim`, in the type of its sums.
fn shifted<'c>(builder: Builder<'c>, input: Value<'c>, dim: usize) -> Result<Value<'c>, Failure<'c>> {
    let ty = input.tensor_type();
    let greatest = builder.op(Op::Reduce { kind: ReduceKind::Max, dims: vec![dim] }, &[input])?;
    let (mut formula, mut terms) = (Formula::new([ty.element; 2]), [0, 1]);
    for term in terms.iter_mut().filter(|_| ty.element != ty.element.accumulator()) {
        let widen = ScalarOp::Convert(Conversion::to(ty.element.accumulator()));
        *term = formula.push(widen, &[*term]).at(builder.location())?;
    }
    formula.result = formula.push(ScalarOp::Binary(Binary::Sub), &terms).at(builder.location())?;
    let dims = (0..ty.rank()).filter(|&other| other != dim).collect();
    let operands = vec![MapOperand::whole(ty.clone()), MapOperand { ty: greatest.tensor_type(), dims }];
    builder.op(Op::Map { shape: ty.shape, map: Map { operands, formula } }, &[input, greatest])
}
