//! The `run` command.

use crate::compile::{Backend, Compiling};
use crate::program;
use anyhow::{Result, ensure};
use convoy_ir::{Context, Module, interpreter};
use convoy_rt::Ran;
use std::io::Write;
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(skip)]
pub struct RunArgs {
    /// The program, or a bundle
    program: PathBuf,
    #[command(flatten)]
    compiling: Compiling,
    #[command(flatten)]
    running: convoy_rt::RunArgs,
    /// Compare the results with the interpreter's, and print the error
    #[arg(long)]
    check: bool,
}

impl RunArgs {
    pub fn run(&self, context: Context) -> Result<()> {
        let (source, interprets) = (program::read(&self.program)?, self.compiling.backend == Backend::Interp);
        if program::is_bundle(&source) && !self.check && !interprets {
            return self.running.run(&self.compiling.bundle(source)?).map(drop);
        }
        let import = || self.compiling.reading.import(context, &source, self.running.tensors.arrays()?);
        let ran = if interprets {
            self.interpret(import()?)?
        } else {
            self.running.run(&convoy_compiler::compile(&mut import()?, &self.compiling.options(true))?)?
        };
        // The reference is the program as it was read, so that the passes are checked too.
        if self.check { check(&import()?, &ran) } else { Ok(()) }
    }

    fn interpret(&self, mut module: Module) -> Result<Ran> {
        self.compiling.run_pipeline(&mut module)?;
        let (entry, tensors) = (module.entry()?, &self.running.tensors);
        let inputs = tensors.read_inputs(&entry.inputs()?)?;
        let outputs = interpreter::run(entry, &inputs)?;
        tensors.write_outputs(&entry.outputs()?, &outputs)?;
        Ok(Ran { inputs, outputs, leeway: Default::default() })
    }
}

fn check(module: &Module, ran: &Ran) -> Result<()> {
    let expected = interpreter::expect(module.entry()?, &ran.inputs, ran.leeway)?;
    let mut wrong = 0;
    for (index, (expected, actual)) in expected.iter().zip(&ran.outputs).enumerate() {
        let report = expected.compare(actual)?;
        writeln!(std::io::stderr(), "check of result {index}: {report}").ok();
        wrong += usize::from(!report.matches());
    }
    ensure!(wrong == 0, "{wrong} of {} results differ from the interpreter's", expected.len());
    Ok(())
}
