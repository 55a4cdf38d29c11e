"""Certificates for anyone's `step(state, rng)`, written in ordinary Python and NumPy."""
