"""Kernels for graded cells. Their filters are dense, so lanes run over features, and channels stay last."""
