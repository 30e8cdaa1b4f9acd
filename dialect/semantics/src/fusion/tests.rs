use super::*;
use crate::ElementType::{F16, F32};
use crate::random::Random;
use crate::{Axis, Binary, Conversion, Convolution, ReduceKind, ScalarOp, Unary, reference};

fn reduce(kind: ReduceKind, dims: &[usize]) -> Op {
    Op::Reduce { kind, dims: dims.to_vec() }
}

/// A convolution to `tensor<{batch}x4x4x8xf16>`, whose result is value 2 and the only result.
fn convolved(batch: usize) -> Fusion {
    let problem = Convolution::new(F16, batch, 3, 8, vec![Axis::new(4, 1); 2]);
    Fusion::of(problem.clone(), &problem.operand_types()).unwrap()
}

/// The same with a chain of ops behind it, whose end is a result too.
fn followed(batch: usize, ops: &[Op]) -> Result<ColumnReductions, String> {
    let mut fusion = convolved(batch);
    let end = ops.iter().fold(2, |value, op| fusion.push(op.clone(), &[value]).unwrap());
    fusion.results.push(end);
    ColumnReductions::read(&fusion).map_err(|error| error.to_string())
}

#[test]
fn the_least_bytes_leave_out_the_pixels_that_no_op_reads() {
    let layer = |stride| Convolution::new(F16, 1, 8, 8, vec![Axis { stride, ..Axis::new(4, 1) }; 2]);
    let mut fusion = Fusion::of(layer(2), &layer(2).operand_types()).unwrap();
    let [pixel, filter] = [16, 128];
    assert_eq!(fusion.least_bytes(), 4 * pixel + filter + 4 * pixel);
    let sibling = fusion.push(layer(1), &[0, 1]).unwrap();
    fusion.results.push(sibling);
    assert_eq!(fusion.least_bytes(), 16 * pixel + filter + 20 * pixel);
}

#[test]
fn the_normal_form_computes_the_same() {
    let ty = TensorType::new(F32, [3]);
    let mut fusion = Fusion::new(vec![ty.clone(); 3]);
    fusion.push(ScalarOp::Unary(Unary::Exp), &[0]).unwrap();
    let difference = fusion.push(ScalarOp::Binary(Binary::Sub), &[2, 1]).unwrap();
    let product = fusion.push(ScalarOp::Binary(Binary::Mul), &[difference, 2]).unwrap();
    fusion.results = vec![product, 0, difference, product];

    let normal = fusion.normalized();
    assert_eq!((&normal.operands[..], &normal.fusion.results[..]), (&[2, 1, 2][..], &[3, 4][..]));
    assert_eq!(normal.fusion.normalized().fusion, normal.fusion);
    normal.fusion.validate().unwrap();
    let inputs = Random::new(0).tensors(&fusion.arguments);
    let results = normal.fusion.evaluate(&permute(&inputs, &normal.operands), reference::evaluate).unwrap();
    assert_eq!(
        normal.original_results(&inputs, &results),
        fusion.evaluate(&inputs, reference::evaluate).unwrap()
    );
    assert_eq!(normal.fusion.to_string(), "sub to tensor<3xf32>, then mul to tensor<3xf32>");
}

#[test]
fn wrong_numbers_and_types_are_invalid() {
    let edits: [fn(&mut Fusion); 3] = [
        |fusion| fusion.results[0] = 3,
        |fusion| fusion.nodes[0].operands[1] = 2,
        |fusion| fusion.nodes[0].ty.element = F32,
    ];
    for edit in edits {
        let mut fusion = convolved(2);
        assert!(fusion.validate().is_ok() && fusion.as_op().is_some());
        edit(&mut fusion);
        assert!(fusion.validate().is_err(), "{fusion:?}");
    }
}

#[test]
fn each_reduction_gets_only_its_own_steps() {
    let mut fusion = convolved(2);
    assert_eq!(ColumnReductions::read(&fusion).unwrap().reductions, []);
    let wide = fusion.push(ScalarOp::Convert(Conversion::to(F32)), &[2]).unwrap();
    let squares = fusion.push(ScalarOp::Binary(Binary::Mul), &[wide, wide]).unwrap();
    for (value, kind) in [(2, ReduceKind::Sum), (wide, ReduceKind::Mean), (squares, ReduceKind::Sum)] {
        let total = fusion.push(reduce(kind, &[0, 1, 2]), &[value]).unwrap();
        fusion.results.push(total);
    }
    let read = ColumnReductions::read(&fusion).unwrap();
    let words = read.reductions.iter().map(|it| format!("{} of [{}] to {}", it.kind, it.formula, it.ty));
    assert_eq!(
        words.collect_vec(),
        [
            "sum of [] to tensor<8xf16>",
            "mean of [convert to f32] to tensor<8xf32>",
            "sum of [convert to f32, mul] to tensor<8xf32>"
        ]
    );
}

#[test]
fn only_sums_over_all_pixels_are_column_reductions() {
    let sum = |dims: &[usize]| reduce(ReduceKind::Sum, dims);
    let reshape = |shape: &[usize]| Op::Reshape { shape: shape.to_vec() };
    assert!(followed(1, &[sum(&[1, 2])]).is_ok());
    assert!(followed(2, &[reshape(&[32, 8]), sum(&[0]), reshape(&[1, 1, 1, 8])]).is_ok());
    let refused = [
        (vec![sum(&[1, 2])], "over all pixels"),
        (vec![sum(&[0, 1, 2, 3])], "over all pixels"),
        (vec![reduce(ReduceKind::Max, &[0, 1, 2])], "not a max"),
        (vec![reshape(&[8, 32]), sum(&[1])], "keep the channels apart"),
        (vec![Op::Reverse { dims: vec![3] }, sum(&[0, 1, 2])], "cannot take a reverse"),
        (vec![sum(&[0, 1, 2]), ScalarOp::Unary(Unary::Neg).into()], "as it lies"),
        (vec![ScalarOp::Unary(Unary::Neg).into()], "no further results"),
    ];
    for (ops, reason) in refused {
        let refusal = followed(2, &ops).unwrap_err();
        assert!(refusal.contains(reason), "{refusal}");
    }
}
