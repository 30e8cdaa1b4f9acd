//! Arrangements keep a convolution's values.

use super::{Arranged, Arrangement};
use convoy_ir::Schedule;
use convoy_semantics::random::Random;
use convoy_semantics::{Convolution, Direction, ElementType, Fusion, Layout, reference};
use itertools::iproduct;
use strum::VariantArray;

#[test]
fn every_arrangement_keeps_the_sums() {
    let mut random = Random::new(5);
    let mut seen = Vec::new();
    for _ in 0..600 {
        let drawn = random.convolution().bare();
        let (direction, layout) = (random.pick(Direction::VARIANTS), Layout::channels_last(drawn.axes.len()));
        let problem =
            Convolution { direction, element: ElementType::I8, sums: ElementType::I32, layout, ..drawn };
        if Arranged::applies(&problem).is_err() || problem.operations() > 2e4 {
            continue;
        }
        let operands = random.tensors(&problem.operand_types());
        let expected = reference::evaluate(&problem.clone().into(), &operands).unwrap();
        for arrangement in Arranged::space(&problem) {
            let arrangement = Arrangement { transposes: random.one_in(2), ..arrangement };
            let multiple = random.pick(&[1, 32]);
            let mut arranged =
                Arranged::with_span(&problem, arrangement, |it| it.next_multiple_of(multiple)).unwrap();
            let parts = arranged.gemm.depth().div_ceil(16).min(random.between(1..=2));
            arranged.split(parts, 16).unwrap();
            let fusion = Fusion::of(arranged.gemm.clone(), &arranged.gemm.operand_types()).unwrap();
            let expansion = arranged
                .expansion(fusion, Schedule { solver: "any".into(), fields: Default::default() }, 1)
                .unwrap();
            let found = expansion.evaluate(&operands, Clone::clone, |stage, given| {
                stage.fusion.evaluate(given, reference::evaluate)
            });
            assert_eq!(found.unwrap(), std::slice::from_ref(&expected), "{problem} as {arrangement:?}");
            seen.push((problem.direction, arrangement.fold || arrangement.merge, arrangement.pack > 1));
        }
    }
    use Direction::*;
    let folded = [(Forward, true, false), (BackwardInput, true, false), (BackwardFilter, true, false)];
    for kind in iproduct!([Forward, BackwardInput, BackwardFilter], [false], [false, true]).chain(folded) {
        assert!(seen.contains(&kind), "no case of {kind:?}");
    }
}
