"""A list of kernels, and the order in which one pass applies them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from certmc.errors import InputError
from certmc.kernels.base import KERNELS, Builder, Chain, Kernel, Move, implementation, specialised
from certmc.kernels.compose import in_order, one_of, repeated
from certmc.models.base import Observables, Target

Order = Literal["ordered", "random"]
Wrap = Callable[[Move], Move]  # of each component, as to time it


class Pass(NamedTuple):
    """A schedule bound to one chain."""

    move: Move
    components: list[Move]


@dataclass(frozen=True)
class Schedule:
    """A random pass applies as many kernels as are listed, each chosen uniformly."""

    kernels: tuple[Kernel, ...]
    order: Order = "ordered"

    @classmethod
    def of(cls, given: "Kernel | Sequence[Kernel] | Schedule") -> "Schedule":
        if isinstance(given, Schedule):
            return given
        return cls(tuple(given) if isinstance(given, list | tuple) else (given,))  # type: ignore[arg-type]

    @classmethod
    def from_record(cls, record: dict[str, Any], model: Target) -> "Schedule":
        kernels = (
            implementation(KERNELS.lookup(each["kind"]), model)(**each)
            for each in record["kernels"]
        )
        return cls(tuple(kernels), record["order"])

    def __post_init__(self) -> None:
        object.__setattr__(self, "kernels", tuple(self.kernels))
        if not self.kernels or not all(isinstance(each, Kernel) for each in self.kernels):
            raise InputError("give a kernel or a list of kernels, such as mc.Metropolis()")
        if self.order not in ("ordered", "random"):
            raise InputError(f"a schedule is 'ordered' or 'random', not {self.order!r}")

    def record(self) -> dict[str, Any]:
        return {"kernels": [each.record() for each in self.kernels], "order": self.order}

    @property
    def frozen(self) -> bool:
        return all(each.frozen for each in self.kernels)

    def label(self) -> str:
        joint = ", then " if self.order == "ordered" else ", or at random "
        return joint.join(each.label() for each in self.kernels)

    def resolve(self, model: Target) -> "Schedule":
        own = [specialised(each, model) for each in self.kernels]
        every = (
            specialised(each, model)
            for kernel in own
            for each in (kernel, *kernel.followers(model))
        )
        return replace(self, kernels=tuple(_weighing(each, model).resolve(model) for each in every))

    def shrunk(self, model: Target) -> "Schedule":
        return replace(self, kernels=tuple(each.shrunk(model) for each in self.kernels))

    def conserves(self, model: Target) -> set[str]:
        return set.intersection(*(set(each.contract(model).conserves) for each in self.kernels))

    def recorded(self, model: Target) -> Observables:
        """Every kernel's own series. One whose names are taken adds its number, as in `dH_2`."""
        every = Observables(())
        for number, kernel in enumerate(self.kernels, 1):
            own = kernel.recorded(model)
            suffix = f"_{number}" * bool({*own.measured} & {*every.measured})
            every += Observables(
                tuple(name + suffix for name in own.measured),
                auxiliary=tuple(name + suffix for name in own.auxiliary),
            )
        return every

    def builder(self, model: Target, wrap: Wrap = lambda move: move) -> Callable[[Chain], Pass]:
        builders = [repeating(each, model) for each in self.kernels]

        def build(chain: Chain) -> Pass:
            moves = [wrap(each(chain)) for each in builders]
            if self.order == "random":
                return Pass(repeated(one_of(moves, chain.source), len(moves)), moves)
            return Pass(in_order(moves), moves)

        return build


def _weighing(kernel: Kernel, model: Target) -> Kernel:
    if model.flavours and not kernel.fermionic:
        raise InputError(
            f"{kernel.kind} does not see the fermions' determinant, and would sample the model "
            "without it. Use hmc, or leave [[kernel]] out to get a good default"
        )
    return kernel


def repeating(kernel: Kernel, model: Target) -> Builder:
    """The builder of all of a kernel's applications in one pass."""
    once = kernel.builder(model)
    return lambda chain: repeated(once(chain), kernel.repeat)
