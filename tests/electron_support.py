"""What the tests of electron models share."""

import numpy as np

import certmc as mc

DIMER = mc.chain(2, periodic=False)


def falicov_kimball(parameters):
    fields = dict(parameters)
    lattice = mc.square(fields.pop("shape"), fields.pop("periodic"), double_bonds="keep")
    return mc.FalicovKimball(lattice, **fields)


def staggered_m2(filled):
    """For a square configuration, or a stack of them."""
    signs = (-1) ** np.indices(filled.shape[-2:]).sum(axis=0)
    return ((2 * filled - 1) * signs).mean(axis=(-2, -1)) ** 2
