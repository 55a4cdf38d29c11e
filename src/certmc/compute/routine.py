"""Routines: compiled functions bound to their data, which call each other by address.

A routine is compiled once, whatever it is later combined with. So any schedule runs in compiled
code with no further compilation, a Python function can stand in for any part, and the machine code
that samples is the very code that the tape enumerates.

In compiled code, an array in a routine's data is a bare pointer: it has no shape, and no bounds.
"""

import ctypes
import functools
import inspect
import struct
import sys
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload, register_jitable

from certmc.compute import cache

Pointer: TypeAlias = Any  # an array in Python, and its first element's address in compiled code
Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_HANDLE = types.UniTuple(types.int64, 2)
_C_TYPES: dict[type, Any] = {int: ctypes.c_int64, float: ctypes.c_double}


def portable(function: Function) -> Function:
    """Let compiled code inline this plain function. It may neither allocate nor raise."""
    register_jitable(forceinline=True, **_OPTIONS)(function)
    return function


def method(name: str) -> Any:
    """A function for compiled code that calls the static method `name` of its first argument.

    That is a `NamedTuple`, and the method is inlined, so one routine can serve many kinds of data.
    """

    def generic(*_arguments: Any) -> Any:
        raise TypeError("this function exists in compiled code only")

    @overload(generic, strict=False, jit_options={"forceinline": True, **_OPTIONS})
    def choose(*arguments: Any) -> Any:
        return getattr(arguments[0].instance_class, name)

    return generic


class Routine:
    """A function and its data. Calling it from Python releases the interpreter lock."""

    def __init__(self, address: int, block: bytes, parameters: tuple[type, ...], owned: object):
        self._block = np.frombuffer(block, np.int64).copy()
        self._owned = owned  # whatever the block points to
        self.handle = (address, self._block.ctypes.data)
        self._function = _prototype(parameters)(address)

    def __call__(self, *arguments: float) -> float:
        return float(self._function(self.handle[1], *arguments))


class Template:
    """A function of a `NamedTuple` and of integers and floats, that returns a float."""

    def __init__(self, function: Callable[..., float]) -> None:
        self._function = portable(function)
        self._parameters = _parameter_types(function)[1:]
        self._addresses: dict[Hashable, int] = {}

    def bind(self, data: tuple[Any, ...]) -> Routine:
        block = bytearray()
        layout = _lay_out(data, block)
        if layout not in self._addresses:
            self._addresses[layout] = cache.load(
                {self._function.__code__.co_filename, *_sources(layout)},
                f"{self._function.__qualname__}{layout}",
                lambda: self._compile(layout),
            )
        return Routine(self._addresses[layout], bytes(block), self._parameters, data)

    def _compile(self, layout: Any) -> str:
        names = "".join(f", argument{index}" for index in range(len(self._parameters)))
        scope = {"body": self._function, "__name__": __name__}
        entry = eval(f"lambda data{names}: body(data[0]{names})", scope)
        scalars = [types.int64 if kind is int else types.float64 for kind in self._parameters]
        signature = types.float64(types.CPointer(_numba_type(layout)), *scalars)
        compiled = numba.cfunc(signature, **_OPTIONS)(entry)
        module: str = compiled.inspect_llvm()
        if any("call" in line and "@numba_gil_ensure" in line for line in module.splitlines()):
            raise TypeError(f"{self._function.__qualname__} can raise, which a routine may not")
        return module.replace(compiled.native_name, cache.ENTRY)


def routine(function: Callable[..., float]) -> Template:
    """Decorator: `function.bind(data)` gives a `Routine`, compiled on first use."""
    return Template(function)


def from_python(
    function: Callable[..., float], faults: list[BaseException], parameters: tuple[type, ...] = ()
) -> Routine:
    """A Python function as a routine.

    An exception cannot cross compiled code. It is put in `faults`, for the caller to raise, and
    from then on the routine returns NaN at once.
    """

    def guarded(_data: int, *arguments: float) -> float:
        try:
            return np.nan if faults else function(*arguments)
        except BaseException as fault:
            faults.append(fault)
            return np.nan

    callback = _prototype(parameters)(guarded)
    return Routine(ctypes.cast(callback, ctypes.c_void_p).value or 0, b"", parameters, callback)


