//! The format of a compiled Convoy program.

mod manifest;

pub use manifest::*;
