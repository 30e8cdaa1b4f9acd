//! Norms as exporters spell them, on channels-last tensors.

use crate::{compile, seed};
use convoy_bundle::Target;
use convoy_compiler::{Candidates, Options, Route};
use convoy_ir::{Builder, Context, Failure, Mlir, Module, Value, interpreter};
use convoy_runtime::{LoadOptions, Program};
use convoy_semantics::Binary::{Add, Div, Mul, Sub};
use convoy_semantics::ElementType::{self, BF16, F16, F32};
use convoy_semantics::random::Random;
use convoy_semantics::{Conversion, Op, ReduceKind, ScalarOp, Slice, Tensor, TensorType, Unary};
use itertools::Itertools;

#[derive(Clone, Copy, Debug)]
enum Spelling {
    /// The mean is subtracted before the squares are summed.
    Centered,
    /// The variance is the mean square less the squared mean.
    RawMoments,
    Rms,
}

#[derive(Clone, Copy, Debug)]
enum Over {
    /// The pixels and the channels of each of this many groups, merged in channels-first order.
    Groups(usize),
    Channels,
}

#[derive(Clone, Copy, Debug)]
struct Norm {
    element: ElementType,
    /// The batch, the pixels and the channels.
    shape: [usize; 3],
    over: Over,
    spelling: Spelling,
    launches: usize,
    /// The type that its input is converted from.
    given: ElementType,
    /// The type that its result is converted to.
    stored: ElementType,
}

type Built<'c> = Result<Value<'c>, Failure<'c>>;

impl Norm {
    fn types(&self) -> [TensorType; 2] {
        [TensorType::new(self.given, self.shape), TensorType::new(self.element, [self.shape[2]])]
    }

    /// The norm, a scale for each channel, and the input as a residual.
    fn build<'c>(&self, b: Builder<'c>, input: Value<'c>, scale: Value<'c>) -> Built<'c> {
        let [batch, pixels, channels] = self.shape;
        let first = b.transpose(b.convert(input, Conversion::to(self.element))?, &[0, 2, 1])?;
        let (x, dim) = match self.over {
            Over::Groups(groups) => (b.reshape(first, &[batch, groups, channels / groups * pixels])?, 2),
            Over::Channels => (first, 1),
        };
        let x = b.convert(x, Conversion::to(F32))?;
        let mean = |terms| b.op(Op::Reduce { kind: ReduceKind::Mean, dims: vec![dim] }, &[terms]);
        let spread = |statistic| b.broadcast(statistic, &[0, 3 - dim], &x.tensor_type().shape);
        let square = |value| b.binary(Mul, value, value);
        let (centered, variance) = match self.spelling {
            Spelling::Centered => {
                let centered = b.binary(Sub, x, spread(mean(x)?)?)?;
                (centered, mean(square(centered)?)?)
            }
            Spelling::RawMoments => {
                let center = mean(x)?;
                let variance = b.binary(Sub, mean(square(x)?)?, square(center)?)?;
                (b.binary(Sub, x, spread(center)?)?, variance)
            }
            Spelling::Rms => (x, mean(square(x)?)?),
        };
        let padded = b.binary(Add, variance, b.splat(&variance.tensor_type(), 1.0 / 1024.0))?;
        let normal = b.binary(Div, centered, spread(b.op(ScalarOp::Unary(Unary::Sqrt), &[padded])?)?)?;
        let shape = [batch, channels, pixels];
        let normal = b.reshape(b.convert(normal, Conversion::to(self.element))?, &shape)?;
        let scaled = b.binary(Mul, normal, b.broadcast(scale, &[1], &shape)?)?;
        let y = if let Spelling::Rms = self.spelling { b.binary(Add, scaled, first)? } else { scaled };
        b.transpose(b.convert(y, Conversion::to(self.stored))?, &[0, 2, 1])
    }
}

/// Groups on each side of what a team holds, with ragged parts, teams of each size, and odd channels.
fn norms() -> Vec<Norm> {
    use {Over::*, Spelling::*};
    let cases = [
        (F16, [2, 9, 96], Channels, Centered, 1),
        (F32, [1, 7, 768], Channels, Centered, 1),
        (BF16, [2, 5, 160], Channels, Rms, 1),
        (F16, [1, 3, 4104], Channels, RawMoments, 1),
        (F16, [3, 11, 8], Channels, Rms, 1),
        (F16, [2, 49, 64], Groups(4), Centered, 1),
        (F16, [2, 300, 32], Groups(8), Centered, 3),
        (F32, [1, 1031, 24], Groups(8), Centered, 3),
        (BF16, [1, 512, 40], Groups(4), Rms, 3),
        (F32, [2, 77, 16], Groups(16), Centered, 3),
        (F16, [1, 2048, 8], Groups(8), RawMoments, 3),
        (F32, [1, 2100, 32], Groups(1), Centered, 3),
    ];
    let norm = |(element, shape, over, spelling, launches)| Norm {
        element,
        shape,
        over,
        spelling,
        launches,
        given: element,
        stored: element,
    };
    let quantized = [0, 6].map(|case| Norm { stored: ElementType::F8E4M3FN, ..norm(cases[case]) });
    let dequantized = [(0, ElementType::I8), (6, ElementType::I8), (6, ElementType::F8E4M3FN)]
        .map(|(case, given)| Norm { given, ..norm(cases[case]) });
    cases.map(norm).into_iter().chain(quantized).chain(dequantized).collect()
}

