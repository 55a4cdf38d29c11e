"""Bayesian posteriors: the target, and how its costly function is called."""
