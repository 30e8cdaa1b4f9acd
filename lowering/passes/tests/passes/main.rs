//! Seeded property tests: the interpreter gives the same values before and after each pass.

mod align_channels;
mod assign_layout;
mod fixed_point;
mod fold_constants;
mod fold_upsampling;
mod fuse_shuffles;
mod fusion;
mod linear_layers;
mod lower_precision;
mod merge_transposes;
mod norms;
mod optimize;
mod pad_channels;
mod programs;
mod round_trip;
mod share_sums;
mod shift_log_softmax;
mod simplify;
mod split_padding;
mod to_cudnn;

use convoy_ir::{Context, Module, interpreter};
use convoy_semantics::{Convolution, Direction, Op, TensorType, random::Random};

/// A program of one op, with any epilogue spelled out as tensor ops.
fn unfused<'c>(context: Context<'c>, op: impl Into<Op>, operands: &[TensorType]) -> Module<'c> {
    Module::build(context, operands, |builder, arguments| Ok(vec![builder.unfused(op, arguments)?])).unwrap()
}

/// Runs the pipeline, and asserts that the results for random inputs stay the same, bit for bit.
#[track_caller]
fn assert_exact(module: &mut Module, pipeline: &str, random: &mut Random) {
    register();
    let inputs: Vec<_> =
        module.entry().unwrap().inputs().unwrap().iter().map(|port| random.tensor(&port.ty)).collect();
    let results = |module: &Module| interpreter::run(module.entry().unwrap(), &inputs).unwrap();
    let (text, before) = (module.to_string(), results(module));
    module.run(pipeline).unwrap_or_else(|error| panic!("{error:#}\n{text}"));
    assert_eq!(results(module), before, "{pipeline} turned\n{text}\ninto\n{module}");
}

/// A program of one convolution, with its epilogue inside it.
fn fused<'c>(context: Context<'c>, problem: &Convolution) -> Module<'c> {
    let types = problem.operand_types();
    Module::build(context, &types, |builder, arguments| Ok(vec![builder.op(problem.clone(), arguments)?]))
        .unwrap()
}

/// A random convolution in any direction.
fn any_direction(random: &mut Random) -> Convolution {
    use Direction::*;
    let forward = random.convolution();
    let mut problem = Convolution {
        direction: random.pick(&[Forward, Forward, BackwardInput, BackwardFilter]),
        ..forward.bare()
    };
    problem.epilogue = forward.epilogue.map(|_| random.epilogue(&problem));
    problem
}

/// The `conv` convolutions at the top of a program.
fn convolutions(module: &Module) -> Vec<Convolution> {
    module.entry().unwrap().body().operations().iter().filter_map(|op| op.convolution()).collect()
}

/// How many ops of this name are at the top of a program.
fn count(module: &Module, name: &str) -> usize {
    module.entry().unwrap().body().operations().iter().filter(|op| op.name() == name).count()
}

fn register() {
    static REGISTER: std::sync::Once = std::sync::Once::new();
    REGISTER
        .call_once(|| convoy_passes::declarations().into_iter().for_each(convoy_ir::Declaration::register));
}
