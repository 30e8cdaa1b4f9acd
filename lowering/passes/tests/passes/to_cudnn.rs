use crate::{any_direction, assert_exact, convolutions, fused};
use convoy_ir::{Mlir, Module, interpreter};
use convoy_passes::cudnn_candidates;
use convoy_semantics::{
    Axis, Binary, Convolution, ElementType, Formula, Map, MapOperand, Op, ScalarOp, TensorType,
};
use convoy_semantics::{random::Random, reference};
use itertools::{Itertools, iproduct};

#[test]
fn convolutions_become_calls_with_the_same_values() {
    let (mlir, mut integer_calls) = (Mlir::new(), 0);
    for (seed, symmetric) in iproduct!(0..300, [false, true]) {
        let mut random = Random::new(seed);
        let problem = any_direction(&mut random);
        let mut module = fused(mlir.context(), &problem);
        assert_exact(
            &mut module,
            &format!("convert-conv-to-cudnn{{symmetric-padding={symmetric}}}"),
            &mut random,
        );
        if !convolutions(&module).is_empty() {
            // A crop can leave nothing of the input, and cuDNN takes no empty tensor.
            let is_cropped_away = problem.axes.iter().any(|axis| axis.split_crops().rest.input == 0);
            assert!(!problem.element.is_float() || is_cropped_away, "{module}");
            continue;
        }
        let operations = module.entry().unwrap().body().operations();
        let calls = operations.iter().filter(|op| op.is_cudnn()).map(|op| op.decode().unwrap()).collect_vec();
        let [Op::Convolution(call)] = &calls[..] else { panic!("expected one call in {module}") };
        assert!(!symmetric || call.axes.iter().all(|axis| axis.low == axis.high), "{module}");
        integer_calls += usize::from(!problem.element.is_float());
    }
    assert!(integer_calls > 20, "only {integer_calls} calls were in int8");
}

#[test]
fn every_candidate_gives_the_same_values() {
    let (mlir, mut kinds) = (Mlir::new(), Vec::new());
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let problem = any_direction(&mut random);
        let (types, op) = (problem.operand_types(), Op::from(problem));
        let inputs = random.tensors(&types);
        let expected = [reference::evaluate(&op, &inputs).unwrap()];
        for candidate in cudnn_candidates(&op, &types, random.one_in(4)).unwrap_or_default() {
            let module = Module::build(mlir.context(), &types, |builder, operands| {
                Ok(vec![candidate.build(builder, operands)?])
            });
            let module = module.unwrap();
            assert_eq!(interpreter::run(module.entry().unwrap(), &inputs).unwrap(), expected, "{module}");
            kinds.push(candidate.name());
        }
    }
    assert_eq!(kinds.iter().unique().count(), 8, "{:?}", kinds.iter().counts());
}

/// The candidates for an f16 convolution with a bias.
fn names(channels: usize, groups: usize, high: i64, symmetric_padding: bool) -> Vec<String> {
    let element = ElementType::F16;
    let mut formula = Formula::new([element; 2]);
    formula.push(ScalarOp::Binary(Binary::Add), &[0, 1]).unwrap();
    let bias = MapOperand { ty: TensorType::new(element, [64]), dims: vec![2] };
    let problem = Convolution {
        groups,
        epilogue: Some(Map { operands: vec![bias], formula }),
        ..Convolution::new(element, 1, channels, 64, vec![Axis { high, ..Axis::new(8, 3) }])
    };
    let candidates = cudnn_candidates(&problem.clone().into(), &problem.operand_types(), symmetric_padding);
    candidates.unwrap().iter().map(|candidate| candidate.name()).collect()
}

#[test]
fn each_later_candidate_asks_less_of_cudnn() {
    assert_eq!(names(64, 1, 0, false), ["cudnn", "cudnn-bare"]);
    assert_eq!(names(64, 1, 1, false), ["cudnn", "cudnn-symmetric", "cudnn-bare", "cudnn-bare-symmetric"]);
    assert_eq!(names(64, 1, 1, true), ["cudnn", "cudnn-bare"]);
    assert_eq!(names(58, 1, 0, false), ["cudnn", "cudnn-padded", "cudnn-bare"]);
    assert_eq!(names(3, 1, 0, false), ["cudnn", "cudnn-padded", "cudnn-aligned", "cudnn-bare"]);
    assert_eq!(names(64, 64, 0, false), ["cudnn"]);
}
