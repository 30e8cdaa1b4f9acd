//! Maps.

use super::strided_offset;
use crate::{Map, Tensor, TensorType};
use itertools::Itertools;
use rayon::prelude::*;

/// For each operand of a map, the function from an index of the result to the operand's own index.
pub(crate) fn operand_indices<'a>(
    map: &Map,
    shape: &'a [usize],
) -> Vec<impl Fn(usize) -> usize + Sync + use<'a>> {
    let indexer = |operand: &crate::MapOperand| {
        let strides = (!operand.is_whole(shape)).then(|| operand.strides(shape.len()));
        move |index| strides.as_ref().map_or(index, |strides| strided_offset(index, shape, strides))
    };
    map.operands.iter().map(indexer).collect_vec()
}

pub(super) fn map(map: &Map, operands: &[Tensor], ty: TensorType) -> Tensor {
    let indices = operand_indices(map, &ty.shape);
    let mut bytes = vec![0; ty.bytes()];
    let elements = bytes.par_chunks_mut(ty.element.bytes()).with_min_len(256).enumerate();
    elements.for_each_init(Vec::new, |values, (index, element)| {
        values.clear();
        values.extend(operands.iter().zip(&indices).map(|(operand, own)| operand.get(own(index))));
        ty.element.write(map.formula.evaluate(values), element);
    });
    Tensor::from_bytes(ty.clone(), bytes).expect("sized from the type")
}
