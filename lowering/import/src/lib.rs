//! Readers that turn users' programs into the `conv` dialect, and the ways out of it.

mod combine;
mod compose;
mod decompose;
pub mod driver;
mod elementary;
mod indexing;
mod known;
mod linalg;
pub mod onnx;
mod scan;
mod stablehlo;
mod terms;
mod text;
mod unsupported;
mod zero_points;

pub use stablehlo::export as export_stablehlo;
pub use zero_points::{padded_with_zero_point, uniform_sums};

use anyhow::Result;
use convoy_ir::{Context, Declaration, Module};
use std::path::PathBuf;

/// A program's file, read into memory.
#[derive(Clone)]
pub struct Source {
    /// What messages call it.
    pub name: String,
    /// Its contents.
    pub bytes: bytes::Bytes,
    /// The folder that holds it, and any files that it names. Standard input has none.
    pub folder: Option<PathBuf>,
}

/// What is known of the sizes that a program leaves open.
#[derive(Clone, Debug, Default)]
pub struct Sizes {
    /// Symbolic dimensions by name, from `--dim`.
    pub dims: Vec<(String, usize)>,
    /// The names and shapes of the arrays that the program will be run on, in their file's order. An ONNX input
    /// that has an initializer is an argument only if one of these is for it.
    pub inputs: Vec<(String, Vec<usize>)>,
}

/// Reads a program in any supported format, which is told from its contents, as a verified module.
pub fn import<'c>(context: Context<'c>, source: &Source, sizes: &Sizes) -> Result<Module<'c>> {
    import_until(context, source, sizes, &[])
}

/// As [`import`], but if any values of an ONNX model are named, they are its results, and the nodes that they do not
/// need are left out. A node's name stands for its outputs.
pub fn import_until<'c>(
    context: Context<'c>,
    source: &Source,
    sizes: &Sizes,
    until: &[String],
) -> Result<Module<'c>> {
    if onnx::recognizes(source) {
        return onnx::import(context, source, sizes, until);
    }
    anyhow::ensure!(until.is_empty(), "--until is for ONNX models, and {} is not one", source.name);
    text::import(context, source, sizes)
}

/// What a program asks of its surroundings.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Needs {
    /// The names of its inputs' symbolic dimensions.
    pub dims: Vec<String>,
    /// Whether an input has an open size without a name, which only an array can settle.
    pub has_unnamed_sizes: bool,
    /// The files that hold its external data.
    pub files: Vec<PathBuf>,
}

/// What a program needs, without importing it. A model that cannot be decoded gives nothing.
pub fn needs(source: &Source) -> Option<Needs> {
    if onnx::recognizes(source) { onnx::needs(source) } else { text::needs(source) }
}

/// Every pass in this crate.
pub fn declarations() -> Vec<Declaration> {
    vec![Declaration::pass::<linalg::ConvertConvToLinalg>()]
}
