"""Randomness that does not come from `rng`, and memory between calls.

Replays show both only if they act while the step is watched. An annealing schedule may wait for a
million calls. So whatever the step changes is also swapped for a spy, which can be added to, as a
count of acceptances is, but not read.
"""

import contextlib
import importlib
import os
import random
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from certmc.certification.samplers.player import Player
from certmc.certification.samplers.reach import GENERATORS, NUMBERS, Route, Slot, fingerprint, slots
from certmc.certification.samplers.run import Halt, whereabouts

numba_state = importlib.import_module("numba._helperlib")  # Numba has no public view of it
_GLOBAL_SOURCES: dict[str, Callable[[], Any]] = {
    "the global np.random": lambda: [np.asarray(each).tolist() for each in np.random.get_state()],
    "the global random module": random.getstate,
    "np.random inside a Numba function": lambda: numba_state.rnd_get_state(
        numba_state.rnd_get_np_state_ptr()
    ),
    "random inside a Numba function": lambda: numba_state.rnd_get_state(
        numba_state.rnd_get_py_state_ptr()
    ),
}


class Snapshot:
    """All that a step can reach, as it is now."""

    def __init__(self, step: Any) -> None:
        self._step = step
        self._values = {route: slot.value for route, slot in slots(step).items()}
        self._prints = {route: fingerprint(value) for route, value in self._values.items()}
        self._sources = {name: read() for name, read in _GLOBAL_SOURCES.items()}

    def changed(self) -> dict[Route, Slot]:
        """Of a variable that was given another object, not what lies within that."""
        found: dict[Route, Slot] = {}
        replaced: set[Route] = set()
        for route, slot in slots(self._step).items():
            if route[:-1] in replaced:
                replaced.add(route)
            elif route in self._prints and self.replaced(route, slot):
                replaced.add(route)
                found[route] = slot
            elif route in self._prints and fingerprint(slot.value) != self._prints[route]:
                found[route] = slot
        return found

    def replaced(self, route: Route, slot: Slot) -> bool:
        simple = isinstance(slot.value, (*NUMBERS, str))
        return bool(slot.assign) and not simple and slot.value is not self._values[route]

    def hidden_sources(self) -> list[str]:
        own = [
            slot
            for route, slot in self.changed().items()
            if isinstance(slot.value, GENERATORS) and slot.value is self._values[route]
        ]
        shared = [name for name, read in _GLOBAL_SOURCES.items() if read() != self._sources[name]]
        return shared or [f"the generator `{each.name}`" for each in own]


@contextlib.contextmanager
def profiled(listener: Callable[[FrameType, str, Any], None]) -> Iterator[None]:
    earlier = sys.getprofile()
    sys.setprofile(listener)
    try:
        yield
    finally:
        sys.setprofile(earlier if callable(earlier) else None)


@contextlib.contextmanager
def without_entropy() -> Iterator[Callable[[], contextlib.AbstractContextManager[None]]]:
    """Gives a watch. Halts if, under it, the operating system seeded a generator."""
    places: list[str] = []
    seeding = random.Random.seed.__code__

    def listen(frame: FrameType, event: str, called: Any) -> None:
        unseeded = event == "call" and frame.f_code is seeding and frame.f_locals["a"] is None
        if (unseeded or called is os.urandom) and not places:
            places.append(whereabouts())

    try:
        yield lambda: profiled(listen)
    finally:
        if places:
            raise Halt("randomness", f"the step draws from a new, unseeded generator{places[0]}")


class _Spy:
    def __init__(self, name: str, player: Player) -> None:
        self._name, self._player = name, player

    def _written(self, *arguments: Any, **options: Any) -> "_Spy":
        return self

    def _read(self, *arguments: Any) -> NoReturn:
        message = f"the step reads `{self._name}`, which earlier calls changed"
        self._player.generator.run.halt("memory", message)

    append = extend = __array_ufunc__ = _written

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self._read()


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(_Spy, f"__{_name}__", _Spy._written)
    setattr(_Spy, f"__r{_name}__", _Spy._written)
for _name in "lt le gt ge eq ne bool int float index hash len getitem iter neg abs".split():  # noqa: SIM905
    setattr(_Spy, f"__{_name}__", _Spy._read)


@contextlib.contextmanager
def spying(player: Player, since: Snapshot) -> Iterator[tuple[Callable[[], None], list[str]]]:
    """Gives what plants the spies, and the names of the variables that cannot take one.

    Arrays among those are filled with large numbers instead. All is put back afterwards.
    """
    before, changed = slots(player.step), since.changed()
    spied = {
        route: slot
        for route, slot in changed.items()
        if since.replaced(route, slot)
        or (slot.assign and isinstance(slot.value, (*NUMBERS, str, list)))
    }
    others = [slot for route, slot in changed.items() if route not in spied]
    for name, value, _ in others:
        if isinstance(value, (Iterator, *NUMBERS)):
            raise Halt("memory", f"the step advances `{name}` from call to call")
    arrays = [
        (each.value, each.value.copy())
        for each in others
        if isinstance(each.value, np.ndarray) and each.value.dtype.kind in "iuf"
    ]

    def plant() -> None:
        for name, _, assign in spied.values():
            assert assign
            assign(_Spy(name, player))
        for array, _ in arrays:
            array[...] = 10 ** min(2 * array.itemsize, 12)

    try:
        yield plant, [each.name for each in others]
    finally:
        for array, kept in arrays:
            array[...] = kept
        planted = (route for route, slot in slots(player.step).items() if type(slot.value) is _Spy)
        for _, value, assign in (before[route] for route in {*planted, *spied} & before.keys()):
            if assign:
                assign(value)
