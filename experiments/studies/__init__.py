"""Studies beyond the papers. Each module named here is an `Experiment`."""

NAMES = ("settings", "presets", "invariance", "detection", "gradients")
