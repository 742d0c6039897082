"""Studies beyond the papers. Each module named here is an `Experiment`."""

NAMES = ("settings", "recognition", "presets", "invariance", "complex_cells", "learners", "detection", "gradients")
