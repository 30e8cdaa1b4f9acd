//! Random programs of every kind of op, and ways to look at what a pass made of them.

use convoy_ir::{Context, Mlir, Module};
use convoy_semantics::random::Random;

/// Asserts that the pipeline keeps the values of many random programs, and that it changes a good share of them.
pub fn assert_exact_on_programs(pipeline: &str, seeds: std::ops::Range<u64>) {
    let (mlir, count, mut changed) = (Mlir::new(), seeds.end - seeds.start, 0);
    for seed in seeds {
        let mut random = Random::new(seed);
        let mut module = program(mlir.context(), &mut random);
        let before = module.to_string();
        crate::assert_exact(&mut module, pipeline, &mut random);
        changed += u64::from(module.to_string() != before);
    }
    assert!(changed > count / 4, "{pipeline} changed only {changed} of {count} programs");
}

/// The names of the entry function's ops, without the constants and the return.
pub fn op_names(module: &Module) -> Vec<String> {
    let names = module.entry().unwrap().body().operations().into_iter().map(|op| op.name().to_owned());
    names.filter(|name| name != "arith.constant" && name != "func.return").collect()
}

/// A program of small tensors in which values are often used more than once.
pub fn program<'c>(context: Context<'c>, random: &mut Random) -> Module<'c> {
    convoy_workbench::random_program(random, 4..=20).module(context).unwrap()
}
