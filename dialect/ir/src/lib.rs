//! Convoy's MLIR dialects, a safe layer over melior, and the interpreter.
