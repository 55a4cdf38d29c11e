"""The base of every description that is at once Python arguments, run-file keys and a record."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Generic, Self, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from certmc.errors import InputError


def _word(value: object) -> object:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


AnyCase = BeforeValidator(_word)
Integer = Annotated[int, BeforeValidator(_number)]
Real = Annotated[float, BeforeValidator(_number)]


def unknown(what: str, name: object, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among `valid`, with the nearest one that is."""
    choices = sorted(valid)
    nearest = difflib.get_close_matches(str(name), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"unknown {what} {name!r}.{hint} Choose from: {', '.join(choices)}")


def fold_keys(table: Mapping[Any, Any]) -> dict[str, Any]:
    """`table` with its keys in lower case, and NumPy's values as Python's."""
    folded: dict[str, Any] = {}
    for key, value in table.items():
        name = str(_word(key))
        if name in folded:
            raise InputError(f"the key {name!r} is given twice, in two spellings. Keep one")
        folded[name] = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return folded


class Spec(BaseModel):
    """Frozen, finite, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise InputError(_explain(error)) from None

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, fields: Any) -> Any:
        if not isinstance(fields, Mapping):
            return fields
        folded = fold_keys(fields)
        for key in folded:
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return folded

    def __eq__(self, other: object) -> bool:
        """By the fields alone, whatever has been cached beside them."""
        fields = type(self).model_fields
        return type(self) is type(other) and all(
            getattr(self, each) == getattr(other, each) for each in fields
        )

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**given | changes)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """As `replace`. Pydantic's own would keep tables cached from the old fields."""
        return self.replace(**update or {})

    def record(self) -> dict[str, Any]:
        """The fields as JSON values, defaults included."""
        return self.model_dump(mode="json", exclude_none=True)


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    place = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
    if first["type"] == "missing":
        return f"{place} is missing. Give it a value"
    if first["type"] == "value_error":
        message = str(first["ctx"]["error"])
    else:
        message = f"{first['msg'].replace('Input should', 'must')}, not {first['input']!r:.60}"
    return f"{place}: {message}" if place else message


Registered = TypeVar("Registered", bound=Spec)
Member = TypeVar("Member", bound=type[Spec])


class Registry(Generic[Registered]):
    """The classes that a `kind` key can name."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._classes: dict[str, Any] = {}

    def __iter__(self) -> Iterator[type[Registered]]:
        return iter(self._classes.values())

    def register(self, member: Member) -> Member:
        """Class decorator: offer `member` under the default of its `kind` field."""
        self._classes[member.__pydantic_fields__["kind"].default] = member
        return member

    def lookup(self, kind: object) -> type[Registered]:
        if kind is None:
            raise InputError(f"kind is missing. Choose from: {', '.join(sorted(self._classes))}")
        if not isinstance(kind, str) or _word(kind) not in self._classes:
            raise unknown(f"{self._what} kind", kind, self._classes)
        found: type[Registered] = self._classes[str(_word(kind))]
        return found

    def build(self, table: Mapping[str, Any]) -> Registered:
        fields = fold_keys(table)
        return self.lookup(fields.pop("kind", None))(**fields)
