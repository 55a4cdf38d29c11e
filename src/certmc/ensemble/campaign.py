"""The ensembles of a scan, and the results that follow from them together."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from certmc.analysis.estimates import Estimate
from certmc.digests import json_digest
from certmc.ensemble import readings
from certmc.ensemble.averages import average_rows
from certmc.ensemble.campaign_folder import AVERAGES, RESULTS, CampaignFolder
from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.points import Values, label, matcher, only
from certmc.ensemble.provenance import environment
from certmc.ensemble.scaling import estimate_of, scaling
from certmc.ensemble.spreadsheet import csv_bytes
from certmc.ensemble.store import Record, Store
from certmc.ensemble.tolerances import extrapolations
from certmc.errors import InputError
from certmc.spec import unknown

Progress = Callable[[str, int, int], None]
_COLUMNS = ("mean", "error", "tau_int", "ess", "reliable", "reason")


class Campaign:
    """A sequence of ensembles: one for each point of a scan that has any draws.

    Methods that take `**where` pick points by their values, as `shape=[16, 16]`. A key goes by its
    last word, or by its whole dotted name.
    """

    def __init__(self, index: Record, stores: Mapping[str, Store], path: Path | None) -> None:
        """`stores` are by the names of the index's points."""
        self.path, self._index, self._stores = path, index, stores
        self._points = [
            each
            for each in index["points"]
            if each["name"] in stores and stores[each["name"]].draws
        ]
        self._readings: list[readings.Reading] = []
        self._summaries: list[Record] = []

    @classmethod
    def load(cls, path: Path) -> "Campaign":
        folder = CampaignFolder(path)
        index = folder.read()
        stores = {each["name"]: store for each in index["points"] if (store := folder.store(each))}
        return cls(index, stores, path)

    @property
    def keys(self) -> list[str]:
        return list(self._index["keys"])

    @property
    def points(self) -> list[Values]:
        """The scanned keys' values for each ensemble."""
        return [copy.deepcopy(each["values"]) for each in self._points]

    @property
    def seed(self) -> int:
        return int(self._index["seed"])

    @property
    def complete(self) -> bool:
        done = [each for each in self._points if self._stores[each["name"]].draws >= each["draws"]]
        return len(done) == len(self._index["points"])

    def __len__(self) -> int:
        return len(self._points)

    def __getitem__(self, number: int) -> Ensemble:
        return Ensemble(self._stores[self._points[number]["name"]])

    def __iter__(self) -> Iterator[Ensemble]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Campaign of {len(self)} points over {', '.join(self.keys)}>"

    def select(self, **where: Any) -> "Campaign":
        """The part of this campaign with the given values."""
        matches = matcher(self.keys, where)
        points = [each for each in self._index["points"] if matches(each["values"])]
        if not points:
            raise InputError(f"no point has {where}. One that exists: {self._example()}")
        return Campaign(self._index | {"points": points}, self._stores, self.path)

    def ensemble(self, **where: Any) -> Ensemble:
        part = self.select(**where)
        return part[only(range(len(part)), "sampled points", self.keys)]

    def table(self) -> list[Record]:
        """A row for each point, rung of a ladder and observable."""
        return [
            copy.deepcopy(reading.values)
            | {"observable": name}
            | {column: record.get(column) for column in _COLUMNS}
            for reading in self._read()
            for name, found in reading.estimates.items()
            for record in [found.record()]
        ]

    def averages(self) -> list[Record]:
        """Rows as in `table`, averaged over the disorder samples; none if none are scanned."""
        return copy.deepcopy(average_rows(self._read()))

    def scaling(self) -> list[Record]:
        """Crossings, the critical point and the collapse, for each ratio that the model has."""
        return copy.deepcopy(self._scaling)

    def critical(self, observable: str | None = None, **where: Any) -> Estimate:
        """The critical value of the scanned parameter; by default, from the first Binder ratio."""
        found = (self.select(**where) if where else self)._scaling
        if not found:
            raise InputError(
                'a critical point needs a scan over "lattice.shape", of a model with a Binder ratio'
            )
        names = [each["observable"] for each in found]
        if observable is not None and observable not in names:
            raise unknown("ratio", observable, set(names))
        chosen = [each for each in found if each["observable"] == (observable or names[0])]
        return estimate_of(only(chosen, "critical points", chosen[0]["where"])["critical"])

    def extrapolations(self) -> list[Record]:
        """Each observable at zero solver tolerance; none unless a tolerance is scanned."""
        return copy.deepcopy(extrapolations(self._read()))

    def at_zero_tolerance(self, observable: str, **where: Any) -> Estimate:
        found = (self.select(**where) if where else self).extrapolations()
        if not found:
            raise InputError('this needs a scan over "kernel.tolerance", with two values or more')
        if observable not in (names := {each["observable"] for each in found}):
            raise unknown("observable", observable, names)
        chosen = [each for each in found if each["observable"] == observable]
        return estimate_of(only(chosen, "extrapolations", chosen[0]["where"]))

    def to_csv(self, path: str | Path) -> None:
        """Write `table`."""
        Path(path).write_bytes(csv_bytes(self.table()))

    def summary(self, progress: Progress | None = None) -> Record:
        """Each point's summary, the tables and the scaling analyses, as JSON values."""
        self._read(progress)
        points = copy.deepcopy(self._summaries)
        return {
            "identity": json_digest(sorted(each["identity"] for each in points)),
            "content": json_digest(sorted(each["content"] for each in points)),
            "complete": self.complete,
            "path": self.path and str(self.path),
            "seed": self.seed,
            "keys": self.keys,
            "requested_points": len(self._index["points"]),
            "certificate": {"passed": all(each["certificate"]["passed"] for each in points)},
            "seconds": sum(each["seconds"] for each in points),
            "cpu_seconds": sum(each["cpu_seconds"] for each in points),
            "points": points,
            "table": self.table(),
            "averages": self.averages(),
            "scaling": self.scaling(),
            "extrapolations": self.extrapolations(),
        }

    def _example(self) -> str:
        return label(self._index["points"][0]["values"])

    def _read(self, progress: Progress | None = None) -> list[readings.Reading]:
        """Go through the ensembles once, one at a time."""
        for number in range(len(self._summaries), len(self)):
            if progress:
                progress("Analysing", number, len(self))
            values, ensemble = copy.deepcopy(self._points[number]["values"]), self[number]
            found, summary = readings.read(number, values, ensemble), ensemble.summary()
            brief = {key: summary["certificate"][key] for key in ("passed", "claim")}
            self._readings += found
            self._summaries.append({"values": values} | summary | {"certificate": brief})
        return self._readings

    @functools.cached_property
    def _scaling(self) -> list[Record]:
        return scaling(self._read(), self.__getitem__)


def write_tables(path: Path, summary: Record) -> None:
    """Keep the campaign's latest tables beside it, as CSV."""
    folder = CampaignFolder(path)
    folder.put(RESULTS, csv_bytes(summary["table"]))
    if summary["averages"]:
        folder.put(AVERAGES, csv_bytes(summary["averages"]))
    else:
        (path / AVERAGES).unlink(missing_ok=True)


def record_analysis(campaign: Campaign, path: Path, summary: Record) -> Path:
    """Store the results with the tips of the hash chains that they were read from."""
    names = "identity", "content", "table", "averages", "scaling", "extrapolations"
    results = {key: summary[key] for key in names}
    tips = {each.request["point"]: each.store.tip for each in campaign}
    analysis = _exact(results) | {"tips": tips, "environment": environment()}
    return CampaignFolder(path).files.add_analysis(analysis)


def _exact(value: Any) -> Any:
    """With long integers, such as scanned seeds, as the strings that canonical JSON needs."""
    if isinstance(value, dict):
        return {key: _exact(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_exact, value))
    return str(value) if isinstance(value, int) and abs(value) >= 2**53 else value
