"""Markov moves, the acceptance rule, the surrogate correction and schedules."""
