//! Random programs of every kind of op, and ways to look at what a pass made of them.

use convoy_ir::{Builder, Context, Failure, Mlir, Module, Value};
use convoy_semantics::{ElementType::*, random::Random, *};
use itertools::Itertools;

type Built<'c> = Result<Value<'c>, Failure<'c>>;

/// The size of the argument that tensors of other shapes are cut from.
const SUPPLY: usize = 4096;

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
    let element = random.pick(&[F32, F32, F16, F64]);
    let shape = (0..random.between(3..=5)).map(|_| random.between(1..=4)).collect_vec();
    let arguments = [TensorType::new(element, shape), TensorType::new(element, [SUPPLY])];
    Module::build(context, &arguments, |builder, arguments| {
        let mut writer = Writer { builder, random, supply: arguments[1], values: vec![arguments[0]] };
        for _ in 0..writer.random.between(4..=20) {
            // Ops whose random attributes do not suit their operands are refused, and skipped.
            let value = writer.step().ok().filter(|value| value.tensor_type().count() <= SUPPLY / 4);
            writer.values.extend(value);
        }
        let Writer { random, values, .. } = writer;
        let results =
            values.iter().filter(|value| !value.is_used() || random.one_in(12)).copied().collect_vec();
        Ok(if results.is_empty() { values } else { results })
    })
    .unwrap()
}

struct Writer<'a, 'c> {
    builder: Builder<'c>,
    random: &'a mut Random,
    supply: Value<'c>,
    values: Vec<Value<'c>>,
}

