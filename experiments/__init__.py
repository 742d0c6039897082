"""The papers' experiments, the benchmarks and the command line."""
