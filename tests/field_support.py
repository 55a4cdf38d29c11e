"""What the tests of fields share."""

import numpy as np
from hypothesis import strategies as st

import certmc as mc

GROUPS = {1: "u1", 2: "su2", 3: "su3"}
PAIR = mc.chain(2, periodic=False)


@st.composite
def boxes(draw, most_sites=1500):
    """Right-angled lattices with any sides and boundaries."""
    shape = []
    for left in reversed(range(draw(st.integers(1, 4)))):
        room = most_sites // int(np.prod(shape)) // 2**left
        shape.append(draw(st.integers(2, max(2, min(room, 19)))))
    periodic = [draw(st.booleans()) or len(shape) == 1 or draw(st.booleans()) for _ in shape]
    return mc.hypercubic(shape, periodic, double_bonds="keep")


@st.composite
def gauge_models(draw, most_sites=600):
    group, beta = draw(st.sampled_from(["u1", "su2", "su3"])), draw(st.floats(0, 12))
    return mc.Gauge(draw(boxes(most_sites)), group=group, beta=beta)


@st.composite
def scalar_models(draw, most_sites=1500):
    m2, lam = draw(st.floats(-8, 8)), draw(st.floats(0.1, 50))
    return mc.Phi4(draw(boxes(most_sites)), m2=m2, lam=lam * (m2 < 0.1 or draw(st.booleans())))


def with_fermions(shape, group="u1", beta=2.0, kappa=0.2, flavours=2, periodic=True, **more):
    fermions = {"kappa": kappa, "flavours": flavours}
    lattice = mc.hypercubic(shape, periodic)
    return mc.Gauge(lattice, group=group, beta=beta, fermions=fermions, **more)


def leaning(values, rng):
    """An asymmetric proposal, with its ratio."""
    shifts = rng.normal(0.2, 1.0, values.shape)
    return values + shifts, -0.4 * shifts


def box(shape, periodic=True):
    return mc.hypercubic(shape, periodic, double_bonds="keep")


def separations(data, least, side):
    """A few, drawn by hypothesis."""
    return data.draw(st.lists(st.integers(least, side - 1), min_size=1, max_size=3))
