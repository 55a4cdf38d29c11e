"""Run files: TOML, or the same tables as a dictionary."""

import contextlib
import hashlib
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic.json_schema import models_json_schema

from certmc.ensemble.averages import is_disordered
from certmc.ensemble.points import Values, label
from certmc.errors import InputError
from certmc.kernels.base import KERNELS
from certmc.kernels.schedule import Schedule
from certmc.lattices.lattice import Lattice
from certmc.models.base import MODELS
from certmc.models.ladder import THERMAL
from certmc.runner.job import Job, Settings
from certmc.runner.scan import SCANNABLE, Grid, Scan, read_axes, with_values
from certmc.runner.tempering import Tempering
from certmc.spec import Spec, fold_keys, unknown
from certmc.user_files import Folder, beside

_TABLES = (*SCANNABLE, "scan")


def read_job(source: str | Path | Mapping[str, Any]) -> Job:
    """The one job of a run file that has no scan."""
    job = read(source)
    if isinstance(job, Scan):
        raise InputError("this takes a single run. Remove [scan]")
    return job


def read(source: str | Path | Mapping[str, Any]) -> Job | Scan:
    """Paths inside a run file are relative to that file."""
    if isinstance(source, Mapping):
        return _job_or_scan(source, Path(), None, "")
    path = Path(source)
    try:
        content = path.read_bytes()
        tables = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"cannot read the run file {path}: {error.strerror}. `certmc init` writes an example"
        ) from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, numbers take a "
            "decimal point, true and false are lower case, and comments start with #"
        ) from None
    return _job_or_scan(tables, path.parent, hashlib.sha256(content).hexdigest(), f"{path}:")


def _job_or_scan(
    given: Mapping[str, Any], directory: Path, digest: str | None, place: str
) -> Job | Scan:
    folder = Folder(directory, {})
    with _within(place), beside(folder):
        tables = fold_keys(given)
        for name in tables:
            if name not in _TABLES:
                raise unknown("table", name, _TABLES)
        with _within("[scan]"):
            axes = read_axes(_table(tables.get("scan", {})))
        if not axes:
            return _job(tables, directory, digest)

    def job_at(values: Values) -> Job:
        with _within(place), _within(f"at {label(values)}:"), beside(folder):
            return _as_point(_job(with_values(tables, values), directory, digest), values)

    return Scan(axes, job_at)


def _as_point(job: Job, values: Values) -> Job:
    if job.tempering is None:
        return job
    ladder = Tempering(**job.tempering)
    for name in THERMAL if ladder.parameter in THERMAL else (ladder.parameter,):
        if f"model.{name}" in values:
            raise InputError(f"[tempering] already varies the {name}. Remove it from [scan]")
    if not is_disordered(values):
        return job
    # Samples can only be averaged on common rungs, so none may tune a ladder of its own.
    rungs = ladder.first_ladder(job.model).values
    return replace(job, tempering={"parameter": ladder.parameter, "values": rungs})


def _job(tables: Mapping[str, Any], directory: Path, digest: str | None) -> Job:
    with _within("[model]"):
        kind = MODELS.lookup(_table(tables.get("model")).get("kind"))
    with _within("[lattice]"):
        if not kind.needs_lattice and "lattice" in tables:
            raise InputError("is unused by this kind of model. Remove it")
        lattice = {"lattice": _lattice(tables, directory)} if kind.needs_lattice else {}
    with _within("[tempering]"):
        tempering = _table(tables["tempering"]) if "tempering" in tables else None
        ladder = None if tempering is None else Tempering(**tempering)
    with _within("[model]"):
        fields = _table(tables.get("model"))
        if ladder and ladder.parameter in THERMAL and not fields.keys() & set(THERMAL):
            fields[ladder.parameter] = ladder.coldest
        if not kind.in_run_files:
            raise InputError("this kind of model is built in Python. Use mc.sample")
        if "lattice" in fields:
            raise InputError("the lattice has a table of its own, [lattice]")
        model = MODELS.build(fields | lattice)
    with _within("[run]"):
        settings = Settings(**_table(tables.get("run", {})))
    listed, kernels = tables.get("kernel", []), []
    for number, table in enumerate(listed if isinstance(listed, list) else [listed], 1):
        with _within(f"[[kernel]] {number}:"):
            kernels.append(KERNELS.build(_table(table)))
    schedule = Schedule(tuple(kernels)) if kernels else None
    return Job(model, schedule, settings, str(directory), digest, tempering=tempering)


def _lattice(tables: Mapping[str, Any], directory: Path) -> Lattice:
    fields = _table(tables.get("lattice"))
    if isinstance(fields.get("edges"), str):
        fields["edges"] = directory / fields["edges"]
    return Lattice(**fields)


def _table(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError("must be given, as a table of keys. `certmc init` writes an example")
    return fold_keys(value)


@contextlib.contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place} {error}".lstrip()) from None


def schema() -> dict[str, Any]:
    """The JSON Schema of a run file."""
    models = [each for each in MODELS if each.in_run_files]
    latticeless = [each.model_fields["kind"].default for each in models if not each.needs_lattice]
    classes: list[type[Spec]] = [Lattice, Settings, Tempering, Grid, *models, *KERNELS]
    references, shared = models_json_schema([(each, "validation") for each in classes])
    definitions = shared["$defs"]
    for each in (*models, *KERNELS):
        definition = definitions[each.__name__]
        definition["properties"].pop("lattice", None)
        definition["required"] = sorted({"kind", *definition.get("required", [])} - {"lattice"})
    definitions["Scanned"] = {
        "description": "A key's values; or, from a dotted key without quotes, a table of keys.",
        "anyOf": [
            {"type": "array", "minItems": 1},
            references[Grid, "validation"],
            {"type": "object", "additionalProperties": {"$ref": "#/$defs/Scanned"}},
        ],
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "certmc run file",
        "type": "object",
        "properties": {
            "lattice": references[Lattice, "validation"],
            "model": {"oneOf": [references[each, "validation"] for each in models]},
            "kernel": {
                "type": "array",
                "items": {"oneOf": [references[each, "validation"] for each in KERNELS]},
            },
            "run": references[Settings, "validation"],
            "tempering": references[Tempering, "validation"],
            "scan": {
                "type": "object",
                "propertyNames": {"pattern": rf"^({'|'.join(SCANNABLE)})(\.|$)"},
                "additionalProperties": {"$ref": "#/$defs/Scanned"},
            },
        },
        "required": ["model"],
        "if": {"properties": {"model": {"properties": {"kind": {"enum": latticeless}}}}},
        "else": {"required": ["lattice"]},
        "additionalProperties": False,
        "$defs": definitions,
    }
