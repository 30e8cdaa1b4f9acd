//! Convolutions compiled for the host, against the interpreter.

use convoy_bundle::Target;
use convoy_codegen::{host, schedules};
use convoy_compiler::{Machine, Options, Route};
use convoy_ir::{Builder, Mlir, Module, Schedule, Value, interpreter};
use convoy_runtime::{LoadOptions, Program};
use convoy_semantics::ElementType::{self, *};
use convoy_semantics::{Axis, Convolution, Direction, random::Random};
use itertools::Itertools;
use serde_json::json;

/// A convolution, and the schedules to compute it by. `None` leaves it, unfused, to the pipeline.
type Case = (Convolution, Vec<Option<Schedule>>);

fn ranked(problem: &Convolution) -> Vec<Schedule> {
    schedules(problem, &Machine::new(Target::Host))
        .unwrap()
        .into_iter()
        .map(|ranked| ranked.schedule)
        .collect()
}

/// Compiles the cases as one program, runs it, and compares each result.
fn assert_match(cases: &[Case], random: &mut Random) {
    let mlir = Mlir::new();
    let values = cases.iter().map(|(problem, _)| random.tensors(&problem.operand_types())).collect_vec();
    // A constant filter is packed by the compiler, and any other by kernels.
    let is_constant = |case: usize, operand: usize| operand == 1 && !case.is_multiple_of(3);
    let numbered = values.iter().enumerate().flat_map(|(case, operands)| {
        operands.iter().enumerate().map(move |(operand, value)| (is_constant(case, operand), value))
    });
    let inputs = numbered.clone().filter(|pair| !pair.0).map(|pair| pair.1.clone()).collect_vec();
    let types = inputs.iter().map(|input| input.ty().clone()).collect_vec();
    let mut module = Module::build(mlir.context(), &types, |builder, arguments| {
        let mut arguments = arguments.iter().copied();
        let mut all = numbered.map(|(constant, value)| match constant {
            true => builder.constant(value),
            false => arguments.next().unwrap(),
        });
        let results = cases.iter().flat_map(|(problem, schedules)| {
            let operands = all.by_ref().take(problem.operand_types().len()).collect_vec();
            schedules.iter().map(move |schedule| convolve(builder, problem, schedule.as_ref(), &operands))
        });
        Ok(results.collect())
    })
    .unwrap();

    let expected = interpreter::expect(module.entry().unwrap(), &inputs, Default::default()).unwrap();
    let bundle = convoy_compiler::compile(&mut module, &Options::new(Route::Cpu, Target::Host)).unwrap();
    let found =
        Program::load(&bundle, &LoadOptions::default()).unwrap().executor().unwrap().run(&inputs).unwrap();
    let each = cases
        .iter()
        .flat_map(|(problem, schedules)| schedules.iter().map(move |schedule| (problem, schedule)));
    for ((problem, schedule), (expected, found)) in each.zip_eq(expected.iter().zip_eq(&found)) {
        let (report, schedule) = (expected.compare(found).unwrap(), schedule.iter().join(""));
        assert!(
            report.matches(),
            "{problem} ({}) {schedule}: {report}\n{:?}",
            problem.layout,
            problem.epilogue
        );
    }
}

fn convolve<'c>(
    builder: Builder<'c>,
    problem: &Convolution,
    schedule: Option<&Schedule>,
    operands: &[Value<'c>],
) -> Value<'c> {
    let Some(schedule) = schedule else { return builder.unfused(problem.clone(), operands).unwrap() };
    let result = builder.op(problem.clone(), operands).unwrap();
    result.defining_operation().unwrap().set_schedule(schedule);
    result
}

fn any_convolution(random: &mut Random) -> Convolution {
    use Direction::*;
    let forward = random.convolution();
    let direction = random.pick(&[Forward, Forward, BackwardInput, BackwardFilter]);
    let mut problem = Convolution { direction, ..forward.bare() };
    if problem.element == F64 && random.one_in(2) {
        problem.element = random.pick(&[I32, I64]);
        problem.sums = problem.element;
    }
    problem.epilogue = forward.epilogue.map(|_| random.epilogue(&problem));
    problem
}

/// Sends each convolution through the whole pipeline, and through every solver that the pipeline does not pick.
fn sweep(seed: u64, count: usize) {
    let mut random = Random::new(seed);
    for _ in 0..count / 10 {
        let cases = [(); 10].map(|()| {
            let problem = any_convolution(&mut random);
            let solvers = ranked(&problem).into_iter().unique_by(|schedule| schedule.solver.clone());
            let schedules = [None].into_iter().chain(solvers.skip(1).map(Some)).collect();
            (problem, schedules)
        });
        assert_match(&cases, &mut random);
    }
}

fn schedule(settings: serde_json::Value) -> Option<Schedule> {
    Some(serde_json::from_value(settings).unwrap())
}

#[test]
fn random_convolutions_match_the_interpreter() {
    sweep(1, 300);
}

