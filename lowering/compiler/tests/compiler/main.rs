//! Compiled programs against the interpreter.

mod activations;
mod amax;
mod batches;
mod chains;
mod cpu;
mod drift;
mod fp8;
mod gpu_programs;
mod growth;
mod indexed;
mod layers;
mod math;
mod norms;
mod ops;
mod overlaps;
mod regions;
mod scalars;
mod simulated;
mod skipping;
mod sweeps;
mod tile_rules;

use convoy_bundle::Bundle;
use convoy_compiler::Options;
use convoy_ir::{Context, Mlir, Module, Schedule, interpreter};
use convoy_semantics::{Op, Tensor};
use itertools::Itertools;
use std::{env, fs, path::PathBuf};

/// An op and the values of its operands.
#[derive(Clone, Debug)]
struct Case {
    op: Op,
    operands: Vec<Tensor>,
    /// How a convolution is computed, unless the compiler is to choose.
    schedule: Option<Schedule>,
}

impl Case {
    fn new(op: impl Into<Op>, operands: impl Into<Vec<Tensor>>) -> Self {
        Self { op: op.into(), operands: operands.into(), schedule: None }
    }
}

/// The sweeps' seed, which `CONVOY_SEED` may name.
fn seed() -> u64 {
    env::var("CONVOY_SEED").map_or(0, |seed| seed.parse().unwrap())
}

/// Makes the folder that `CONVOY_SWEEP_DIR` names.
fn sweep_folder() -> PathBuf {
    let folder = PathBuf::from(env::var_os("CONVOY_SWEEP_DIR").expect("CONVOY_SWEEP_DIR is not set"));
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// One program with a result for each case, and its inputs.
fn program<'c>(context: Context<'c>, cases: &[Case]) -> (Module<'c>, Vec<Tensor>) {
    let inputs = cases.iter().flat_map(|case| case.operands.clone()).collect_vec();
    let types = inputs.iter().map(|input| input.ty().clone()).collect_vec();
    let module = Module::build(context, &types, |builder, mut arguments| {
        let result = |case: &Case| {
            let result = builder.op(case.op.clone(), arguments.split_off(..case.operands.len()).unwrap())?;
            if let Some(schedule) = &case.schedule {
                result.defining_operation().unwrap().set_schedule(schedule);
            }
            Ok(result)
        };
        cases.iter().map(result).collect()
    });
    (module.unwrap(), inputs)
}

fn compile(module: &mut Module, options: &Options) -> Bundle {
    convoy_compiler::compile(module, options).unwrap_or_else(|error| panic!("{error:#}"))
}

/// Compiles and runs the cases as one program, and asserts that each result matches the interpreter's.
#[track_caller]
fn assert_matches(cases: &[Case], options: &Options) {
    let mlir = Mlir::new();
    let (mut module, inputs) = program(mlir.context(), cases);
    let expected = interpreter::expect(module.entry().unwrap(), &inputs, Default::default()).unwrap();
    let found = convoy_runtime::run(&compile(&mut module, options), &inputs).unwrap();
    let wrong = cases.iter().zip_eq(expected).zip_eq(found).filter_map(|((case, expected), found)| {
        let report = expected.compare(&found).unwrap();
        let types = case.operands.iter().map(Tensor::ty).join(", ");
        (!report.matches()).then(|| format!("{:?} of {types}: {report}", case.op))
    });
    let wrong = wrong.collect_vec();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
