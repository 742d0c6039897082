"""Every public function on a GPU: run beside the CPU's answers, or only compiled, which needs no GPU."""
