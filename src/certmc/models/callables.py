"""What a record holds of a user's function."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from certmc.errors import InputError


def source_of(function: Callable[..., Any]) -> str:
    try:
        return inspect.getsource(function).strip()
    except (OSError, TypeError):  # typed at a prompt, or not a plain function
        return getattr(function, "__qualname__", type(function).__qualname__)


def not_stored(_configuration: np.ndarray) -> float:
    raise InputError("an ensemble does not store your functions. Build the model again")


def one_number(returned: Any, name: str) -> float:
    try:
        return float(returned)
    except (TypeError, ValueError):
        raise InputError(f"{name} must return one number, not {returned!r:.60}") from None
