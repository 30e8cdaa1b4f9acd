//! The way in from upstream's `linalg` and `tensor` dialects, and the way out to them.

mod affine;
mod export;
mod import;

pub(crate) use export::ConvertConvToLinalg;
pub(crate) use import::normalize;
