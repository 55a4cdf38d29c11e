import math

import numpy as np
import pytest
from support import CRITICAL, reference_model, references

import certmc as mc


def stripe_m2(spins):
    signs = (-1) ** np.arange(4)
    return np.mean(spins * signs) ** 2 + np.mean(spins.T * signs) ** 2


FUNCTIONS = {
    "stripe_m2": stripe_m2,
    "bond_correlation": lambda spins: spins[0] * spins[1],
    "nnn_correlation": lambda spins: spins[0] * spins[2],
}


def check(parameters, values):
    exact = mc.Enumeration(reference_model(parameters))
    for name, value in values.items():
        if name in FUNCTIONS:
            found = exact.mean(FUNCTIONS[name])
        else:
            found = exact.log_z if name == "log_z" else exact[name]
        assert found == pytest.approx(value, abs=1e-11), name


@references("ising_ring")
def test_rings(parameters, values):
    check(parameters, values)


@references("ising_enumeration")
def test_lattices(parameters, values):
    check(parameters, values)


@references("ising_kaufman")
def test_kaufman(parameters, values):
    found = mc.kaufman(parameters["shape"], values["beta"])
    assert found["log_z"] == pytest.approx(values["log_z"], rel=1e-12)
    assert found["energy_per_site"] == pytest.approx(values["energy_per_site"], abs=1e-10)
    assert found["specific_heat"] == pytest.approx(values["specific_heat"], rel=1e-7)


@pytest.mark.parametrize("beta", [0.05, 0.3, 1 / CRITICAL, 0.6, 2.0])
@pytest.mark.parametrize("shape", [(2, 5), (3, 4), (5, 3)])
def test_kaufman_agrees_with_enumeration(shape, beta):
    exact = mc.Enumeration(mc.Ising(mc.square(shape, double_bonds="keep"), beta=beta))
    for name, value in mc.kaufman(shape, beta).items():
        assert value == pytest.approx(exact.log_z if name == "log_z" else exact[name], abs=1e-9)


def test_the_ring_has_its_closed_form():
    exact = mc.Enumeration(mc.Ising(mc.chain(4), beta=0.7))
    assert math.exp(exact.log_z) == pytest.approx(12 + 4 * math.cosh(2.8))


def test_too_many_states_are_refused():
    with pytest.raises(mc.InputError, match="too many"):
        mc.Enumeration(mc.Ising(mc.square((4096, 4096)), beta=1))
