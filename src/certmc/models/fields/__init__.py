"""Continuous fields on right-angled lattices: a real scalar, and gauge links."""
