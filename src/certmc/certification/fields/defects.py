"""Field kernels with one part replaced by a wrong one. They show that the gates can fail."""

from typing import Any, NamedTuple

import numpy as np

from certmc.compute.reals import below, where
from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.kernels.base import Chain
from certmc.kernels.fields.hmc import HMC, Terms, own_terms
from certmc.kernels.fields.integrators import Program
from certmc.kernels.fields.local import (
    FieldMetropolis,
    GaugeHeatBath,
    GaugeOverrelax,
    ScalarHeatBath,
)
from certmc.kernels.fields.multilevel import Multilevel
from certmc.kernels.fields.trajectory import Parts
from certmc.kernels.fields.update import Turn, field_state, propose
from certmc.models.fields.base import FieldModel
from certmc.models.fields.gauge import Gauge
from certmc.models.fields.groups import Value, scaled
from certmc.models.fields.theory import local_weight


def _scaled(model: FieldModel, factor: float) -> Any:
    """The theory with beta, or the hopping term, multiplied."""
    name = "beta" if hasattr(model.theory, "beta") else "hopping"
    return model.theory._replace(**{name: factor * getattr(model.theory, name)})


class WrongTest(HMC):
    """Accepts on `factor` times dH. With -1 the sign is wrong, and with 0 there is no test."""

    factor: float = -1.0

    def parts(self, model: FieldModel, chain: Chain, tally: np.ndarray) -> Parts:
        return super().parts(model, chain, tally)._replace(strictness=self.factor)


class MissingHalfKick(HMC):
    """Leaves out this fraction of the last kick."""

    fraction: float = 1.0

    def program(self) -> Program:
        right = super().program()
        closing = [(level, share * (1 - self.fraction)) for level, share in right.closing]
        return right._replace(closing=closing)


class _Stretch(NamedTuple):
    integrate: Routine
    reals: Pointer
    factor: float


@routine
def _stretched(data: _Stretch, steps: int, step: float) -> float:
    call(data.integrate, steps, step)
    data.reals[0] *= data.factor
    return 0.0


class DroppedJacobian(HMC):
    """Ends by multiplying one real number of the field by 1 + `excess`."""

    excess: float = 0.05

    def parts(self, model: FieldModel, chain: Chain, tally: np.ndarray) -> Parts:
        right, reals = super().parts(model, chain, tally), field_state(chain).field.reals
        stretch = _Stretch(right.integrate, reals, 1 + self.excess)
        return right._replace(integrate=_stretched.bind(stretch))


class _Stop(NamedTuple):
    integrate: Routine
    reals: Pointer
    kept: float


@routine
def _stopping(data: _Stop, steps: int, step: float) -> float:
    before = data.reals[0]
    if steps > 1:
        call(data.integrate, steps - 1, step)
    call(data.integrate, 1, step * (data.kept if data.reals[0] > before else 1.0))
    return 0.0


class ForwardStop(HMC):
    """Leaves out this fraction of the last step, if one number of the field has risen by then."""

    fraction: float = 1.0

    def parts(self, model: FieldModel, chain: Chain, tally: np.ndarray) -> Parts:
        right, reals = super().parts(model, chain, tally), field_state(chain).field.reals
        stop = _Stop(right.integrate, reals, 1 - self.fraction)
        return right._replace(integrate=_stopping.bind(stop))


class WrongForce(HMC):
    """Its force has `factor` times beta, or the hopping term. It is still exact, but slow."""

    factor: float = 1.001

    def terms(self, model: FieldModel, chain: Chain, tally: np.ndarray) -> Terms:
        return own_terms(chain, model.theory, [_scaled(model, self.factor)])


class WrongAction(HMC):
    """Its force and its test both have `factor` times beta, or the hopping term."""

    factor: float = 1.001

    def terms(self, model: FieldModel, chain: Chain, tally: np.ndarray) -> Terms:
        return own_terms(chain, _scaled(model, self.factor), [_scaled(model, self.factor)])


class WrongOrder(HMC):
    """Is leapfrog, whatever it claims."""

    def program(self) -> Program:
        return HMC.program(self.replace(integrator="leapfrog"))


class MissingBoundary(ScalarHeatBath):
    """Updates as if the links that wrap round the first axis were absent."""

    def theory(self, model: FieldModel) -> Any:
        return model.resized(model.lattice.shape, (False, *model.wraps[1:])).theory


class WrongBeta(GaugeHeatBath):
    """Samples at `factor` times beta."""

    factor: float = 1.1

    def theory(self, model: FieldModel) -> Any:
        return _scaled(model, self.factor)


class MissingStaples(GaugeOverrelax):
    """Reflects as if the plaquettes that wrap round the first axis were absent."""

    theory = MissingBoundary.theory


class _Swelling(NamedTuple):
    inner: Any
    factor: float

    @staticmethod
    def propose(swelling: "_Swelling", theory: Any, old: Value, around: Value, turn: Turn) -> Any:
        new, log_ratio = propose(swelling.inner, theory, old, around, turn)
        return scaled(swelling.factor, new), log_ratio


class Swollen(GaugeOverrelax):
    """Multiplies each reflected link by 1 + `excess`."""

    excess: float = 1e-9

    def reflection(self, hits: int) -> Any:
        return _Swelling(super().reflection(hits), 1 + self.excess)


class _Askew(NamedTuple):
    inner: Any
    lean: float
    edge: float
    mirror: float  # multiplies a new value of the other sign

    @staticmethod
    def propose(askew: "_Askew", theory: Any, old: Value, around: Value, turn: Turn) -> Any:
        value = propose(askew.inner, theory, old, around, turn)[0][0] + askew.lean
        value = where(below(value * old[0], 0.0), askew.mirror * value, value)
        new = (where(below(value, askew.edge), old[0], value),)
        return new, local_weight(theory, new, around) - local_weight(theory, old, around)


class AskewWalk(FieldMetropolis):
    """For scalars. Its proposals are weighed as symmetric, whichever of these faults they have."""

    lean: float = 0.0  # their mean
    edge: float = -1e300  # they leave the values below this, and never enter them
    one_sector: bool = False  # they never change a sign

    def proposal(self, model: FieldModel) -> Any:
        return _Askew(super().proposal(model), self.lean, self.edge, 1.0 - 2 * self.one_sector)


class LeakyBoundaries(Multilevel):
    """Freezes no link along the first axis. The chain is still exact, but not the estimate."""

    def free(self, model: Gauge) -> np.ndarray:
        free = super().free(model)
        free[..., 0] = True
        return free


class MisplacedBoundaries(Multilevel):
    """Freezes the slices that lie one step after the ends of the two-link operators."""

    def free(self, model: Gauge) -> np.ndarray:
        return np.roll(super().free(model), 1, axis=-2)


def one_sector(values: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """A proposal for `MetropolisHastings` that is symmetric, and never changes a sign."""
    return np.copysign(values + rng.normal(size=values.shape), values), 0.0


def dropped_ratio(values: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """One that leans to one side, and claims to be symmetric."""
    return values + rng.normal(0.2, 1.0, values.shape), 0.0
