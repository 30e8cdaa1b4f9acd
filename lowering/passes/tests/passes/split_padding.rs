use crate::{any_direction, assert_exact, convolutions, fused};
use convoy_ir::Mlir;
use convoy_semantics::random::Random;

#[test]
fn leaves_even_padding_and_keeps_the_values() {
    let mlir = Mlir::new();
    for seed in 0..300 {
        let mut random = Random::new(seed);
        let mut module = fused(mlir.context(), &any_direction(&mut random));
        assert_exact(&mut module, "conv-split-padding", &mut random);
        for axis in &convolutions(&module)[0].axes {
            assert!(axis.low == axis.high && axis.low >= 0 && axis.input_dilation == 1, "{module}");
        }
    }
}
