"""What a run shows while it works, and what makes it stop early."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeAlias

from certmc.errors import StoppedError

Progress: TypeAlias = Callable[[str, int, int | None], None]  # (stage, draws done, draws in all)
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class Watch:
    def __init__(self, progress: Progress | None, time_limit: float | None) -> None:
        self.progress: Progress = progress or (lambda _stage, _done, _total: None)
        self._deadline = time.monotonic() + (time_limit or math.inf)
        self._causes: list[signal.Signals | str] = []  # shared with every quiet copy

    def quiet(self) -> "Watch":
        """A watch that stops with this one, and shows nothing."""
        other = Watch(None, None)
        other._deadline, other._causes = self._deadline, self._causes
        return other

    def stop(self, cause: str) -> None:
        self._causes.append(cause)

    @property
    def stopping(self) -> bool:
        return bool(self._causes) or time.monotonic() >= self._deadline

    def check(self) -> None:
        """Raise if the run should stop."""
        if signal.SIGINT in self._causes:
            raise KeyboardInterrupt
        if self.stopping:
            cause = self._causes[0] if self._causes else "the time limit"
            raise StoppedError(
                f"stopped by {getattr(cause, 'name', cause)}. Run the same command again to go on"
            )

    @contextlib.contextmanager
    def deferring_signals(self) -> Iterator[None]:
        """Hold signals until the next `check`, where the state is whole. A second acts at once."""

        def hold(number: int, _frame: object) -> None:
            if self._causes:
                self.check()
            self._causes.append(signal.Signals(number))

        in_main_thread = threading.current_thread() is threading.main_thread()
        with contextlib.ExitStack() as restore:
            for number in _SIGNALS if in_main_thread else ():
                restore.callback(
                    signal.signal, number, signal.signal(number, hold) or signal.SIG_DFL
                )
            yield
        if self._causes:  # it came as the work ended, and is still meant
            self.check()
