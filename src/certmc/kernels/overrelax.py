"""Overrelaxation. Each family of continuous models specialises it."""

from typing import Literal, Self

from certmc.errors import InputError
from certmc.kernels.base import KERNELS, Builder, Contract, Kernel
from certmc.models.base import Target


@KERNELS.register
class Overrelax(Kernel):
    """Reflect each site to the far side of its local minimum, at the same energy.

    This moves far and costs little, but it needs a kernel beside it that changes the energy.
    """

    kind: Literal["overrelax"] = "overrelax"
    unit = "sweep: one reflection for each site"

    def resolve(self, model: Target) -> Self:
        raise _refusal(model)

    def contract(self, model: Target) -> Contract:
        raise _refusal(model)

    def builder(self, model: Target) -> Builder:
        raise _refusal(model)

    def doubled(self, model: Target) -> Builder:
        """A sweep that makes each reflection twice in a row, and so should change nothing."""
        raise _refusal(model)


def _refusal(model: Target) -> InputError:
    return InputError(
        f"overrelax reflects continuous variables, and the values of a {model.kind!r} model "
        "have no such reflection. Use metropolis or heat_bath"
    )
