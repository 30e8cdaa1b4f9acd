//! The values of generated convolutions.

use clap::Parser;
use convoy_import::driver::DriverLine;
use convoy_ir::{Mlir, interpreter};
use convoy_semantics::{Tensor, TensorType, random::Random};

/// The values of a line's first result, for the inputs that `input` makes.
fn run(line: &str, mut input: impl FnMut(&str, TensorType) -> Tensor) -> Vec<f64> {
    let mlir = Mlir::new();
    let module = DriverLine::parse_from(line.split(' ')).build(mlir.context()).unwrap();
    let ports = module.entry().unwrap().inputs().unwrap();
    let inputs: Vec<_> = ports.into_iter().map(|port| input(&port.name.unwrap(), port.ty)).collect();
    interpreter::run(module.entry().unwrap(), &inputs).unwrap()[0]
        .values()
        .map(|value| value.as_f64())
        .collect()
}

#[test]
fn int8_results_use_their_range_and_seldom_saturate() {
    let mut random = Random::new(0);
    for channels in [1, 16, 512] {
        let line = format!("gen convint8 -n 2 -c {channels} -H 8 -W 8 -F 1 --epilogue bias,side");
        let values = run(&line, |_, ty| random.tensor(&ty));
        let share =
            |least| values.iter().filter(|value| value.abs() >= least).count() as f64 / values.len() as f64;
        assert!(share(127.0) < 0.02 && share(32.0) > 0.3, "{line}: {} and {}", share(127.0), share(32.0));
    }
}

#[test]
fn epilogue_steps_apply_in_order() {
    let cases = [
        ("scale,bias,side", [-1.0, 15.0]),
        ("bias,scale", [4.0, 20.0]),
        ("relu", [0.0, 1.0]),
        ("bias,relu6", [1.0, 5.0]),
        ("scale,bias,relu6", [0.0, 6.0]),
        ("leaky_relu", [-0.03, 1.0]),
        ("sigmoid", [0.047426, 0.731059]),
        ("tanh", [-0.995055, 0.761594]),
        ("silu", [-0.142278, 0.731059]),
        ("gelu", [-0.004050, 0.841345]),
    ];
    for (steps, expected) in cases {
        let line = format!("gen conv -n 2 -c 1 -k 1 -H 1 -W 1 -y 1 -x 1 -F 1 --epilogue {steps}");
        let values = run(&line, |name, ty| match name {
            "input" => Tensor::from_values(ty, &[-3.0, 1.0]),
            "filter" => Tensor::splat(ty, 1.into()),
            "side" => Tensor::splat(ty, 7.into()),
            _ => Tensor::splat(ty, 4.into()),
        });
        assert!(
            values.iter().zip(expected).all(|(got, want)| (got - want).abs() < 1e-6),
            "{steps}: {values:?}"
        );
    }
}

#[test]
fn output_padding_may_exceed_the_stride() {
    let line = "gen conv -m trans -n 1 -c 1 -k 1 --spatial_dim 1 -W 2 -x 2 -v 2 -X 3 -F 1";
    let values = run(line, |name, ty| {
        Tensor::from_values(ty, &if name == "input" { [1.0, 2.0] } else { [1.0, 10.0] })
    });
    assert_eq!(values, [1.0, 10.0, 2.0, 20.0, 0.0, 0.0, 0.0]);
}
