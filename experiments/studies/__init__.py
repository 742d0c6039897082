"""Studies beyond the papers. Each module named here is an `Experiment`."""

NAMES = ("settings", "recognition", "presets", "invariance", "detection", "gradients")
