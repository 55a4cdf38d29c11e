"""Targets: their states, weights, local changes and observables."""
