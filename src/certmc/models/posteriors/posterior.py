"""A Bayesian posterior, given by a user's functions."""

import functools
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AliasChoices, Field, PrivateAttr, WithJsonSchema, model_validator

from certmc.compute.routine import Routine
from certmc.digests import file_digest
from certmc.errors import InputError
from certmc.models.base import MODELS, Observables, Start
from certmc.models.callables import Stored, source_of
from certmc.models.posteriors.bounds import Bounds
from certmc.models.posteriors.evaluator import Evaluator
from certmc.models.posteriors.likelihood import Gaussian, Likelihood
from certmc.models.posteriors.limits import MOST_CHEAP, MOST_OUTPUTS, MOST_PARAMETERS, MOST_STARTS
from certmc.models.posteriors.spelling import normalised
from certmc.models.posteriors.state import Density
from certmc.spec import Integer, Real, fold_keys
from certmc.user_files import UserFiles, UserFunction

LOG_DENSITY, PARAMETERS, OUTPUTS = "log_density", "x", "outputs"
_FUNCTIONS = "log_density", "prior", "forward", "noise"
_Table = WithJsonSchema({"type": ["array", "object"]})


@MODELS.register
class Posterior(Density):
    """A density on real parameters, known up to a constant.

    Give `log_density`; or `forward`, `data` and Gaussian `noise`, with a log `prior`. Each function
    takes the parameters as an array. NaN or -inf rejects them.
    """

    kind: Literal["posterior"] = "posterior"
    log_density: UserFunction | None = Field(default=None, exclude=True)
    starts: Annotated[
        tuple[tuple[Real, ...], ...], WithJsonSchema({"type": ["array", "object", "number"]})
    ] = Field(validation_alias=AliasChoices("start", "starts"), description="Or one for each mode.")
    names: tuple[str, ...] | None = None
    bounds: Annotated[tuple[tuple[Real | None, Real | None], ...] | None, _Table] = None
    prior: UserFunction | None = Field(default=None, exclude=True)
    forward: UserFunction | None = Field(default=None, exclude=True)
    data: Annotated[tuple[Real, ...] | None, _Table] = None
    noise: Real | tuple[Real, ...] | tuple[tuple[Real, ...], ...] | UserFunction | None = Field(
        default=None,
        exclude=True,
        description="Standard deviations, a function that gives them, or a covariance matrix.",
    )
    outputs: Integer | None = Field(
        default=None, ge=1, le=MOST_OUTPUTS, description="How many log_density returns to store."
    )
    cheap: Annotated[tuple[UserFunction, ...], WithJsonSchema({"type": ["array", "string"]})] = (
        Field(default=(), exclude=True, description="Cheap versions of it, the coarsest first.")
    )
    rejects: Annotated[tuple[str, ...], WithJsonSchema({"type": ["array", "string"]})] = Field(
        default=(), exclude=True, description="Exceptions that mean impossible parameters."
    )
    version: str = Field(default="", description="Change it when a function changes unseen.")
    depends_on: UserFiles = Field(default=(), exclude=True, description="Files that they read.")
    needs_lattice = False
    incidental = ("starts", "cheap")
    _evaluator: Evaluator | None = PrivateAttr(default=None)

    def __init__(self, log_density: Callable[..., Any] | None = None, **fields: Any) -> None:
        super().__init__(**normalised(fold_keys({LOG_DENSITY: log_density} | fields)))

    @model_validator(mode="after")
    def _check(self) -> Self:
        parts = {key: getattr(self, key) is not None for key in ("forward", "data", "noise")}
        if self.log_density and (self.prior or any(parts.values())):
            raise InputError("log_density is the whole posterior. Remove it, or prior and forward")
        if not (self.log_density or all(parts.values())):
            missing = ", ".join(key for key in parts if not parts[key])
            raise InputError(f"give log_density; or forward, data and noise. Missing: {missing}")
        if self.forward and self.outputs:
            raise InputError("outputs is unused with forward, whose own are stored. Remove it")
        for what, count, limit in (
            ("parameters", self.dimension, MOST_PARAMETERS),
            ("starts", len(self.starts), MOST_STARTS),
            ("data", 1 if self.data is None else len(self.data), MOST_OUTPUTS),
            ("cheap models", len(self.cheap) or 1, MOST_CHEAP),
        ):
            if not 1 <= count <= limit:
                raise InputError(f"a posterior takes from 1 to {limit:,} {what}, not {count:,}")
        for key in ("names", "bounds"):
            if (given := getattr(self, key)) is not None and len(given) != self.dimension:
                raise InputError(f"{key} has {len(given)} entries, and start has {self.dimension}")
        for name in self.names or ():
            if not name.replace("[", "_").replace("]", "_").isidentifier():
                raise InputError(f"names: write {name!r} with letters, digits and underscores")
            taken = name.partition("[")[0] in (LOG_DENSITY, OUTPUTS)
            if taken or self.labels.count(name) > 1:
                raise InputError(f"names: {name!r} is taken. Choose another")
        for start in self.starts:
            self.values_of(start)
        self.likelihoods  # noqa: B018 - refuses noise that does not fit the data
        return self

    def record(self) -> dict[str, Any]:
        given = {key: each for key in _FUNCTIONS if (each := getattr(self, key)) is not None}
        return (
            super().record()
            | {
                key: source_of(each) if callable(each) else np.array(each).tolist()
                for key, each in given.items()
            }
            | {"cheap": list(map(source_of, self.cheap))}
            | {"depends_on": list(map(file_digest, self.depends_on))}
        )

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        stored = {
            key: Stored(record[key]) for key in _FUNCTIONS if isinstance(record.get(key), str)
        }
        cheap = list(map(Stored, record["cheap"]))
        return super().from_record({**record, **stored, "cheap": cheap, "depends_on": ()})

    @property
    def dimension(self) -> int:
        return len(self.starts[0])

    @property
    def opaque(self) -> bool:
        return True

    @functools.cached_property
    def labels(self) -> tuple[str, ...]:
        """The parameters' names."""
        return self.names or _indexed(PARAMETERS, self.dimension)

    @functools.cached_property
    def limits(self) -> Bounds:
        return Bounds(self.bounds or [(None, None)] * self.dimension)

    @functools.cached_property
    def likelihoods(self) -> list[Likelihood]:
        """The truth, and then the cheap models."""
        noise = None if self.data is None else Gaussian(np.array(self.data), self._noise())
        count, function = len(self.data or ()), self.log_density or self.forward
        assert function
        return [
            Likelihood(each, self.prior, noise, outputs, self.rejects, self.labels)
            for each, outputs in [(function, self.outputs or count)]
            + [(each, count) for each in self.cheap]
        ]

    def _noise(self) -> Any:
        if callable(self.noise):
            return self.noise
        noise, count = np.array(self.noise), len(self.data or ())
        if noise.shape not in ((), (count,), (count, count)):
            raise InputError(
                f"noise has shape {noise.shape}. Give one standard deviation, one for each of the "
                f"{count} data, or their covariance matrix"
            )
        if noise.ndim < 2 and (noise > 0).all():
            return noise
        symmetric = noise.ndim == 2 and np.allclose(noise, noise.T, atol=1e-12 * noise.max())
        if not (symmetric and np.linalg.eigvalsh(noise)[0] > 0):
            raise InputError("noise must be positive; as a matrix, symmetric and positive definite")
        return np.linalg.inv(np.linalg.cholesky(noise))

    @functools.cached_property
    def observables(self) -> Observables:
        outputs = _indexed(OUTPUTS, self.likelihoods[0].outputs)
        vectors = {PARAMETERS: self.labels * (PARAMETERS not in self.labels), OUTPUTS: outputs}
        return Observables(
            (LOG_DENSITY, *self.labels, *outputs),
            auxiliary=outputs,
            guides=(*self.labels, LOG_DENSITY),
            vectors={name: each for name, each in vectors.items() if each},
        )

    def describe(self) -> str:
        return f"posterior of {self.dimension} parameter{'s' * (self.dimension > 1)}"

    def served_by(self, evaluator: Evaluator) -> Self:
        """A copy for one run, whose states evaluate through `evaluator`."""
        served = self.variant()
        served._evaluator = evaluator
        return served

    def weighers(
        self, faults: list[BaseException], outcomes: np.ndarray
    ) -> tuple[Routine, list[Routine]]:
        evaluator = self._evaluator or Evaluator(self.likelihoods, self.limits)
        return evaluator.weighers(faults, outcomes)

    def start(self, how: Start, chain: int, key: int) -> np.ndarray:
        return self.values_of(self.starts[chain % len(self.starts)])

    def configuration(self, values: np.ndarray) -> np.ndarray:
        return self.limits.parameters(values)[0]

    def values_of(self, configuration: Any) -> np.ndarray:
        point, limits = np.asarray(configuration, float), self.limits
        if point.shape != (self.dimension,):
            raise InputError(f"start needs {self.dimension} parameters, not shape {point.shape}")
        for name, low, value, high in zip(
            self.labels, limits.lower, point, limits.upper, strict=True
        ):
            if not low < value < high:
                raise InputError(
                    f"start has {name} = {value:g}. It must lie strictly between its bounds, "
                    f"{low:g} and {high:g}"
                )
        return limits.free(point)


def _indexed(name: str, count: int) -> tuple[str, ...]:
    return tuple(f"{name}[{index}]" for index in range(count))