/// One program of all the norms, and its inputs. Where the mean is subtracted first, it is far above the spread.
fn program(context: Context<'_>) -> (Module<'_>, Vec<Tensor>) {
    let mut random = Random::new(seed());
    let norms = norms();
    let types = norms.iter().flat_map(Norm::types).collect_vec();
    let module = Module::build(context, &types, |builder, arguments| {
        norms.iter().zip(arguments.chunks(2)).map(|(norm, own)| norm.build(builder, own[0], own[1])).collect()
    });
    let inputs = norms.iter().flat_map(|norm| {
        let is_centered = matches!(norm.spelling, Spelling::Centered);
        let offset = if is_centered && norm.given.bits() > 8 { 1000.0 } else { 0.0 };
        let [input, scale] = norm.types();
        let values = (0..input.count()).map(|_| offset + random.between(0..=400) as f64 / 100.0 - 2.0);
        let values = values.collect_vec();
        [Tensor::from_fn(input, |at| values[at].into()), random.tensor(&scale)]
    });
    (module.unwrap(), inputs.collect())
}

fn assert_match(route: Route, target: Target) {
    let mlir = Mlir::new();
    let (mut module, inputs) = program(mlir.context());
    let exact = interpreter::run(module.entry().unwrap(), &inputs).unwrap();
    let expected = interpreter::expect(module.entry().unwrap(), &inputs, Default::default()).unwrap();
    let options = Options { candidates: Some(Candidates(1)), ..Options::new(route, target) };
    let program = Program::load(&compile(&mut module, &options), &LoadOptions::default()).unwrap();
    let found = program.executor().unwrap().run(&inputs).unwrap();
    for (norm, exact, expected, found) in itertools::izip!(norms(), exact, expected, found) {
        let judgement = expected.judge(&found).unwrap();
        assert!(!judgement.is_wrong(), "{norm:?}: {judgement}");
        // The comparator allows a sum near 1,000 far more error than these kernels may have.
        let bound = (4.0 * norm.element.spacing(1.0)).max(norm.stored.spacing(1.0)).max(5e-4)
            * exact.greatest_finite_magnitude();
        let is_close =
            exact.values().zip(found.values()).all(|(a, b)| (a.as_f64() - b.as_f64()).abs() <= bound);
        assert!(is_close, "{norm:?} is off by more than {bound}");
    }
    assert_eq!(program.launches(), norms().iter().map(|norm| norm.launches).sum::<usize>());
}

#[test]
fn a_norm_is_one_launch_or_three() {
    assert_match(Route::Cpu, Target::Host);
}

#[test]
#[ignore = "needs a GPU"]
fn a_norm_is_one_launch_or_three_on_a_gpu() {
    assert_match(Route::Nvptx, convoy_runtime::gpu_target().unwrap());
}

/// Each norm reads the first half of a tensor's channels, and writes the first part of a concatenation.
fn assert_in_place(route: Route, target: Target) {
    for norm in norms().into_iter().filter(|norm| norm.element == F32) {
        let [batch, pixels, channels] = norm.shape;
        let types = [TensorType::new(F32, [batch, pixels, 2 * channels]), norm.types()[1].clone()];
        let mlir = Mlir::new();
        let module = Module::build(mlir.context(), &types, |b, arguments| {
            let y = norm.build(b, b.slice(arguments[0], Slice::all(&norm.shape))?, arguments[1])?;
            let other = b.op(ScalarOp::Unary(Unary::Neg), &arguments[..1])?;
            Ok(vec![b.op(Op::Concatenate { dim: 2 }, &[y, other])?])
        });
        let mut module = module.unwrap();
        let inputs = Random::new(seed()).tensors(&types);
        let expected = interpreter::expect(module.entry().unwrap(), &inputs, Default::default()).unwrap();
        let program =
            Program::load(&compile(&mut module, &Options::new(route, target)), &LoadOptions::default());
        let program = program.unwrap();
        let report = expected[0].compare(&program.executor().unwrap().run(&inputs).unwrap()[0]).unwrap();
        assert!(report.matches(), "{norm:?}: {report}");
        assert_eq!(program.launches(), norm.launches + 1, "{norm:?}");
    }
}

#[test]
fn a_norm_reads_and_writes_views() {
    assert_in_place(Route::Cpu, Target::Host);
}

#[test]
#[ignore = "needs a GPU"]
fn a_norm_reads_and_writes_views_on_a_gpu() {
    assert_in_place(Route::Nvptx, convoy_runtime::gpu_target().unwrap());
}

#[test]
#[ignore = "writes a program into the folder that CONVOY_SWEEP_DIR names"]
fn dump() {
    let mlir = Mlir::new();
    let (module, inputs) = program(mlir.context());
    let path = crate::sweep_folder().join("norms");
    std::fs::write(path.with_extension("mlir"), module.to_string()).unwrap();
    let ports = module.entry().unwrap().inputs().unwrap();
    convoy_rt::files::write(path.with_extension("safetensors"), &ports, &inputs).unwrap();
}
