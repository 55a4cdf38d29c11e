"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), on single words or on lanes."""

import numpy as np

from certmc.compute.lanes import Words
from certmc.compute.routine import portable

_LOW, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = np.uint64(0x9E3779B9), np.uint64(0xBB67AE85)


@portable
def philox(low: Words, high: Words, key: int) -> tuple[Words, Words]:
    """The two 64-bit halves of the output, for those of the counter."""
    state = low, low >> _HALF, high, high >> _HALF, np.uint64(key), np.uint64(key) >> _HALF
    # Written out, because the compiler would not unroll ten rounds of several rows.
    state = _round(_round(_round(_round(_round(state)))))
    c0, c1, c2, c3, _, _ = _round(_round(_round(_round(_round(state)))))
    return (c0 & _LOW) | (c1 << _HALF), (c2 & _LOW) | (c3 << _HALF)


@portable
def _round(state: Words) -> Words:
    """Only the low 32 bits of each word count; masking is left to where it is free."""
    c0, c1, c2, c3, k0, k1 = state
    first, second = (c0 & _LOW) * _MULTIPLIERS[0], (c2 & _LOW) * _MULTIPLIERS[1]
    counter = (second >> _HALF) ^ c1 ^ k0, second, (first >> _HALF) ^ c3 ^ k1, first
    return (*counter, k0 + _KEY_STEPS[0], k1 + _KEY_STEPS[1])