#[test]
fn any_valid_schedule_matches_the_interpreter() {
    let mut random = Random::new(2);
    let cases = (0..24).map(|index| {
        let element = [F32, I8, I8, BF16][index % 4];
        let axes = (0..2)
            .map(|_| Axis { input_dilation: 1, ..random.axis(14) })
            .filter(|axis| axis.validate().is_ok());
        let axes = axes.chain([Axis { low: 1, high: 1, ..Axis::new(9, 3) }]).take(2).collect_vec();
        let groups = random.pick(&[1, 1, 2]);
        let (channels, filters) = (groups * random.between(1..=70), groups * random.between(1..=70));
        let mut problem = Convolution { groups, ..Convolution::new(element, 2, channels, filters, axes) };
        problem.epilogue = random.one_in(2).then(|| random.epilogue(&problem));
        let (pixels, vectors) = random.pick(&[(1, 1), (1, 5), (3, 3), (5, 2), (11, 1)]);
        let settings = json!({
            "solver": "blocked", "pixels": pixels, "vectors": vectors,
            "dot": if element == I8 { 2 + index % 2 * 2 } else { 1 },
            "depth": random.pick(&[1, 6, 40, 1000]), "tiles": random.pick(&[1, 2, 5, 100]),
            "panels": random.pick(&[1, 2, 100]),
        });
        (problem, vec![schedule(settings)])
    });
    assert_match(&cases.collect_vec(), &mut random);
}

#[test]
fn depthwise_rows_of_any_length_match_the_interpreter() {
    let mut random = Random::new(3);
    let cases = (1..=8).map(|pixels| {
        let along = Axis {
            low: random.pick(&[0, 1, 12]),
            high: random.pick(&[0, 2, 12]),
            ..Axis::new(40, pixels + 1)
        };
        let along = Axis { stride: random.between(1..=2), ..along };
        let groups = random.pick(&[3, 21, 300]);
        let mut problem = Convolution { groups, ..Convolution::new(F32, 1, groups, groups, vec![along]) };
        problem.epilogue = Some(random.epilogue(&problem));
        (problem, vec![schedule(json!({"solver": "channelwise", "pixels": pixels}))])
    });
    assert_match(&cases.collect_vec(), &mut random);
}

#[test]
fn input_dilation_with_too_many_phases_is_padded() {
    let axes =
        vec![Axis { input_dilation: 2, ..Axis::new(3, 2) }, Axis { input_dilation: 65, ..Axis::new(3, 5) }];
    let problem = Convolution::new(F32, 1, 2, 8, axes);
    assert_eq!(ranked(&problem)[0].solver, "blocked");
    assert_match(&[(problem, vec![None])], &mut Random::new(4));
}

/// A sum of 127 × 127 or 128 × 128 twice over is past what a saturating 16-bit instruction holds.
#[test]
fn int8_sums_are_exact_at_the_ends_of_the_range() {
    use convoy_semantics::Tensor;
    let (mlir, problem) = (Mlir::new(), Convolution::new(I8, 1, 64, 16, vec![Axis::new(6, 1)]));
    let types = problem.operand_types();
    let mut module = Module::build(mlir.context(), &types, |builder, operands| {
        let by = |dot| json!({"solver": "blocked", "pixels": 2, "vectors": 1, "dot": dot, "depth": 64, "tiles": 1, "panels": 1});
        Ok([2, 4].map(|dot| convolve(builder, &problem, schedule(by(dot)).as_ref(), operands)).to_vec())
    })
    .unwrap();
    let bundle = convoy_compiler::compile(&mut module, &Options::new(Route::Cpu, Target::Host)).unwrap();
    let mut executor = Program::load(&bundle, &LoadOptions::default()).unwrap().executor().unwrap();
    for (x, w) in [(-128_i64, -128_i64), (127, 127), (127, -128), (-128, 127)] {
        let inputs = [Tensor::splat(types[0].clone(), x.into()), Tensor::splat(types[1].clone(), w.into())];
        for result in executor.run(&inputs).unwrap() {
            assert_eq!(result.as_splat(), Some((64 * x * w).into()));
        }
    }
}

#[test]
fn layers_of_real_size_are_not_left_to_plain() {
    let axis = |stride| Axis { stride, low: 1, high: 1, ..Axis::new(56, 3) };
    let directions = [Direction::Forward, Direction::BackwardInput, Direction::BackwardFilter];
    let elements: [ElementType; 4] = [F32, F16, F64, I8];
    for (direction, element, stride, groups) in
        itertools::iproduct!(directions, elements, [1, 2], [1, 2, 128])
    {
        let problem = Convolution {
            direction,
            groups,
            ..Convolution::new(element, 8, 128, 128, vec![axis(stride); 2])
        };
        let allowed: &[_] = match (groups, direction) {
            (128, Direction::BackwardFilter) => &["blocked", "channelwise"],
            (128, _) => &["channelwise"],
            _ => &["blocked"],
        };
        assert!(allowed.contains(&&*ranked(&problem)[0].solver), "{problem}");
    }
}

/// The features are read once, so this test runs itself again in a process that has none.
#[test]
fn the_portable_fallback_matches_the_interpreter() {
    if host::features().is_empty() {
        return sweep(5, 30);
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let done =
        command.args(["portable_fallback", "int8_sums"]).env("CONVOY_CPU_FEATURES", "none").output().unwrap();
    let report = String::from_utf8_lossy(&done.stdout);
    assert!(done.status.success() && report.contains("2 passed"), "{report}");
}
