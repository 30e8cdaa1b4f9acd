//! Binary ops and reductions on elements that may be unsigned or booleans, in the dialect's signed ops.

use crate::compose::Compose;
use crate::unsupported::refuse;
use anyhow::Result;
use convoy_ir::{Builder, Value};
use convoy_semantics::ElementType::{self, I1, I8, I16, I32, I64};
use convoy_semantics::{Binary, Conversion, Op, Overflow, ReduceKind, Scalar};

/// A binary op on values that may be unsigned or booleans.
pub(crate) fn binary<'c>(
    builder: Builder<'c>,
    op: Binary,
    left: Value<'c>,
    right: Value<'c>,
    unsigned: bool,
) -> Result<Value<'c>> {
    let element = left.tensor_type().element;
    Ok(match op {
        Binary::Add | Binary::Max if element == I1 => builder.binary(Binary::Or, left, right)?,
        Binary::Mul | Binary::Min if element == I1 => builder.binary(Binary::And, left, right)?,
        Binary::Pow if !element.is_float() => return refuse("on integers"),
        Binary::Max | Binary::Min if unsigned => {
            builder.flip_sign(builder.binary(op, builder.flip_sign(left)?, builder.flip_sign(right)?)?)?
        }
        Binary::Div | Binary::Rem if unsigned => {
            let widening = Conversion { unsigned, ..Conversion::to(twice_as_wide(element)?) };
            let wide =
                builder.binary(op, builder.convert(left, widening)?, builder.convert(right, widening)?)?;
            builder.convert(wide, Conversion::narrowing(element, Overflow::Wrap))?
        }
        _ => builder.binary(op, left, right)?,
    })
}

pub(crate) fn twice_as_wide(element: ElementType) -> Result<ElementType> {
    match element {
        I1 | I8 => Ok(I16),
        I16 => Ok(I32),
        I32 => Ok(I64),
        _ => refuse("on ui64"),
    }
}

/// A way to combine elements that the dialect has an op for.
#[derive(Clone, Copy)]
pub(crate) struct Combiner {
    pub kind: ReduceKind,
    pub element: ElementType,
    pub unsigned: bool,
}

impl Combiner {
    /// The value that changes nothing.
    pub fn identity(self) -> Scalar {
        let (least, greatest) = if self.unsigned { (0.into(), (-1).into()) } else { self.element.range() };
        self.element.fit(match self.kind {
            ReduceKind::Sum | ReduceKind::Mean => 0.into(),
            ReduceKind::Product => 1.into(),
            ReduceKind::Max => least,
            ReduceKind::Min => greatest,
        })
    }

    pub fn pair<'c>(self, builder: Builder<'c>, left: Value<'c>, right: Value<'c>) -> Result<Value<'c>> {
        let op = match self.kind {
            ReduceKind::Sum | ReduceKind::Mean => Binary::Add,
            ReduceKind::Product => Binary::Mul,
            ReduceKind::Max => Binary::Max,
            ReduceKind::Min => Binary::Min,
        };
        binary(builder, op, left, right, self.unsigned)
    }

    pub fn reduce<'c>(self, builder: Builder<'c>, x: Value<'c>, dims: Vec<usize>) -> Result<Value<'c>> {
        if dims.is_empty() { Ok(x) } else { self.apply(builder, Op::Reduce { kind: self.kind, dims }, x) }
    }

    /// Builds a reduction or a pooling, in the elements' own order.
    pub fn apply<'c>(self, builder: Builder<'c>, op: Op, x: Value<'c>) -> Result<Value<'c>> {
        if self.unsigned && matches!(self.kind, ReduceKind::Max | ReduceKind::Min) {
            return Ok(builder.flip_sign(builder.op(op, &[builder.flip_sign(x)?])?)?);
        }
        Ok(builder.op(op, &[x])?)
    }
}
