"""spectrum: eigenvalues, the critical cycle and cycle times of the matrices in files, a part of a batch at a time."""
