use crate::register;
use convoy_ir::{Mlir, Module, interpreter};
use convoy_semantics::ElementType::{F32, I8};
use convoy_semantics::random::Random;
use convoy_semantics::{Binary, Conversion, Rounding, ScalarOp, Tensor, TensorType};

/// One or two bytes with random scales and zero points, added, perhaps clamped, and quantized again.
#[test]
fn most_quantized_additions_become_integers_and_all_keep_their_values() {
    register();
    let mlir = Mlir::new();
    let ty = TensorType::new(I8, [256, 256]);
    let real = TensorType::new(F32, [256, 256]);
    let inputs = [0, 8].map(|shift| Tensor::from_fn(ty.clone(), |at| i64::from((at >> shift) as i8).into()));
    let mut rewritten = 0;
    for seed in 0..40 {
        let mut random = Random::new(seed);
        let mut module = Module::build(mlir.context(), &[ty.clone(), ty.clone()], |b, arguments| {
            let scale = |random: &mut Random| b.splat(&real, random.between(50_000..=400_000) as f64 / 1e7);
            let zero_point = |random: &mut Random| b.splat(&real, random.between(0..=255) as f64 - 128.0);
            let mut sum = None;
            for &byte in &arguments[..random.pick(&[1, 2, 2, 2])] {
                let wide =
                    b.convert(byte, Conversion { unsigned: random.one_in(4), ..Conversion::to(F32) })?;
                let shifted = b.binary(Binary::Sub, wide, zero_point(&mut random))?;
                let term = b.binary(Binary::Mul, shifted, scale(&mut random))?;
                sum = Some(sum.map_or(Ok(term), |sum| b.binary(Binary::Add, sum, term))?);
            }
            let mut sum = sum.expect("there is a term");
            if random.one_in(3) {
                sum = b.op(ScalarOp::relu(F32), &[sum])?;
            }
            let steps = b.binary(Binary::Div, sum, scale(&mut random))?;
            let whole = b.op(ScalarOp::Round(Rounding::Even), &[steps])?;
            let shifted = b.binary(Binary::Add, whole, zero_point(&mut random))?;
            Ok(vec![b.convert(shifted, Conversion::rounding(I8, Rounding::Even))?])
        })
        .unwrap();
        let results = |module: &Module| interpreter::run(module.entry().unwrap(), &inputs).unwrap();
        let before = results(&module);
        module.run("conv-fuse-elementwise,conv-requantize-in-fixed-point").unwrap();
        assert!(results(&module) == before, "seed {seed}:\n{module}");
        rewritten += usize::from(!module.to_string().contains("f32"));
    }
    assert!(rewritten >= 34, "only {rewritten} were rewritten");
}
