"""One module for each experiment: `DATA`, `Config`, a jitted `core`, `run` and `report`."""
