"""Moves of continuous fields."""
