"""What a kernel is told about solving the Dirac equation."""

import math
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from certmc.errors import InputError
from certmc.kernels.base import Kernel
from certmc.kernels.fields.fermions.ratios import Ratio, pair, zolotarev
from certmc.lattices.cosets import cosets_of
from certmc.models.fields.fermions.solver import MOST_ITERATIONS
from certmc.models.fields.gauge import Gauge
from certmc.spec import Integer, Real, Spec

TOLERANCE, FORCE_TOLERANCE, TIGHTEST = 1e-10, 1e-9, 1e-14
_MARGIN, _LOWEST, _WIDEST, _PATIENCE = 1.01, 1e-8, 1e10, 200_000
_ERROR, _SMALLEST_ERROR, _WEIGHT_ERROR, _LARGEST_DEGREE = 1e-10, 1e-13, 1e-5, 64
Positive = Annotated[Real, Field(gt=0, le=1e4)]


def modes(model: Gauge) -> int:
    """The number of Q's eigenvalues."""
    return (
        model.site_count * model.dimension * model.colours // cosets_of(model.lattice.shape).halves
    )


def assured_interval(model: Gauge) -> tuple[float, float]:
    """Of Q^2. Each direction's hops make twice a unitary matrix, so |H| is at most 2 d."""
    assert model.fermions
    reach = (2 * model.dimension * model.fermions.kappa) ** cosets_of(model.lattice.shape).halves
    low, high = max(_LOWEST, (1 - reach) ** 2 / _MARGIN), (1 + reach) ** 2 * _MARGIN
    return float(f"{low:.3g}"), float(f"{high:.3g}")


class Rational(Spec):
    """The approximation to (Q^2)^(-1/2), for an odd flavour."""

    interval: tuple[Positive, Positive] | None = Field(
        default=None, description="By default, one that holds the spectrum of every field."
    )
    error: Real | None = Field(
        default=None, ge=_SMALLEST_ERROR, le=0.1, description="The largest relative one to allow."
    )
    # A run fills these in, for its identity.
    largest_error: SkipJsonSchema[Real | None] = None
    degree: SkipJsonSchema[Integer | None] = None
    ratio: SkipJsonSchema[Ratio | None] = None

    @field_validator("interval")
    @classmethod
    def _check_interval(cls, given: tuple[float, float] | None) -> Any:
        if given and not given[0] < given[1] <= _WIDEST * given[0]:
            raise ValueError(f"give [lowest, highest], which differ by a factor up to {_WIDEST:g}")
        return given

    def settled(self, model: Gauge) -> "Rational":
        """Of the least degree that is accurate enough."""
        interval = self.interval or assured_interval(model)
        error = self.error or max(_SMALLEST_ERROR, min(_ERROR, _WEIGHT_ERROR / modes(model)))
        # The error falls as 4 exp(-pi^2 (2 n + 1) / log(16 high / low)), or a little faster.
        guess = math.log(4 / error) * math.log(16 * interval[1] / interval[0]) / 2 / math.pi**2
        for degree in range(max(1, int(guess / 2)), _LARGEST_DEGREE):
            ratio = zolotarev(interval, degree)
            if (found := ratio.error(interval)) <= error:
                asked: dict[str, Any] = {"interval": interval, "error": error}
                return Rational(**asked, largest_error=found, degree=degree, ratio=ratio)
        raise InputError(
            f"rational: rounding keeps the error above {error:g} on {list(interval)}. Allow a "
            "larger error, or narrow the interval"
        )


class Solving(Kernel):
    """These keys are only for a model with fermions."""

    tolerance: Real | None = Field(
        default=None,
        ge=TIGHTEST,
        le=0.5,
        description=f"The relative true residual of solves in the test; {TOLERANCE:g} by default.",
    )
    force_tolerance: Real | None = Field(
        default=None, ge=TIGHTEST, le=0.5, description=f"In forces; {FORCE_TOLERANCE:g} by default."
    )
    max_iterations: Integer | None = Field(
        default=None, ge=1, le=_PATIENCE, description=f"Of a solve; {MOST_ITERATIONS:,} by default."
    )
    hasenbusch: (
        Annotated[
            tuple[Positive, ...],
            Field(max_length=8),
            BeforeValidator(lambda given: [given] if isinstance(given, int | float) else given),
        ]
        | None
    ) = Field(default=None, description="Masses mu, to split Q^2 at each Q^2 + mu^2.")
    rational: Rational | None = Field(default=None, description="For an odd number of flavours.")

    @classmethod
    def own_keys(cls) -> list[str]:
        return [name for name in cls.model_fields if name not in Kernel.model_fields]

    @property
    def solves(self) -> bool:
        """Whether it draws pseudofermions."""
        return self.fermionic

    def refuse_unused(self, *further: str) -> None:
        for name in (*Solving.own_keys(), *further):
            if getattr(self, name) is not None and not self.fermionic:
                raise InputError(f"{name} is unused, as the weight holds no fermions. Remove it")

    def with_defaults(self, model: Gauge) -> Self:
        pairs, odd = divmod(model.flavours, 2)
        if self.hasenbusch and not pairs:
            raise InputError("hasenbusch splits pairs of flavours, and there are none. Remove it")
        if self.rational and not odd:
            raise InputError("rational is unused with an even number of flavours. Remove it")
        return self.replace(
            tolerance=self.tolerance or TOLERANCE,
            max_iterations=self.max_iterations or MOST_ITERATIONS,
            hasenbusch=sorted(set(self.hasenbusch)) if self.hasenbusch else None,
            rational=(self.rational or Rational()).settled(model) if odd else None,
        )

    def tightened(self) -> Self:
        return self.replace(tolerance=TIGHTEST, force_tolerance=TIGHTEST, max_iterations=_PATIENCE)

    def ratios(self, model: Gauge) -> list[list[Ratio]]:
        """One for each pseudofermion, in groups from the lightest to the heaviest."""
        groups = [[each] * (model.flavours // 2) for each in pair(self.hasenbusch or ())]
        if self.rational and self.rational.ratio:
            groups[-1].append(self.rational.ratio)
        return groups
