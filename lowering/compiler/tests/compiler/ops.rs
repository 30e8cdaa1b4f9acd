//! Seeded cases of every tensor op.

use crate::{Case, program};
use convoy_bundle::Target;
use convoy_compiler::{Options, Route};
use convoy_ir::Mlir;
use convoy_semantics::ElementType::{self, *};
use convoy_semantics::random::Random;
use convoy_semantics::*;
use itertools::{Itertools, izip};
use strum::VariantArray;

const FLOATS: &[ElementType] = &[F16, BF16, F32, F64];

/// Sizes that are short, odd, and multiples of every vector, in up to four dimensions.
pub fn any_type(random: &mut Random, elements: &[ElementType]) -> TensorType {
    loop {
        let rank = random.pick(&[0, 1, 2, 2, 3, 3, 3, 4, 4, 4]);
        let mut size = || match random.one_in(40) {
            true => 0,
            false => random.pick(&[1, 2, 3, 3, 4, 5, 7, 8, 12, 16, 19, 32, 48, 70, 264]),
        };
        let shape = (0..rank).map(|_| size()).collect_vec();
        let ty = TensorType::new(random.pick(elements), shape);
        if ty.count() <= 50_000 {
            return ty;
        }
    }
}

fn some_dims(random: &mut Random, rank: usize) -> Vec<usize> {
    random.permutation(rank).split_off(random.between(0..=rank))
}

/// The first `count` proposals that are valid and small, with random operands. Now and then one is not finite.
fn valid(
    random: &mut Random,
    count: usize,
    mut propose: impl FnMut(&mut Random) -> Option<(Op, Vec<TensorType>)>,
) -> Vec<Case> {
    let mut cases = Vec::new();
    while cases.len() < count {
        let Some((op, types)) = propose(random) else { continue };
        if !op.result_type(&types).is_ok_and(|ty| ty.count() <= 200_000) {
            continue;
        }
        let mut operands = random.tensors(&types);
        if types[0].element.is_float() && random.one_in(5) {
            let (odd, first) = (random.pick(&[f64::NAN, f64::NEG_INFINITY]).into(), operands[0].clone());
            let place = random.between(0..=types[0].count());
            operands[0] =
                Tensor::from_fn(types[0].clone(), |at| if at == place { odd } else { first.get(at) });
        }
        cases.push(Case::new(op, operands));
    }
    cases
}

pub fn maps(random: &mut Random) -> Vec<Case> {
    valid(random, 48, |random| {
        let result = any_type(random, &[F16, BF16, F32, F64, I32, I64]);
        let mut operand = || {
            let whole = (0..result.rank()).collect_vec();
            let options = [some_dims(random, result.rank()), random.permutation(result.rank()), whole];
            let (dims, element) = (random.pick(&options), random.pick(&[result.element, result.element, I8]));
            MapOperand { ty: TensorType::new(element, permute(&result.shape, &dims)), dims }
        };
        let operands = vec![operand(), operand(), operand()];
        let mut formula = Formula::new(operands.iter().map(|operand| operand.ty.element).collect_vec());
        let [a, b, c] = [0, 1, 2].map(|number| match operands[number].ty.element {
            I8 => formula.push(ScalarOp::Convert(Conversion::to(result.element)), &[number]).unwrap(),
            _ => number,
        });
        let product = formula.push(ScalarOp::Binary(Binary::Mul), &[a, b]).unwrap();
        formula.push(ScalarOp::Binary(Binary::Sub), &[product, c]).unwrap();
        let map = Map { operands, formula };
        let types = map.operand_types().collect();
        Some((Op::Map { shape: result.shape, map }, types))
    })
}

pub fn movements(random: &mut Random) -> Vec<Case> {
    valid(random, 128, |random| {
        let ty = any_type(random, ElementType::VARIANTS);
        let op = match random.between(0..=5) {
            0 | 1 => Op::Transpose { permutation: random.permutation(ty.rank()) },
            2 => Op::Reverse { dims: some_dims(random, ty.rank()) },
            3 => {
                let mut slice = Slice::all(&ty.shape);
                for dim in some_dims(random, ty.rank()) {
                    slice.start[dim] = random.pick(&[0, 1, 2, 8]);
                    slice.limit[dim] = ty.shape[dim].checked_sub(random.pick(&[0, 1, 8]))?;
                    slice.stride[dim] = random.pick(&[1, 1, 2, 3]);
                }
                Op::Slice(slice)
            }
            4 => {
                let dims = some_dims(random, ty.rank());
                let operand = TensorType::new(ty.element, permute(&ty.shape, &dims));
                return Some((Op::Broadcast { dims, shape: ty.shape }, vec![operand]));
            }
            _ => {
                let (dim, mut parts) = (*random.permutation(ty.rank()).first()?, vec![ty; 3]);
                parts[1].shape[dim] = random.pick(&[0, 1, 3, 8, 16]);
                return Some((Op::Concatenate { dim }, parts));
            }
        };
        Some((op, vec![ty]))
    })
}

