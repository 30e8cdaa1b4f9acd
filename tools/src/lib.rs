//! The convoy and conv-opt commands.
