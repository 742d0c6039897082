"""CPU kernels. Only `tropical._operation` imports this package, and only when it compiles for a CPU."""
