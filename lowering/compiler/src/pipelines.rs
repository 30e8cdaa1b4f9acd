//! The whole routes, as lists of passes.

use crate::{Options, Route};
use convoy_bundle::Target;
use convoy_codegen::Machine;
use convoy_ir::Pipeline;
use convoy_passes::OPTIMIZE;

/// The word for the usual passes but `conv-group-chains`.
const UNCHAINED: &str = "unchained";

/// A pipeline for [`Options`] that makes no chains where this one has the usual passes.
pub fn without_chains(pipeline: Option<&str>) -> String {
    let passes = split(pipeline.unwrap_or("default")).into_iter();
    passes.map(|pass| if pass == "default" { UNCHAINED } else { pass }).collect::<Vec<_>>().join(",")
}

/// The passes that settle each convolution's layout, channels and epilogue, one by one: the user's, or the usual.
pub(crate) fn before_choices(options: &Options) -> Vec<String> {
    let last = match options.backend {
        Route::Cudnn => "conv-pad-channels,conv-fold-constants".to_owned(),
        _ => {
            let align = if options.machine.is_gpu() { "conv-fuse-shuffles,conv-align-channels," } else { "" };
            format!(
                "{align}conv-requantize-in-fixed-point,conv-group-amax{{{0}}},\
                 conv-group-norms{{{0}}},conv-group-reductions{{{0}}}",
                options.machine.options()
            )
        }
    };
    // Ahead of the fusions, which take in its conversions.
    let widen = format!("conv-widen-fp8{{{}}},conv-fuse-epilogue", options.machine.options());
    let first = OPTIMIZE.replacen("conv-fuse-epilogue", &widen, 1);
    let is_for_hopper = options.machine.target == Target::Sm90a && options.backend != Route::Cudnn;
    let [prologues, chains] = ["conv-group-prologues", "conv-group-chains"]
        .map(|pass| is_for_hopper.then(|| format!("{pass}{{{}}}", options.machine.options())));
    let unchained = [split(&first), split(&last), Vec::from_iter(prologues.as_deref())].concat();
    let expand = |pass| match pass {
        "default" => [&unchained[..], chains.as_deref().as_slice(), &["conv-batch-maps"]].concat(),
        UNCHAINED => [&unchained[..], &["conv-batch-maps"]].concat(),
        _ => vec![pass],
    };
    split(options.pipeline.unwrap_or("default")).into_iter().flat_map(expand).map(str::to_owned).collect()
}

/// The passes at the top level of a pipeline. What is malformed is left for MLIR to report.
fn split(pipeline: &str) -> Vec<&str> {
    let pipeline = pipeline.trim();
    let inner = pipeline.strip_prefix("builtin.module(").and_then(|rest| rest.strip_suffix(')'));
    let mut depth = 0isize;
    let ends_pass = |letter| {
        depth += isize::from("({".contains(letter)) - isize::from(")}".contains(letter));
        letter == ',' && depth == 0
    };
    inner.unwrap_or(pipeline).split(ends_pass).map(str::trim).filter(|pass| !pass.is_empty()).collect()
}

/// The passes from imported IR to choices, which the interpreter can still run.
pub(crate) fn to_choices(options: &Options) -> Vec<String> {
    [before_choices(options), vec![format!("conv-open-choices{{{options}}}")]].concat()
}

/// The passes from choices to implicit GEMMs and then to tile kernels, which only a GPU has.
pub(crate) fn to_tile(machine: &Machine) -> Vec<String> {
    let passes = ["convert-conv-to-implicit-gemm", "convert-implicit-gemm-to-tile"];
    passes
        .iter()
        .filter(|_| machine.is_gpu())
        .map(|pass| format!("{pass}{{{}}}", machine.options()))
        .collect()
}

/// The passes after the choices that are still on tensors.
pub(crate) fn before_exec(machine: &Machine) -> Vec<String> {
    let shift = machine.is_gpu().then(|| "cudnn-shift-log-softmax".to_owned());
    shift.into_iter().chain(to_tile(machine)).collect()
}

/// The passes from choices to planned `exec` IR.
pub(crate) fn to_exec(machine: &Machine) -> Vec<String> {
    [before_exec(machine), onto_buffers(machine)].concat()
}

/// The passes that follow [`before_exec`].
pub(crate) fn onto_buffers(machine: &Machine) -> Vec<String> {
    let convert = format!("convert-conv-to-exec{{{}}}", machine.options());
    [&convert, "exec-guard-donations", "exec-plan-buffers"].map(str::to_owned).to_vec()
}

/// Every pass that `convoy compile` runs, from imported IR to the `exec` dialect
#[derive(clap::Parser)]
#[command(name = "conv-compile-pipeline")]
pub struct Compile {
    #[command(flatten)]
    options: Options,
}

impl Pipeline for Compile {
    fn passes(&self) -> Vec<String> {
        [to_choices(&self.options), to_exec(&self.options.machine)].concat()
    }
}

/// The route to calls of cuDNN
///
/// It simplifies, assigns layouts, fuses, pads channels and converts. The result is still on tensors, so the
/// interpreter runs it. Uneven positive padding stays in the call, which is several times faster than a pad.
#[derive(clap::Parser)]
#[command(name = "conv-to-cudnn-pipeline", verbatim_doc_comment)]
pub struct ToCudnn {
    /// Leave the calls only even padding
    #[arg(long)]
    symmetric_padding: bool,
}

impl Pipeline for ToCudnn {
    fn passes(&self) -> Vec<String> {
        let convert = format!("convert-conv-to-cudnn{{symmetric-padding={}}}", self.symmetric_padding);
        [OPTIMIZE, "conv-pad-channels", &convert, "conv-fold-constants"].map(str::to_owned).to_vec()
    }
}

/// The route to generated GPU kernels in the `exec` dialect, with the most promising schedule for each convolution
#[derive(clap::Parser)]
#[command(name = "conv-to-nvptx-pipeline")]
pub struct ToNvptx {
    #[command(flatten)]
    machine: Machine,
}

impl Pipeline for ToNvptx {
    fn passes(&self) -> Vec<String> {
        let candidates = Some(crate::Candidates(1));
        let options =
            Options { machine: self.machine, candidates, ..Options::new(Route::Nvptx, self.machine.target) };
        Compile { options }.passes()
    }
}

/// The route to generated CPU kernels in the `exec` dialect
#[derive(clap::Parser)]
#[command(name = "conv-to-cpu-pipeline")]
pub struct ToCpu {}

impl Pipeline for ToCpu {
    fn passes(&self) -> Vec<String> {
        Compile { options: Options::new(Route::Cpu, Target::Host) }.passes()
    }
}

/// The passes of `convoy explain`, whose remarks say what became of each convolution and why
#[derive(clap::Parser)]
#[command(name = "conv-explain-pipeline")]
pub struct Explaining {
    #[command(flatten)]
    options: Options,
}

impl Pipeline for Explaining {
    fn passes(&self) -> Vec<String> {
        let explain = format!("conv-explain{{{}}}", self.options.machine.options());
        [to_choices(&self.options), vec![explain]].concat()
    }
}
