//! One view of all the ops that make each element from one element of each operand.

use crate::rewrite::{long_dims, same_but_for_units};
use convoy_ir::{Operation, Value};
use convoy_semantics::{Formula, Map, Op};
use itertools::Itertools;

/// For each dimension of a tensor, the dimension of some result that it runs along. One of size 1 has none.
pub(super) type Frame = Vec<Option<usize>>;

/// The frame of a tensor of `shape` in a result of the same shape, but for dimensions of size 1.
pub(super) fn aligned(shape: &[usize], result: &[usize]) -> Frame {
    let mut along = long_dims(result);
    shape.iter().map(|&size| if size == 1 { None } else { along.next() }).collect()
}

/// An elementwise op, a map, a broadcast, a transpose, or a reshape that only adds or drops dimensions of size 1.
pub(crate) struct Pointwise<'c> {
    pub(super) formula: Formula,
    pub(super) inputs: Vec<(Value<'c>, Frame)>,
}

impl<'c> Pointwise<'c> {
    /// Reads `operation`, which computes `op`.
    pub(crate) fn of(operation: Operation<'c>, op: &Op) -> Option<Self> {
        let operands = operation.operands();
        let types = operands.iter().map(|operand| operand.tensor_type()).collect_vec();
        match op {
            Op::Reshape { shape } => same_but_for_units(&types[0].shape, shape).then(|| Self {
                formula: Formula::new([types[0].element]),
                inputs: vec![(operands[0], aligned(&types[0].shape, shape))],
            }),
            _ => Some(Self::of_map(op.as_map(&types)?, &operands)),
        }
    }

    pub(super) fn of_map(map: Map, operands: &[Value<'c>]) -> Self {
        let frames = map.operands.iter().map(|operand| {
            operand
                .dims
                .iter()
                .zip(&operand.ty.shape)
                .map(|(&dim, &size)| (size != 1).then_some(dim))
                .collect()
        });
        Self { inputs: operands.iter().copied().zip(frames).collect(), formula: map.formula }
    }

    /// Whether it computes nothing, and only shows its operand's elements.
    pub(crate) fn is_view(&self) -> bool {
        self.formula.steps.is_empty()
    }
}
