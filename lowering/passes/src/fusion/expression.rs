//! Writing a group of tensor ops as one formula.

use super::pointwise::{Frame, Pointwise, aligned};
use crate::rewrite::long_dims;
use convoy_ir::{At, Builder, Failure, Operation, Value};
use convoy_semantics::{Formula, Map, MapOperand, Op, Scalar, ScalarOp, permute};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};

/// A tensor, as the result of the whole group sees it.
type Placed<'c> = (Value<'c>, Frame);

enum Node<'c> {
    Operand,
    Splat(Scalar),
    /// The convolution at the start of the group, with the epilogue that it already has.
    Sums(Formula, Vec<Placed<'c>>),
    Computed(Formula, Vec<Placed<'c>>),
}

/// A group of ops as a map, and the tensors behind the map's operands.
pub(crate) struct Expression<'c> {
    pub(crate) map: Map,
    pub(crate) operands: Vec<Value<'c>>,
}

impl<'c> Expression<'c> {
    /// The map over `shape` that computes `root` by the ops of `group`. If one is a convolution, it is the
    /// epilogue. Splats become constants, and broadcasts become operands that are broadcast, in the group or not.
    pub(crate) fn of(
        builder: Builder<'c>,
        root: Value<'c>,
        shape: &[usize],
        group: &HashSet<Operation<'c>>,
    ) -> Result<Self, Failure<'c>> {
        let nodes = in_order((root, aligned(&root.tensor_type().shape, shape)), group);
        let sums = nodes.iter().find_map(|(_, node)| match node {
            Node::Sums(epilogue, _) => Some(epilogue.arguments[0]),
            _ => None,
        });
        let leaves = nodes.iter().filter(|(_, node)| matches!(node, Node::Operand)).map(|(placed, _)| placed);
        let (operands, described): (Vec<_>, Vec<_>) = leaves
            .clone()
            .map(|placed| operand(builder, placed, shape.len()))
            .try_collect::<_, Vec<_>, _>()?
            .into_iter()
            .unzip();
        let arguments = sums.into_iter().chain(described.iter().map(|operand| operand.ty.element));
        let mut formula = Formula::new(arguments.collect_vec());
        let mut numbers: HashMap<_, _> = leaves.zip(usize::from(sums.is_some())..).collect();
        for (placed, node) in &nodes {
            let numbered = |inputs: &[Placed<'c>]| inputs.iter().map(|input| numbers[input]).collect_vec();
            let number = match node {
                Node::Operand => Ok(numbers[placed]),
                Node::Splat(value) => {
                    formula.push(ScalarOp::Constant(placed.0.tensor_type().element, *value), &[])
                }
                Node::Sums(epilogue, inputs) => {
                    formula.inline(epilogue, &[vec![0], numbered(inputs)].concat())
                }
                Node::Computed(part, inputs) => formula.inline(part, &numbered(inputs)),
            };
            formula.result = number.at(builder.location())?;
            numbers.insert(placed, formula.result);
        }
        Ok(Self { map: Map { operands: described, formula }, operands })
    }
}

/// Everything behind `root`, each after its inputs.
fn in_order<'c>(root: Placed<'c>, group: &HashSet<Operation<'c>>) -> Vec<(Placed<'c>, Node<'c>)> {
    let (mut ordered, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![(root, None)]);
    while let Some((placed, node)) = pending.pop() {
        if let Some(node) = node {
            ordered.push((placed, node));
        } else if seen.insert(placed.clone()) {
            let node = node_of(&placed, group);
            let inputs = match &node {
                Node::Sums(_, inputs) | Node::Computed(_, inputs) => inputs.clone(),
                Node::Operand | Node::Splat(_) => Vec::new(),
            };
            pending.push((placed, Some(node)));
            pending.extend(inputs.into_iter().rev().map(|input| (input, None)));
        }
    }
    ordered
}

fn node_of<'c>((value, frame): &Placed<'c>, group: &HashSet<Operation<'c>>) -> Node<'c> {
    if let Some(splat) = value.splat() {
        return Node::Splat(splat);
    }
    let is_inlined = |producer: &Operation<'c>| {
        group.contains(producer) || matches!(producer.name(), "conv.broadcast" | "conv.reshape")
    };
    let Some((producer, op)) = value.defining_operation().filter(is_inlined).and_then(|_| value.producer())
    else {
        return Node::Operand;
    };
    let placed = |inputs: Vec<Placed<'c>>| {
        let place = |own: Frame| own.into_iter().map(|dim| frame[dim?]).collect();
        inputs.into_iter().map(|(input, own)| (input, place(own))).collect()
    };
    if let Op::Convolution(problem) = op {
        let bare = Map { operands: Vec::new(), formula: Formula::new([problem.sums]) };
        let epilogue = Pointwise::of_map(problem.epilogue.unwrap_or(bare), &producer.operands()[2..]);
        return Node::Sums(epilogue.formula, placed(epilogue.inputs));
    }
    Pointwise::of(producer, &op)
        .map_or(Node::Operand, |part| Node::Computed(part.formula, placed(part.inputs)))
}

/// Gives each dimension of size 1 a dimension of the result that is free, or drops them if there are too few.
fn operand<'c>(
    builder: Builder<'c>,
    (value, frame): &Placed<'c>,
    rank: usize,
) -> Result<(Value<'c>, MapOperand), Failure<'c>> {
    let mut free = (0..rank).filter(|&dim| !frame.contains(&Some(dim)));
    let (value, dims) = match frame.iter().map(|dim| dim.or_else(|| free.next())).collect() {
        Some(dims) => (*value, dims),
        None => {
            let shape = value.tensor_type().shape;
            let squeezed = builder.reshape(*value, &permute(&shape, &long_dims(&shape).collect_vec()))?;
            (squeezed, frame.iter().copied().flatten().collect())
        }
    };
    Ok((value, MapOperand { ty: value.tensor_type(), dims }))
}
