use super::*;
use crate::random::Random;
use crate::reference::evaluate;
use crate::{ElementType::*, *};

fn expected(op: &Op, operands: &[Tensor], leeway: Leeway) -> Expected {
    expect(op, &operands.iter().cloned().map(Expected::from).collect::<Vec<_>>(), leeway).unwrap()
}

fn matches(expected: &Expected, actual: &Tensor) -> bool {
    expected.compare(actual).unwrap().matches()
}

fn with(tensor: &Tensor, at: usize, value: impl Into<Scalar>) -> Tensor {
    let value = value.into();
    Tensor::from_fn(tensor.ty().clone(), |index| if index == at { value } else { tensor.get(index) })
}

/// 64 dot products of `length` terms, and their operands.
fn dots(element: ElementType, length: usize) -> (Op, Vec<Tensor>) {
    let problem = Convolution::new(element, 64, length, 1, vec![Axis::new(1, 1)]);
    let operands = Random::new(1).tensors(&problem.operand_types());
    (problem.into(), operands)
}

/// The dot products as a backend computes them that rounds operands by `operand` and each partial sum to `sum`.
fn summed(operands: &[Tensor], operand: ElementType, sum: ElementType) -> Tensor {
    let ty = operands[0].ty();
    let length = ty.shape[2];
    Tensor::from_fn(TensorType::new(ty.element, [64, 1, 1]), |row| {
        (0..length).fold(sum.zero(), |total, at| {
            let [x, w] =
                [operands[0].get(row * length + at), operands[1].get(at)].map(|v| operand.fit(v).as_f64());
            sum.fit((total.as_f64() + x * w).into())
        })
    })
}

#[test]
fn f16_must_accumulate_in_f32() {
    let (op, operands) = dots(F16, 576);
    let expected = expected(&op, &operands, Leeway::default());
    assert!(matches(&expected, &summed(&operands, F16, F32)));
    assert!(!matches(&expected, &summed(&operands, F16, F16)));
}

#[test]
fn tf32_passes_only_when_allowed() {
    let (op, operands) = dots(F32, 576);
    let (strict, tf32) = (expected(&op, &operands, Leeway::default()), summed(&operands, F16, F32));
    assert!(matches(&strict, &summed(&operands, F32, F32)));
    assert!(!matches(&strict, &tf32));
    assert!(matches(&expected(&op, &operands, Leeway { tf32: true, ..Default::default() }), &tf32));
}

#[test]
fn integer_sums_are_exact() {
    let (op, operands) = dots(I8, 64);
    let expected = expected(&op, &operands, Leeway { contraction: true, tf32: true });
    let report = expected.compare(&with(&expected.value, 5, expected.value.get(5).as_i64() + 1)).unwrap();
    assert_eq!((report.mismatches, report.worst.unwrap().at), (1, vec![5, 0, 0]));
}

#[test]
fn contraction_may_move_an_integer_only_next_to_a_tie() {
    let mut formula = Formula::new([F32]);
    let tenth = formula.push(ScalarOp::Constant(F32, F32.fit(0.1.into())), &[]).unwrap();
    let scaled = formula.push(ScalarOp::Binary(Binary::Mul), &[0, tenth]).unwrap();
    formula.push(ScalarOp::Convert(Conversion::rounding(I8, Rounding::Even)), &[scaled]).unwrap();
    let input = [Tensor::from_values(TensorType::new(F32, [2]), &[25.0, 22.0])];
    let op = Op::Map {
        shape: vec![2],
        map: Map { operands: vec![MapOperand::whole(input[0].ty().clone())], formula },
    };

    let (strict, loose) = (
        expected(&op, &input, Leeway::default()),
        expected(&op, &input, Leeway { contraction: true, tf32: false }),
    );
    assert!(!matches(&strict, &with(&strict.value, 0, 3)));
    assert!(matches(&loose, &with(&strict.value, 0, 3)));
    assert!(!matches(&loose, &with(&strict.value, 1, 3)));
}

#[test]
fn nan_must_stay_and_may_spread_only_from_an_operand() {
    let (op, mut operands) = dots(F32, 8);
    let clean = expected(&op, &operands, Leeway::default());
    assert!(!matches(&clean, &with(&clean.value, 1, f64::NAN)));
    operands[0] = with(&operands[0], 0, f64::NAN);
    let tainted = expected(&op, &operands, Leeway::default());
    assert!(matches(&tainted, &with(&tainted.value, 1, f64::NAN)));
    assert!(!matches(&tainted, &with(&tainted.value, 0, 0.0)));
}

