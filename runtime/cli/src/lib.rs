//! The commands that run, time and tune bundles.
