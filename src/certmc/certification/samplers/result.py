"""The certificate of a user's own sampler."""

from typing import Any, Literal

from certmc.certification.certificate import Certificate
from certmc.kernels.base import Contract
from certmc.spec import Spec

Method = Literal["exact", "numerical", "statistical", "none"]


class Bias(Spec):
    """An observable's mean under the target, and under the law that the chain converges to."""

    target: float
    chain: float


class SamplerCertificate(Certificate):
    contracts: tuple[Contract, ...] = ()
    method: Method
    notes: tuple[str, ...] = ()
    # From an enumeration:
    paths: int | None = None
    unexplored: float | None = None  # the most probability, from any state, on paths not run
    stationary_law: tuple[float, ...] | None = None  # in the order of the states given
    biases: dict[str, Bias] | None = None
    # From a statistical test:
    steps: int | None = None
    p_value: float | None = None  # corrected for every statistic tried
    resolution: float | None = None  # about the least bias sure to show, in standard deviations

    @property
    def proved(self) -> bool:
        """Whether it passed, with every path enumerated and nothing inferred."""
        return self.passed and self.method == "exact"

    def record(self) -> dict[str, Any]:
        return {"passed": self.passed, "proved": self.proved} | super().record()

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *self.notes])

    __repr__ = __str__
