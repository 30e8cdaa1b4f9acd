//! MLIR, as text or bytecode.

use crate::Source;
use anyhow::Result;
use convoy_ir::{Context, Module};

pub(crate) fn import<'c>(context: Context<'c>, source: &Source) -> Result<Module<'c>> {
    Module::parse(context, &source.bytes, &source.name)
}
