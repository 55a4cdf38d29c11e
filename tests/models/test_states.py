import numpy as np
import pytest
from hypothesis import given
from support import bound_chain, ising_models

import certmc as mc


@given(ising_models(6000, 300))
def test_measurements_and_stored_forms_match_the_spins(model):
    state = bound_chain(model).state
    spins = state.read().copy()
    expected = [mc.energy(model, spins) / model.site_count, spins.mean()]
    assert state.measure() == pytest.approx(expected, abs=1e-13)
    if state.plan:
        bits = np.unpackbits(state.spins.words.view(np.uint8), bitorder="little")
        assert (bits[state.plan.layout.addresses(np.arange(len(spins)))] == (spins < 0)).all()
        assert bits.sum() == (spins < 0).sum()
        state.values[:] = 0
        state.spins.unpack()
        assert (state.values == spins).all()
    assert (model.expand(model.compress(spins)) == spins).all()


def test_separated_starts():
    model = mc.Ising(mc.square((30, 30)), beta=1)
    up, down, hot, other = (model.start("separated", chain, chain) for chain in range(4))
    assert (up == 1).all()
    assert (down == -1).all()
    assert max(abs(hot.mean()), abs(other.mean()), abs((hot * other).mean())) < 0.15


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "exactly one of temperature and beta"),
        ({"beta": 1, "temperature": 1}, "exactly one of"),
        ({"temperature": 0}, "temperature"),
        ({"beta": float("nan")}, "beta: must be a finite"),
        ({"beta": 1, "j1": True}, "expected a number"),
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"beta": 1, "terms": [{"ofsets": [[0]], "coupling": 1}]}, "Did you mean 'offsets'"),
    ],
)
def test_bad_fields(fields, message):
    with pytest.raises(mc.InputError, match=message):
        mc.Ising(mc.chain(8), **fields)
