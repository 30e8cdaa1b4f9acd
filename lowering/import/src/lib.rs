//! Readers that turn users' programs into the conv dialect.
