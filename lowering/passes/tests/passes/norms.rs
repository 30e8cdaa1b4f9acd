//! `conv-lower-precision` on the spellings of norms.

use crate::{convolutions, register};
use convoy_ir::{Builder, Mlir, Module, Value, interpreter};
use convoy_semantics::Binary::{Add, Div, Max, Mul, Pow, Sub};
use convoy_semantics::ElementType::{BF16, F16, F32};
use convoy_semantics::{
    Axis, Binary, Convolution, Op, Pool, PoolKind, ReduceKind, ScalarOp, Tensor, TensorType, Unary,
};

const CHANNELS: usize = 8;
const SHAPE: [usize; 3] = [2, 4, CHANNELS];

/// A value, with shorthands for the ops after it.
#[derive(Clone, Copy)]
struct Term<'c>(Builder<'c>, Value<'c>);

impl<'c> Term<'c> {
    fn op(self, op: impl Into<Op>) -> Self {
        Self(self.0, self.0.op(op, &[self.1]).unwrap())
    }

    fn unary(self, op: Unary) -> Self {
        self.op(ScalarOp::Unary(op))
    }

    /// An operand without channels is broadcast along them.
    fn binary(self, op: Binary, mut other: Self) -> Self {
        if other.1.tensor_type().rank() < self.1.tensor_type().rank() {
            other = other.op(Op::Broadcast { dims: vec![0, 1], shape: SHAPE.into() });
        }
        Self(self.0, self.0.binary(op, self.1, other.1).unwrap())
    }

    fn with(self, op: Binary, constant: f64) -> Self {
        self.binary(op, Self(self.0, self.0.splat(&self.1.tensor_type(), constant)))
    }

    fn square(self) -> Self {
        self.binary(Binary::Mul, self)
    }

    fn reduce(self, kind: ReduceKind) -> Self {
        self.op(Op::Reduce { kind, dims: vec![2] })
    }

    fn mean(self) -> Self {
        self.reduce(ReduceKind::Mean)
    }

    /// A mean as JAX spells it.
    fn sum_over_count(self) -> Self {
        self.reduce(ReduceKind::Sum).with(Binary::Div, CHANNELS as f64)
    }

    fn pooled(self) -> Self {
        let across = Axis { low: 1, high: 1, ..Axis::new(CHANNELS, 3) };
        let axes = vec![Axis::new(SHAPE[0], 1), Axis::new(SHAPE[1], 1), across];
        self.op(Op::Pool(Pool { kind: PoolKind::AveragePadded, axes }))
    }
}

type Spelling = for<'c> fn(Term<'c>) -> Term<'c>;

/// A convolution that changes nothing, the ops of `spelling`, and a ReLU.
fn program(mlir: &Mlir, spelling: Spelling) -> Module<'_> {
    let problem = Convolution::new(F32, SHAPE[0], CHANNELS, CHANNELS, vec![Axis::new(SHAPE[1], 1)]);
    let [input, filter] = problem.operand_types().try_into().unwrap();
    let identity = Tensor::from_fn(filter, |index| f64::from(index % (CHANNELS + 1) == 0).into());
    let module = Module::build(mlir.context(), &[input], |builder, arguments| {
        let x = builder.op(problem.clone(), &[arguments[0], builder.constant(&identity)])?;
        Ok(vec![spelling(Term(builder, x)).op(ScalarOp::relu(F32)).1])
    });
    module.unwrap()
}

/// The ops, but for conversions, that give f16.
fn narrow_ops(module: &Module) -> Vec<Op> {
    let operations = module.entry().unwrap().body().operations().into_iter();
    let ops = operations
        .filter_map(|operation| operation.op().filter(|_| operation.result().tensor_type().element == F16));
    ops.filter(|op| !matches!(op, Op::Elementwise(ScalarOp::Convert(_)))).collect()
}

