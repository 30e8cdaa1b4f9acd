//! The cost of a whole compilation, from text to bundle.

use crate::Folder;
use std::process::Command;

/// Layers with a ReLU, each of which feeds the next.
fn chain(layers: usize) -> String {
    let layer = |index: usize| {
        format!(
            "%y{index} = conv.forward %x{index}, %w layout(nhwc, krsc -> nhwc) pad [[1, 1], [1, 1]] : (!x, !w) -> !x
             %x{} = arith.maximumf %y{index}, %zero : !x\n",
            index + 1
        )
    };
    format!(
        "!x = tensor<1x14x14x64xf16>
         !w = tensor<64x3x3x64xf16>
         func.func @main(%x0: !x, %w: !w) -> !x {{
           %zero = arith.constant dense<0.0> : !x
           {}
           return %x{layers} : !x
         }}",
        (0..layers).map(layer).collect::<String>()
    )
}

/// Prints what a command took. Rust's standard library does not report a child's use of resources.
const MEASURE: &str = "
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss / 1024])";

/// The seconds of CPU time and the peak MiB.
fn cost(layers: usize, backend: &str) -> [f64; 2] {
    let folder = Folder::with(&chain(layers));
    let done = Command::new("python3")
        .args(["-c", MEASURE, env!("CARGO_BIN_EXE_convoy"), "compile", "a.mlir", "--backend", backend])
        .current_dir(&folder.0)
        .output()
        .unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    serde_json::from_slice(&done.stdout).unwrap()
}

#[test]
#[ignore = "takes over a minute"]
fn ten_times_the_convolutions_cost_at_most_twelve_times_as_much() {
    for backend in ["auto", "cpu"] {
        let [short, long] = [500, 5000].map(|layers| cost(layers, backend));
        println!("{backend}: 500 convolutions take {short:.1?} seconds and MiB, and 5,000 take {long:.1?}");
        assert!(long[0] <= 12.0 * short[0] && long[1] <= 12.0 * short[1]);
    }
}