impl<'c> Writer<'_, 'c> {
    fn step(&mut self) -> Built<'c> {
        let back = self.random.pick(&[0, 0, 0, 0, 0, 1, 2]);
        let x = self.values[self.values.len().saturating_sub(1 + back)];
        let ty = x.tensor_type();
        match self.random.between(0..=9) {
            0 | 1 => self.convolution(x),
            2..=5 => self.elementwise(x),
            _ if ty.rank() == 0 => self.builder.broadcast(x, &[], &[2, 1, 3]),
            _ => self.movement(x),
        }
    }

    /// A constant, a splat, a broadcast or part of an argument.
    fn fresh(&mut self, ty: &TensorType) -> Built<'c> {
        match self.random.between(0..=5) {
            0 => Ok(self
                .builder
                .splat(ty, ty.element.fit(self.random.pick(&[0.0, -0.0, 1.0, 0.5, 6.0]).into()))),
            1 => Ok(self.builder.constant(&self.random.tensor(ty))),
            2 | 3 if ty.rank() > 0 => {
                let dims = self.some_dims(ty.rank());
                let shape = dims.iter().map(|&dim| self.random.pick(&[1, ty.shape[dim], ty.shape[dim]]));
                let small = TensorType::new(ty.element, shape.collect_vec());
                self.builder.broadcast(self.fresh(&small)?, &dims, &ty.shape)
            }
            _ => {
                let part = self.builder.slice(self.supply, Slice::all(&[ty.count()]))?;
                self.builder.convert(self.builder.reshape(part, &ty.shape)?, Conversion::to(ty.element))
            }
        }
    }

    fn like(&mut self, ty: &TensorType) -> Built<'c> {
        let earlier = self.values.iter().copied().filter(|value| value.tensor_type() == *ty).collect_vec();
        if earlier.is_empty() || self.random.one_in(2) {
            self.fresh(ty)
        } else {
            Ok(self.random.pick(&earlier))
        }
    }

    fn some_dims(&mut self, rank: usize) -> Vec<usize> {
        self.random.permutation(rank).split_off(self.random.between(0..=rank))
    }

    fn window(&mut self, input: usize) -> Axis {
        let low = self.random.between(0..=1) as i64;
        let plain = Axis { low, high: low, ..Axis::new(input, 2 * low as usize + 1) };
        let any = Axis { input, ..self.random.axis(4) };
        if self.random.one_in(2) && any.validate().is_ok() && any.output() > 0 { any } else { plain }
    }

    fn convolution(&mut self, x: Value<'c>) -> Built<'c> {
        let ty = x.tensor_type();
        if !(3..=5).contains(&ty.rank()) {
            let rows = ty.shape.last().copied().unwrap_or(1);
            let leading = &ty.shape[..ty.rank().saturating_sub(2)];
            let right = self.fresh(&TensorType::new(ty.element, [leading, &[rows, 3]].concat()))?;
            return self.builder.op(Op::Matmul { sums: ty.element }, &[x, right]);
        }
        let mut order = || DimOrder(self.random.permutation(ty.rank()));
        let shuffled = Layout { input: order(), filter: order(), output: order() };
        let layout = self.random.pick(&[Layout::channels_first(ty.rank() - 2), shuffled]);
        let sizes = layout.input.to_logical(&ty.shape);
        let axes = sizes[2..].iter().map(|&size| self.window(size)).collect();
        let groups = self.random.pick(&[1, 1, sizes[1]]);
        let filters = self.random.pick(&[sizes[1], 2 * groups]);
        let mut problem =
            Convolution { layout, groups, ..Convolution::new(ty.element, sizes[0], sizes[1], filters, axes) };
        problem.direction =
            self.random.pick(&[Direction::Forward, Direction::Forward, Direction::BackwardFilter]);
        problem.epilogue = self.random.one_in(4).then(|| self.random.epilogue(&problem));
        let others = problem.operand_types().into_iter().skip(1).map(|ty| self.fresh(&ty));
        let operands: Vec<_> = [Ok(x)].into_iter().chain(others).try_collect()?;
        self.builder.op(problem, &operands)
    }

    fn elementwise(&mut self, x: Value<'c>) -> Built<'c> {
        let (builder, ty) = (self.builder, x.tensor_type());
        match self.random.between(0..=8) {
            0 => builder.op(ScalarOp::Unary(self.random.pick(&[Unary::Tanh, Unary::Neg])), &[x]),
            1 => builder.op(ScalarOp::relu(ty.element), &[x]),
            2 => builder.convert(x, Conversion::to(self.random.pick(&[F16, F32, F64]))),
            3 => {
                let other = self.like(&ty)?;
                let greater = builder.op(ScalarOp::Compare(Predicate::Gt), &[x, other])?;
                builder.op(ScalarOp::Select, &[greater, x, self.like(&ty)?])
            }
            _ => {
                let op = self.random.pick(&[Binary::Add, Binary::Sub, Binary::Mul, Binary::Max, Binary::Min]);
                let operands = permute(&[x, self.like(&ty)?], &self.random.permutation(2));
                builder.op(ScalarOp::Binary(op), &operands)
            }
        }
    }

    fn movement(&mut self, x: Value<'c>) -> Built<'c> {
        let ty = x.tensor_type();
        let (rank, mut shape) = (ty.rank(), ty.shape.clone());
        let (dim, dims) = (self.random.between(0..=rank - 1), self.some_dims(rank));
        let axes = (0..rank)
            .map(|at| if dims.contains(&at) { self.window(shape[at]) } else { Axis::new(shape[at], 1) });
        let axes = axes.collect_vec();
        let op = match self.random.between(0..=14) {
            0..=2 => Op::Transpose { permutation: self.random.permutation(rank) },
            3 => Op::Pad(Pad {
                low: axes.iter().map(|axis| axis.low).collect(),
                high: axes.iter().map(|axis| axis.high).collect(),
                interior: axes.iter().map(|axis| axis.input_dilation - 1).collect(),
                value: self.random.pick(&[0.0, 0.0, 1.0]).into(),
            }),
            4 => Op::Slice(Slice {
                stride: axes.iter().map(|axis| axis.stride).collect(),
                ..Slice::all(&shape)
            }),
            5 => Op::Reverse { dims },
            6 => return self.builder.op(Op::Concatenate { dim }, &[x, self.like(&ty)?]),
            7 => {
                let kind = self.random.pick(&[PoolKind::Sum, PoolKind::AveragePadded]);
                Op::Pool(Pool { kind, axes })
            }
            8 => {
                let pooled = TensorType::new(ty.element, axes.iter().map(Axis::output).collect_vec());
                return self.builder.op(Op::MaxPoolGradient { axes }, &[x, self.fresh(&pooled)?]);
            }
            9 => Op::Reduce { kind: self.random.pick(&[ReduceKind::Mean, ReduceKind::Max]), dims },
            10 => Op::Softmax { dim, log: false },
            11 => {
                dims.iter().for_each(|&dim| shape[dim] += 1);
                let scales = shape.iter().zip(&ty.shape).map(|(&to, &from)| [to, from.max(1)]).collect();
                let interpolation = self.random.pick(&[Interpolation::Floor, Interpolation::Linear]);
                Op::Resize(Resize { shape, scales, coordinates: Coordinates::HalfPixel, interpolation })
            }
            12 => {
                shape.insert(dim, self.random.between(1..=2));
                Op::Broadcast { dims: (0..=rank).filter(|&other| other != dim).collect(), shape }
            }
            _ => {
                let size = shape.remove(dim);
                match self.random.between(0..=2) {
                    0 if dim < shape.len() => shape[dim] *= size,
                    1 if size % 2 == 0 => drop(shape.splice(dim..dim, [2, size / 2])),
                    _ => shape.insert(self.random.between(0..=rank - 1), size),
                }
                Op::Reshape { shape }
            }
        };
        self.builder.op(op, &[x])
    }
}
