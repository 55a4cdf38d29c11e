"""What a record holds of a user's function."""

import dis
import functools
import inspect
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from certmc.errors import InputError
from certmc.user_files import FileFunction


class Stored(NamedTuple):
    """What an ensemble keeps of a function."""

    source: str

    def __call__(self, values: np.ndarray, *_others: Any) -> float:
        return not_stored(values)


def source_of(function: Callable[..., Any]) -> str:
    """The function's source, then the plain numbers and strings that it reads from outside."""
    if isinstance(function, FileFunction | Stored):
        return function.source
    parameters: dict[str, Any] = {}
    if isinstance(function, functools.partial):
        parameters = {"arguments": function.args, **function.keywords}
        function = function.func
    function = inspect.unwrap(function)
    try:
        source = inspect.getsource(function).strip()
    except (OSError, TypeError):  # typed at a prompt, or not a plain function
        source = getattr(function, "__qualname__", type(function).__qualname__)
    if inspect.isfunction(function):
        outer = inspect.getclosurevars(function)
        assigned = {
            each.argval for each in dis.get_instructions(function) if "STORE" in each.opname
        }
        read = {**outer.globals, **outer.nonlocals}
        parameters |= {name: value for name, value in read.items() if name not in assigned}
        parameters |= {"defaults": function.__defaults__, **(function.__kwdefaults__ or {})}
    lines = (
        f"# {name} = {value}" for name, value in sorted(parameters.items()) if _is_plain(value)
    )
    return "\n".join([source, *lines])


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return bool(value) and all(map(_is_plain, value))
    return isinstance(value, numbers.Number | str) and not isinstance(value, bool)


def not_stored(_configuration: np.ndarray) -> float:
    raise InputError("an ensemble does not store your functions. Build the model again")


def one_number(returned: Any, name: str) -> float:
    if isinstance(returned, float):
        return returned
    try:
        return float(np.asarray(returned).astype(float, casting="same_kind").item())
    except (TypeError, ValueError):
        raise InputError(f"{name} must return one real number, not {returned!r:.60}") from None
