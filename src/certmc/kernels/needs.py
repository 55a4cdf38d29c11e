"""What kernels need of a model, and the refusals when it is missing."""

from certmc.errors import InputError
from certmc.kernels.base import Chain
from certmc.models.base import Target
from certmc.models.spin_state import SpinState
from certmc.models.spins import SpinModel
from certmc.models.thermal import LatticeModel


def lattice_model(model: Target, kernel: str) -> LatticeModel:
    if not isinstance(model, LatticeModel):
        raise InputError(f"{kernel} does not apply to this kind of model")
    return model


def spin_model(model: Target, kernel: str) -> SpinModel:
    if not isinstance(model, SpinModel):
        raise InputError(f"{kernel} does not apply to this kind of model")
    return model


def two_valued(model: Target, kernel: str, instead: str) -> SpinModel:
    spins = spin_model(model, kernel)
    if len(spins.levels) != 2:
        raise InputError(f"{kernel} needs two values at each site. Use {instead}")
    return spins


def spin_state(chain: Chain) -> SpinState:
    assert isinstance(chain.state, SpinState)
    return chain.state
