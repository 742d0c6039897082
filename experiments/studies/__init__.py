"""Studies that go beyond the papers, in the same form as `experiments.papers`."""
