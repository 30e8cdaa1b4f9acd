//! The tensor-core solvers' schedules, run by the simulator against the interpreter.

use crate::gpu_programs::{Form, family, for_generators, of_each_family, program};
use convoy_bundle::Target;
use convoy_codegen::{Machine, fusion_schedules};
use convoy_compiler::{Level, Options, Route, lower_to};
use convoy_ir::{Context, Mlir, Module, Schedule, interpreter, simulator};
use convoy_semantics::ElementType::F32;
use convoy_semantics::random::Random;
use convoy_semantics::*;
use itertools::{Itertools, iproduct};
use strum::VariantArray;

/// Lowers every candidate to a tile kernel, takes those through their text, and runs them.
#[track_caller]
pub fn assert_right(mut module: Module, machine: Machine, random: &mut Random) {
    let source = module.to_string();
    let types = module.entry().unwrap().inputs().unwrap().into_iter().map(|port| port.ty).collect_vec();
    let inputs = random.tensors(&types);
    let leeway = machine.permissions().leeway(machine.target, false);
    let expected = interpreter::expect(module.entry().unwrap(), &inputs, leeway).unwrap();
    let options = Options { machine, pipeline: Some(""), ..Options::new(Route::Nvptx, machine.target) };
    lower_to(&mut module, &options, Level::Tile).unwrap_or_else(|error| panic!("{error:#}\n{source}"));

    let mlir = Mlir::new();
    let parsed = Module::parse(mlir.context(), module.to_string(), "tile.mlir").unwrap();
    let entry = parsed.entry().unwrap();
    let choices = entry.body().operations().into_iter().filter_map(|op| op.choice());
    let candidates = choices.map(|choice| choice.candidates.len()).max().unwrap_or(1);
    assert!(simulator::Census::of(entry).simulated >= candidates, "{source}");
    let runs = (0..candidates).map(|candidate| simulator::run_candidate(entry, &inputs, candidate));
    for (candidate, found) in runs.chain([interpreter::run(entry, &inputs)]).enumerate() {
        let found = found.unwrap_or_else(|failure| panic!("{:#}\n{parsed}", anyhow::Error::from(failure)));
        for (expected, found) in expected.iter().zip_eq(&found) {
            let report = expected.compare(found).unwrap();
            assert!(report.matches(), "candidate {candidate}: {report}\n{source}");
        }
    }
}

/// A layer in each direction, which has a schedule of every family that takes that direction.
fn ordinary_layers() -> impl Iterator<Item = Convolution> {
    let layer =
        Convolution::new(ElementType::F16, 1, 72, 72, vec![Axis { low: 1, high: 1, ..Axis::new(6, 3) }; 2]);
    Direction::VARIANTS.iter().map(move |&direction| Convolution { direction, ..layer.clone() })
}

/// Draws so many problems. Each family runs at most `most` of them in each direction, so that rare ones get their turn.
fn sweep(machine: Machine, draws: usize, most: usize) -> Vec<(String, Direction)> {
    let mlir = Mlir::new();
    let mut random = Random::new(crate::seed());
    let mut seen = Vec::new();
    let drawn = (0..draws).map(|_| for_generators(&mut random)).collect_vec();
    for problem in ordinary_layers().chain(drawn) {
        if problem.operations() > 4e6
            || problem.has_empty_tensor()
            || (machine.allow_tf32 && problem.element != F32)
        {
            continue;
        }
        let mut schedules = of_each_family(&mut random, &problem, &machine);
        schedules.retain(|schedule| ["hopper", "sliding", "portable"].contains(&&*schedule.solver));
        schedules
            .retain(|it| seen.iter().filter(|&run| *run == (family(it), problem.direction)).count() < most);
        if !schedules.is_empty() {
            seen.extend(schedules.iter().map(|schedule| (family(schedule), problem.direction)));
            assert_right(
                program(mlir.context(), &[(problem, schedules)], Form::Choices),
                machine,
                &mut random,
            );
        }
    }
    seen
}

#[test]
fn every_family_is_right_in_every_direction() {
    let seen = sweep(Machine::new(Target::Sm90a), 300, 15);
    let of_every_direction = ["hopper", "hopper cluster", "portable"];
    let with_halos = ["hopper resident_filter", "hopper halo", "hopper halo resident_filter", "sliding"];
    let directions = [Direction::Forward, Direction::BackwardInput, Direction::BackwardFilter];
    for (family, direction) in iproduct!(of_every_direction.into_iter().chain(with_halos), directions) {
        let is_possible = of_every_direction.contains(&family) || direction != Direction::BackwardFilter;
        assert_eq!(seen.contains(&(family.to_owned(), direction)), is_possible, "{family} {direction}");
    }
}

