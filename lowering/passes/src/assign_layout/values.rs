//! The order in which each of the program's tensors is held, and transposes on demand.

use crate::rewrite::{Built, inverse, moves_nothing};
use convoy_ir::{Builder, Failure, Location, Operation, Value};
use convoy_semantics::{Op, permute, reference};
use itertools::Itertools;
use std::collections::HashMap;

pub(super) fn identity(rank: usize) -> Vec<usize> {
    (0..rank).collect()
}

/// A tensor of the original program, with its dimensions in some order.
#[derive(Clone)]
pub(super) struct Held<'c> {
    pub(super) value: Value<'c>,
    /// Dimension `i` of `value` is dimension `order[i]` of the original.
    pub(super) order: Vec<usize>,
    /// The op that the order is due to, where a transpose back is reported.
    pub(super) origin: Option<Location<'c>>,
    pub(super) follows_convolution: bool,
}

impl<'c> Held<'c> {
    pub(super) fn plain(value: Value<'c>) -> Self {
        Self { value, order: identity(value.tensor_type().rank()), origin: None, follows_convolution: false }
    }
}

#[derive(Default)]
pub(super) struct Values<'c> {
    held: HashMap<Value<'c>, Held<'c>>,
    transposes: HashMap<(Value<'c>, Vec<usize>), Value<'c>>,
}

impl<'c> Values<'c> {
    pub(super) fn hold(&mut self, original: Value<'c>, held: Held<'c>) {
        self.held.insert(original, held);
    }

    pub(super) fn held(&self, original: Value<'c>) -> Held<'c> {
        self.held.get(&original).cloned().unwrap_or_else(|| Held::plain(original))
    }

    /// The operand whose order the others should take: a convolution's if there is one, and never one that can
    /// be transposed for nothing.
    pub(super) fn leader(&self, operands: impl Iterator<Item = Value<'c>>) -> Option<Held<'c>> {
        let is_free = |value: Value| {
            value.is_constant() || value.defining_operation().is_some_and(|op| op.name() == "conv.broadcast")
        };
        let costly = operands.map(|operand| self.held(operand)).filter(|held| !is_free(held.value));
        costly.find_or_first(|held| held.follows_convolution)
    }

    /// The original tensor with its dimensions in this order.
    pub(super) fn get(&mut self, builder: Builder<'c>, original: Value<'c>, order: &[usize]) -> Built<'c> {
        let held = self.held(original);
        let key = (held.value, permute(&inverse(&held.order), order));
        if key.1.is_sorted() {
            return Ok(held.value);
        }
        if let Some(&known) = self.transposes.get(&key) {
            return Ok(known);
        }
        let value = transposed(builder, key.0, &key.1)?;
        self.transposes.insert(key, value);
        Ok(value)
    }

    /// Gives an op its operands in their original order.
    pub(super) fn restore_operands(&mut self, operation: Operation<'c>) -> Result<(), Failure<'c>> {
        let builder = Builder::before(operation);
        let restore = |operand| match self.held.get(&operand) {
            Some(Held { order, origin, .. }) => {
                let builder = builder.with_location(origin.unwrap_or(builder.location()));
                self.get(builder, operand, &identity(order.len()))
            }
            None => Ok(operand),
        };
        let operands: Vec<_> = operation.operands().into_iter().map(restore).try_collect()?;
        operation.set_operands(&operands);
        Ok(())
    }
}

/// Transposes a tensor, without a `conv.transpose` where that can be done.
fn transposed<'c>(builder: Builder<'c>, value: Value<'c>, permutation: &[usize]) -> Built<'c> {
    let mut ty = value.tensor_type();
    let in_place = moves_nothing(&ty.shape, permutation);
    ty.shape = permute(&ty.shape, permutation);
    if let Some(splat) = value.splat() {
        return Ok(builder.splat(&ty, splat));
    }
    let op = if in_place {
        Op::Reshape { shape: ty.shape.clone() }
    } else {
        Op::Transpose { permutation: permutation.to_vec() }
    };
    let constant = value.is_constant().then(|| reference::evaluate(&op, &[value.constant()?]));
    if let Some(Ok(constant)) = constant {
        return Ok(builder.constant(&constant));
    }
    match value.producer() {
        Some((broadcast, Op::Broadcast { dims, .. })) => builder
            .with_location(broadcast.location())
            .broadcast(broadcast.operand(0), &permute(&inverse(permutation), &dims), &ty.shape),
        _ if in_place => reshaped(builder, value, &ty.shape),
        _ => builder.op(op, &[value]),
    }
}

/// Reshapes a tensor, in one step if it is itself reshaped.
pub(super) fn reshaped<'c>(builder: Builder<'c>, value: Value<'c>, shape: &[usize]) -> Built<'c> {
    let reshape = value.defining_operation().filter(|op| op.name() == "conv.reshape");
    builder.reshape(reshape.map_or(value, |reshape| reshape.operand(0)), shape)
}
