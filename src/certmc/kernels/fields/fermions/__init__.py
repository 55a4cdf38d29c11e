"""Kernels that weigh the determinant of Wilson fermions."""