/// Many operands of different sizes, with rows that are short, long, aligned and not.
pub fn concatenations(random: &mut Random) -> Vec<Case> {
    let mut cases = valid(random, 58, |random| {
        let ty = any_type(random, ElementType::VARIANTS);
        let dim = *random.permutation(ty.rank()).first()?;
        let unit = random.pick(&[1, 1, 2, 8, 16]);
        let mut parts = vec![ty; random.pick(&[2, 3, 8, 9, 20])];
        parts.iter_mut().for_each(|part| part.shape[dim] = unit * random.between(0..=9));
        (parts.iter().map(TensorType::count).sum::<usize>() < 1 << 18)
            .then_some((Op::Concatenate { dim }, parts))
    });
    // Rows that several tasks share, and enough rows for a thread to take several.
    let large: [(usize, &[usize]); 6] = [
        (1, &[40_000, 16, 70_001]),
        (2, &[32_768, 32_784]),
        (3, &[5, 40_001, 1, 2, 3, 32_000, 700, 64, 33_000]),
        (12_001, &[1, 2, 3, 4, 5, 6, 7, 17, 1]),
        (16_383, &[64, 80]),
        (4, &[400_000, 200_000]),
    ];
    cases.extend(large.map(|(rows, lengths)| {
        let parts = lengths.iter().map(|&length| TensorType::new(F32, [rows, length])).collect_vec();
        Case::new(Op::Concatenate { dim: 1 }, random.tensors(&parts))
    }));
    cases
}

pub fn gathers(random: &mut Random) -> Vec<Case> {
    valid(random, 32, |random| {
        let ty = any_type(random, ElementType::VARIANTS);
        let dim = *random.permutation(ty.rank()).first()?;
        let last = ty.shape[dim].checked_sub(1)?;
        let positions = (0..random.pick(&[0, 1, 3, 16, 70])).map(|_| random.between(0..=last)).collect();
        Some((Op::Gather { dim, positions }, vec![ty]))
    })
}

pub fn pads(random: &mut Random) -> Vec<Case> {
    valid(random, 64, |random| {
        let ty = any_type(random, ElementType::VARIANTS);
        let mut pad = Pad { value: ty.element.fit(random.pick(&[0, -3]).into()), ..Pad::none(&ty) };
        for dim in some_dims(random, ty.rank()) {
            [pad.low[dim], pad.high[dim]] = [(); 2].map(|()| random.pick(&[0, 0, 1, 1, 3, 5, 8, 16, -1, -8]));
            pad.interior[dim] = random.pick(&[0, 0, 0, 1, 2]);
        }
        Some((Op::Pad(pad), vec![ty]))
    })
}

pub fn pools(random: &mut Random) -> Vec<Case> {
    valid(random, 96, |random| {
        let mut ty = any_type(random, &[FLOATS, ElementType::VARIANTS].concat());
        let mut axes = ty.shape.iter().map(|&size| Axis::new(size, 1)).collect_vec();
        for dim in random.permutation(ty.rank()).into_iter().take(random.between(1..=2)) {
            let (size, window) = (ty.shape[dim], random.axis(12));
            axes[dim] =
                random.pick(&[window, window, window, Axis { input: size, ..window }, Axis::new(size, size)]);
            ty.shape[dim] = axes[dim].input;
        }
        if random.one_in(4) {
            axes.iter().try_for_each(Axis::validate).ok()?;
            let pooled = TensorType::new(ty.element, axes.iter().map(Axis::output).collect_vec());
            return Some((Op::MaxPoolGradient { axes }, vec![ty, pooled]));
        }
        Some((Op::Pool(Pool { kind: random.pick(PoolKind::VARIANTS), axes }), vec![ty]))
    })
}

