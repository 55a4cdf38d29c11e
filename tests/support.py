"""What several test files share."""

import json
from pathlib import Path

import pytest
from hypothesis import assume
from hypothesis import strategies as st

import certmc as mc
from certmc.compute.team import Team
from certmc.kernels.base import Chain
from certmc.rng.stream import stream

CRITICAL = 2.269185314213022
RING = mc.chain(4, double_bonds="merge")
WARM = st.floats(0.5, 5.0)
_REFERENCES = json.loads((Path(__file__).parent / "references.json").read_text())
_AXES = {"chain": 1, "square": 2, "cubic": 3, "hypercubic": 4}


def references(function):
    """Run a test on each independently computed exact result of one sort."""
    cases = [(each["parameters"], each["values"]) for each in _REFERENCES[function]]
    return pytest.mark.parametrize(("parameters", "values"), cases)


def reference_model(parameters):
    if "n" in parameters:
        return mc.Ising(RING, **{key: parameters[key] for key in ("beta", "j1", "j2")})
    build = mc.triangular if parameters["j_triangular"] else mc.square
    return mc.Ising(
        build(parameters["shape"], parameters["periodic"], double_bonds="keep"),
        plaquette=parameters["k_plaquette"],
        **{key: parameters[key] for key in ("temperature", "j1", "j2", "field")},
    )


def assert_agrees(estimate, exact, largest_error):
    assert estimate.reliable, estimate.reason
    assert estimate.error < largest_error, f"{estimate} is too imprecise"
    assert abs(estimate.mean - exact) < 4 * estimate.error, f"{estimate} is not {exact}"


def bound_chain(model, threads=1, reference=False, key=7):
    team = Team.of(threads)
    chain = Chain(model.new_state(team, reference), stream(key), team)
    chain.state.assign(model.start("hot", 0, 3))
    return chain


def couplings():
    return st.sampled_from([0.0, 0.0, 1.0]) | st.floats(-1.5, 1.5).map(lambda each: round(each, 3))


@st.composite
def lattices(draw, most_sites, fewest_sites=1):
    kind = draw(st.sampled_from([*_AXES, "triangular", "honeycomb", "kagome", "graph"]))
    if kind == "graph":
        sites = draw(st.integers(min(max(3, fewest_sites), 600), min(most_sites, 700)))
        site = st.integers(0, sites - 1)
        pairs = st.tuples(site, site).filter(lambda pair: pair[0] < pair[1])
        edges = draw(st.dictionaries(pairs, couplings(), min_size=2, max_size=2 * sites))
        return mc.graph([(*pair, scale) for pair, scale in edges.items()], sites=sites)
    axes, basis = _AXES.get(kind, 2), {"honeycomb": 2, "kagome": 3}.get(kind, 1)
    shape, room = [], most_sites // basis
    shortest = max(1, int((fewest_sites / basis) ** (1 / axes)))
    for left in reversed(range(axes)):
        shape.append(draw(st.integers(shortest, max(shortest, room // shortest**left))))
        room //= shape[-1]
    periodic = [length > 1 and draw(st.booleans()) for length in shape]
    doubles = draw(st.sampled_from(["keep", "merge"]))
    return mc.Lattice(kind=kind, shape=shape, periodic=periodic, double_bonds=doubles)


@st.composite
def ising_models(draw, most_sites, fewest_sites=1, bonds_only=False, temperatures=WARM):
    """Each coupling that the drawn lattice has terms for, with a random value."""
    lattice = draw(lattices(most_sites, fewest_sites))
    temperature = draw(temperatures)
    model = mc.Ising(lattice, temperature=temperature, j1=0.0)
    names = ["j1", "j2", "j3", "field"] + ["plaquette"] * (not bonds_only)
    options = [{name: draw(couplings()) or float(name == "j1")} for name in names]
    if not bonds_only and draw(st.booleans()):
        axes = len(lattice.extent)
        point = st.tuples(
            *[st.integers(-1, 1)] * axes, *[st.integers(0, 1)] * (lattice.grid[-1] > 1)
        )
        members = {"offsets": draw(st.lists(point, min_size=2, max_size=5, unique=True))}
        if lattice.edges:
            members = {"sites": (0, 1, 2)}
        options.append({"terms": [members | {"coupling": draw(couplings())}]})
    for option in options:
        try:
            model = model.replace(**option)
        except mc.InputError:
            continue
    assume(model.j1)
    return model
