"""A schedule of exchanges alone samples one sector. Every chain must begin in that same one."""

from dataclasses import replace

import numpy as np

from certmc.errors import InputError
from certmc.kernels.kawasaki import Kawasaki
from certmc.kernels.schedule import Schedule
from certmc.models.base import Start, Target
from certmc.models.discrete import DiscreteModel
from certmc.rng.stream import stream, uniform_integers


def composition_of(schedule: Schedule | None, model: Target) -> tuple[int, ...] | None:
    """The number of sites with each value, if the schedule fixes it."""
    kernels = schedule.kernels if schedule else ()
    exchanges = [each for each in kernels if isinstance(each, Kawasaki)]
    named = [each for each in exchanges if each.confined]
    if not exchanges or len(exchanges) < len(kernels):
        if named:
            raise InputError(
                "kawasaki names a sector, but another kernel in the schedule leaves it. "
                "Remove that kernel, or else magnetisation and fractions"
            )
        return None
    first, *others = {each.composition(model) for each in named or exchanges}
    if others:
        raise InputError("two kawasaki kernels name different sectors. Name one")
    return first


def with_sector(schedule: Schedule, model: Target) -> Schedule:
    """The schedule with its sector written into its kernels, for the record and the summary."""
    composition = composition_of(schedule, model)
    if composition is None:
        return schedule
    exchanges = (each for each in schedule.kernels if isinstance(each, Kawasaki))
    return replace(
        schedule, kernels=tuple(each.confined_to(composition, model) for each in exchanges)
    )


def start_within(
    composition: tuple[int, ...], model: Target, replicas: int, how: Start, chain: int, key: int
) -> np.ndarray:
    """Cold is one domain of each value. Separated starts go round: cold, hot, mirrored, hot."""
    assert isinstance(model, DiscreteModel)
    domains = np.array(model.levels, np.int8).repeat(composition)
    if how == "hot" or (how == "separated" and chain % 2):
        ranks = uniform_integers(stream(key), 256, 8 * replicas * len(domains)).view("<u8")
        return np.ravel(domains[np.argsort(ranks.reshape(replicas, -1), kind="stable")])
    return np.tile(domains[::-1] if how == "separated" and chain % 4 else domains, replicas)


def require_within(composition: tuple[int, ...], model: Target, values: np.ndarray) -> None:
    assert isinstance(model, DiscreteModel)
    found = tuple(int(np.count_nonzero(values == level)) for level in model.levels)
    if found != composition:
        raise InputError(
            f"start has {found} sites with the values {model.site_values}, and kawasaki samples "
            f"the sector with {composition}. Start from one configuration of that sector, or "
            f"name this one, as in {Kawasaki().confined_to(found, model).label()}"
        )
