"""One module for each experiment: `Config`, `load`, a jitted `core`, `run` and `report`."""
