"""A user's list of states, whatever Python values they are."""

import copy
import enum
import itertools
import math
import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from certmc.certification.matrices import STATE_LIMIT
from certmc.certification.samplers.uniforms import plain
from certmc.errors import InputError

STATISTICAL = "Certify a smaller system, or test it statistically: mc.certify(step, draw=...)"
_LOG_WEIGHT_SPAN = 600.0
_DECIMALS = 12  # a float this near to a listed one is that one, as on a grid of angles


class Space:
    """The states that have weight, and the target on them."""

    def __init__(self, states: Iterable[Any], log_weight: Callable[[Any], float]) -> None:
        if not isinstance(states, Iterable) or isinstance(states, Mapping):
            raise InputError(f"states must list every state, and not be {states!r:.60}")
        if not callable(log_weight):
            raise InputError("log_weight must be a function of one state, such as -beta * energy")
        self.listed = [fresh(each) for each in itertools.islice(states, STATE_LIMIT + 1)]
        if len(self.listed) > STATE_LIMIT:
            raise InputError(f"at most {STATE_LIMIT:,} states can be enumerated. {STATISTICAL}")
        keys: dict[Hashable, int] = {}
        for number, state in enumerate(self.listed):
            if keys.setdefault(key(state), number) != number:
                raise InputError(f"the state {show(state)} is listed twice. List each once")
        log_weights = np.array([number_of(log_weight, each, "log_weight") for each in self.listed])
        if (wrong := ~(log_weights < math.inf)).any():
            state, value = self.listed[wrong.argmax()], log_weights[wrong][0]
            raise InputError(f"log_weight is {value} at {show(state)}. Give a number, or -inf")
        self.places = np.flatnonzero(log_weights > -math.inf)  # in the user's list
        if not len(self.places):
            raise InputError("states holds none with any weight. List every state of the system")
        self.log_weights = log_weights[self.places]
        if np.ptp(self.log_weights) > _LOG_WEIGHT_SPAN:
            raise InputError(
                f"the weights span more than e^{_LOG_WEIGHT_SPAN:g}, and would underflow. "
                "Certify at a higher temperature, or give forbidden states a log weight of -inf"
            )
        weights = np.exp(self.log_weights - self.log_weights.max())
        self.law = weights / weights.sum()
        self.states = [self.listed[each] for each in self.places]
        self._numbers = {key(state): number for number, state in enumerate(self.states)}
        self._weightless = keys.keys() - self._numbers.keys()

    def __len__(self) -> int:
        return len(self.states)

    def locate(self, state: Any) -> int | str:
        """A state's number, or else what is wrong with it."""
        found = key(state)
        if found in self._numbers:
            return self._numbers[found]
        why = "has no weight" if found in self._weightless else "is not among the states"
        return f"returned {show(state)}, which {why}"

    def show(self, number: int) -> str:
        return show(self.states[number])


def number_of(function: Callable[[Any], Any], state: Any, name: str) -> float:
    value = function(fresh(state))
    if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
        raise InputError(f"{name} must return one number, and not {value!r:.60}")
    return float(np.asarray(value).item())


def fresh(state: Any) -> Any:
    """A copy that a step may change."""
    if type(state) is np.ndarray and state.dtype != object:
        return state.copy()
    return copy.deepcopy(state)


def key(state: Any) -> Hashable:
    """Equal for states that hold the same values, in whichever containers."""
    state = plain(state)
    if isinstance(state, np.ndarray | np.generic):
        if state.ndim == 1 and state.dtype.kind in "biu":
            return tuple(state.tolist())
        state = state.tolist()
    if isinstance(state, float | complex):
        return complex(round(state.real, _DECIMALS), round(state.imag, _DECIMALS))
    if isinstance(state, list | tuple):
        return tuple(map(key, state))
    if isinstance(state, set | frozenset):
        return frozenset(map(key, state))
    if isinstance(state, Mapping):
        return frozenset((key(name), key(value)) for name, value in state.items())
    if hasattr(state, "__dict__") and not (callable(state) or isinstance(state, enum.Enum)):
        return key(vars(state))  # all of it, since its own equality may pass over a cached field
    if isinstance(state, Iterable) and not isinstance(state, Hashable):
        return tuple(map(key, state))
    if getattr(state, "__slots__", None) and not isinstance(state, numbers.Number):
        return key({name: getattr(state, name) for name in state.__slots__})
    return state  # type: ignore[no-any-return]


def show(state: Any) -> str:
    def bare(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return type(value)(map(bare, value)) if type(value) in (list, tuple) else value

    text = repr(bare(state))
    return text if len(text) <= 80 else f"{text[:77]}..."
