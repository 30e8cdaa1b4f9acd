use crate::{any_direction, assert_exact, convolutions, fused};
use convoy_ir::{Mlir, Module};
use convoy_semantics::ElementType::{BF16, F16, I8};
use convoy_semantics::{Axis, Convolution, Op, random::Random};

const UNLIMITED: &str = "conv-pad-channels{float-growth=100 int8-growth=2000}";

#[test]
fn keeps_the_values() {
    let (mlir, mut padded) = (Mlir::new(), 0);
    for seed in 0..200 {
        let mut random = Random::new(seed);
        let problem = any_direction(&mut random);
        let mut module = fused(mlir.context(), &problem);
        assert_exact(&mut module, random.pick(&["conv-pad-channels", UNLIMITED]), &mut random);
        padded += usize::from(convolutions(&module) != [problem]);
    }
    assert!(padded > 40, "only {padded} were padded");
}

#[test]
fn two_layers_keep_the_values() {
    let (mlir, mut cancelled) = (Mlir::new(), 0);
    for seed in 0..200 {
        let mut random = Random::new(seed);
        let (element, groups) = (random.pick(&[F16, BF16, I8]), random.pick(&[1, 1, 2]));
        let mut layer = |channels, filters| loop {
            let axes = vec![Axis { low: 1, high: 1, ..Axis::new(5, 3) }];
            let mut problem = Convolution {
                groups,
                ..Convolution::new(element, 2, groups * channels, groups * filters, axes)
            };
            problem.epilogue = Some(random.epilogue(&problem));
            if problem.result_type().element == element {
                break problem;
            }
        };
        let (first, second) = (layer(8, 6), layer(6, 7));
        let own = first.operand_types().len();
        let types = [&first.operand_types(), &second.operand_types()[1..]].concat();
        let mut module = Module::build(mlir.context(), &types, |builder, arguments| {
            let between = builder.op(first, &arguments[..own])?;
            Ok(vec![builder.op(second, &[&[between], &arguments[own..]].concat())?])
        })
        .unwrap();
        assert_exact(&mut module, UNLIMITED, &mut random);
        let operations = module.entry().unwrap().body().operations();
        let slices = operations.iter().filter(|op| matches!(op.op(), Some(Op::Slice(_))));
        cancelled += usize::from(slices.count() == 1);
    }
    assert!((50..200).contains(&cancelled), "{cancelled} slices were cancelled");
}
