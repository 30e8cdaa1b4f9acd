//! Seeded convolutions as programs, which `scripts/pack_gpu_tests.py` packs for a GPU.

use convoy_bundle::Target;
use convoy_codegen::{Machine, schedules};
use convoy_compiler::{Options, Route};
use convoy_ir::{Builder, Context, Failure, Mlir, Module, Schedule, Value};
use convoy_semantics::ElementType::*;
use convoy_semantics::random::Random;
use convoy_semantics::{Axis, Convolution, Direction, Layout, Op, Slice, Tensor, TensorType};
use itertools::{Itertools, iproduct};
use std::fs;
use strum::VariantArray;

/// The convolutions in one program.
const BATCH: usize = 20;

const TARGETS: [Target; 2] = [Target::Sm90a, Target::Sm80];

/// A small convolution in any direction, type and layout.
fn small(random: &mut Random) -> Convolution {
    let problem = Convolution { direction: random.pick(Direction::VARIANTS), ..random.convolution() };
    with_epilogue(random, problem)
}

/// A convolution whose sizes lie at and beside the edges of tiles, of 16-byte rows and of a stage's depth.
fn tiled(random: &mut Random) -> Convolution {
    const WIDTHS: &[usize] = &[3, 8, 16, 24, 32, 40, 58, 64, 72, 96, 127, 128, 136, 144, 200, 256, 264, 520];
    loop {
        let spatial = random.pick(&[1, 2, 2, 2, 2, 2, 3]);
        let mut axis = || {
            let (odd, taps) = (random.axis([300, 34, 8][spatial - 1]), random.pick(&[1, 3, 3, 5, 7]));
            let usual = Axis { taps, low: taps as i64 / 2, high: taps as i64 / 2, ..Axis::new(odd.input, 1) };
            random.pick(&[odd, usual, Axis { stride: 2, ..usual }])
        };
        let axes = (0..spatial).map(|_| axis()).collect();
        let (wide, few) = (random.pick(WIDTHS), random.pick(&[2, 3, 32]));
        let (dense, narrow) = ((1, wide, random.pick(WIDTHS)), random.pick(&[2, 4, 8, 16, 64]));
        let (groups, channels, filters) =
            random.pick(&[dense, dense, dense, (wide, 1, 1), (few, narrow, narrow)]);
        let (element, batch) =
            (random.pick(&[F16, F16, F16, BF16, I8, I8, F32]), random.pick(&[1, 2, 3, 7, 33]));
        let problem = Convolution {
            direction: random.pick(&[Direction::VARIANTS, &[Direction::Forward]].concat()),
            groups,
            ..Convolution::new(element, batch, groups * channels, groups * filters, axes)
        };
        if problem.validate().is_ok() && problem.operations() < 1e8 {
            return with_epilogue(random, problem);
        }
    }
}

fn with_epilogue(random: &mut Random, problem: Convolution) -> Convolution {
    Convolution { epilogue: (!random.one_in(4)).then(|| random.epilogue(&problem)), ..problem }
}

/// Schedules are chosen after layouts are assigned, so these are channels-last.
pub fn for_generators(random: &mut Random) -> Convolution {
    if !random.one_in(3) {
        return tiled(random);
    }
    let problem = small(random);
    with_epilogue(random, Convolution { layout: Layout::channels_last(problem.axes.len()), ..problem })
}

/// Clusters, halo tiles and resident filters have main loops of their own, and so count apart from the rest of their
/// solver.
pub fn family(schedule: &Schedule) -> String {
    let settings =
        ["cluster", "halo", "resident_filter"].into_iter().filter(|it| schedule.fields.contains_key(*it));
    [&*schedule.solver].into_iter().chain(settings).join(" ")
}

/// A schedule of every family that applies: as often as not its most promising one, and else any.
pub fn of_each_family(random: &mut Random, problem: &Convolution, machine: &Machine) -> Vec<Schedule> {
    let all = schedules(problem, machine).unwrap().into_iter().map(|ranked| ranked.schedule);
    let sorted = all.sorted_by_cached_key(family).collect_vec();
    let families = sorted.chunk_by(|left, right| family(left) == family(right));
    families.map(|family| if random.one_in(2) { family[0].clone() } else { random.pick(family) }).collect()
}

/// A convolution with the schedules to try on it.
pub type Trial = (Convolution, Vec<Schedule>);

/// Choices go to the tuner, and a bare op runs on buffers of its own, with no guard bands to hide an overrun.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Choices,
    Bare,
}

fn scheduled<'c>(
    builder: Builder<'c>,
    problem: &Convolution,
    schedule: Option<&Schedule>,
    operands: &[Value<'c>],
) -> Result<Value<'c>, Failure<'c>> {
    let result = builder.op(problem.clone(), operands)?;
    schedule.into_iter().for_each(|schedule| result.defining_operation().unwrap().set_schedule(schedule));
    Ok(result)
}

