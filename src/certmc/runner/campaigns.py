"""The way through a scan: check every point, then sample each as a run of its own."""

import contextlib
import logging
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from certmc.certification.certificate import Certificate
from certmc.digests import json_digest
from certmc.ensemble.campaign import Campaign
from certmc.ensemble.campaign_folder import CampaignFolder, is_campaign
from certmc.ensemble.points import Values, flatten, label
from certmc.ensemble.store import Memory, Record, Store
from certmc.errors import CertmcError, InputError
from certmc.runner import driver
from certmc.runner.identity import request_of
from certmc.runner.job import Execution, Job
from certmc.runner.plan import first_plan, prepared
from certmc.runner.scan import Scan
from certmc.runner.watch import Progress, Watch

POINTS_STAGE = "Points"
_log = logging.getLogger("certmc")
_NAME_DIGITS, _LONGEST_LABEL = 16, 100
_MOST_SITES_SIDE_BY_SIDE = 1 << 16  # larger lattices can use every thread themselves
# Where a request keeps each table of the run file.
_REQUEST_PLACES = {"model": "target.", "lattice": "target.lattice.", "run": ""}


@dataclass(frozen=True)
class ScanCertificate:
    points: list[tuple[Values, Certificate]]

    @property
    def passed(self) -> bool:
        return all(certificate.passed for _, certificate in self.points)

    def record(self) -> Record:
        points = [{"values": values} | each.record() for values, each in self.points]
        return {"passed": self.passed, "points": points}

    def __repr__(self) -> str:
        failed = [(values, each) for values, each in self.points if not each.passed]
        lines = [f"{label(values)}: {each.problems[0]}" for values, each in failed]
        if failed:
            return "\n".join([f"Certificate FAILED at {len(failed)} of {len(self.points)}", *lines])
        return f"Certificates passed at all {len(self.points)} points"


def execute_scan(
    scan: Scan, out: Path | None, execution: Execution, progress: Progress | None
) -> Campaign:
    """Make the campaign that `scan` asks for, or as much of it as `out` does not yet hold."""
    watch = Watch(progress, execution.time_limit)
    earlier = CampaignFolder(out).read() if out and is_campaign(out) else None
    index, sites = _plan(scan, earlier["seed"] if earlier else None, out is None)
    if earlier and out and CampaignFolder(out).folders():
        _check_same(earlier, index, out)
    with CampaignFolder.writing(out) if out else contextlib.nullcontext() as folder:
        if folder:
            _adopt(folder, index, earlier)
            folder.write(index)  # now, so that a drawn seed outlives any interruption
        sampling = _Sampling(scan, index, folder, watch)
        try:
            sampling.run(execution, sites)
        finally:
            if folder:
                folder.write(index)
    return Campaign(index, sampling.stores, out)


def certify_scan(scan: Scan, execution: Execution, progress: Progress | None) -> ScanCertificate:
    index, _ = _plan(scan, None, in_memory=False)
    found: list[tuple[Values, Certificate]] = []
    with _without_notes_of_points():
        for point in index["points"]:
            Watch(progress, None).progress(POINTS_STAGE, len(found), len(index["points"]))
            with _at(point["values"]):
                certificate = driver.certify_job(_job(scan, index, point), execution, progress)
            found.append((point["values"], certificate))
    return ScanCertificate(found)


def _plan(scan: Scan, earlier_seed: str | None, in_memory: bool) -> tuple[Record, int]:
    """The campaign's index, and its most sites. Any point that cannot be run is refused here."""
    points: dict[str, Record] = {}
    index: Record = {"keys": list(scan.axes)}
    sites = 0
    for values in scan.points():
        job = scan.job_at(values)
        with _at(values):
            job = prepared(job)
            first_plan(job, in_memory)
        if "seed" not in index:
            kept = job.settings.seed is None and earlier_seed
            index["seed"] = kept or str(driver.seed_for(job, Memory()))
        request = request_of(job, _seed(job, index))
        # The name fixes the streams. It depends on all that the point is, and on no other point.
        name = json_digest(request)[:_NAME_DIGITS]
        if name in points:
            raise InputError(
                f"[scan] the points ({label(points[name]['values'])}) and ({label(values)}) are "
                "the same run. Remove one"
            )
        readable = re.sub(r"[^\w=,.+-]", "_", label(values).replace(", ", ","), flags=re.ASCII)
        points[name] = {
            "name": name,
            "values": values,
            "folder": f"{readable[:_LONGEST_LABEL]}_{name}",
            "draws": job.settings.draws,
            "identity": None,  # until it is sampled
        }
        index.setdefault("first_request", request)
        sites = max(sites, job.model.site_count)
    return index | {"points": list(points.values())}, sites


