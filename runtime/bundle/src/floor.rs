//! The floor: the longer of a step's arithmetic and of moving its tensors once, at a GPU's rates.

use crate::Gpu;
use convoy_semantics::{ColumnReductions, Convolution, ElementType, Fusion, Op};
use serde::Serialize;

/// The two times that a floor is the longer of.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Roofline {
    /// The GPU whose rates these are.
    pub gpu: &'static str,
    /// The microseconds of the convolutions and matrix products.
    pub arithmetic_us: f64,
    /// The microseconds of moving `bytes`.
    pub memory_us: f64,
    /// The bytes that count.
    pub bytes: usize,
}

/// The least time that a step could take.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Floor {
    /// The time.
    pub microseconds: f64,
    /// `arithmetic` or `memory`.
    pub bound_by: &'static str,
    /// The GPU.
    pub gpu: &'static str,
}

impl Roofline {
    /// That of an op or a fusion. An epilogue and sums over pixels add nothing to a convolution's.
    pub fn of(fusion: &Fusion, gpu: &Gpu, allow_tf32: bool) -> Self {
        let bytes = match ColumnReductions::read(fusion).map(|columns| columns.op) {
            Ok(Op::Convolution(convolution)) => bare_bytes(&convolution),
            _ => fusion.least_bytes(),
        };
        let times = products(fusion).map(|(operations, element)| operations / rate(gpu, element, allow_tf32));
        Self { arithmetic_us: times.fold(0.0, |sum, time| sum + time), ..Self::of_moving(bytes, gpu) }
    }

    /// That of a step which only moves bytes.
    pub fn of_moving(bytes: usize, gpu: &Gpu) -> Self {
        Self {
            gpu: gpu.name,
            arithmetic_us: 0.0,
            memory_us: bytes as f64 / gpu.peak_bytes_per_microsecond,
            bytes,
        }
    }

    /// The longer of the two.
    pub fn floor(&self) -> Floor {
        let bound_by = if self.arithmetic_us > self.memory_us { "arithmetic" } else { "memory" };
        Floor { microseconds: self.arithmetic_us.max(self.memory_us), bound_by, gpu: self.gpu }
    }
}

/// For each convolution and matrix product, its multiplications and additions, and the type that it multiplies.
pub fn products(fusion: &Fusion) -> impl Iterator<Item = (f64, ElementType)> {
    fusion.nodes.iter().filter_map(|node| {
        let first = fusion.type_of(*node.operands.first()?);
        let operations = match &node.op {
            Op::Convolution(convolution) => convolution.operations(),
            Op::Matmul { .. } => 2.0 * *first.shape.last()? as f64 * node.ty.count() as f64,
            _ => return None,
        };
        Some((operations, first.element))
    })
}

/// The input, the filter and the output, with the result's elements no wider than the operands'.
fn bare_bytes(convolution: &Convolution) -> usize {
    let result = convolution.result_type().element;
    let sums = std::cmp::min_by_key(convolution.element, result, |element| element.bytes());
    Convolution { sums, epilogue: None, ..convolution.clone() }.least_bytes()
}

/// The operations in a microsecond.
fn rate(gpu: &Gpu, element: ElementType, allow_tf32: bool) -> f64 {
    if element.bytes() <= 2 || element == ElementType::F32 && allow_tf32 {
        gpu.tensor_operations_per_microsecond[element.bytes().ilog2() as usize]
    } else {
        gpu.operations_per_microsecond
    }
}
