"""What every algorithm runs on: compiled kernels and worker threads."""
