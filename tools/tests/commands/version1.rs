//! Files that were written in version 1 of each format. They stay as they are, and every release opens them.

use crate::{Folder, root};
use convoy_bundle::{Bundle, Step, Target};
use convoy_runtime::tuning::Database;
use convoy_semantics::Tensor;
use std::path::PathBuf;

fn fixture(name: &str) -> PathBuf {
    root().join("tools/tests/commands/version1").join(name)
}

/// With the input 0, 1, … 8 in every channel, each window sums to 16 times 8, 12, 20 and 24.
#[track_caller]
fn assert_computes_the_layer(name: &str, backend: &str) {
    let (folder, ports) = (Folder::with(""), Bundle::read(fixture("x86_64.convoy")).unwrap().manifest);
    let input = Tensor::from_fn(ports.inputs[0].ty.clone(), |index| ((index / 8) as f64).into());
    convoy_rt::files::write(folder.path("in.npy"), &ports.inputs, &[input]).unwrap();
    std::fs::copy(fixture(name), folder.path(name)).unwrap();
    folder.expect(0, &format!("run {name} --backend {backend} --inputs in.npy --outputs out.npz"));

    let arrays = convoy_rt::files::read(folder.path("out.npz")).unwrap();
    assert_eq!(arrays[0].name, "output");
    let output = &convoy_rt::files::to_inputs(&arrays, &ports.outputs).unwrap()[0];
    let bias = [-600.0, -400.0, -200.0, 0.0, 1.0, 2.0, 3.0, 4.0];
    let expected = [128.0, 192.0, 320.0, 384.0].map(|sum| bias.map(|bias| f64::max(sum + bias, 0.0)));
    assert_eq!(output.values().map(|value| value.as_f64()).collect::<Vec<_>>(), expected.concat());
}

#[test]
fn ir_of_each_dialect_runs() {
    for name in ["conv.mlir", "conv.mlirbc", "cudnn.mlir"] {
        assert_computes_the_layer(name, "interp");
    }
    assert_computes_the_layer("exec.mlir", "cpu");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "the bundle is for x86-64")]
fn the_cpu_bundle_runs() {
    assert!(Bundle::read(fixture("x86_64.convoy")).unwrap().manifest.cpu_features.is_empty());
    assert_computes_the_layer("x86_64.convoy", "cpu");
}

#[test]
fn the_gpu_bundle_keeps_its_kernels_and_calls() {
    let bundle = Bundle::read(fixture("sm_90a.convoy")).unwrap();
    assert_eq!((bundle.manifest.version, bundle.manifest.target), (1, Target::Sm90a));
    let [Step::Choice(choice)] = &bundle.manifest.body.steps[..] else { panic!("not one choice") };
    let (mut maps, mut calls) = (0, 0);
    for step in choice.candidates.iter().flat_map(|candidate| &candidate.body.steps) {
        match step {
            Step::Launch(launch) => {
                let code = String::from_utf8_lossy(bundle.file(&launch.code).unwrap());
                assert!(code.contains(&format!(".entry {}(", launch.symbol)));
                let convoy_bundle::Dispatch::Gpu(dispatch) = &launch.dispatch else {
                    panic!("not for a GPU")
                };
                maps += usize::from(!dispatch.tensor_maps.is_empty());
            }
            Step::Cudnn(_) => calls += 1,
            _ => {}
        }
    }
    assert_eq!((choice.candidates.len(), maps, calls), (4, 2, 2));
}

/// The digests of the problem and of the code must still match, or the measurements would be lost without a word.
#[test]
fn the_database_still_names_the_bundles_winner() {
    let database = Database::open(fixture("tuning.jsonl")).unwrap();
    assert!(database.notes().is_empty(), "{:?}", database.notes());
    assert_eq!(Database::default().merge(&database).unwrap(), 2);
    let manifest = Bundle::read(fixture("x86_64.convoy")).unwrap().manifest;
    let [Step::Choice(choice)] = &manifest.body.steps[..] else { panic!("not one choice") };
    let fastest = "blocked<depth = 32, dot = 1, panels = 1, pixels = 4, tiles = 1, vectors = 2>";
    assert_eq!(database.winners(choice, manifest.permissions), [fastest]);
}
