//! What Convoy's ops mean, in plain Rust.
//!
//! Each tensor op of the `conv` dialect is one value of [`Op`]. That value is what the verifier checks, what
//! passes match and build, what kernel generators compile and what a bundle stores for the tuner.
//! [`reference`] computes ops, and [`check`] decides whether a backend's result is close enough.

pub mod check;
mod convolution;
pub mod cudnn;
mod element;
mod format;
mod formula;
mod fp8;
mod fp8_sums;
mod fusion;
mod gemm;
mod layout;
pub mod memory;
mod op;
pub mod random;
pub mod reference;
mod resize;
mod scalar;
mod tensor;
mod window;

pub use convolution::{Convolution, Direction, Role};
pub use element::Scalar;
pub use format::{ElementType, FloatFormat};
pub use formula::{Formula, Map, MapOperand, Step};
pub use fp8_sums::Fp8Sums;
pub use fusion::{
    Amax, ChainInput, ChainLayer, ColumnReduction, ColumnReductions, ConvolutionChain, Fusion,
    InvertedResidual, Node, Normalized, PooledConvolution, Residual, WithAmax, WithPrologue,
};
pub use gemm::{GemmForm, ImplicitGemm, Phase, SplitK, Sweep};
pub use layout::{DimOrder, Layout};
pub use op::{Op, Pad, Pool, PoolKind, ReduceKind, ScatterKind, Slice};
pub use resize::{Coordinates, Interpolation, Resize};
pub use scalar::{Binary, Conversion, Overflow, Predicate, Rounding, ScalarOp, Unary};
pub use tensor::{Port, Tensor, TensorType, permute, strides};
pub use window::{Axis, PaddingSplit};
