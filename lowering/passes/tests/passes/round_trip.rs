use crate::{assert_exact, unfused};
use convoy_ir::{Mlir, Module};
use convoy_semantics::{Op, random::Random};

#[test]
fn convolutions_survive_text_and_bytecode() {
    let mlir = Mlir::new();
    for seed in 0..200 {
        let problem = Random::new(seed).convolution();
        let op = Op::from(problem.clone());
        let module = Module::build(mlir.context(), &problem.operand_types(), |builder, operands| {
            Ok(vec![builder.op(op.clone(), operands)?])
        })
        .unwrap();
        for stored in [module.to_string().into_bytes(), module.operation().bytecode()] {
            let read = Module::parse(mlir.context(), stored, "stored").unwrap();
            assert_eq!(read.entry().unwrap().body().operations()[0].op().as_ref(), Some(&op), "{module}");
        }
    }
}

#[test]
fn upstream_cleanups_keep_the_values() {
    let mlir = Mlir::new();
    for seed in 0..50 {
        let mut random = Random::new(seed);
        let problem = random.convolution();
        let mut module = unfused(mlir.context(), problem.clone(), &problem.operand_types());
        assert_exact(&mut module, "canonicalize,cse", &mut random);
    }
}
