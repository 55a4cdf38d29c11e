"""Compilation, SIMD lanes and threads. No physics."""
