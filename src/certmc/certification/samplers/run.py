"""One call of a step, along one path. It follows a script of forks, and records those beyond it."""

import functools
import math
import random
import struct
import sys
import traceback
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, NoReturn, TypeAlias

Trouble: TypeAlias = Literal[
    "diverged", "joined", "unenumerable", "too large", "randomness", "memory", "support"
]

SMALLEST = 1e-300  # stands for a uniform of 0, which has no logarithm
_SLIVER = 2.0**-46  # relative; an interval that is narrower comes of rounding, and is no branch
_MOST_FORKS, _MOST_UNIFORMS, _MOST_BRANCHES = 5_000, 100_000, 1 << 16
_OURS = str(Path(__file__).parent)


class Halt(BaseException):
    """Ends a run. It is no Exception, so that the step's own handlers let it through."""

    def __init__(self, trouble: Trouble, message: str = "") -> None:
        super().__init__(message)
        self.trouble = trouble


class Cell(NamedTuple):
    """Where a uniform that became a plain float lies, and the value that stands for it."""

    variable: int
    low: float
    high: float
    value: float
    span: float  # the width that the uniform had
    scanned: bool = False


class Fork(NamedTuple):
    site: Hashable
    chances: tuple[float, ...]  # none, if there is a cell
    choice: int
    drawn: bool = False  # a discrete draw, rather than what became of a uniform
    cell: Cell | None = None

    @property
    def chance(self) -> float:
        cell = self.cell
        return (cell.high - cell.low) / cell.span if cell else self.chances[self.choice]


@dataclass(slots=True, eq=False)
class Variable:
    """A uniform, known to lie in [low, high)."""

    run: "Run"
    number: int
    low: float = 0.0
    high: float = 1.0
    value: float | None = None


class Run:
    def __init__(
        self,
        script: Sequence[Fork],
        chooser: random.Random | None = None,
        values: Sequence[float] | None = None,
        eager: bool = False,
    ) -> None:
        """Without a `chooser`, the script is all that may happen.

        With `values`, those are the uniforms. If `eager`, each is a plain float from the start.
        """
        self._script, self._chooser, self._values, self._eager = script, chooser, values, eager
        self.forks: list[Fork] = []
        self.variables: list[Variable] = []
        self.halted: Halt | None = None  # kept here, since a bare `except` would swallow it
        self.successor: Callable[[], Run] | None = None  # once over, it gives the run in progress
        self._root = sys._getframe(1)

    def halt(self, trouble: Trouble, message: str = "") -> NoReturn:
        self.halted = self.halted or Halt(trouble, message and f"{message}{whereabouts()}")
        raise self.halted

    def require_current(self) -> None:
        if self.successor:
            self.successor().halt("memory", "the step uses a uniform that an earlier call drew")

    def uniform(self) -> Variable | float:
        number = len(self.variables)
        if number >= _MOST_UNIFORMS:
            self.halt("too large", f"one step drew more than {_MOST_UNIFORMS:,} uniforms")
        self.variables.append(variable := Variable(self, number))
        if self._values is None:
            return self.pin(variable) if self._eager else variable
        return self._values[number] if number < len(self._values) else self.halt("diverged")

    def integer(self, count: int) -> int:
        if count > _MOST_BRANCHES:
            self.halt("too large", f"one draw has {count:,} outcomes")
        return self.choose(_equal_chances(count))

    def choose(self, chances: tuple[float, ...], drawn: bool = True) -> int:
        possible = [each for each, chance in enumerate(chances) if chance > 0]
        if len(possible) == 1:
            return possible[0]
        site = self._site()
        return self._fork(
            site, chances, lambda chooser: Fork(site, chances, chooser.choice(possible), drawn)
        ).choice

    def below(self, variable: Variable, cut: float) -> bool:
        """Split a uniform at `cut`, and say on which side it falls."""
        low, high = variable.low, variable.high
        if is_sliver(low, cut) or is_sliver(cut, high):
            below = is_sliver(cut, high)
        else:
            below = not self.choose(
                ((cut - low) / (high - low), (high - cut) / (high - low)), False
            )
        variable.low, variable.high = (low, cut) if below else (cut, high)
        return below

    def pin(self, variable: Variable) -> float:
        """Give a uniform one value, because something asked for a plain float."""
        if variable.value is None:
            low, high = variable.low, variable.high
            site = self._site(), low, high

            def new(chooser: random.Random) -> Fork:
                value = low + (high - low) * chooser.uniform(0.01, 0.99)
                return Fork(site, (), 0, cell=Cell(variable.number, low, high, value, high - low))

            cell = self._fork(site, (), new).cell
            assert cell
            variable.value = cell.value
        return variable.value

    def _fork(
        self, site: Hashable, chances: tuple[float, ...], new: Callable[[random.Random], Fork]
    ) -> Fork:
        depth = len(self.forks)
        if depth < len(self._script):
            fork = self._script[depth]
            if fork.site != site or not _alike(fork.chances, chances):
                self.halt("diverged")
        elif self._chooser is None:
            self.halt("diverged")
        elif depth >= _MOST_FORKS:
            self.halt("too large", f"one step branched {_MOST_FORKS:,} times without ending")
        else:
            fork = new(self._chooser)
        self.forks.append(fork)
        return fork

    def _site(self) -> int:
        site, frame = 0, sys._getframe(2)
        while frame is not self._root and frame.f_back:
            site, frame = hash((site, id(frame.f_code), frame.f_lineno)), frame.f_back
        return site


@functools.lru_cache(maxsize=256)
def _equal_chances(count: int) -> tuple[float, ...]:
    return (1 / count,) * count


def _alike(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return first == second or (
        len(first) == len(second)
        and all(math.isclose(a, b, rel_tol=1e-13) for a, b in zip(first, second, strict=True))
    )


def probability(forks: Sequence[Fork]) -> float:
    return math.prod(fork.chance for fork in forks)


def is_sliver(low: float, high: float) -> bool:
    return high - low <= _SLIVER * high


def ends(low: float, high: float) -> tuple[float, float]:
    """The first and the last value of [low, high)."""
    return max(low, SMALLEST), math.nextafter(high, 0)


def boundary(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """The upper of two neighbouring doubles between which `holds` changes."""
    near, far = struct.unpack("2q", struct.pack("2d", inside, outside))
    while abs(far - near) > 1:
        middle = (near + far) // 2
        near, far = (middle, far) if holds(_double(middle)) else (near, middle)
    return _double(max(near, far))


def _double(bits: int) -> float:
    return float(struct.unpack("d", struct.pack("q", bits))[0])


def whereabouts() -> str:
    """The innermost line of the user's code that is running, as a phrase."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if not frame.f_code.co_filename.startswith(_OURS) and not is_library(package):
            return f", in {frame.f_code.co_name} at {Path(frame.f_code.co_filename).name}:{line}"
    return ""


def is_library(module: str) -> bool:
    package = module.partition(".")[0]
    return package in sys.stdlib_module_names or package in ("numpy", "scipy", "numba")