pub fn reductions(random: &mut Random) -> Vec<Case> {
    valid(random, 96, |random| {
        let ty = any_type(random, ElementType::VARIANTS);
        let dims = some_dims(random, ty.rank()).into_iter().sorted().collect();
        Some((Op::Reduce { kind: random.pick(ReduceKind::VARIANTS), dims }, vec![ty]))
    })
}

pub fn softmaxes(random: &mut Random) -> Vec<Case> {
    valid(random, 32, |random| {
        let ty = any_type(random, FLOATS);
        Some((Op::Softmax { dim: *random.permutation(ty.rank()).first()?, log: random.one_in(2) }, vec![ty]))
    })
}

pub fn resizes(random: &mut Random) -> Vec<Case> {
    valid(random, 48, |random| {
        let ty = any_type(random, &[FLOATS, ElementType::VARIANTS].concat());
        let (mut shape, mut scales) = (ty.shape.clone(), vec![[1, 1]; ty.rank()]);
        for dim in random.permutation(ty.rank()).into_iter().take(2) {
            scales[dim] = random.pick(&[[2, 1], [3, 1], [1, 2], [5, 3], [3, 5], [11, 10]]);
            shape[dim] = shape[dim] * scales[dim][0] / scales[dim][1];
        }
        let blending = [Interpolation::Linear, Interpolation::Cubic];
        let interpolation = random.pick(&[Interpolation::VARIANTS, &blending].concat());
        let resize = Resize { shape, scales, coordinates: random.pick(Coordinates::VARIANTS), interpolation };
        Some((Op::Resize(resize), vec![ty]))
    })
}

/// Large enough to take a pass for each dimension, but for the last two.
pub fn upsamplings(random: &mut Random) -> Vec<Case> {
    use Interpolation::{Cubic, Linear, Nearest};
    let sizes: [(ElementType, Interpolation, &[usize], &[usize]); 6] = [
        (F16, Linear, &[2, 11, 16, 3], &[2, 176, 512, 3]),
        (F32, Cubic, &[3, 2, 50, 37], &[3, 2, 300, 296]),
        (I8, Nearest, &[1, 64, 64, 3], &[1, 512, 384, 3]),
        (F16, Linear, &[1, 8, 8, 8, 1], &[1, 64, 96, 88, 1]),
        (F16, Linear, &[1, 16, 16, 32], &[1, 128, 128, 32]),
        (F16, Linear, &[1, 300, 16, 3], &[1, 400, 512, 3]),
    ];
    let case = |(element, interpolation, from, to): (_, _, &[usize], &[usize])| {
        let scales = izip!(to, from).map(|(&to, &from)| [to, from]).collect();
        let resize =
            Resize { shape: to.to_vec(), scales, coordinates: Coordinates::HalfPixel, interpolation };
        on_random(random, Op::Resize(resize), element, from)
    };
    sizes.map(case).into()
}

#[test]
fn a_large_upsampling_of_narrow_pixels_takes_a_pass_for_each_dimension() {
    let mlir = Mlir::new();
    let launches = |case: &Case| {
        let mut module = program(mlir.context(), std::slice::from_ref(case)).0;
        crate::compile(&mut module, &Options::new(Route::Nvptx, Target::Sm90a)).manifest.body.steps.len()
    };
    assert_eq!(upsamplings(&mut Random::new(1)).iter().map(launches).collect_vec(), [2, 2, 2, 2, 1, 1]);
}

pub fn products(random: &mut Random) -> Vec<Case> {
    valid(random, 32, |random| {
        let left = any_type(random, ElementType::VARIANTS);
        let (batch, &[_, depth]) = left.shape.split_last_chunk()?;
        let right = TensorType::new(left.element, [batch, &[depth, random.pick(&[1, 5, 16, 40])]].concat());
        Some((
            Op::Matmul { sums: random.pick(&[left.element, left.element.accumulator()]) },
            vec![left, right],
        ))
    })
}

pub fn convolutions(random: &mut Random) -> Vec<Case> {
    any_convolutions(random, 64)
}

pub fn plain_solver(random: &mut Random) -> Vec<Case> {
    let cases = any_convolutions(random, 128);
    let scheduled = |case| {
        let fields = [("parts".to_owned(), random.pick(&[1, 1, 1, 2, 5]).into())].into_iter().collect();
        Case { schedule: Some(convoy_ir::Schedule { solver: "plain".to_owned(), fields }), ..case }
    };
    cases.into_iter().map(scheduled).collect()
}