/// A tensor whose inner pixels are all alike, as a zero point's correction is.
fn bordered(ty: &TensorType) -> Tensor {
    let values = Random::new(ty.count() as u64).tensor(ty);
    Tensor::from_fn(ty.clone(), |index| {
        let mut place = ty.coordinates(index);
        for (at, &size) in place.iter_mut().zip(&ty.shape).take(ty.rank() - 1) {
            *at = if *at + 1 < size { 1.min(*at) } else { *at };
        }
        values.get(ty.index(place))
    })
}

pub fn program<'c>(context: Context<'c>, trials: &[Trial], form: Form) -> Module<'c> {
    let types = trials.iter().flat_map(|(problem, _)| problem.operand_types()).collect_vec();
    let module = Module::build(context, &types, |builder, mut arguments| {
        let mut add = |(problem, schedules): &Trial| {
            let mut operands = arguments.split_off(..problem.operand_types().len()).unwrap().to_vec();
            for (operand, ty) in operands.iter_mut().zip(problem.operand_types()).skip(2) {
                if problem.batch % 2 == 1 && ty.rank() > 2 && ty.count() < 1 << 14 {
                    *operand = builder.constant(&bordered(&ty));
                }
            }
            let operands = &operands;
            if form == Form::Bare {
                return scheduled(builder, problem, schedules.first(), operands);
            }
            let names = schedules.iter().map(Schedule::to_string).collect_vec();
            builder.choice(&problem.clone().into(), operands, &names, |index, builder, operands| {
                scheduled(builder, problem, Some(&schedules[index]), operands)
            })
        };
        trials.iter().map(&mut add).collect()
    });
    module.unwrap()
}

fn sweep(count: usize, machine: &Machine) -> Vec<Trial> {
    let seed = crate::seed();
    let (mut problems, mut choices) = (Random::new(seed), Random::new(!seed));
    let problems = std::iter::repeat_with(|| for_generators(&mut problems)).take(count);
    problems.map(|problem| (problem.clone(), of_each_family(&mut choices, &problem, machine))).collect()
}

/// Each set of programs by name. The name of one for generated kernels starts with the target.
fn sets() -> Vec<(String, Vec<Trial>, Form)> {
    let mut random = Random::new(1);
    let for_cudnn =
        (0..300).map(|number| (if number % 4 == 0 { tiled } else { small }(&mut random), Vec::new()));
    let in_fp8 = crate::fp8::problems(&mut Random::new(1), BATCH, 1e8).into_iter().map(|it| (it, Vec::new()));
    let mut sets = vec![("cudnn".to_owned(), for_cudnn.chain(in_fp8).collect(), Form::Bare)];
    for (name, is_fast) in [("sm_90a-fp8", false), ("sm_90a-fastfp8", true)] {
        let trials = crate::fp8::trials(&crate::fp8::hopper(is_fast), if is_fast { 40 } else { 80 }, 1e8);
        sets.push((name.to_owned(), trials, Form::Choices));
    }
    for target in TARGETS {
        let trials = sweep(500, &Machine::new(target));
        let mut in_tf32 = sweep(250, &Machine { allow_tf32: true, ..Machine::new(target) });
        in_tf32.retain(|(problem, _)| problem.element == F32);

        // Each family gets each direction and type once.
        let small = trials.iter().filter(|(problem, _)| problem.operations() < 2e7);
        let single = small.flat_map(|(problem, schedules)| iproduct!([problem], schedules));
        let distinct = single.unique_by(|(problem, it)| (family(it), problem.direction, problem.element));
        let watched = distinct.map(|(problem, schedule)| (problem.clone(), vec![schedule.clone()])).collect();

        let elements = (1 << 31) + (1 << 24);
        let axes = vec![Axis { low: 1, high: 1, ..Axis::new(128, 3) }; 2];
        let huge = Convolution::new(F16, elements / (128 * 128 * 24), 24, 32, axes);
        let huge = vec![(huge.clone(), of_each_family(&mut random, &huge, &Machine::new(target)))];

        sets.push((format!("{target}-memcheck"), watched, Form::Bare));
        let checked = [("sweep", trials), ("tf32", in_tf32), ("huge", huge)];
        sets.extend(checked.map(|(name, trials)| (format!("{target}-{name}"), trials, Form::Choices)));
    }
    sets
}

