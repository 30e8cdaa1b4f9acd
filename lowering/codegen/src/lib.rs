//! Kernel generators for GPUs and CPUs.
