use crate::{assert_exact, convolutions, count};
use convoy_ir::{Mlir, Module};
use convoy_semantics::ElementType::{F16, F32, I8, I32};
use convoy_semantics::{Op, Slice, TensorType, random::Random};

fn shuffled(mut items: Vec<usize>, random: &mut Random) -> Vec<usize> {
    items.sort_by_cached_key(|_| random.pick(&[0, 1, 2, 3, 4, 5, 6]));
    items
}

#[test]
fn chains_of_moves_keep_their_values() {
    let mlir = Mlir::new();
    let mut merged = 0;
    let shapes: [&[usize]; 7] =
        [&[2, 3, 4, 2], &[6, 8], &[4, 12], &[2, 1, 24], &[3, 2, 2, 4], &[8, 3, 2], &[2, 2, 2, 2, 3]];
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let first = TensorType::new(F32, random.pick(&shapes));
        let mut module = Module::build(mlir.context(), &[first], |builder, arguments| {
            let mut value = arguments[0];
            for _ in 0..3 {
                let dims = (0..value.tensor_type().rank()).collect();
                value = builder
                    .reshape(builder.transpose(value, &shuffled(dims, &mut random))?, random.pick(&shapes))?;
            }
            let mut shape = value.tensor_type().shape;
            let mut slice = Slice::all(&shape);
            let dim = random.pick(&[0, 1]);
            slice.start[dim] = shape.remove(dim) - 1;
            Ok(vec![builder.reshape(builder.slice(value, slice)?, &shape)?])
        })
        .unwrap();
        let before = count(&module, "conv.transpose");
        assert_exact(&mut module, "conv-merge-transposes", &mut random);
        assert!(count(&module, "conv.transpose") <= before);
        merged += usize::from(count(&module, "conv.transpose") < before);
    }
    assert!(merged > 75, "only {merged} were merged");
}

#[test]
fn batches_of_matrices_become_groups() {
    let mlir = Mlir::new();
    for seed in 0..40 {
        let mut random = Random::new(seed);
        let (element, sums) = random.pick(&[(F16, F16), (F16, F32), (F32, F32), (I8, I32)]);
        let batch: &[usize] = random.pick(&[&[3][..], &[2, 3], &[1, 2, 1]]);
        let [m, k, n] = [(); 3].map(|()| random.pick(&[1, 2, 5]));
        let types = [[m, k], [k, n]].map(|matrix| TensorType::new(element, [batch, &matrix].concat()));
        let mut module = crate::unfused(mlir.context(), Op::Matmul { sums }, &types);
        assert_exact(&mut module, convoy_passes::OPTIMIZE, &mut random);
        assert_eq!(convolutions(&module)[0].groups, batch.iter().product::<usize>());
    }
}
