"""CPU kernels, imported by `tropical._operation` when it compiles for a CPU."""
