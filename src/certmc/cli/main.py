"""The `certmc` command."""

import contextlib
import importlib.metadata
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from certmc import api
from certmc.certification.certificate import Certificate, CertificateError
from certmc.ensemble import campaign, verification
from certmc.ensemble.comparison import FALSE_ALARM
from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.exporting import EXPORTERS
from certmc.ensemble.folder import Folder
from certmc.ensemble.gauge_files.reading import read_gauge
from certmc.ensemble.summary import record_analysis
from certmc.errors import CertmcError, InputError, StoppedError
from certmc.report.gauge_files import gauge_file_text
from certmc.report.matrix import matrix_text
from certmc.report.tables import campaign_text, comparison_text
from certmc.report.terminal import notes, watching
from certmc.report.text import summary_text
from certmc.runner import runfile
from certmc.spec import unknown

_EXAMPLES = {
    path.stem: path for path in sorted((Path(__file__).parent / "examples").glob("*.toml"))
}
_FOLDER = "The folder of an ensemble, or of a campaign."
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}

app = typer.Typer(
    help="Monte Carlo that certifies its kernels before it samples.\n\n"
    "Exit codes: 0 done, 1 failed, 2 bad input, 3 a gate or checksum failed, "
    "75 stopped early and resumable.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
RunFile = Annotated[Path, typer.Argument(metavar="FILE", help="A run file.")]
Directory = Annotated[Path, typer.Argument(metavar="DIR", help=_FOLDER)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else.")]
Matrix = Annotated[
    bool, typer.Option("--matrix", help="Also print each claim with its evidence, and each cost.")
]
Threads = Annotated[
    int | None, typer.Option(help="By default, every core allowed to this process.")
]


def _version(asked: bool) -> None:
    if asked:
        print(importlib.metadata.version("certmc"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    file: RunFile,
    out: Annotated[
        Path | None, typer.Option(help="The folder to write; FILE's name by default.")
    ] = None,
    threads: Threads = None,
    time_limit: Annotated[
        str | None, typer.Option(help="Stop resumably after 90, 30m or 2h.")
    ] = None,
    checkpoint_every: Annotated[float, typer.Option(help="Seconds between commits.")] = 60.0,
    workers: Annotated[
        int | None, typer.Option(help="Processes that evaluate a posterior.")
    ] = None,
    timeout: Annotated[
        str | None, typer.Option(help="Reject an evaluation that takes over 90, 30m or 2h.")
    ] = None,
    matrix: Matrix = False,
    as_json: Json = False,
) -> None:
    """Warm up, freeze, certify, sample and print estimates. Run it again to resume or extend."""
    with _reporting(as_json):
        options = {
            "time_limit": time_limit and _duration(time_limit),
            "checkpoint_every": checkpoint_every,
            "workers": workers,
            "timeout": timeout and _duration(timeout),
        }
        out = out or Path(file.stem)
        result = api.run(file, out, _threads(threads), **options)
        summary = _summary(result)
        if isinstance(result, campaign.Campaign):
            campaign.write_tables(out, summary)
        _show_summary(as_json, summary, matrix)


@app.command()
def certify(file: RunFile, threads: Threads = None, as_json: Json = False) -> None:
    """Print the certificate that a run would get, and sample nothing."""
    with _reporting(as_json):
        certificate = api.certify(file, threads=_threads(threads))
        _show(
            as_json,
            certificate.record(),
            certificate.table() if isinstance(certificate, Certificate) else str(certificate),
        )
    raise typer.Exit(0 if certificate.passed else CertificateError.exit_code)


@app.command()
def analyze(directory: Directory, matrix: Matrix = False, as_json: Json = False) -> None:
    """Estimate from a stored ensemble or campaign, and write an analysis record."""
    with _reporting(as_json):
        result = api.load(directory)
        summary = _summary(result)
        try:
            if isinstance(result, campaign.Campaign):
                campaign.write_tables(directory, summary)
                record = campaign.record_analysis(result, directory, summary)
            else:
                record = record_analysis(cast(Folder, result.store), summary)
            typer.echo(f"Wrote {record}", err=True)
        except CertmcError:  # someone else's ensemble can still be read
            typer.echo(
                f"No analysis record was kept, as {directory} cannot be written to.", err=True
            )
        _show_summary(as_json, summary, matrix)


@app.command()
def compare(
    first: Annotated[Path, typer.Argument(metavar="A", help=_FOLDER)],
    second: Annotated[Path, typer.Argument(metavar="B", help="Another, of the same target.")],
    false_alarm: Annotated[
        float, typer.Option(help="The chance that two right ensembles are said to disagree.")
    ] = FALSE_ALARM,
    as_json: Json = False,
) -> None:
    """Test whether two ensembles agree on energy, symmetry, tails and sectors."""
    with _reporting(as_json):
        comparison = api.compare(first, second, false_alarm)
        _show(as_json, comparison.record(), comparison_text(comparison))
    raise typer.Exit(0 if comparison.agree else CertificateError.exit_code)


@app.command()
def verify(directory: Directory, as_json: Json = False) -> None:
    """Check every file of an ensemble or campaign against its checksum."""
    with _reporting(as_json):
        report = verification.verify(directory)
        text = "Verified {files} files, holding {draws:,} draws a chain.\n"
        text += "identity {identity}\ntip      {tip}"
        _show(as_json, report, text.format(**report))


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A NERSC or ILDG gauge file.")],
    shape: Annotated[
        str | None, typer.Option(help="Such as 4,4,4,8, time last. A bare ILDG record needs it.")
    ] = None,
    group: Annotated[str | None, typer.Option(help="u1, su2 or su3.")] = None,
    as_json: Json = False,
) -> None:
    """Verify another code's gauge file, and print its shape and plaquette."""
    with _reporting(as_json):
        found = read_gauge(file, shape, group)
        _show(as_json, found.record(), gauge_file_text(found))


@app.command()
def export(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of an ensemble.")],
    format: Annotated[str, typer.Option(help=f"One of: {', '.join(EXPORTERS)}.")],
    to: Annotated[Path, typer.Option(help="The folder to write the files to.")],
    draws: Annotated[
        str | None, typer.Option(metavar="A:B", help="From draw A up to B, counted from 0.")
    ] = None,
    precision: Annotated[str, typer.Option(help="64 bits, or 32.")] = "64",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace existing files.")] = False,
    as_json: Json = False,
) -> None:
    """Write an ensemble's stored configurations in another code's format."""
    with _reporting(as_json):
        files = api.export(directory, format, to, draws, precision=precision, overwrite=overwrite)
        written = f"{len(files):,} files to {to}" if len(files) > 1 else files[0]
        _show(as_json, {"files": list(map(str, files))}, f"Wrote {written}")


@app.command()
def selftest(as_json: Json = False) -> None:
    """Check exact references, and find how small an injected defect each gate detects."""
    from certmc.selftest import outcome

    with _reporting(as_json):
        with watching() as progress:
            found = outcome.run(progress)
        _show(as_json, found.record(), str(found))
    raise typer.Exit(CertificateError.exit_code if found.problems else 0)


@app.command()
def init(
    name: Annotated[str, typer.Argument(help=f"One of: {', '.join(_EXAMPLES)}.")] = "plaquette",
    as_json: Json = False,
) -> None:
    """Write a commented example run file, NAME.toml."""
    with _reporting(as_json):
        example = _EXAMPLES.get(name.lower().removesuffix(".toml"))
        if example is None:
            raise unknown("example", name, _EXAMPLES)
        files = sorted(
            example.parent.glob(f"{example.stem}.*")
        )  # with any Python file that it names
        for each in files:
            if os.path.lexists(each.name):
                raise InputError(f"{each.name} already exists. Move or remove it first")
        for each in files:
            with Path(each.name).open("xb") as file:
                file.write(each.read_bytes())
        _show(
            as_json,
            {"path": example.name},
            f"Wrote {' and '.join(each.name for each in files)}. Next: certmc run {example.name}",
        )


@app.command()
def schema(as_json: Json = False) -> None:
    """Print the run file's JSON Schema."""
    _show(True, runfile.schema(), "")


def _threads(asked: int | None) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (allowed or 1) if asked is None else asked


def _duration(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([smhd]?)", text.strip().lower())
    if not match:
        raise InputError(f"cannot read the time limit {text!r}. Write it like 90, 30m or 2h")
    return float(match[1]) * _SECONDS[match[2]]


def _summary(result: Ensemble | campaign.Campaign) -> dict[str, Any]:
    if isinstance(result, Ensemble):
        return result.summary()
    with watching() as progress:
        return result.summary(progress)


def _show_summary(as_json: bool, summary: dict[str, Any], matrix: bool) -> None:
    text = (campaign_text if "points" in summary else summary_text)(summary)
    if matrix and "matrix" in summary:
        text += f"\n\n{matrix_text(summary['matrix'])}"
    elif matrix:
        typer.echo("Each point has its own matrix: analyze its folder, under points/.", err=True)
    _show(as_json, summary, text)


def _show(as_json: bool, document: Any, text: str) -> None:
    print(json.dumps(document, indent=2, allow_nan=False) if as_json else text)


@contextlib.contextmanager
def _reporting(as_json: bool) -> Iterator[None]:
    """Turn each failure that a user can meet into a message and an exit code."""
    try:
        with notes():
            yield
        return
    except KeyboardInterrupt:
        error: CertmcError = StoppedError("interrupted. Run the same command again to go on")
    except BrokenPipeError:  # the reader has seen enough, and typer ends quietly
        raise
    except (OSError, MemoryError) as failure:
        error = CertmcError(str(failure) or "out of memory. Use fewer chains, or a smaller lattice")
    except CertmcError as failure:
        error = failure
    document: dict[str, Any] = {"error": str(error), "exit_code": error.exit_code}
    if isinstance(error, CertificateError):
        document["certificate"] = error.certificate.record()
        typer.echo(error.certificate.table(), err=True)
    typer.echo(f"certmc: {error}", err=True)
    if as_json:
        _show(True, document, "")
    raise typer.Exit(error.exit_code)


def main() -> None:
    app(prog_name="certmc")
