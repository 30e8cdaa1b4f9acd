//! The `run` command, and the flags that name tensor files.

use crate::choices::ChoiceArgs;
use crate::files::{self, Array};
use crate::output::{note, print_line, size};
use anyhow::{Result, ensure};
use convoy_bundle::Bundle;
use convoy_semantics::check::Leeway;
use convoy_semantics::{Port, Tensor};
use itertools::Itertools;
use std::path::PathBuf;
use std::sync::OnceLock;

/// Where a program's arguments come from, and where its results go.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct TensorArgs {
    /// A .npz, .npy or safetensors file of arguments; may be repeated [default: seeded random values]
    #[arg(long, value_name = "FILE")]
    pub inputs: Vec<PathBuf>,
    /// Write the results to this .npz, .npy or safetensors file [default: print their first values]
    #[arg(long, value_name = "FILE")]
    pub outputs: Option<PathBuf>,
    #[arg(skip)]
    arrays: OnceLock<Vec<Array>>,
}

impl TensorArgs {
    /// Flags that name these input files, and no output.
    pub fn with_inputs(inputs: Vec<PathBuf>) -> Self {
        Self { inputs, ..Self::default() }
    }

    /// The arrays in the input files, which are read only once. [`files::assign`] matches them to arguments.
    pub fn arrays(&self) -> Result<&[Array]> {
        if let Some(arrays) = self.arrays.get() {
            return Ok(arrays);
        }
        let arrays = self.inputs.iter().map(files::read).flatten_ok().try_collect()?;
        Ok(self.arrays.get_or_init(|| arrays))
    }

    /// The arguments from the files, or seeded random ones if there are no files.
    pub fn read_inputs(&self, ports: &[Port]) -> Result<Vec<Tensor>> {
        if self.inputs.is_empty() {
            return convoy_runtime::random_inputs(ports);
        }
        files::to_inputs(self.arrays()?, ports)
    }

    /// Writes the results to their file, or prints a line for each if there is none.
    pub fn write_outputs(&self, ports: &[Port], results: &[Tensor]) -> Result<()> {
        if let Some(path) = &self.outputs {
            return files::write(path, ports, results);
        }
        let mut results = ports.iter().zip(results).enumerate();
        results.try_for_each(|(index, (port, result))| print_line(files::describe(index, port, result)))
    }
}

/// The flags of `run`.
#[derive(clap::Args, Clone, Debug)]
pub struct RunArgs {
    /// The arguments and results.
    #[command(flatten)]
    pub tensors: TensorArgs,
    /// How choices are settled.
    #[command(flatten)]
    pub choices: ChoiceArgs,
    /// Run N more times, fail if any result's bits change, and say how much memory grew
    #[arg(long, value_name = "N")]
    repeat: Option<usize>,
}

/// What a check of a run needs.
pub struct Ran {
    /// The arguments.
    pub inputs: Vec<Tensor>,
    /// The results.
    pub outputs: Vec<Tensor>,
    /// The freedoms of the candidates that were taken.
    pub leeway: Leeway,
}

impl RunArgs {
    /// Reads the inputs, runs the bundle once and writes its results.
    pub fn run(&self, bundle: &Bundle) -> Result<Ran> {
        let inputs = self.tensors.read_inputs(&bundle.manifest.inputs)?;
        let program = self.choices.load(bundle)?;
        let mut executor = program.executor()?;
        let outputs = executor.run(&inputs)?;
        if let Some(count) = self.repeat {
            // A second set of results is not growth.
            drop(executor.run(&inputs)?);
            let before = program.memory_in_use()?;
            for run in 1..=count {
                ensure!(
                    executor.run(&inputs)? == outputs,
                    "the results of repeat {run} differ from the first run's"
                );
            }
            let after = program.memory_in_use()?;
            let [host, gpu] = [0, 1].map(|place| size(after[place].saturating_sub(before[place])));
            note(format!(
                "{count} more runs gave the same bits; memory grew by {host} on the host and {gpu} on the GPU"
            ));
        }
        self.tensors.write_outputs(&bundle.manifest.outputs, &outputs)?;
        Ok(Ran { inputs, outputs, leeway: program.leeway() })
    }
}