#[test]
fn a_nan_that_has_spread_converts_to_zero() {
    let converted = |other: f64| {
        let problem = Convolution::new(F32, 2, 1, 1, vec![Axis::new(1, 1)]);
        let types = problem.operand_types();
        let operands = [
            Tensor::from_values(types[0].clone(), &[other, 2.5]),
            Tensor::splat(types[1].clone(), 1.0.into()),
        ];
        let convert = ScalarOp::Convert(Conversion::rounding(I8, Rounding::Zero));
        expect(&convert.into(), &[expected(&problem.into(), &operands, Leeway::default())], Leeway::default())
            .unwrap()
    };
    let (clean, tainted) = (converted(1.5), converted(f64::NAN));
    assert!(!matches(&clean, &with(&clean.value, 1, 0)));
    assert!(matches(&tainted, &with(&tainted.value, 1, 0)));
    assert!(!matches(&tainted, &with(&tainted.value, 1, -1)));
    assert!(!matches(&tainted, &with(&tainted.value, 0, 1)));
}

#[test]
fn slack_stays_useful_through_many_layers() {
    let mut random = Random::new(2);
    let layer = Convolution::new(F32, 4, 64, 64, vec![Axis::new(1, 1)]);
    let mut value = Expected::from(random.tensor(&layer.operand_types()[0]));
    for _ in 0..30 {
        let filter = random.tensor(&layer.operand_types()[1]).into();
        value = expect(&layer.clone().into(), &[value, filter], Leeway::default()).unwrap();
    }
    let off =
        Tensor::from_fn(value.value.ty().clone(), |index| (value.value.get(index).as_f64() * 1.001).into());
    assert!(!matches(&value, &off));
}

#[test]
fn a_sample_agrees_with_the_whole_and_finds_a_wrong_end() {
    for seed in 0..100 {
        let mut random = Random::new(seed);
        let mut problem = Convolution {
            direction: random.pick(<Direction as strum::VariantArray>::VARIANTS),
            ..random.convolution()
        };
        problem.epilogue = Some(random.epilogue(&problem));
        let operands = random.tensors(&problem.operand_types());
        let op = Op::from(problem);
        let (whole, sample) =
            (evaluate(&op, &operands).unwrap(), Sample::new(&op, &operands, 8, Leeway::default()).unwrap());
        assert!(sample.compare(&whole).unwrap().worst.is_none(), "seed {seed}");
        let last = whole.ty().count() - 1;
        let wrong = with(&whole, last, if whole.get(last).as_f64() > 0.0 { -100.0 } else { 100.0 });
        assert!(!sample.compare(&wrong).unwrap().matches(), "seed {seed}");
    }
}

/// What is expected of `op(a, b)` if `a` is known to within `slack`, and whether `found` passes for it.
fn passes(op: Binary, (a, slack): (f64, f64), b: f64, found: f64) -> bool {
    let single = |element, value: f64| Tensor::splat(TensorType::new(element, [1]), value.into());
    let a = Expected { slack: Some(single(F64, slack)), reproducible: false, ..single(F32, a).into() };
    let operands = [a, single(F32, b).into()];
    matches(&expect(&ScalarOp::Binary(op).into(), &operands, Leeway::default()).unwrap(), &single(F32, found))
}

#[test]
fn the_ends_of_an_interval_do_not_bound_a_power_or_a_remainder() {
    // A sum that overflowed may be finite where more precision is kept.
    assert!(passes(Binary::Pow, (f64::INFINITY, f64::INFINITY), -0.03, 0.71));
    assert!(!passes(Binary::Pow, (f64::INFINITY, 0.0), -0.03, 0.71));
    assert!(passes(Binary::Pow, (0.5, 1.0), -2.0, 100.0));
    assert!(!passes(Binary::Pow, (0.5, 0.25), -2.0, 100.0));
    assert!(passes(Binary::Rem, (100.25, 2.0), 1.0, 0.875));
    assert!(!passes(Binary::Rem, (100.25, 0.125), 1.0, 0.875));
    assert!(!passes(Binary::Rem, (100.25, 2.0), 1.0, 1.5));
}
