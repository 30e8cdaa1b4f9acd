//! Rewrites of tensor-level IR.