def _check_same(earlier: Record, index: Record, out: Path) -> None:
    """Refuse a folder whose points differ from these in something that neither scans."""
    names = {each["name"] for each in earlier["points"]}
    if names & {each["name"] for each in index["points"]}:
        return
    scanned = tuple(map(_request_place, [*earlier["keys"], *index["keys"]]))
    old, new = (dict(flatten(each["first_request"])) for each in (earlier, index))
    for key in old | new:
        within = any(
            f"{key}.".startswith(f"{each}.") or each.startswith(f"{key}.") for each in scanned
        )
        if not within and old.get(key) != new.get(key):
            raise InputError(
                f"{out} holds a different scan: its {key} is {old.get(key)!r:.80}, not "
                f"{new.get(key)!r:.80}. Choose another folder, or scan that key too"
            )


def _request_place(key: str) -> str:
    table, _, rest = key.partition(".")
    return "kernels" if table == "kernel" else _REQUEST_PLACES.get(table, f"{table}.") + rest


def _adopt(folder: CampaignFolder, index: Record, earlier: Record | None) -> None:
    """Find the points that are here already, perhaps from a scan with other keys."""
    existing = {path.name[-_NAME_DIGITS:]: path.name for path in folder.folders()}
    identities = {each["name"]: each["identity"] for each in earlier["points"]} if earlier else {}
    for point in index["points"]:
        if point["name"] in existing:
            point.update(folder=existing[point["name"]], identity=identities.get(point["name"]))
    known = sum(point["name"] in existing for point in index["points"])
    if known:
        _log.info(f"{folder.path} already holds {known:,} of the {len(index['points']):,} points.")


def _seed(job: Job, index: Record) -> int:
    return int(index["seed"]) if job.settings.seed is None else job.settings.seed


def _job(scan: Scan, index: Record, point: Record) -> Job:
    job = scan.job_at(point["values"])
    return replace(job, settings=job.settings.replace(seed=_seed(job, index)), point=point["name"])


class _Sampling:
    def __init__(
        self,
        scan: Scan,
        index: Record,
        folder: CampaignFolder | None,
        watch: Watch,
    ) -> None:
        self._scan, self._index, self._folder, self._watch = scan, index, folder, watch
        self.stores: dict[str, Store] = {}

    def run(self, execution: Execution, sites: int) -> None:
        """Threads go to separate points where a point's own chains could not keep them busy."""
        points, chains = self._index["points"], self._index["first_request"]["chains"]
        workers = min(execution.threads, len(points))
        with self._watch.deferring_signals(), _without_notes_of_points():
            if workers > chains and sites <= _MOST_SITES_SIDE_BY_SIDE:
                self._side_by_side(workers, execution.replace(threads=1))
                return
            for point in points:
                self._sample(point, execution, self._watch)

    def _side_by_side(self, workers: int, execution: Execution) -> None:
        with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
            try:
                tasks = [
                    pool.submit(self._sample, point, execution, self._watch.quiet())
                    for point in self._index["points"]
                ]
                for task in as_completed(tasks):
                    task.result()
            except BaseException:
                self._watch.stop("the failure of another point")  # each commits first
                raise
            finally:
                pool.shutdown(cancel_futures=True)

    def _sample(self, point: Record, execution: Execution, watch: Watch) -> None:
        watch.check()
        self._watch.progress(POINTS_STAGE, len(self.stores), len(self._index["points"]))
        out = self._folder.place(point) if self._folder else None
        with _at(point["values"]):
            ensemble = driver.execute(_job(self._scan, self._index, point), out, execution, watch)
        point["identity"], self.stores[point["name"]] = ensemble.identity, ensemble.store


@contextlib.contextmanager
def _at(values: Values) -> Iterator[None]:
    try:
        yield
    except CertmcError as error:
        error.args = (f"at {label(values)}: {error}",)
        raise


@contextlib.contextmanager
def _without_notes_of_points() -> Iterator[None]:
    """Drop the driver's lines about each point. The campaign's summary gives them together."""

    def wanted(record: logging.LogRecord) -> bool:
        return record.module != "driver"

    _log.addFilter(wanted)
    try:
        yield
    finally:
        _log.removeFilter(wanted)
