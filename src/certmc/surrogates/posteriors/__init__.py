"""Cheap models of a posterior, and how they are learned from few evaluations."""
