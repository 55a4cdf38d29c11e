"""Reversible chains on a surrogate, and on a hierarchy of a user's cheap models above it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from certmc.compute.routine import Routine
from certmc.kernels.posteriors.densities import surrogate_density
from certmc.kernels.posteriors.proposals import (
    CHEAP,
    SURROGATE,
    Tally,
    corrected,
    either,
    jump,
    walk,
)
from certmc.rng.draws import Source
from certmc.surrogates.posteriors.frozen import Frame, Learned, Surrogate

_CHEAP_FLOOR, _CHEAP_CEILING = 0.02, 8.0
_WALK_SHARE = 0.25  # of a subchain's steps, for the corners that the mixture misses


def usual_stride(size: int) -> float:
    """The best for a Gaussian (Roberts, Gelman and Gilks, 1997)."""
    return 2.38 / math.sqrt(size)


def crossing(
    source: Source, surrogate: Surrogate, frame: Frame, steps: int, tally: Tally
) -> Routine:
    """A subchain that mostly jumps, and so forgets where it began."""
    size = len(frame.centre)
    step = walk(source, frame, usual_stride(size) / 2)
    propose = either(source, _WALK_SHARE, step, jump(source, surrogate.mixture))
    return corrected(source, propose, surrogate_density(surrogate), size, steps, tally)


def subchain(source: Source, learned: Learned, tally: np.ndarray) -> Routine:
    assert learned.surrogate
    frame, counted, size = learned.frame, Tally(tally, SURROGATE), len(learned.frame.centre)
    step, density = walk(source, frame, learned.stride), surrogate_density(learned.surrogate)
    local = corrected(source, step, density, size, learned.local_steps, counted)
    far = crossing(source, learned.surrogate, frame, learned.steps, counted)
    return either(source, learned.local_chance, local, far)


def through_levels(
    source: Source, propose: Routine, learned: Learned, cheap: Sequence[Routine], tally: np.ndarray
) -> Routine:
    """Multilevel delayed acceptance (Lykkegaard, Dodwell, Fox, Mingas and Scheichl, 2023)."""
    assert learned.surrogate
    for level in learned.levels:
        held = replace(
            learned.surrogate,
            regression=level.correction,
            floor=_CHEAP_FLOOR,
            ceiling=_CHEAP_CEILING,
        )
        density, size = surrogate_density(held, cheap=cheap[level.index]), len(learned.frame.centre)
        propose = corrected(source, propose, density, size, level.steps, Tally(tally, CHEAP))
    return propose
