//! Kernels for the ops that are not convolutions, on every target.

use crate::{Plan, Slot};
use anyhow::{Result, bail};
use convoy_semantics::{Op, TensorType};

/// Adds the steps of an op whose result is not empty.
pub(crate) fn plan<'c>(
    _plan: &Plan<'_, 'c>,
    op: &Op,
    _operands: &[Slot<'c>],
    _result: &TensorType,
) -> Result<Slot<'c>> {
    bail!("no generated kernel computes {}", op.kind())
}