const NORMS: &[(&str, Spelling)] = &[
    ("layer", |x| {
        let centered = x.binary(Sub, x.mean());
        centered.binary(Div, centered.square().mean().with(Add, 1e-6).unary(Unary::Sqrt))
    }),
    ("centered twice", |x| {
        let variance = x.binary(Sub, x.mean()).binary(Mul, x.binary(Sub, x.mean())).mean();
        x.binary(Sub, x.mean()).binary(Mul, variance.with(Pow, -0.5))
    }),
    ("mean of squares", |x| {
        let mean = x.sum_over_count();
        let variance = x.square().sum_over_count().binary(Sub, mean.square()).with(Max, 0.0);
        x.binary(Sub, mean).binary(Mul, variance.unary(Unary::Rsqrt))
    }),
    ("folded shift", |x| {
        let factor = x.binary(Sub, x.mean()).with(Pow, 2.0).mean().unary(Unary::Rsqrt);
        x.binary(Mul, factor).binary(Add, x.mean().binary(Mul, factor).unary(Unary::Neg))
    }),
    ("RMS", |x| x.binary(Mul, x.square().with(Mul, 0.125).reduce(ReduceKind::Sum).unary(Unary::Rsqrt))),
    ("L1", |x| x.binary(Div, x.unary(Unary::Abs).reduce(ReduceKind::Sum))),
    ("L2", |x| x.binary(Div, x.square().reduce(ReduceKind::Sum).unary(Unary::Sqrt).with(Max, 1e-12))),
    ("share of the energy", |x| {
        let square = x.square();
        square.binary(Div, square.mean())
    }),
    ("local response", |x| x.binary(Div, x.square().pooled().with(Add, 1.0).with(Pow, 0.5))),
    ("after a pooling", |x| {
        let x = x.pooled();
        x.binary(Div, x.square().mean().unary(Unary::Sqrt))
    }),
    ("folded batch", |x| x.with(Mul, 0.013).with(Add, -212.0)),
    ("batch", |x| x.with(Sub, 16_307.7)),
];

#[test]
fn a_norm_is_rounded_only_at_its_end() {
    register();
    let mlir = Mlir::new();
    // Both narrow types hold these exactly, but f16 holds neither their squares nor their sums.
    let x = [Tensor::from_fn(TensorType::new(F32, SHAPE), |index| {
        (16_384.0 + 128.0 * (index * index % 11) as f64).into()
    })];
    for &(name, spelling) in NORMS {
        for narrow in [F16, BF16] {
            let mut module = program(&mlir, spelling);
            let result = |module: &Module| interpreter::run(module.entry().unwrap(), &x).unwrap().remove(0);
            let before = result(&module);
            module.run(&format!("conv-lower-precision{{type={narrow}}}")).unwrap();
            assert_eq!(convolutions(&module)[0].element, narrow);
            for (before, after) in before.values().zip(result(&module).values()) {
                let is_near = (before.as_f64() - after.as_f64()).abs() <= narrow.spacing(before.as_f64());
                assert!(is_near, "{name}: {before} became {after} in\n{module}");
            }
        }
    }
}

#[test]
fn what_is_no_part_of_a_norm_is_lowered() {
    register();
    let mlir = Mlir::new();
    let count = |spelling| {
        let mut module = program(&mlir, spelling);
        module.run("conv-lower-precision").unwrap();
        narrow_ops(&module).len()
    };
    // Each has the convolution and the ReLU besides.
    assert_eq!(count(|x| x.square().mean()), 4);
    assert_eq!(count(|x| x.with(Add, 3.0).with(Mul, 0.5)), 4);
    assert_eq!(count(|x| x.pooled().binary(Sub, x)), 4);
    assert_eq!(count(|x| x.binary(Div, x.pooled().unary(Unary::Tanh))), 5);
    // Of the three ops before the norm's square, only the tanh has another use.
    let with_norm: Spelling = |x| {
        let x = x.unary(Unary::Tanh);
        x.binary(Div, x.unary(Unary::Abs).with(Add, 1.0).square().mean())
    };
    assert_eq!(count(with_norm), 3);
}
