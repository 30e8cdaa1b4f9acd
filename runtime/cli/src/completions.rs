//! The `completions` command.

use crate::print_line;
use anyhow::Result;

/// The arguments of `completions`.
#[derive(clap::Args)]
pub struct CompletionArgs {
    /// The shell
    shell: clap_complete::Shell,
}

impl CompletionArgs {
    /// Prints the script for this command.
    pub fn run(&self, mut command: clap::Command) -> Result<()> {
        let (name, mut script) = (command.get_name().to_owned(), Vec::new());
        clap_complete::generate(self.shell, &mut command, name, &mut script);
        print_line(String::from_utf8(script)?.trim_end())
    }
}