/// Convolutions that read their image as some channels of a wider one, and write into a concatenation.
fn joined<'c>(context: Context<'c>, random: &mut Random, machine: &Machine) -> Module<'c> {
    let is_forward =
        |problem: &Convolution| problem.direction != Direction::BackwardFilter && !problem.has_empty_tensor();
    let problems = std::iter::repeat_with(|| tiled(random)).filter(is_forward).take(BATCH / 2).collect_vec();
    let trials = problems
        .into_iter()
        .map(|problem| (of_each_family(random, &problem, machine), problem))
        .collect_vec();
    let widened = |ty: &TensorType| {
        let mut wide = ty.clone();
        wide.shape[ty.rank() - 1] = (ty.shape[ty.rank() - 1] + 32).next_multiple_of(16);
        wide
    };
    let operands = |problem: &Convolution| {
        problem
            .operand_types()
            .into_iter()
            .with_position()
            .map(|(position, ty)| if position == itertools::Position::First { widened(&ty) } else { ty })
    };
    let types = trials.iter().flat_map(|(_, problem)| operands(problem)).collect_vec();
    let module = Module::build(context, &types, |builder, mut arguments| {
        let mut add = |(schedules, problem): &(Vec<Schedule>, Convolution)| {
            let mut operands = arguments.split_off(..problem.operand_types().len()).unwrap().to_vec();
            let mut slice = Slice::all(&problem.operand_types()[0].shape);
            let last = slice.start.len() - 1;
            slice.start[last] += 16;
            slice.limit[last] += 16;
            operands[0] = builder.slice(operands[0], slice)?;
            let parts: Vec<_> =
                schedules.iter().map(|it| scheduled(builder, problem, Some(it), &operands)).try_collect()?;
            builder.op(Op::Concatenate { dim: last }, &parts)
        };
        trials.iter().map(&mut add).collect()
    });
    module.unwrap()
}

/// A dependent kernel starts while the one ahead still uses its buffers.
fn assert_waits_first(ptx: &str) {
    assert!(!ptx.contains("ld.global.nc"), "a load is not coherent:\n{ptx}");
    let (before, _) = ptx.split_once("griddepcontrol.wait").expect("a kernel does not wait");
    // A prefetch into the L2 cache, which is coherent, gives the kernel no value.
    let before = before.replace("cp.async.bulk.prefetch.L2", "");
    for access in ["ld.global", "st.global", "cp.async"] {
        assert!(!before.contains(access), "{access} comes before the wait:\n{ptx}");
    }
}

#[test]
fn the_start_of_the_sweep_compiles_for_both_targets() {
    let mlir = Mlir::new();
    for target in TARGETS {
        let trials = sweep(BATCH, &Machine::new(target));
        let mut module = program(mlir.context(), &trials, Form::Choices);
        let bundle = crate::compile(&mut module, &Options::new(Route::Nvptx, target));
        let choices = bundle.manifest.body.steps.iter().filter_map(|step| match step {
            convoy_bundle::Step::Choice(choice) => Some(choice.candidates.len()),
            _ => None,
        });
        assert_eq!(choices.collect_vec(), trials.iter().map(|trial| trial.1.len()).collect_vec());
        if target == Target::Sm90a {
            let texts = bundle.files.values().filter_map(|file| str::from_utf8(file).ok());
            let kernels = texts.filter(|text| text.contains(".entry")).collect_vec();
            assert!(kernels.len() >= BATCH);
            kernels.into_iter().for_each(assert_waits_first);
        }
    }
}

#[test]
#[ignore = "writes programs into the folder that CONVOY_SWEEP_DIR names"]
fn dump() {
    let folder = crate::sweep_folder();
    let mlir = Mlir::new();
    for (name, trials, form) in sets() {
        for (number, batch) in trials.chunks(BATCH).enumerate() {
            let module = program(mlir.context(), batch, form);
            module.verify().unwrap();
            fs::write(folder.join(format!("{name}-{number}.mlir")), module.to_string()).unwrap();
        }
    }
    let mut random = Random::new(crate::seed());
    for number in 0..4 {
        let module = crate::simulated::statistics(mlir.context(), &mut random, BATCH, 1e9);
        fs::write(folder.join(format!("sm_90a-statistics-{number}.mlir")), module.to_string()).unwrap();
    }
    let module = program(mlir.context(), &crate::skipping::trials(&mut random, BATCH), Form::Choices);
    fs::write(folder.join("sm_90a-skipping-0.mlir"), module.to_string()).unwrap();
    for target in TARGETS {
        let module = crate::simulated::fusion_choices(
            mlir.context(),
            &crate::amax::trials(&Machine::new(target), 30, 2e7),
        );
        fs::write(folder.join(format!("{target}-amax-0.mlir")), module.to_string()).unwrap();
    }
    for (target, number) in iproduct!(TARGETS, 0..3) {
        let module = joined(mlir.context(), &mut random, &Machine::new(target));
        fs::write(folder.join(format!("{target}-views-{number}.mlir")), module.to_string()).unwrap();
    }
}
