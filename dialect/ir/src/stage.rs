//! A pipeline taken apart into its passes, each with what it promises.

use crate::{Context, Declaration};
use anyhow::{Context as _, Result};
use std::fmt;
use std::sync::{Mutex, PoisonError};

/// What a pass promises about the values that the interpreter computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fidelity {
    /// They keep their bits.
    Exact,
    /// They stay within the comparator's bounds.
    Reassociating,
    /// Nothing.
    Lossy,
}

/// One pass of a pipeline. It prints as the pass with the options that are set.
#[derive(Clone, Debug)]
pub struct Stage {
    /// The pass with all its options, for [`crate::Module::run`].
    pub text: String,
    /// What it promises. Passes that have no [`Declaration`] count as exact.
    pub fidelity: Fidelity,
}

static REGISTERED: Mutex<Vec<&Declaration>> = Mutex::new(Vec::new());

pub(crate) fn remember(declaration: &'static Declaration) {
    REGISTERED.lock().unwrap_or_else(PoisonError::into_inner).push(declaration);
}

impl Stage {
    /// The passes of a pipeline, with named pipelines expanded. A nested pipeline is one stage.
    pub fn all(context: Context, pipeline: &str) -> Result<Vec<Self>> {
        let expanded = context.expand(pipeline)?;
        let (_, passes) = expanded.split_once('(').context("MLIR printed a pipeline without an anchor")?;
        let stage = |text: &str| {
            let stage = Self { text: text.to_owned(), fidelity: Fidelity::Exact };
            Self { fidelity: stage.declared().unwrap_or(stage.fidelity), ..stage }
        };
        Ok(split(passes.strip_suffix(')').unwrap_or(passes), ',').map(stage).collect())
    }

    /// The name of the pass.
    pub fn name(&self) -> &str {
        self.parts().0
    }

    fn parts(&self) -> (&str, impl Iterator<Item = &str>) {
        let own = self.text.strip_suffix('}').and_then(|text| text.split_once('{'));
        let (name, options) = own.unwrap_or((&self.text, ""));
        (name, split(options, ' '))
    }

    fn declared(&self) -> Option<Fidelity> {
        let registered = REGISTERED.lock().unwrap_or_else(PoisonError::into_inner);
        let declaration = registered.iter().find(|declaration| declaration.name() == self.name())?;
        let values = declaration.options().into_iter().map(|option| {
            let given = self.parts().1.find_map(|given| given.strip_prefix(&option.name)?.strip_prefix('='));
            given.map_or(option.initial, str::to_owned)
        });
        Some((declaration.fidelity)(&declaration.parse(values).ok()?))
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (name, options) = self.parts();
        let set = options.filter(|option| !option.ends_with('=') && !option.ends_with("=false"));
        match itertools::join(set, " ") {
            none if none.is_empty() => write!(f, "{name}"),
            set => write!(f, "{name}{{{set}}}"),
        }
    }
}

/// The parts between those separators that are outside all brackets.
fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let parts = text.split(move |letter| {
        depth += i32::from("({".contains(letter)) - i32::from(")}".contains(letter));
        depth == 0 && letter == separator
    });
    parts.map(str::trim).filter(|part| !part.is_empty())
}
