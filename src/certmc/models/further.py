"""Observables that any lattice model can be asked for: orders at a wavevector, and a user's own.

The built-in ones see each site as a vector, which the state embeds it as.
"""

import ctypes
import functools
import operator
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from certmc.compute.intrinsics import address_of, offset, pointer_at
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import (
    Pointer,
    Routine,
    call,
    from_python,
    handles,
    keeping,
    pick,
    portable,
    routine,
)
from certmc.errors import InputError
from certmc.lattices.waves import Wave, longest_waves, staggered_wave, stripe_waves
from certmc.models.base import Observables, State, named
from certmc.models.callables import one_number
from certmc.models.on_lattice import OnLattice

if TYPE_CHECKING:
    from certmc.models.thermal import LatticeModel

Name = Literal["staggered", "stripe", "correlation_length", "overlap"]


def _order(prefix: str, sites: int, beta: float) -> Observables:
    """What follows from a measured square of an order parameter."""
    square, modulus, fourth = (f"{prefix}_{each}" for each in ("m2", "abs_m", "m4"))
    return Observables(
        measured=(square,),
        per_draw={modulus: named(np.sqrt, square), fourth: named(np.square, square)},
        of_means={
            f"{prefix}_susceptibility": named(
                lambda m2, m: beta * sites * (m2 - m**2), square, modulus
            ),
            f"{prefix}_binder": named(lambda m2, m4: 1 - m4 / (3 * m2**2), square, fourth),
        },
        auxiliary=(fourth,),
        guides=(modulus,),
    )


def _waves(model: "LatticeModel", of_overlap: bool) -> dict[str, tuple[list[Wave], float]]:
    """For each measurement, the waves whose squared amplitudes it sums, and a factor."""
    lattice, sites, asked, found = model.lattice, model.site_count, model.measure, {}
    if "staggered" in asked and not of_overlap:
        found["staggered_m2"] = [staggered_wave(lattice)], 1 / sites**2
    if "stripe" in asked and not of_overlap:
        found["stripe_m2"] = stripe_waves(lattice), 1 / sites**2
    # The length is that of the order which the model is asked for.
    if "correlation_length" in asked and of_overlap == ("overlap" in asked):
        waves = longest_waves(lattice)[0]
        if "stripe" in asked and not of_overlap:
            raise InputError(
                "measure: stripes have no one correlation_length. Remove one of the two"
            )
        if "staggered" in asked and not of_overlap:
            signs = staggered_wave(lattice)
            waves = [
                Wave(each.rows * signs.rows[0], each.columns * signs.columns[0]) for each in waves
            ]
        found["structure_factor"] = waves[:1], 1 / sites
        found["structure_factor_min"] = waves[1:], 2 / sites / len(waves[1:])
    return found


def observables(model: "LatticeModel") -> Observables:
    """In the order of `probe`'s columns. Those that need two copies come last."""
    sites, beta, asked = model.site_count, model.inverse_temperature, model.measure
    parts = [_order(name, sites, beta) for name in ("staggered", "stripe") if name in asked]
    parts += [_length(model, of_overlap=False), observed(model)]
    if "overlap" in asked:
        overlap = Observables(
            measured=("q",),
            per_draw={"q2": lambda q: q * q, "q4": lambda q: (q * q) ** 2},
            of_means={"overlap_binder": lambda q2, q4: (3 - q4 / q2**2) / 2},
            guides=("q2",),
            sector="q",
            vanishing=("q",) * bool(model.own_observables.vanishing),
        )
        parts += [overlap, _length(model, of_overlap=True)]
    return functools.reduce(operator.add, parts)


def observed(model: OnLattice) -> Observables:
    """The user's own functions."""
    for name in model.observe:
        if not name.isidentifier():
            raise InputError(f"observe: {name!r} must be made of letters, digits and underscores")
    return Observables(tuple(sorted(model.observe)))


def observing(model: OnLattice, state: State) -> list[Routine]:
    """The probe of the user's own functions, if there are any."""
    if not model.observe:
        return []
    return [from_python(functools.partial(_observe, model, state), state.faults, (int,))]