#[test]
fn tf32_is_right_on_both_targets() {
    for target in [Target::Sm90a, Target::Sm80] {
        assert!(sweep(Machine { allow_tf32: true, ..Machine::new(target) }, 250, 4).len() >= 10);
    }
}

/// Convolutions of up to this many operations with a sum, a sum of squares and a mean for each channel, each as a
/// choice among some schedules that compute it in one launch.
pub fn statistics<'c>(
    context: Context<'c>,
    random: &mut Random,
    count: usize,
    operations: f64,
) -> Module<'c> {
    let mut trials: Vec<(Fusion, Vec<Schedule>)> = Vec::new();
    let parity = random.between(0..=1);
    while trials.len() < count {
        let problem = for_generators(random);
        let Ok(fusion) = with_sums(&problem, trials.len() % 2 != parity) else { continue };
        let ranked = if problem.operations() > operations {
            Vec::new()
        } else {
            fusion_schedules(&fusion, &Machine::new(Target::Sm90a))
        };
        if !ranked.is_empty() {
            let picked = [0, random.between(0..=ranked.len() - 1), ranked.len() - 1].into_iter().unique();
            trials.push((fusion, picked.map(|position| ranked[position].schedule.clone()).collect()));
        }
    }
    fusion_choices(context, &trials)
}

/// A program with a choice among some schedules for each fusion.
pub fn fusion_choices<'c>(context: Context<'c>, trials: &[(Fusion, Vec<Schedule>)]) -> Module<'c> {
    let types = trials.iter().flat_map(|(fusion, _)| fusion.arguments.clone()).collect_vec();
    let module = Module::build(context, &types, |builder, mut arguments| {
        let mut results = Vec::new();
        for (fusion, schedules) in trials {
            let operands = arguments.split_off(..fusion.arguments.len()).unwrap();
            let names = schedules.iter().map(Schedule::to_string).collect_vec();
            let choice = builder.fusion_choice(fusion, operands, &names, |index, builder, operands| {
                let written = builder.op_or_fusion(fusion, operands)?;
                written.set_schedule(&schedules[index]);
                Ok(written.results())
            });
            results.extend(choice?.results());
        }
        Ok(results)
    });
    module.unwrap()
}

#[test]
fn one_kernel_gives_a_result_and_its_statistics() {
    let mlir = Mlir::new();
    let mut random = Random::new(crate::seed());
    for _ in 0..25 {
        assert_right(
            statistics(mlir.context(), &mut random, 1, 4e6),
            Machine::new(Target::Sm90a),
            &mut random,
        );
    }
}

/// A convolution with the sums of a batch norm, or with those of its gradient, which read an activation and its mean.
fn with_sums(problem: &Convolution, is_gradient: bool) -> anyhow::Result<Fusion> {
    let stored = problem.result_type();
    let last = stored.rank() - 1;
    let own = problem.operand_types();
    let further = [stored.clone(), TensorType::new(F32, [stored.shape[last]])];
    let mut fusion = Fusion::new([&own, &further[..2 * usize::from(is_gradient)]].concat());
    let result = fusion.push(problem.clone(), &(0..own.len()).collect_vec())?;
    let widen = |fusion: &mut Fusion, value: usize| match stored.element {
        F32 => Ok(value),
        _ => fusion.push(ScalarOp::Convert(Conversion::to(F32)), &[value]),
    };
    let wide = widen(&mut fusion, result)?;
    let mut factor = wide;
    if is_gradient {
        let mut formula = Formula::new([stored.element, F32]);
        let activation = formula.push(ScalarOp::Convert(Conversion::to(F32)), &[0])?;
        formula.push(ScalarOp::Binary(Binary::Sub), &[activation, 1])?;
        let [activation, mean] = further;
        let operands = vec![MapOperand::whole(activation), MapOperand { ty: mean, dims: vec![last] }];
        let centered = Op::Map { shape: stored.shape.clone(), map: Map { operands, formula } };
        factor = fusion.push(centered, &[own.len(), own.len() + 1])?;
    }
    let product = fusion.push(ScalarOp::Binary(Binary::Mul), &[wide, factor])?;
    let mut results = vec![result];
    for (kind, terms) in [(ReduceKind::Sum, wide), (ReduceKind::Sum, product), (ReduceKind::Mean, wide)] {
        results.push(fusion.push(Op::Reduce { kind, dims: (0..last).collect() }, &[terms])?);
    }
    fusion.results = results;
    Ok(fusion)
}
