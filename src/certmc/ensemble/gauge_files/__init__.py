"""Gauge fields in the files of other codes: NERSC and ILDG."""
