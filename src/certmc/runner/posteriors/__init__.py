"""Runs that are measured in evaluations."""
