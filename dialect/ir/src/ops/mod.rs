//! Tensor ops as [`Op`] values: the typed view of the IR.

mod choice;
mod convolution;
pub(crate) mod formula;
mod fusion;
mod gemm;
mod infer;
mod scalar;
mod tensor;

pub use choice::Choice;
pub(crate) use choice::{fill_region, problem_of, state_problem};
pub use convolution::Schedule;
pub use fusion::fusion_of;
pub(crate) use fusion::verify as verify_fusion;
pub(crate) use scalar::decode as decode_scalar;
pub(crate) use tensor::encode;

use crate::{Attribute, Operation, Value};
use anyhow::{Context, Result, ensure};
use convoy_semantics::{Convolution, Op, Scalar, Tensor, TensorType};

impl Operation<'_> {
    /// What a `conv`, `arith` or `math` op on tensors computes. `None` for any other op, and so for constants,
    /// fusions, choices, `cudnn` ops and `conv.implicit_gemm`, which rewrites leave alone.
    pub fn op(self) -> Option<Op> {
        if self.is_cudnn() || self.name() == "conv.implicit_gemm" { None } else { self.decode().ok() }
    }

    /// The convolution that it is, in any direction.
    pub fn convolution(self) -> Option<Convolution> {
        match self.op()? {
            Op::Convolution(convolution) => Some(*convolution),
            _ => None,
        }
    }

    /// Whether it is a constant, a fusion, a `conv.choice`, a tile kernel or an op that [`Self::decode`] reads. The interpreter runs
    /// these, and they have no effects.
    pub fn is_pure(self) -> bool {
        matches!(self.name(), "arith.constant" | "conv.fusion" | "conv.choice" | "tile.kernel")
            || self.decode().is_ok()
    }

    /// Whether it is a call of cuDNN.
    pub fn is_cudnn(self) -> bool {
        self.name().starts_with("cudnn.")
    }

    /// Whether a pass may still change it: it is no call of cuDNN, and has no schedule.
    pub fn is_open(self) -> bool {
        !self.is_cudnn() && self.attribute("schedule").is_none()
    }

    /// As [`Self::op`], but it reads `cudnn` ops too, and says what is wrong with the rest.
    pub fn decode(self) -> Result<Op> {
        let (op, operands, result) = tensor::decode(self)?;
        let expected = op.result_type(&operands)?;
        ensure!(expected == result, "result is {result}, but must be {expected}");
        Ok(op)
    }
}

impl<'c> Value<'c> {
    /// The type of an operand or result of an op that [`Operation::decode`] reads.
    ///
    /// # Panics
    /// If it is no such tensor; [`crate::Type::tensor`] asks.
    pub fn tensor_type(self) -> TensorType {
        self.ty().tensor().expect("the value is a tensor")
    }

    /// The op whose result it is, and what that computes.
    pub fn producer(self) -> Option<(Operation<'c>, Op)> {
        let operation = self.defining_operation()?;
        Some((operation, operation.op()?))
    }

    /// The value of an `arith.constant`, without copying it.
    pub fn constant_attribute(self) -> Option<Attribute<'c>> {
        self.defining_operation().filter(|op| op.name() == "arith.constant")?.attribute("value")
    }

    /// Whether it is the result of an `arith.constant`.
    pub fn is_constant(self) -> bool {
        self.constant_attribute().is_some()
    }

    /// A copy of the constant tensor that it is.
    pub fn constant(self) -> Result<Tensor> {
        self.constant_attribute().context("the value is not a constant")?.tensor()
    }

    /// The one value of a constant tensor that has just one.
    pub fn splat(self) -> Option<Scalar> {
        self.constant_attribute()?.splat()
    }
}

/// Reads a keyword attribute.
pub(crate) fn keyword<T: strum::VariantArray + std::fmt::Display + Copy>(
    op: Operation,
    name: &str,
) -> Result<Option<T>> {
    let Some(word) = op.get_optional::<String>(name)? else { return Ok(None) };
    let found = T::VARIANTS.iter().copied().find(|variant| variant.to_string() == word);
    found.map(Some).with_context(|| {
        format!("{name} is '{word}', but must be one of {}", itertools::join(T::VARIANTS, ", "))
    })
}

/// Reads a number attribute as a value of an element type. Floats round, and integers must be exact.
fn number(op: Operation, name: &str, element: convoy_semantics::ElementType) -> Result<Option<Scalar>> {
    let Some(given) = op.attribute(name).and_then(Attribute::scalar) else { return Ok(None) };
    let value = element.fit(given);
    ensure!(
        element.is_float() || value.as_f64() == given.as_f64(),
        "{name} is {given}, which is not a value of {element}"
    );
    Ok(Some(value))
}
