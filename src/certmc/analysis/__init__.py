"""Errors and diagnostics. Everything here takes arrays."""
