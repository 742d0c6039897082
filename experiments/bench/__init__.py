"""`tropicortex bench`: our operations beside their peers, in one run."""
