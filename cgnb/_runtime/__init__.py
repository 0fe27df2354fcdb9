"""The lowest layer: the kernels' build, threads and warnings."""
