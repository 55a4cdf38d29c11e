"""Exact answers, computed with none of the kernels' indexing."""
