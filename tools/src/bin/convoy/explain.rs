//! The `explain` command.

use crate::compile::Compiling;
use crate::program;
use anyhow::Result;
use convoy_compiler::explain::{Explanation, explain};
use convoy_ir::Context;
use convoy_rt::print_line;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// The program
    program: PathBuf,
    #[command(flatten)]
    compiling: Compiling,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl ExplainArgs {
    pub fn run(&self, context: Context) -> Result<()> {
        let (options, source) = (self.compiling.options(false), program::read(&self.program)?);
        let (mut module, remarks) = self.compiling.reading.import_with_remarks(context, &source, &[])?;
        let explanation = explain(&mut module, &options, remarks)?;
        print_line(if self.json { serde_json::to_string_pretty(&explanation)? } else { text(&explanation) })
    }
}

fn text(Explanation { target, convolutions, remarks, .. }: &Explanation) -> String {
    let plural = if convolutions.len() == 1 { "" } else { "s" };
    let mut lines = vec![format!("{} convolution{plural}, for {target}", convolutions.len())];
    for convolution in convolutions {
        lines.push(format!("\n{}: {}", convolution.location, convolution.problem));
        for (topic, facts) in convolution.facts() {
            let topics = [topic].into_iter().chain(std::iter::repeat(""));
            lines.extend(topics.zip(facts).map(|(topic, fact)| format!("  {topic:<12}{fact}")));
        }
    }
    lines.extend(remarks.iter().map(|remark| format!("\n{remark}")));
    lines.join("\n")
}
