//! Chains of convolutions: the `chain` solver in the simulator, and programs of every kind for a GPU.

use crate::simulated::{assert_right, fusion_choices};
use convoy_bundle::Target;
use convoy_codegen::{Machine, fusion_schedules};
use convoy_compiler::{Options, Route};
use convoy_ir::{Context, Mlir, Module, Schedule};
use convoy_semantics::check::{Leeway, RegionSample};
use convoy_semantics::random::Random;
use convoy_semantics::{ConvolutionChain, Fusion, reference};
use itertools::{Itertools, iproduct};
use std::collections::HashSet;

/// `hopper` stands for a convolution with a prologue.
const SOLVERS: [&str; 4] = ["chain", "inverted", "pooled", "hopper"];

/// A fusion in this solver's form. `scale` makes its images larger.
fn fusion(random: &mut Random, solver: &str, scale: usize) -> Fusion {
    let fusion = match solver {
        "chain" => random
            .chain(150 * scale * scale, &[16, 32, 48, 64, 80, 144, 272][..3 + 2 * scale.min(2)])
            .to_fusion(),
        "inverted" => random.inverted_residual(18 * scale, &[8, 16, 24, 40, 64, 96]).to_fusion(),
        "hopper" => random.convolution_with_prologue(12 * scale, &[8, 16, 40, 64, 96, 264]),
        _ => random.pooled_convolution(24 * scale).to_fusion(),
    };
    fusion.unwrap()
}

/// A fusion that a solver takes, with its most promising schedule and two others.
fn trial(random: &mut Random, solver: &str, scale: usize, target: Target) -> (Fusion, Vec<Schedule>) {
    loop {
        let fusion = fusion(random, solver, scale);
        let ranked = fusion_schedules(&fusion, &Machine::new(target));
        let own = ranked.into_iter().map(|it| it.schedule).filter(|it| it.solver == solver).collect_vec();
        if let Some(best) = own.first() {
            let picked = [best.clone(), random.pick(&own), random.pick(&own)];
            return (fusion, picked.into_iter().unique_by(Schedule::to_string).collect());
        }
    }
}

/// So many choices among a solver's schedules.
fn program<'c>(
    context: Context<'c>,
    random: &mut Random,
    solver: &str,
    count: usize,
    target: Target,
) -> Module<'c> {
    fusion_choices(
        context,
        &(0..count).map(|number| trial(random, solver, 1 + number % 3, target)).collect_vec(),
    )
}

#[test]
fn every_form_of_chain_is_right_in_the_simulator() {
    let mlir = Mlir::new();
    let mut random = Random::new(crate::seed());
    let mut seen = HashSet::new();
    for _ in 0..40 {
        let (fusion, schedules) = trial(&mut random, "chain", 1, Target::Sm90a);
        for layer in &ConvolutionChain::read(&fusion).unwrap().layers[1..] {
            seen.insert(if layer.source.is_some() { "reader" } else { "sibling" }.to_owned());
            seen.extend(layer.residual.map(|_| "residual".to_owned()));
        }
        seen.insert(fusion.arguments[0].element.to_string());
        seen.extend(schedules.iter().flat_map(|it| it.fields.keys().cloned()));
        assert_right(
            fusion_choices(mlir.context(), &[(fusion, schedules)]),
            Machine::new(Target::Sm90a),
            &mut random,
        );
    }
    let settings = ["accumulate", "halo", "resident_filters", "split_n"];
    for wanted in ["reader", "sibling", "residual", "f16", "bf16", "i8"].into_iter().chain(settings) {
        assert!(seen.contains(wanted), "no chain has {wanted}");
    }
}

#[test]
fn prologues_are_right_in_the_simulator() {
    let mlir = Mlir::new();
    let mut random = Random::new(crate::seed());
    let mut seen = HashSet::new();
    for _ in 0..40 {
        let trial = trial(&mut random, "hopper", 2, Target::Sm90a);
        seen.extend(trial.1.iter().flat_map(|it| it.fields.keys().cloned()));
        assert_right(fusion_choices(mlir.context(), &[trial]), Machine::new(Target::Sm90a), &mut random);
    }
    for wanted in ["cooperative", "ping_pong", "split_k", "cluster"] {
        assert!(seen.contains(wanted), "no schedule has {wanted}");
    }
}

#[test]
fn each_solver_compiles_to_kernels_of_its_own() {
    let mlir = Mlir::new();
    let mut random = Random::new(crate::seed());
    for solver in SOLVERS {
        let mut module = program(mlir.context(), &mut random, solver, 2, Target::Sm90a);
        let bundle = crate::compile(&mut module, &Options::new(Route::Nvptx, Target::Sm90a));
        let texts = bundle.files.values().filter_map(|file| str::from_utf8(file).ok());
        assert!(texts.filter(|text| text.contains(&format!(".entry {solver}_"))).count() >= 2, "{solver}");
    }
}

#[test]
fn a_sample_takes_the_reference_and_refuses_the_results_of_other_arguments() {
    let mut random = Random::new(crate::seed());
    for solver in SOLVERS {
        let mut refused = 0;
        for _ in 0..20 {
            let fusion = fusion(&mut random, solver, 1);
            let [own, other] = [(); 2].map(|()| random.tensors(&fusion.arguments));
            let sample = RegionSample::new(&fusion, &own, 16, Leeway::default()).unwrap();
            let takes = |arguments| {
                let results = fusion.evaluate(arguments, reference::evaluate).unwrap();
                let judgements = sample.judge_by(|result, index| results[result].get(index)).unwrap();
                judgements.iter().all(|it| it.report.matches())
            };
            assert!(takes(&own), "{fusion}");
            refused += usize::from(!takes(&other));
        }
        // An activation may leave a result that is the same whatever the arguments.
        assert!(refused >= 15, "{solver}: {refused}");
    }
}

#[test]
#[ignore = "writes programs into the folder that CONVOY_SWEEP_DIR names"]
fn dump() {
    let mlir = Mlir::new();
    let mut random = Random::new(crate::seed());
    for (solver, number) in iproduct!(SOLVERS, 0..3) {
        let module = program(mlir.context(), &mut random, solver, 6, Target::Sm90a);
        let name = format!("sm_90a-chains-{solver}-{number}.mlir");
        std::fs::write(crate::sweep_folder().join(name), module.to_string()).unwrap();
    }
}
