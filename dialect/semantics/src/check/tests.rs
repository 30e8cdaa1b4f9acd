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

fn single(element: ElementType, value: f64) -> Tensor {
    Tensor::splat(TensorType::new(element, [1]), value.into())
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
    let expected = expected(&op, &operands, Leeway { contraction: true, tf32: true, ..Default::default() });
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
        expected(&op, &input, Leeway { contraction: true, ..Default::default() }),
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
fn a_softmax_that_underflows_may_grow_only_if_its_operand_is_in_doubt() {
    let softmax = |low: f64, doubt: f64| {
        let value = Tensor::from_values(TensorType::new(F32, [2]), &[low, 0.0]);
        let slack = Some(Tensor::from_values(TensorType::new(F64, [2]), &[0.0, doubt]));
        let input = Expected { slack, reproducible: false, ..value.into() };
        expect(&Op::Softmax { dim: 0, log: false }, &[input], Leeway::default()).unwrap()
    };
    let is_refused = |expected: Expected| !matches(&expected, &with(&expected.value, 0, 0.5));
    assert!(!is_refused(softmax(-2e9, 2e9)));
    assert!(is_refused(softmax(-2e9, 1e3)));
    assert!(is_refused(softmax(f64::NEG_INFINITY, 0.0)));
    assert!(is_refused(softmax(f64::NEG_INFINITY, 2e9)));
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
fn a_nan_that_has_spread_takes_a_max_pools_gradient() {
    let gradient = |other: f64| {
        let problem = Convolution::new(F32, 1, 1, 1, vec![Axis::new(4, 1)]);
        let types = problem.operand_types();
        let operands = [
            Tensor::from_values(types[0].clone(), &[other, 0.0, 1.0, 2.0]),
            Tensor::splat(types[1].clone(), 1.0.into()),
        ];
        let axes = vec![Axis::new(1, 1), Axis { stride: 2, ..Axis::new(4, 2) }, Axis::new(1, 1)];
        let sent = Tensor::splat(TensorType::new(F32, [1, 2, 1]), 1.0.into());
        let input = expected(&problem.into(), &operands, Leeway::default());
        expect(&Op::MaxPoolGradient { axes }, &[input, sent.into()], Leeway::default()).unwrap()
    };
    let moved = |expected: &Expected| with(&with(&expected.value, 2, 1.0), 3, 0.0);
    let clean = gradient(1.5);
    assert!(!matches(&clean, &moved(&clean)));
    let tainted = gradient(f64::NAN);
    assert!(matches(&tainted, &moved(&tainted)));
    assert!(!matches(&tainted, &with(&tainted.value, 2, 2.0)));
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

fn apply(op: impl Into<Op>, operands: &[&Expected]) -> Expected {
    let operands: Vec<_> = operands.iter().copied().cloned().collect();
    expect(&op.into(), &operands, Leeway::default()).unwrap()
}

fn scaled(tensor: &Tensor, factor: f64) -> Tensor {
    Tensor::from_fn(tensor.ty().clone(), |index| (tensor.get(index).as_f64() * factor).into())
}

#[test]
fn like_terms_may_be_added_one_by_one() {
    for length in [100, 961, 4096, 50_000] {
        let (op, random) = dots(F32, length);
        let level = |index: usize| 0.1 + 0.013 * (index / length) as f64;
        let image = Tensor::from_fn(random[0].ty().clone(), |index| level(index).into());
        let flat = Tensor::splat(random[0].ty().clone(), 0.7.into());
        let filter = |weight: &(dyn Fn(usize) -> f64 + Sync)| {
            Tensor::from_fn(random[1].ty().clone(), |at| (weight(at) / length as f64).into())
        };
        let blur = filter(&|_| 1.0);
        // The sums of a centre and its surround cancel, but their errors do not.
        let surround = filter(&|at| if at < length / 4 { 3.0 } else { -1.0 });
        let bell = filter(&|at| (-(12.0 * at as f64 / length as f64 - 6.0).powi(2)).exp());
        for operands in [[image.clone(), blur.clone()], [image.clone(), bell], [flat, surround]] {
            let expected = expected(&op, &operands, Leeway::default());
            assert!(matches(&expected, &summed(&operands, F32, F32)), "{length} terms");
        }
        let total = apply(Op::Reduce { kind: ReduceKind::Sum, dims: vec![2] }, &[&image.clone().into()]);
        let one_by_one = summed(&[image, Tensor::splat(blur.ty().clone(), 1.0.into())], F32, F32);
        let one_by_one = Tensor::from_bytes(total.value.ty().clone(), one_by_one.bytes().clone()).unwrap();
        assert!(matches(&total, &one_by_one), "{length} terms");
        assert!(!matches(&total, &scaled(&total.value, 1.01)), "{length} terms");
    }
}

#[test]
fn a_long_sum_of_terms_that_differ_keeps_a_tight_bound() {
    let terms = Expected::from(Random::new(3).tensor(&TensorType::new(F32, [1 << 18])));
    let sizes = apply(ScalarOp::Unary(Unary::Abs), &[&terms]);
    let total = apply(Op::Reduce { kind: ReduceKind::Sum, dims: vec![0] }, &[&sizes]);
    let one_by_one: f32 = sizes.value.values().map(|size| size.as_f64() as f32).sum();
    assert!(matches(&total, &with(&total.value, 0, f64::from(one_by_one))));
    assert!(!matches(&total, &scaled(&total.value, 1.003)));
}

#[test]
fn an_error_that_all_terms_share_adds_up() {
    let (op, operands) = dots(F32, 4096);
    let [third, three] = [1.0 / 3.0, 3.0].map(|value| Tensor::splat(TensorType::new(F32, []), value.into()));
    // A backend may skip the rounding to f16.
    let narrow = apply(ScalarOp::Convert(Conversion::to(F16)), &[&third.clone().into()]);
    let wide = apply(ScalarOp::Convert(Conversion::to(F32)), &[&narrow]);
    let spread = |value: &Expected, like: &Tensor| {
        apply(Op::Broadcast { dims: vec![], shape: like.ty().shape.clone() }, &[value])
    };
    let filter = spread(&three.into(), &operands[1]);
    let sums = apply(op.clone(), &[&spread(&wide, &operands[0]), &filter]);
    let unrounded = apply(op, &[&spread(&third.into(), &operands[0]), &filter]).value;
    assert!(matches(&sums, &unrounded));
    assert!(!matches(&sums, &scaled(&unrounded, 1.01)));
}

#[test]
fn truncation_to_tf32_passes_through_many_layers() {
    let mut random = Random::new(4);
    let layer = Op::from(Convolution::new(F32, 16, 64, 64, vec![Axis::new(1, 1)]));
    let truncated = |tensor: &Tensor| {
        let cut = |index| f32::from_bits((tensor.get(index).as_f64() as f32).to_bits() & !0x1fff);
        Tensor::from_fn(tensor.ty().clone(), |index| f64::from(cut(index)).into())
    };
    let mut found = random.tensor(&TensorType::new(F32, [16, 1, 64]));
    let mut value = Expected::from(found.clone());
    for _ in 0..30 {
        let filter = random.tensor(&TensorType::new(F32, [64, 1, 64]));
        found = evaluate(&layer, &[truncated(&found), truncated(&filter)]).unwrap();
        value = expect(
            &layer,
            &[value, filter.into()],
            Leeway { tf32: true, contraction: true, ..Default::default() },
        )
        .unwrap();
        let judgement = value.judge(&found).unwrap();
        assert!(!judgement.is_wrong() && judgement.unjudged == 0, "{judgement}");
    }
    assert!(!matches(&value, &scaled(&found, 1.1)));
}

#[test]
fn an_exponential_that_overflows_is_still_a_safe_divisor() {
    let ty = TensorType::new(F16, [2]);
    let one = Expected::from(Tensor::splat(ty.clone(), 1.0.into()));
    let power = apply(ScalarOp::Unary(Unary::Exp), &[&Tensor::from_values(ty, &[12.0, 0.5]).into()]);
    let sigmoid =
        apply(ScalarOp::Binary(Binary::Div), &[&one, &apply(ScalarOp::Binary(Binary::Add), &[&one, &power])]);
    assert!(matches(&sigmoid, &with(&sigmoid.value, 0, (-12f64).exp())));
    assert!(!matches(&sigmoid, &with(&sigmoid.value, 0, 1e-4)));
}

#[test]
fn an_element_without_a_useful_bound_matches_only_if_it_is_plainly_close() {
    let judge = |slack, found| {
        let expected = Expected { slack: Some(single(F64, slack)), ..single(F32, 1.0).into() };
        let Judgement { report, unjudged } = expected.judge(&single(F32, found)).unwrap();
        [report.checked, report.mismatches, unjudged]
    };
    assert_eq!(judge(0.25, 1.125), [1, 0, 0]);
    for slack in [3.0, f64::INFINITY] {
        assert_eq!(judge(slack, 1.001), [1, 0, 0]);
        assert_eq!(judge(slack, -1.0), [0, 0, 1]);
    }
    assert_eq!(judge(3.0, 5.0), [1, 1, 0]);
    assert_eq!(judge(f64::INFINITY, f64::NAN), [0, 0, 1]);
}

#[test]
fn a_bound_that_reaches_past_the_range_admits_an_overflow() {
    let is_wrong = |slack: f64, actual: f64| {
        let expected = Expected { slack: Some(single(F64, slack)), ..single(F16, 60000.0).into() };
        expected.judge(&single(F16, actual)).unwrap().is_wrong()
    };
    assert!(!is_wrong(6000.0, f64::INFINITY));
    assert!(is_wrong(5000.0, f64::INFINITY));
    assert!(is_wrong(6000.0, f64::NEG_INFINITY));
    assert!(is_wrong(6000.0, f64::NAN));
}

#[test]
fn a_product_with_an_infinite_factor_may_be_nan() {
    let is_nan_wrong = |first: f64| {
        let factors = Tensor::from_values(TensorType::new(F32, [1, 3]), &[first, 1e-30, 1e-30]);
        let op = Op::Reduce { kind: ReduceKind::Product, dims: vec![1] };
        let product = expected(&op, &[factors], Leeway::default());
        product.judge(&with(&product.value, 0, f64::NAN)).unwrap().is_wrong()
    };
    assert!(!is_nan_wrong(f64::INFINITY));
    assert!(is_nan_wrong(1e30));
}

#[test]
fn an_integer_in_doubt_may_wrap_or_flip_bits() {
    let is_wrong = |op: Op, [a, b]: [f64; 2], slack: f64, found: f64| {
        let square =
            |element, value: f64| Tensor::splat(TensorType::new(element, [1, 1]), element.fit(value.into()));
        let a = Expected { slack: Some(square(F64, slack)), reproducible: false, ..square(I32, a).into() };
        let expected = apply(op, &[&a, &square(I32, b).into()]);
        expected.judge(&square(I32, found)).unwrap().is_wrong()
    };
    let binary = |op| Op::from(ScalarOp::Binary(op));
    for op in [binary(Binary::Mul), Op::Matmul { sums: I32 }] {
        assert!(!is_wrong(op.clone(), [21474836.0, 100.0], 1.0, -2147483596.0));
        assert!(is_wrong(op, [21474830.0, 100.0], 1.0, -2147483596.0));
    }
    assert!(!is_wrong(binary(Binary::Xor), [6.0, 2.0], 2.0, 7.0));
    assert!(is_wrong(binary(Binary::Xor), [6.0, 2.0], 0.0, 7.0));
}

#[test]
fn an_unbounded_integer_may_be_anywhere_in_its_range() {
    let least = Tensor::splat(TensorType::new(I64, [1]), i64::MIN.into());
    let is_wrong = |slack: f64| {
        let least = Expected { slack: Some(single(F64, slack)), reproducible: false, ..least.clone().into() };
        let converted = apply(ScalarOp::Convert(Conversion::to(F32)), &[&least]);
        converted.judge(&single(F32, 9e18)).unwrap().is_wrong()
    };
    assert!(!is_wrong(f64::INFINITY));
    assert!(is_wrong(1e18));
}

#[test]
fn a_nan_of_which_nothing_is_known_may_be_equal() {
    let equals = |nan: Expected| {
        let operands = [nan, single(F32, 1.0).into()];
        let expected =
            expect(&ScalarOp::Compare(Predicate::Eq).into(), &operands, Leeway::default()).unwrap();
        matches(&expected, &Tensor::splat(TensorType::new(I1, [1]), Scalar::Int(1)))
    };
    let nan = Expected::from(single(F32, f64::NAN));
    assert!(equals(nan.clone().rewritten(0.0)) && !equals(nan));
}
