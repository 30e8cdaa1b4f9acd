use crate::{assert_exact, count};
use convoy_ir::{Mlir, Module};
use convoy_semantics::ElementType::{BF16, F16, F32, I1, I8};
use convoy_semantics::{Op, Slice, TensorType, random::Random};

#[test]
fn shuffles_keep_their_values() {
    let mlir = Mlir::new();
    let (mut whole, mut split) = (0, 0);
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let (parts, each) = (random.between(1..=5), random.between(1..=12));
        let outer = random.pick(&[&[][..], &[3], &[2, 1, 3], &[0, 2]]);
        let shape = |last: &[usize]| [outer, last].concat();
        let ty = TensorType::new(random.pick(&[F16, BF16, F32, I8, I1]), shape(&[each]));
        let (channels, dim) = (parts * each, outer.len());
        let mut module = Module::build(mlir.context(), &vec![ty; parts], |builder, arguments| {
            let joined = builder.op(Op::Concatenate { dim }, arguments)?;
            let groups = if random.one_in(6) { [each, parts] } else { [parts, each] };
            let order: Vec<_> = (0..dim).chain([dim + 1, dim]).collect();
            let moved = builder.transpose(builder.reshape(joined, &shape(&groups))?, &order)?;
            let shuffled = builder.reshape(moved, &shape(&[channels]))?;
            let width = (channels / random.between(1..=3)).max(1);
            let mut results = Vec::from_iter(random.one_in(5).then_some(shuffled));
            for start in (usize::from(random.one_in(8))..channels).step_by(width) {
                let mut slice = Slice::all(&shape(&[channels]));
                (slice.start[dim], slice.limit[dim]) = (start, channels.min(start + width));
                slice.stride[dim] = if random.one_in(12) { 2 } else { 1 };
                results.push(builder.slice(shuffled, slice)?);
            }
            Ok(results)
        })
        .unwrap();
        assert_exact(&mut module, "conv-fuse-shuffles", &mut random);
        let ops = module.entry().unwrap().body().operations();
        if let Some(map) = ops.iter().find(|op| op.name() == "conv.map") {
            assert_eq!(count(&module, "conv.concatenate") + count(&module, "conv.transpose"), 0);
            *if map.result().tensor_type().shape[0] > 1 { &mut split } else { &mut whole } += 1;
        }
    }
    assert!(whole > 20 && split > 5, "only {whole} were fused whole, and {split} with their split");
}
