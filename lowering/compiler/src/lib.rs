//! Convoy's pipelines, from `conv` IR to a bundle.

mod apply_patterns;
mod batch_maps;
mod bundle;
mod choices;
pub mod explain;
mod group_amax;
mod group_chains;
mod group_norms;
mod group_prologues;
mod group_reductions;
mod options;
mod pipelines;
mod share_filters;
mod widen_fp8;

/// What `conv-apply-patterns` offers to patterns, and what it says of them.
pub mod patterns {
    pub use crate::apply_patterns::{Promise, Remark, library_pdll, library_reference};
}

pub use bundle::{host_facts, kernel_text, outline_bundle, write_bundle};
pub use convoy_codegen::{Machine, llvm::Form};
pub use options::{Candidates, Level, Options, Route};
pub use pipelines::without_chains;

use anyhow::{Context, Result, ensure};
use convoy_bundle::Bundle;
use convoy_ir::{Declaration, Module, Pass, exec::Header};
use std::collections::HashSet;

/// Every pass and pipeline of Convoy's.
pub fn declarations() -> Vec<Declaration> {
    let own = vec![
        Declaration::pass::<apply_patterns::ApplyPatterns>(),
        Declaration::pass::<convoy_ir::ApplyTransform>(),
        Declaration::pass::<group_amax::GroupAmax>(),
        Declaration::pass::<group_norms::GroupNorms>(),
        Declaration::pass::<group_reductions::GroupReductions>(),
        Declaration::pass::<group_prologues::GroupPrologues>(),
        Declaration::pass::<batch_maps::BatchMaps>(),
        Declaration::pass::<group_chains::GroupChains>(),
        Declaration::pass::<share_filters::ShareFilters>(),
        Declaration::pass::<widen_fp8::WidenFp8>(),
        Declaration::pass::<choices::OpenChoices>(),
        Declaration::pass::<explain::Explain>(),
        Declaration::pipeline::<pipelines::ToCudnn>(),
        Declaration::pipeline::<pipelines::ToNvptx>(),
        Declaration::pipeline::<pipelines::ToCpu>(),
        Declaration::pipeline::<pipelines::Compile>(),
        Declaration::pipeline::<pipelines::Explaining>(),
    ];
    let crates =
        [convoy_import::declarations(), convoy_passes::declarations(), convoy_codegen::declarations(), own];
    crates.into_iter().flatten().collect()
}

/// Registers [`declarations`] with MLIR, unless that has been done.
pub fn register_passes() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| declarations().into_iter().for_each(Declaration::register));
}

/// A module of `exec` ops is past the usual passes, but a user's may be meant for it.
fn has_tensor_passes(module: &Module, options: &Options) -> Result<bool> {
    let Some(Header { target, .. }) = Header::of(module.operation())? else { return Ok(true) };
    let lowered = Options { machine: Machine::new(target), ..*options };
    lowered.validate().with_context(|| format!("the program is lowered for {target} already"))?;
    Ok(options.pipeline.is_some())
}

/// Lowers a module from any stage to planned `exec` ops.
pub fn lower(module: &mut Module, options: &Options) -> Result<()> {
    register_passes();
    options.validate()?;
    if has_tensor_passes(module, options)? {
        module.run(&pipelines::to_choices(options).join(","))?;
    }
    module.run(&pipelines::to_exec(&options.machine).join(",")).map(drop)
}

/// Lowers a module of tensor ops to a level that is still on tensors. IR that is past it stays as it is.
pub fn lower_to(module: &mut Module, options: &Options, level: Level) -> Result<()> {
    register_passes();
    options.validate()?;
    ensure!(
        Header::of(module.operation())?.is_none(),
        "the program is on buffers already, which is past {level}"
    );
    module.run(&pipeline_to(options, level))?;
    for op in convoy_ir::simulator::kernels(module.entry()?) {
        options.machine.admit(&op.tile_kernel()?.kernel).map_err(|error| op.failure(error))?;
    }
    Ok(())
}

/// The passes that [`lower_to`] runs.
pub fn pipeline_to(options: &Options, level: Level) -> String {
    register_passes();
    let below = pipelines::to_tile(&options.machine).into_iter().take(level as usize);
    pipelines::to_choices(options).into_iter().chain(below).collect::<Vec<_>>().join(",")
}

/// Lowers a module and makes its bundle.
pub fn compile(module: &mut Module, options: &Options) -> Result<Bundle> {
    lower(module, options)?;
    write_bundle(module)
}

/// As [`compile`], but each of these problems also gets the schedule named with it, however that ranks.
pub fn compile_with(
    module: &mut Module,
    options: &Options,
    wanted: HashSet<(String, String)>,
) -> Result<Bundle> {
    register_passes();
    if has_tensor_passes(module, options)? {
        module.run(&pipelines::before_choices(options).join(","))?;
        let wanted = wanted.into_iter().map(|(problem, name)| (problem, convoy_bundle::current_name(&name)));
        let pass = choices::OpenChoices { options: *options, wanted: wanted.collect() };
        module.rewrite_quietly(|ir| anyhow::Ok(pass.run(ir)?))?;
    }
    module.run(&pipelines::to_exec(&options.machine).join(","))?;
    write_bundle(module)
}

/// The passes that [`lower`] runs on a program of tensors: all of them, or only those ahead of the choices.
pub fn pipeline(options: &Options, to_the_end: bool) -> String {
    register_passes();
    if !to_the_end {
        return pipelines::before_choices(options).join(",");
    }
    [pipelines::to_choices(options), pipelines::to_exec(&options.machine)].concat().join(",")
}
