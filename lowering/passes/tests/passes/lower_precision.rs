use crate::programs::program;
use crate::{any_direction, convolutions, register, unfused};
use convoy_ir::{Mlir, Module, interpreter};
use convoy_semantics::{Convolution, ElementType::*, random::Random};

#[test]
fn results_stay_within_the_narrow_types_precision() {
    register();
    let mlir = Mlir::new();
    for seed in 0..80 {
        let mut random = Random::new(seed);
        let mut problem = Convolution { element: F32, sums: F32, ..any_direction(&mut random).bare() };
        problem.epilogue = Some(random.epilogue(&problem));
        let mut module = unfused(mlir.context(), problem.clone(), &problem.operand_types());
        let inputs = random.tensors(&problem.operand_types());
        let result = |module: &Module| interpreter::run(module.entry().unwrap(), &inputs).unwrap().remove(0);
        let (before, narrow) = (result(&module), random.pick(&[F16, BF16]));
        let fused = random.pick(&["", "conv-fuse-epilogue,", "conv-fuse-elementwise,"]);
        module.run(&format!("{fused}conv-lower-precision{{type={narrow}}}")).unwrap();
        assert_eq!(convolutions(&module)[0].element, narrow);
        // Operands lie in [-1, 1). Each product has two roundings, and each of at most five steps two more.
        let bound = narrow.spacing(1.0) * (2.0 * problem.reduction_length() as f64 + 10.0);
        let after = result(&module);
        assert_eq!(after.ty(), before.ty());
        for (before, after) in before.values().zip(after.values()) {
            assert!(
                (before.as_f64() - after.as_f64()).abs() <= bound,
                "{before} became {after} in\n{module}"
            );
        }
    }
}

#[test]
fn any_program_keeps_its_signature_and_has_no_f32_convolution() {
    register();
    let mlir = Mlir::new();
    for seed in 4000..4200 {
        let mut module = program(mlir.context(), &mut Random::new(seed));
        let outputs = module.entry().unwrap().outputs().unwrap();
        module.run("conv-lower-precision{type=bf16}").unwrap_or_else(|error| panic!("{error:#}\n{module}"));
        assert_eq!(module.entry().unwrap().outputs().unwrap(), outputs);
        assert!(convolutions(&module).iter().all(|problem| problem.element != F32), "{module}");
    }
}
