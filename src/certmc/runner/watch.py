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
        self._signal: signal.Signals | None = None

    @property
    def stopping(self) -> bool:
        return self._signal is not None or time.monotonic() >= self._deadline

    def check(self) -> None:
        """Raise if the run should stop."""
        if self._signal == signal.SIGINT:
            raise KeyboardInterrupt
        if self.stopping:
            cause = self._signal.name if self._signal else "the time limit"
            raise StoppedError(f"stopped by {cause}. Run the same command again to go on")

    @contextlib.contextmanager
    def deferring_signals(self) -> Iterator[None]:
        """Hold signals until the next `check`, where the state is whole. A second acts at once."""

        def hold(number: int, _frame: object) -> None:
            if self._signal:
                self.check()
            self._signal = signal.Signals(number)

        in_main_thread = threading.current_thread() is threading.main_thread()
        with contextlib.ExitStack() as restore:
            for number in _SIGNALS if in_main_thread else ():
                restore.callback(
                    signal.signal, number, signal.signal(number, hold) or signal.SIG_DFL
                )
            yield
        if self._signal:  # it came as the work ended, and is still meant
            self.check()
