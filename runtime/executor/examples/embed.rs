//! Loads a bundle once, and runs it many times from several threads.
//!
//! `cargo run --example embed -- BUNDLE`

use anyhow::{Context, Result, ensure};
use convoy_bundle::Bundle;
use convoy_runtime::{LoadOptions, Program, random_inputs};
use std::path::Path;

const THREADS: usize = 4;
const RUNS: usize = 10;

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("usage: embed BUNDLE")?;
    println!("{}", serve(path.as_ref())?);
    Ok(())
}

/// Runs the bundle on every thread, and says what happened.
pub fn serve(path: &Path) -> Result<String> {
    let bundle = Bundle::read(path)?;
    let program = Program::load(&bundle, &LoadOptions::default())?;
    let inputs = random_inputs(&bundle.manifest.inputs)?;
    let first = program.executor()?.run(&inputs)?;

    let work = || -> Result<()> {
        // The program's code and constants are shared. An executor is one thread's own.
        let mut executor = program.executor()?;
        for _ in 0..RUNS {
            ensure!(executor.run(&inputs)? == first, "the results changed from run to run");
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(work)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("the work does not panic"))
    })?;
    Ok(format!("{} runs gave the same bits on {}", THREADS * RUNS, program.device()))
}