/// Convolutions in every direction, with wide integers and empty operands among them.
fn any_convolutions(random: &mut Random, count: usize) -> Vec<Case> {
    valid(random, count, |random| {
        let mut problem =
            Convolution { direction: random.pick(Direction::VARIANTS), ..random.convolution().bare() };
        match random.between(0..=23) {
            0 => problem.batch = 0,
            1 => problem.channels = 0,
            2 => problem.filters = 0,
            3 => problem.axes[0].input = 0,
            4 => problem.axes[0].taps = 40,
            5 => (problem.element, problem.sums) = (I32, I32),
            6 => (problem.element, problem.sums) = (I64, I64),
            _ => {}
        }
        problem.validate().ok()?;
        problem.epilogue = (!random.one_in(4)).then(|| random.epilogue(&problem));
        let types = problem.operand_types();
        Some((problem.into(), types))
    })
}

fn on_random(random: &mut Random, op: impl Into<Op>, element: ElementType, shape: &[usize]) -> Case {
    Case::new(op, [random.tensor(&TensorType::new(element, shape))])
}

/// Few results of many terms each, which are computed in parts.
pub fn long_sums(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    let shapes: [(&[usize], &[usize]); 5] = [
        (&[300_007], &[0]),
        (&[2, 1 << 19], &[1]),
        (&[70_001, 3], &[0]),
        (&[9001, 64], &[0]),
        (&[37, 3, 4100], &[0, 2]),
    ];
    for (shape, dims) in shapes {
        for (kind, element) in [(ReduceKind::Mean, F16), (ReduceKind::Sum, I8), (ReduceKind::Max, F32)] {
            cases.push(on_random(random, Op::Reduce { kind, dims: dims.to_vec() }, element, shape));
        }
    }
    cases.push(on_random(random, Op::Softmax { dim: 1, log: false }, F32, &[2, 50_001]));
    for (&direction, element) in Direction::VARIANTS.iter().cartesian_product([F16, F64, I8]) {
        let (batch, channels, filters, size) = match direction {
            Direction::Forward => (1, 1001, 2, 3),
            Direction::BackwardInput => (1, 1, 1001, 3),
            Direction::BackwardFilter => (5, 1, 2, 41),
        };
        let axes = vec![Axis { low: 1, ..Axis::new(size, 2) }; 2];
        let mut problem =
            Convolution { direction, ..Convolution::new(element, batch, channels, filters, axes) };
        problem.epilogue = Some(random.epilogue(&problem));
        let operands = random.tensors(&problem.operand_types());
        cases.push(Case::new(problem, operands));
    }
    cases
}

/// What lies between the convolutions of an image network, at sizes that fill many blocks and tasks.
pub fn network_layers(random: &mut Random) -> Vec<Case> {
    let mut cases = Vec::new();
    for element in [F16, F32, I8] {
        let mut add = |op: Op, shape: &[usize]| cases.push(on_random(random, op, element, shape));
        for shape in [[2, 3, 96, 96], [2, 64, 28, 28], [2, 520, 7, 7]] {
            add(Op::Transpose { permutation: vec![0, 2, 3, 1] }, &shape);
            add(Op::Transpose { permutation: vec![0, 3, 1, 2] }, &permute(&shape, &[0, 2, 3, 1]));
        }
        let image = TensorType::new(element, [2, 96, 96, 3]);
        for (low, high) in
            [([0; 4], [0, 0, 0, 5]), ([0, 3, 3, 0], [0, 3, 3, 1]), ([0, 3, 3, 0], [0, 3, 3, 0])]
        {
            add(Op::Pad(Pad { low: low.to_vec(), high: high.to_vec(), ..Pad::none(&image) }), &image.shape);
        }
        let window = Axis { stride: 2, low: 1, high: 1, ..Axis::new(56, 3) };
        let axes = vec![Axis::new(2, 1), window, window, Axis::new(64, 1)];
        add(Op::Pool(Pool { kind: PoolKind::Max, axes }), &[2, 56, 56, 64]);
        if element.is_float() {
            add(Op::Reduce { kind: ReduceKind::Mean, dims: vec![1, 2] }, &[4, 7, 7, 2048]);
            add(Op::Softmax { dim: 1, log: false }, &[64, 1000]);
        }
    }
    cases
}
