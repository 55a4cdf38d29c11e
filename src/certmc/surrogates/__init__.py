"""Cheap models, and how they are fitted."""