def view_at(address: int, count: int) -> np.ndarray:
    """For a Python routine: the doubles at an address that compiled code has passed."""
    return np.frombuffer(memoryview((ctypes.c_double * count).from_address(address)))


@intrinsic
def call(_context: Any, target: Any, *arguments: Any) -> Any:
    """In compiled code, call a routine. Pass integers and floats just where it declares them."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [builder.extract_value(values[0], 1)]
        for index, kind in enumerate(signature.args[1]):
            wide = types.float64 if isinstance(kind, types.Float) else types.int64
            value = builder.extract_value(values[1], index)
            operands.append(context.cast(builder, value, kind, wide))
        function = ir.FunctionType(ir.DoubleType(), [operand.type for operand in operands])
        address = builder.inttoptr(builder.extract_value(values[0], 0), function.as_pointer())
        return builder.call(address, operands)

    return types.float64(target, types.StarArgTuple.from_types(arguments)), emit


@portable
def present(target: Any) -> Any:
    """Whether a field that holds a routine or `None` holds a routine."""
    return target[0] != 0


def _parameter_types(function: Callable[..., Any]) -> tuple[type, ...]:
    return tuple(each.annotation for each in inspect.signature(function).parameters.values())


@functools.cache
def _prototype(parameters: tuple[type, ...]) -> Any:
    scalars = (_C_TYPES[kind] for kind in parameters)
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, *scalars)


def _lay_out(value: Any, block: bytearray) -> Hashable:
    """Append `value` to `block`, eight bytes a field, and describe its type."""
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("a routine's arrays must be contiguous")
        block += struct.pack("q", value.ctypes.data)
        element: Hashable = value.dtype
        return element
    if value is None or isinstance(value, Routine):
        block += struct.pack("qq", *(value.handle if value else (0, 0)))
        return Routine
    if isinstance(value, tuple):
        return type(value), tuple(_lay_out(field, block) for field in value)
    kind = float if isinstance(value, float) else int
    block += struct.pack("d" if kind is float else "q", kind(value))
    return kind


def _sources(layout: Any) -> set[str]:
    """The files that define the layout's tuples, whose methods may be compiled in."""
    if not isinstance(layout, tuple):
        return set()
    own = getattr(sys.modules.get(layout[0].__module__), "__file__", "")
    return {own or ""}.union(*map(_sources, layout[1])) - ({""} if layout[0] is tuple else set())


def _numba_type(layout: Any) -> Any:
    if isinstance(layout, np.dtype):
        return types.CPointer(numba.from_dtype(layout))
    if isinstance(layout, tuple):
        return types.BaseTuple.from_types([_numba_type(field) for field in layout[1]], layout[0])
    return {Routine: _HANDLE, int: types.int64, float: types.float64}[layout]


def handles(routines: list[Routine]) -> np.ndarray:
    """A list of routines for compiled code, which calls one with `call(pick(table, index))`.

    The table does not keep the routines alive; `keeping` does.
    """
    return np.array([each.handle for each in routines], np.int64).reshape(-1, 2)


@portable
def pick(table: Pointer, index: int) -> Any:
    return table[2 * index], table[2 * index + 1]


def keeping(target: Routine, *owned: object) -> Routine:
    """`target`, made to keep alive what it reaches by address alone."""
    target._owned = (target._owned, owned)
    return target


class _List(NamedTuple):
    table: Pointer
    length: int


@routine
def _in_turn(parts: _List) -> float:
    for index in range(parts.length):
        call(pick(parts.table, index))
    return 0.0


def in_turn(routines: list[Routine]) -> Routine:
    """One routine that calls these, which take no arguments, in order."""
    return keeping(_in_turn.bind(_List(handles(routines), len(routines))), routines)
