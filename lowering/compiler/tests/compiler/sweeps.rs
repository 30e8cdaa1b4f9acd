//! Every sweep on every target.

use crate::{Case, assert_matches, compile, indexed, math, ops, program, scalars};
use convoy_bundle::{Bundle, Target};
use convoy_compiler::{Candidates, Options, Route};
use convoy_ir::Mlir;
use convoy_semantics::random::Random;
use itertools::Itertools;
use std::{env, fs, process::Command};

/// The cases that are compiled as one program.
const BATCH: usize = 32;

type Sweep = fn(&mut Random) -> Vec<Case>;

macro_rules! sweeps {
    ($($module:ident::$name:ident),* $(,)?) => {
        const SWEEPS: &[(&str, Sweep)] = &[$((stringify!($name), $module::$name)),*];
        $(mod $name {
            use super::*;

            #[test]
            fn matches_on_the_cpu() {
                assert_all_match($module::$name, &Options::new(Route::Cpu, Target::Host));
            }

            #[test]
            #[ignore = "needs ptxas, on PATH or named by PTXAS"]
            fn ptxas_assembles() {
                assert_assembles($module::$name, Target::Sm90a);
                assert_assembles($module::$name, Target::Sm80);
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn matches_on_a_gpu() {
                assert_all_match($module::$name, &generated(convoy_runtime::gpu_target().unwrap()));
            }
        })*
    };
}

sweeps! {
    ops::maps, ops::movements, ops::concatenations, ops::gathers,
    ops::pads, ops::pools, ops::reductions, ops::softmaxes, ops::resizes, ops::upsamplings,
    ops::products, ops::convolutions, ops::plain_solver, ops::long_sums, ops::network_layers,
    scalars::arithmetic, scalars::conversions, scalars::quantization, math::functions,
    indexed::takes, indexed::scatters, indexed::sorts, math::waves,
}

fn cases(sweep: Sweep) -> Vec<Case> {
    sweep(&mut Random::new(crate::seed()))
}

fn generated(target: Target) -> Options {
    Options { candidates: Some(Candidates(1)), ..Options::new(Route::Nvptx, target) }
}

fn assert_all_match(sweep: Sweep, options: &Options) {
    let is_map = |case: &Case| {
        convoy_codegen::is_batchable(&case.op, &case.operands.iter().map(|it| it.ty().clone()).collect_vec())
    };
    for batch in cases(sweep).chunks(BATCH) {
        assert_matches(batch, &unbatched(options));
        if batch.iter().any(is_map) {
            assert_matches(batch, options);
        }
    }
}

/// The same options, with a kernel for each map.
fn unbatched(options: &Options) -> Options {
    let pipeline = convoy_compiler::pipeline(options, false).replace(",conv-batch-maps", "");
    Options { pipeline: Some(pipeline.leak()), ..*options }
}

fn assert_assembles(sweep: Sweep, target: Target) {
    let mlir = Mlir::new();
    assemble(&compile(&mut program(mlir.context(), &cases(sweep)).0, &unbatched(&generated(target))), target);
}

/// Assembles each of a bundle's kernels, and gives what `ptxas` says of their resources.
pub fn assemble(bundle: &Bundle, target: Target) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut report = String::new();
    let kernels = bundle.files.values().filter_map(|file| str::from_utf8(file).ok());
    let kernels = kernels.filter(|text| text.contains(".entry")).collect_vec();
    assert!(!kernels.is_empty());
    for ptx in kernels {
        assert!(!ptx.contains(".extern .func"), "a kernel calls a library:\n{ptx}");
        fs::write(folder.path().join("kernel.ptx"), ptx).unwrap();
        let done = Command::new(env::var_os("PTXAS").unwrap_or("ptxas".into()))
            .arg(format!("-arch={target}"))
            .args(["-v", "-o"])
            .args(["kernel.cubin", "kernel.ptx"].map(|name| folder.path().join(name)))
            .output()
            .expect("cannot run ptxas");
        assert!(done.status.success(), "{}\n{ptx}", String::from_utf8_lossy(&done.stderr));
        report += &String::from_utf8_lossy(&done.stderr);
    }
    report
}

/// Writes each batch as `NAME.mlir` and its inputs as `NAME.safetensors`, for `convoy run --check --inputs`.
#[test]
#[ignore = "writes programs into the folder that CONVOY_SWEEP_DIR names"]
fn dump() {
    let folder = crate::sweep_folder();
    let mlir = Mlir::new();
    for &(name, sweep) in SWEEPS {
        for (number, batch) in cases(sweep).chunks(BATCH).enumerate() {
            let (module, inputs) = program(mlir.context(), batch);
            let (path, ports) =
                (folder.join(format!("{name}_{number}")), module.entry().unwrap().inputs().unwrap());
            fs::write(path.with_extension("mlir"), module.to_string()).unwrap();
            convoy_rt::files::write(path.with_extension("safetensors"), &ports, &inputs).unwrap();
            assert_eq!(
                convoy_rt::files::read(path.with_extension("safetensors")).unwrap().len(),
                inputs.len()
            );
        }
    }
}
