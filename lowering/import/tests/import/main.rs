//! Tests of the readers.

mod onnx;