def _length(model: "LatticeModel", of_overlap: bool) -> Observables:
    factors = "structure_factor", "structure_factor_min"
    if factors[0] not in _waves(model, of_overlap):
        return Observables(())
    momentum = longest_waves(model.lattice)[1]
    length = named(lambda zero, least: np.sqrt(zero / least - 1) / momentum, *factors)
    return Observables(factors, of_means={"correlation_length": length})


def probe(model: "LatticeModel", state: State) -> Routine:
    """The state's own probe, followed by whatever else the model asks of one copy."""
    probes = [state.probe, *wave_probes(model, state.embed, model.embedding_size, of_overlap=False)]
    return in_a_row(probes + observing(model, state))


def wave_probes(
    model: "LatticeModel", embed: Routine, components: int, of_overlap: bool
) -> list[Routine]:
    """The probe, if any is asked for, of the waves in the vectors that `embed` writes."""
    measurements = _waves(model, of_overlap).values()
    if not measurements:
        return []
    waves = [wave for each, _ in measurements for wave in each]
    columns = np.arange(len(measurements)).repeat([len(each) for each, _ in measurements])
    factors = np.array([factor for _, factor in measurements])[columns]
    rows, across = (np.array(each) for each in zip(*waves, strict=True))
    vectors = aligned_zeros(components * model.site_count, np.float64)
    sizes = len(waves), len(measurements), components, rows.shape[2], across.shape[2]
    return [_amplitudes.bind(_Waves(embed, vectors, rows, across, columns, factors, *sizes))]


def in_a_row(probes: list[Routine]) -> Routine:
    """Probes that write one after another."""
    if len(probes) == 1:
        return probes[0]
    return keeping(_in_a_row.bind(_Probes(handles(probes), len(probes))), probes)


def _observe(model: OnLattice, state: State, address: int) -> float:
    out = (ctypes.c_double * len(model.observe)).from_address(address)
    for column, (name, function) in enumerate(sorted(model.observe.items())):
        out[column] = one_number(function(model.configuration(state.read().copy())), name)
    return len(out)


class _Probes(NamedTuple):
    table: Pointer
    length: int


@routine
def _in_a_row(probes: _Probes, address: int) -> float:
    written = 0
    for index in range(probes.length):
        count = call(pick(probes.table, index), address + 8 * written)
        written += int(count) if count > 0 else 0  # NaN, after a fault in Python
    return written


class _Waves(NamedTuple):
    embed: Routine
    vectors: Pointer
    rows: Pointer  # (wave, 2, row)
    across: Pointer  # (wave, 2, column)
    columns: Pointer  # by wave: the measurement that it adds to
    factors: Pointer
    waves: int
    measurements: int
    components: int
    height: int
    width: int


@routine
def _amplitudes(data: _Waves, address: int) -> float:
    out = pointer_at(address, np.float64)
    call(data.embed, address_of(data.vectors))
    for column in range(data.measurements):
        out[column] = 0.0
    for wave in range(data.waves):
        rows, across = (
            offset(data.rows, 2 * wave * data.height),
            offset(data.across, 2 * wave * data.width),
        )
        for component in range(data.components):
            amplitude = 0.0
            for row in range(data.height):
                values = offset(data.vectors, (component * data.height + row) * data.width)
                for part in range(2):
                    weight = rows[part * data.height + row]
                    if weight:
                        amplitude += weight * dot(
                            values, offset(across, part * data.width), data.width
                        )
            out[data.columns[wave]] += data.factors[wave] * amplitude**2
    return data.measurements


@portable
def dot(left: Pointer, right: Pointer, count: int) -> float:
    """A sum of products, in a fixed order that keeps four additions under way."""
    first = second = third = fourth = 0.0
    for group in range(count // 4):
        index = 4 * group
        first += left[index] * right[index]
        second += left[index + 1] * right[index + 1]
        third += left[index + 2] * right[index + 2]
        fourth += left[index + 3] * right[index + 3]
    for index in range(count // 4 * 4, count):
        first += left[index] * right[index]
    return (first + second) + (third + fourth)
