"""The observables of a uniform order parameter."""

from dataclasses import replace

from certmc.models.base import Observables


def scalar_magnetisation(beta: float, sites: int) -> Observables:
    """From a measured `m`."""
    moments = {"abs_m": lambda m: abs(m), "m2": lambda m: m * m, "m4": lambda m: (m * m) ** 2}
    return replace(_of_moments(beta, sites), measured=("m",), per_draw=moments, sector="m")


def vector_magnetisation(beta: float, sites: int) -> Observables:
    """From a measured `m2`, the squared length of the mean vector."""
    moments = {"abs_m": lambda m2: m2**0.5, "m4": lambda m2: m2 * m2}
    return replace(_of_moments(beta, sites), measured=("m2",), per_draw=moments)


def _of_moments(beta: float, sites: int) -> Observables:
    return Observables(
        measured=(),
        of_means={
            "susceptibility": lambda m2, abs_m: beta * sites * (m2 - abs_m**2),
            "binder": lambda m2, m4: 1 - m4 / (3 * m2**2),
        },
        guides=("abs_m",),
    )
