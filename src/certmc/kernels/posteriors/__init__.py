"""Moves for posteriors."""
