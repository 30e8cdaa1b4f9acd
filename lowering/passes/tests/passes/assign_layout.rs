use crate::programs::assert_exact_on_programs;
use crate::{any_direction, assert_exact, convolutions, fused};
use convoy_ir::Mlir;
use convoy_semantics::random::Random;

#[test]
fn every_direction_and_rank_becomes_channels_last() {
    let mlir = Mlir::new();
    for seed in 0..150 {
        let mut random = Random::new(seed);
        let problem = any_direction(&mut random);
        let mut module = fused(mlir.context(), &problem);
        assert_exact(&mut module, "conv-assign-layout", &mut random);
        assert!(convolutions(&module)[0].is_channels_last(), "{module}");
    }
}

#[test]
fn moving_transposes_keeps_the_values() {
    assert_exact_on_programs("conv-assign-layout", 1000..1400);
    assert_exact_on_programs("conv-fuse-epilogue,conv-fuse-elementwise,conv-assign-layout", 1400..1550);
}
