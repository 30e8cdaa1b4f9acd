//! Reading and writing programs.

use anyhow::{Context as _, Result, anyhow, ensure};
use convoy_import::{Sizes, Source};
use convoy_ir::{Context, Diagnostic, Module};
use convoy_rt::{files::Array, print_line};
use std::{io::Read, path::Path};

/// The flags that say how a program is read.
#[derive(clap::Args, Default, PartialEq)]
pub struct Reading {
    /// The size of a symbolic dimension; may be repeated
    #[arg(long = "dim", value_name = "NAME=SIZE", value_parser = parse_dim)]
    dims: Vec<(String, usize)>,
    /// Compute an f32 model's convolutions and activations in this type, which changes its results
    #[arg(long, value_name = "TYPE", value_parser = ["f16", "bf16"])]
    precision: Option<String>,
}

fn parse_dim(text: &str) -> Result<(String, usize), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, size)| Some((name.to_owned(), size.parse().ok()?)));
    parsed.ok_or("write a name and a size, as in N=8")
}

impl Reading {
    /// The program as `conv` IR. The arrays that it will run on settle its symbolic dimensions.
    pub fn import<'c>(&self, context: Context<'c>, source: &Source, arrays: &[Array]) -> Result<Module<'c>> {
        Ok(self.import_with_remarks(context, source, arrays)?.0)
    }

    /// The same, with what the passes behind `--precision` had to say.
    pub fn import_with_remarks<'c>(
        &self,
        context: Context<'c>,
        source: &Source,
        arrays: &[Array],
    ) -> Result<(Module<'c>, Vec<Diagnostic>)> {
        ensure!(
            !is_bundle(source),
            "{} is a bundle, and this command needs the program's source",
            source.name
        );
        let inputs = arrays.iter().map(|array| (array.name.clone(), array.shape.clone())).collect();
        let mut module = convoy_import::import(context, source, &Sizes { dims: self.dims.clone(), inputs })?;
        let lower =
            |precision| module.run(&format!("conv-simplify,conv-lower-precision{{type={precision}}}"));
        let remarks = self.precision.as_ref().map(lower).transpose()?;
        Ok((module, remarks.unwrap_or_default()))
    }
}

/// Reads a file, or standard input for `-`.
pub fn read(path: &Path) -> Result<Source> {
    if path == Path::new("-") {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
        return Ok(Source { name: "<stdin>".to_owned(), bytes: bytes.into(), folder: None });
    }
    let name = path.display().to_string();
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?.into();
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    Ok(Source { name, bytes, folder: Some(folder.to_owned()) })
}

/// Whether a file is a zip archive, as no kind of program is.
pub fn is_bundle(source: &Source) -> bool {
    source.bytes.starts_with(b"PK\x03\x04")
}

/// Prints a module or writes it to a file.
pub fn write(module: &Module, path: Option<&Path>, locations: bool) -> Result<()> {
    match path {
        Some(path) if path.extension().is_some_and(|extension| extension == "mlirbc") => {
            convoy_bundle::write_whole(path, module.operation().bytecode())
        }
        _ => write_text(&module.operation().text(locations), path),
    }
}

/// Prints text or writes it to a file.
pub fn write_text(text: &str, path: Option<&Path>) -> Result<()> {
    match path.filter(|&path| path != Path::new("-")) {
        Some(path) => convoy_bundle::write_whole(path, text),
        None => print_line(text.trim_end()),
    }
}

/// Adds the line that an error points at, with a caret under the column.
pub fn with_source_line(error: anyhow::Error) -> anyhow::Error {
    /// A longer line, such as one with a constant's data, would bury the message.
    const LONGEST: usize = 300;
    let excerpt = || {
        let point = error.downcast_ref::<Diagnostic>()?.point.as_ref()?;
        // A location may name any path, a pipe's too.
        std::fs::metadata(&point.file).ok().filter(|file| file.is_file())?;
        let text = std::fs::read_to_string(&point.file).ok()?;
        let line = text.lines().nth(point.line.checked_sub(1)?).filter(|line| line.len() <= LONGEST)?;
        let before = line.get(..point.column.checked_sub(1)?)?;
        Some(format!("{line}\n{}^", before.replace(|letter| letter != '\t', " ")))
    };
    match excerpt() {
        Some(excerpt) => anyhow!("{error:#}\n{excerpt}"),
        None => error,
    }
}
