"""The keys of any kernel that may follow a trajectory."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from certmc.kernels.fields.fermions.settings import Solving
from certmc.kernels.fields.integrators import Name
from certmc.spec import AnyCase, Integer, Real

Substeps = Annotated[
    tuple[Annotated[Integer, Field(ge=1)], ...],
    BeforeValidator(lambda given: [given] if isinstance(given, int) else given),
]
Jitter = Annotated[Real, Field(ge=0, lt=1)]


class Following(Solving):
    length: Real | None = Field(
        default=None, gt=0, le=1e6, description="On average. By default 1, or less if stiff."
    )
    integrator: Annotated[Name | None, AnyCase] = Field(
        default=None, description="By default omelyan2, or omelyan4 to tune on a large lattice."
    )
    substeps: Substeps | None = Field(default=None, description="As for hmc.")
    jitter: Jitter | None = Field(default=None, description="As for hmc.")
