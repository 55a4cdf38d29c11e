"""The variables that a step can reach from one call to the next, and their values."""

import collections
import contextlib
import functools
import operator
import random
import types
import zlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from certmc.certification.samplers.generator import Brancher
from certmc.certification.samplers.run import is_library

Route = tuple[str, ...]  # the names by which a slot is reached
GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
NUMBERS = (int, float, complex, np.number, np.bool_)
_MOST_SLOTS, _MOST_ITEMS, _MOST_BYTES = 50_000, 256, 1 << 24
_HEAP_TYPE = 1 << 9


class Slot(NamedTuple):
    name: str
    value: Any
    assign: Callable[[Any], None] | None = None


def slots(step: Any) -> dict[Route, Slot]:
    """Closures, defaults, globals and attributes, nearest first. Libraries are not entered."""
    found: dict[Route, Slot] = {}
    queue, seen = collections.deque([(("step",), Slot("step", step))]), set()
    names: set[str] = set()  # that the code met so far mentions
    while queue and len(found) < _MOST_SLOTS:
        route, slot = queue.popleft()
        found[route] = slot
        if id(slot.value) not in seen and type(slot.value) not in (int, float, str):
            seen.add(id(slot.value))
            queue += [((*route, each.name), each) for each in _parts(slot, names)]  # type: ignore[misc]
    return found


def fingerprint(value: Any) -> Hashable:
    """What changes when the value does, apart from the slots within it."""
    if type(value) is Brancher or type(value).__name__ == "Uniform":
        return None
    if isinstance(value, (*NUMBERS, str, bytes, types.NoneType)):
        return repr(value)
    if isinstance(value, np.random.Generator):
        return fingerprint(value.bit_generator)
    if isinstance(value, np.random.BitGenerator):
        return repr(value.state), getattr(value.seed_seq, "n_children_spawned", 0)
    if isinstance(value, np.random.RandomState):
        return hash(repr([np.asarray(each).tobytes() for each in value.get_state()]))
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return hash(value.getstate())
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.flat[: _MOST_BYTES // 8].tobytes())
    if isinstance(value, list | dict | set | collections.deque):
        return len(value)
    if isinstance(value, Iterator):
        return repr(value), operator.length_hint(value)
    return id(type(value))


def _parts(slot: Slot, names: set[str]) -> Iterator[Slot]:
    name, value, _ = slot
    if isinstance(value, types.FunctionType):
        if not is_library(value.__module__ or ""):
            yield from _of_function(value, names)
        yield from _attributes(value.__name__, value, vars(value))
    elif isinstance(value, types.MethodType):
        yield Slot("self" if name == "step" else name, value.__self__)
        yield Slot(value.__name__, value.__func__)
    elif isinstance(value, types.BuiltinMethodType | types.MethodWrapperType):
        yield Slot(name, value.__self__)
    elif isinstance(value, functools.partial):
        yield from (Slot("function", value.func), Slot("arguments", value.args))
        yield Slot("keywords", value.keywords)
    elif isinstance(value, staticmethod | classmethod | property):
        yield Slot(name, value.fget if isinstance(value, property) else value.__func__)
    elif isinstance(value, types.GeneratorType):
        variables = value.gi_frame.f_locals if value.gi_frame else {}
        yield from (Slot(f"{each} in {name}", variables[each]) for each in variables)
    elif isinstance(value, types.ModuleType):
        if not is_library(value.__name__):
            yield from _attributes(name, value, names & vars(value).keys())
    elif isinstance(value, type):
        if _is_users(value):
            yield from _attributes(value.__name__, value, vars(value))
            yield from (Slot(each.__name__, each) for each in value.__bases__)
    elif isinstance(value, dict | list | tuple | collections.deque):
        keys = value if isinstance(value, dict) else range(len(value))
        for key, _ in zip(keys, range(_MOST_ITEMS), strict=False):
            assign = None if isinstance(value, tuple) else functools.partial(value.__setitem__, key)
            yield Slot(f"{name}[{key!r}]", value[key], assign)
    elif type(value) is types.SimpleNamespace or _is_users(type(value)):
        own = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
        yield from _attributes(name, value, own)
        yield Slot(type(value).__name__, type(value))


def _is_users(kind: type) -> bool:
    if kind.__module__ == "builtins":  # as is a class that `exec` made
        return bool(kind.__flags__ & _HEAP_TYPE)
    return not (is_library(kind.__module__) or kind.__module__.startswith("certmc."))


def _attributes(name: str, owner: Any, attributes: Any) -> Iterator[Slot]:
    for each in sorted(attributes):
        value = getattr(owner, "__dict__", {}).get(each, None)
        if value is None:
            value = getattr(owner, each, None)
        if not each.startswith("__") or callable(value):
            yield Slot(f"{name}.{each}", value, functools.partial(setattr, owner, each))


def _of_function(function: types.FunctionType, names: set[str]) -> Iterator[Slot]:
    code, space = function.__code__, function.__globals__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not yet assigned
            yield Slot(name, cell.cell_contents, functools.partial(setattr, cell, "cell_contents"))

    def assign_default(place: int, value: Any) -> None:
        old = function.__defaults__ or ()
        function.__defaults__ = (*old[:place], value, *old[place + 1 :])

    defaults = function.__defaults__ or ()
    for place, value in enumerate(defaults):
        name = code.co_varnames[code.co_argcount - len(defaults) + place]
        yield Slot(name, value, functools.partial(assign_default, place))
    yield Slot("defaults", function.__kwdefaults__)
    names |= (mentioned := _mentioned(code))
    for name in sorted(mentioned & space.keys()):
        yield Slot(name, space[name], functools.partial(space.__setitem__, name))


def _mentioned(code: types.CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_mentioned, inner))
