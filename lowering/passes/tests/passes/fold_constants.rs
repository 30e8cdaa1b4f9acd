use crate::programs::{assert_exact_on_programs, op_names};
use crate::{any_direction, assert_exact};
use convoy_ir::{Mlir, Module};
use convoy_semantics::random::Random;

#[test]
fn folding_keeps_the_values() {
    assert_exact_on_programs("conv-assign-layout,conv-fuse-elementwise,conv-fold-constants", 2000..2200);
}

#[test]
fn a_program_of_constants_becomes_one() {
    let mlir = Mlir::new();
    for seed in 0..60 {
        let mut random = Random::new(seed);
        let problem = any_direction(&mut random);
        let mut module = Module::build(mlir.context(), &[], |builder, _| {
            let tensors = random.tensors(&problem.operand_types());
            let operands: Vec<_> = tensors.iter().map(|tensor| builder.constant(tensor)).collect();
            Ok(vec![builder.unfused(problem.clone(), &operands)?])
        })
        .unwrap();
        assert_exact(&mut module, "conv-fold-constants", &mut random);
        assert!(op_names(&module).is_empty(), "{module}");
    }
}
