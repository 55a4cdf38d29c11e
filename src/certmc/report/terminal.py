"""Progress and notes on standard error."""

import contextlib
import logging
import sys
import threading
from collections.abc import Iterator

from certmc.runner.campaigns import POINTS_STAGE
from certmc.runner.watch import Progress


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar redirects it.
        print(record.getMessage(), file=sys.stderr, flush=True)


@contextlib.contextmanager
def notes() -> Iterator[None]:
    """Print what a run says as it goes."""
    log, handler = logging.getLogger("certmc"), _Notes()
    with contextlib.ExitStack() as undo:
        if not log.hasHandlers():
            undo.callback(log.setLevel, log.level)
            undo.callback(log.removeHandler, handler)
            log.setLevel(logging.INFO)
            log.addHandler(handler)
        yield


@contextlib.contextmanager
def watching() -> Iterator[Progress | None]:
    """On a terminal, notes and a progress bar. Elsewhere, neither."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    screen = console.Console(stderr=True)
    with (
        notes(),
        progress.Progress(*columns, console=screen, transient=True, redirect_stdout=False) as bars,
    ):
        shown: dict[str, progress.TaskID] = {}
        lock = threading.Lock()

        def show(stage: str, done: int, total: int | None) -> None:
            with lock:
                if stage not in shown:
                    for earlier in shown.keys() - {POINTS_STAGE}:  # a scan's bar stays
                        bars.remove_task(shown.pop(earlier))
                    shown[stage] = bars.add_task(stage, total=total, completed=done)
                bars.update(shown[stage], completed=done)

        yield show
