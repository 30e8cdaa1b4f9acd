//! Programs through the whole compiler, run on the host and compared with the interpreter.

mod cpu;
