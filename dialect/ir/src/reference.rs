//! The pass reference, as Markdown made from the passes' declarations.

use crate::Declaration;
use itertools::Itertools;

/// One section for each pass or pipeline: its summary, its description and its options.
pub fn describe_passes(declarations: &[Declaration]) -> String {
    let section = |declaration: &Declaration| {
        let description =
            declaration.command.get_long_about().map_or_else(|| declaration.summary(), ToString::to_string);
        let rows = declaration.options().into_iter().map(|option| {
            let initial =
                if option.initial.is_empty() { String::new() } else { format!("`{}`", option.initial) };
            format!("| `{}` | {initial} | {} |\n", option.name, option.description.replace('\n', " "))
        });
        let rows: String = rows.collect();
        let heading =
            if rows.is_empty() { "" } else { "\n| option | default | meaning |\n| --- | --- | --- |\n" };
        format!("## `--{}`\n\n{description}\n{heading}{rows}", declaration.name())
    };
    declarations.iter().map(section).join("\n")
}
