import numpy as np
import pytest
from hypothesis import given
from support import ising_models

import certmc as mc
from certmc.exact.weights import members
from certmc.lattices.families import incident


@pytest.mark.parametrize(
    ("lattice", "neighbours"),
    [
        (mc.chain(9), (2, 2, 2)),
        (mc.square((7, 8)), (4, 4, 4)),
        (mc.cubic((5, 5, 6)), (6, 12, 8)),
        (mc.hypercubic((3, 4, 3, 5)), (8, 24, 32)),
        (mc.triangular((7, 7)), (6, 6, 6)),
        (mc.honeycomb((5, 6)), (3, 6, 3)),
        (mc.kagome((5, 5)), (4, 4, 6)),
    ],
)
def test_coordination_numbers(lattice, neighbours):
    for shell, expected in zip(("j1", "j2", "j3"), neighbours, strict=True):
        model = mc.Ising(lattice, beta=1, **{"j1": 0, shell: 1})
        assert mc.energy(model, np.ones(lattice.array_shape)) == -expected * lattice.site_count / 2


def test_axes_are_open_or_periodic_one_by_one():
    model = mc.Ising(mc.square((3, 5), periodic=(True, False)), beta=1, plaquette=0.5)
    assert mc.energy(model, np.ones((3, 5))) == -(15 + 12) - 0.5 * 12


@given(ising_models(300))
def test_every_site_sees_exactly_its_terms(model):
    """The stencil of kinds, against a plain list of all terms."""
    stencil, sites = model.stencil, np.arange(model.site_count)
    kinds, colours = stencil.site_kinds(), stencil.colours[stencil.site_kinds()]
    for (family, _), examples in zip(model.interactions, stencil.terms, strict=True):
        listed = members(model.lattice, family)[0]
        expected = sorted((site, *sorted(term)) for term in listed.tolist() for site in term)
        steps = examples.others - stencil.examples[examples.owners, None]
        seen = [
            (site, *sorted([site, *(site + each)]))
            for site in sites
            for each in steps[examples.owners == kinds[site]]
        ]
        assert sorted(seen) == expected
        assert len(incident(model.lattice, family, sites).owners) == len(expected)
        assert (np.diff(np.sort(colours[listed])) > 0).all()


def test_a_huge_lattice_has_no_table_by_site():
    model = mc.Ising(mc.square((8192, 8192)), beta=0.4, j2=0.1)
    plan = model.block_plan
    tables = [*model.stencil.kinds[:2], *plan.blocks[:4], *model.energy_table.pairs]
    assert sum(each.nbytes for each in tables) < model.site_count / 16


@pytest.mark.parametrize(
    ("doubles", "energy"), [("keep", -6.408670), ("merge", -1.703690)], ids=["keep", "merge"]
)
def test_doubled_bonds(doubles, energy):
    model = mc.Ising(mc.square((2, 2), double_bonds=doubles), beta=0.4)
    assert 4 * mc.Enumeration(model)["energy_per_site"] == pytest.approx(energy, abs=1e-6)


@pytest.mark.parametrize(
    ("lattice", "couplings", "message"),
    [
        (mc.square((2, 8)), {}, 'double_bonds = "keep"'),
        (mc.chain(4), {"j2": 0.2}, "double_bonds"),
        (mc.chain(3), {"j2": 0.2}, "double_bonds"),
        (mc.square((1, 8)), {}, "joins a site to itself"),
        (mc.chain(3, double_bonds="merge"), {"j2": 0.2}, "j2: .* no such terms"),
        (mc.chain(2, periodic=False), {"j2": 0.2}, "j2: .* no such terms"),
        (mc.graph([(0, 1), (1, 2)]), {"j2": 0.2}, "j2: .* no such terms"),
        (mc.chain(8), {"plaquette": 0.2}, "plaquette: .* no such terms"),
        (mc.triangular((4, 4)), {"plaquette": 0.2}, "plaquette: .* no such terms"),
        (mc.chain(8), {"terms": [{"offsets": [[0, 0]], "coupling": 1}]}, "needs 1 number"),
        (mc.chain(8), {"terms": [{"sites": [0, 8], "coupling": 1}]}, "between 0 and 7"),
    ],
)
def test_terms_that_are_absent_or_ambiguous_are_refused(lattice, couplings, message):
    with pytest.raises(mc.InputError, match=message):
        mc.Ising(lattice, beta=1, **couplings)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mc.square(8), "has 2 length"),
        (lambda: mc.square((8, 0)), "greater than or equal to 1"),
        (lambda: mc.square((8, 8), periodic=[True]), "one for each axis"),
        (lambda: mc.cubic((10**5,) * 3), "past the limit"),
    ],
)
def test_bad_shapes(build, message):
    with pytest.raises(mc.InputError, match=message):
        build()
