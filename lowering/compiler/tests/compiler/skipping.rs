//! Layers whose tiles skip taps in the padding.

use crate::gpu_programs::{Form, Trial, of_each_family, program};
use crate::simulated::assert_right;
use convoy_bundle::Target;
use convoy_codegen::Machine;
use convoy_ir::{Mlir, Module};
use convoy_semantics::random::Random;
use convoy_semantics::{Axis, Convolution, Direction, ElementType};

/// Dilated images and short videos of a few tiles, each with `hopper`'s schedules.
pub fn trials(random: &mut Random, count: usize) -> Vec<Trial> {
    let mut trials = Vec::new();
    while trials.len() < count {
        let dilation = random.between(1..=6);
        let taps = random.between(2..=4);
        let reach = (taps - 1) * dilation;
        let [low, high] = [(); 2].map(|()| random.between(0..=reach + 1) as i64);
        let stride = random.pick(&[1, 1, 2]);
        let outer = Axis { low, high, dilation, stride, ..Axis::new(random.between(2..=9), taps) };
        let same = |size| Axis { low: 1, high: 1, ..Axis::new(size, 3) };
        let axes = match random.one_in(2) {
            true => vec![outer, same(random.between(20..=90))],
            false => vec![outer, same(random.between(3..=6)), same(random.between(10..=20))],
        };
        let element = random.pick(&[ElementType::F16, ElementType::I8]);
        let problem = Convolution {
            direction: random.pick(&[Direction::Forward, Direction::Forward, Direction::BackwardInput]),
            ..Convolution::new(element, random.between(1..=3), random.pick(&[16, 80]), 16, axes)
        };
        if problem.validate().is_ok() && !problem.has_empty_tensor() && problem.operations() < 6e7 {
            let mut schedules = of_each_family(random, &problem, &Machine::new(Target::Sm90a));
            schedules.retain(|it| it.solver == "hopper" && !it.fields.contains_key("resident_filter"));
            trials.extend((!schedules.is_empty()).then_some((problem, schedules)));
        }
    }
    trials
}

#[test]
fn tiles_that_skip_taps_are_right() {
    let mlir = Mlir::new();
    let mut random = Random::new(crate::seed());
    for trial in trials(&mut random, 24) {
        assert_right(
            program(mlir.context(), &[trial], Form::Choices),
            Machine::new(Target::Sm90a),
            &mut random,
        );
    }
}

/// The producer goes by each phase's taps, so the consumers would wait for steps that never come.
#[test]
fn a_phase_may_lack_some_of_an_inner_sweeps_taps() {
    let mlir = Mlir::new();
    for count in [2, 3] {
        let source = format!(
            "func.func @main(%x: tensor<1x8x64x32xf16>, %w: tensor<32x3x3x32xf16>) -> tensor<1x8x64x32xf16> {{
               %y = conv.implicit_gemm gather %x, %w mnk [512, 32, 288] image {{batch = 1, channels = 32, pitch = 16384}}
                 sweeps [{{dilation = 4, pitch = 2048, size = 8, start = -4, taps = 3, windows = 8}},
                         {{pitch = 32, size = 64, start = -1, taps = 3, windows = 64,
                           phases = [{{count = {count}, offset = 0, tap = 0}}]}}]
                 schedule hopper<tile_m = 64, tile_n = 32>
                 : (tensor<1x8x64x32xf16>, tensor<32x3x3x32xf16>) -> tensor<1x8x64x32xf16>
               return %y : tensor<1x8x64x32xf16>
             }}"
        );
        let module = Module::parse(mlir.context(), source, "phases.mlir").unwrap();
        assert_right(module, Machine::new(Target::Sm90a), &mut Random::new(crate::seed()));
    }
}
