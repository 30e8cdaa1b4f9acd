//! A `conv-opt` with one more pass.

use convoy_ir::{Builder, Declaration, Failure, Pass, Rewriter};
use convoy_semantics::{Binary, ElementType, Op, ScalarOp};

/// Turns division by a power of two into multiplication
#[derive(clap::Parser)]
#[command(name = "own-reciprocal")]
struct Reciprocal {
    /// Rewrite other divisors too, which changes the last bit of some results
    #[arg(long)]
    inexact: bool,
}

impl Pass for Reciprocal {
    fn run<'c>(&self, ir: &Rewriter<'c>) -> Result<(), Failure<'c>> {
        for operation in ir.operations() {
            let Some(Op::Elementwise(ScalarOp::Binary(Binary::Div))) = operation.op() else { continue };
            let ty = operation.result().tensor_type();
            let Some(divisor) = operation.operand(1).splat().filter(|_| ty.element == ElementType::F32)
            else {
                continue;
            };
            let divisor = divisor.as_f64() as f32;
            if !self.inexact && !has_exact_reciprocal(divisor) {
                operation.location().remark(format_args!("1 / {divisor} is not exact"));
                continue;
            }
            let builder = Builder::before(operation);
            let reciprocal = builder.splat(&ty, f64::from(divisor.recip()));
            ir.replace(operation, builder.binary(Binary::Mul, operation.operand(0), reciprocal)?);
        }
        Ok(())
    }
}

fn has_exact_reciprocal(number: f32) -> bool {
    f64::from(number) * f64::from(number.recip()) == 1.0
}

fn main() -> std::process::ExitCode {
    convoy_compiler::register_passes();
    Declaration::pass::<Reciprocal>().register();
    convoy_ir::opt_main(std::env::args_os()).into()
}
