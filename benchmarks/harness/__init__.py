"""The parts of the benchmarks. Only the peers' and the export's modules need more than the standard library."""
