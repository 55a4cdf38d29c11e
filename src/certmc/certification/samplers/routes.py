"""Choose how to certify a user's step, from what is known of its target."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from pydantic import Field

from certmc.certification import betting
from certmc.certification.certificate import Check
from certmc.certification.samplers import exact, reference, statistical
from certmc.certification.samplers.player import Step
from certmc.certification.samplers.quadrature import Quadrature
from certmc.certification.samplers.result import SamplerCertificate
from certmc.certification.samplers.states import Space
from certmc.errors import InputError
from certmc.spec import Integer, Real, Spec, unknown

_STATISTICAL = {"log_weight", "false_alarm", "max_steps"}
# For each route: what it needs, and what else it takes.
_ROUTES = {
    "states": ({"log_weight"}, {"reversible", "max_paths"}),
    "draw": (set(), _STATISTICAL | {"resolution"}),
    "bounds": ({"log_weight"}, _STATISTICAL | {"resolution"}),
    "reference": ({"starts"}, _STATISTICAL),
}
_COMMON = {"observables", "coverage", "seed"}
_CHOOSE = (
    "say what the step should sample, in one way: states= and log_weight= (exact); draw=; "
    "log_weight= and bounds=; or reference= and starts="
)


class _Options(Spec):
    seed: Integer = Field(default=0, ge=0)
    coverage: bool = True
    reversible: bool = False
    max_paths: Integer = Field(default=1_000_000, ge=1)
    max_steps: Integer | None = Field(default=None, ge=100)
    false_alarm: Real = Field(default=betting.FALSE_ALARMS, gt=0, lt=1)
    resolution: Real = Field(default=0.06, gt=0)


def certify_step(step: Step, given: Mapping[str, Any]) -> SamplerCertificate:
    given = {name: value for name, value in given.items() if value is not None}
    route = _route(given)
    options = _Options(**{name: given[name] for name in _Options.model_fields if name in given})
    _require_function("step", step, "state", "rng")
    for name, *arguments in (
        ("reference", "state", "rng"),
        ("draw", "rng"),
        ("log_weight", "state"),
    ):
        if name in given:
            _require_function(name, given[name], *arguments)
    observables = _observables(given.get("observables", {}))
    checks: dict[str, Check] = dict(exact.CHECKS if route == "states" else statistical.CHECKS)
    for gate, asked, key in (
        ("coverage", options.coverage, "coverage"),
        ("aperiodicity", options.coverage, "coverage"),
        ("detailed_balance", options.reversible, "reversible"),
    ):
        if gate in checks:
            why = checks[gate].if_unused if asked else f"it needs {key}=True"
            checks[gate] = checks[gate].replace(mandatory=asked, if_unused=why)
    if route == "states":
        space = Space(given["states"], given["log_weight"])
        return exact.certify(step, space, checks, observables, options.max_paths)

    threshold = -math.log10(options.false_alarm)
    checks["stationarity"] = checks["stationarity"].replace(threshold=threshold)
    density = {"the log density": given["log_weight"]} if "log_weight" in given else {}
    common = checks, density | observables, np.random.default_rng(options.seed)
    if route == "reference":
        starts = list(given["starts"]) if isinstance(given["starts"], Iterable) else []
        return reference.certify(step, given["reference"], starts, *common, options.max_steps)
    draw, source = given.get("draw"), "exact starts"
    if draw is None:
        draw, source = (
            Quadrature(given["log_weight"], given["bounds"]),
            "starts drawn by quadrature",
        )
    return statistical.certify(step, draw, source, *common, options.resolution, options.max_steps)


def _route(given: Mapping[str, Any]) -> str:
    valid = _COMMON.union(_ROUTES, *(needs | takes for needs, takes in _ROUTES.values()))
    for name in given.keys() - valid:
        raise unknown("argument", name, valid)
    routes = [each for each in _ROUTES if each in given]
    if len(routes) != 1:
        raise InputError(_CHOOSE)
    needs, takes = _ROUTES[routes[0]]
    for name in needs - given.keys():
        raise InputError(f"{routes[0]}= needs {name}= too")
    for name in given.keys() - {*routes, *needs, *takes, *_COMMON}:
        raise InputError(f"{name}= has no use beside {routes[0]}=. Leave it out")
    return routes[0]


def _require_function(name: str, function: Any, *arguments: str) -> None:
    try:
        inspect.signature(function).bind(*arguments)
    except ValueError:  # compiled functions need not tell their signatures
        return
    except TypeError as error:
        raise InputError(
            f"{name} must be a function of ({', '.join(arguments)}), but: {error}. "
            f"Bind any other arguments, as in lambda {', '.join(arguments)}: ..."
        ) from None


def _observables(given: Any) -> dict[str, Callable[[Any], float]]:
    if not isinstance(given, Mapping):
        functions = given if isinstance(given, list | tuple) else [given]
        names = [getattr(each, "__name__", "<lambda>") for each in functions]
        given = {
            f"observable {number}" if name == "<lambda>" or names.count(name) > 1 else name: each
            for number, (name, each) in enumerate(zip(names, functions, strict=True), 1)
        }
    for name, function in given.items():
        _require_function(f"the observable {name}", function, "state")
    return {str(name): function for name, function in given.items()}
