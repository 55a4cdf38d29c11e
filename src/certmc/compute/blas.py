"""BLAS on one thread, since the order of its sums depends on how many it has."""

import contextlib
import threading
from collections.abc import Iterator

from threadpoolctl import threadpool_limits

_lock, _limits = threading.Lock(), contextlib.ExitStack()
_holders: list[None] = []


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """For the libraries loaded so far, until the last run in this process lets go."""
    with _lock:
        _limits.enter_context(threadpool_limits(1))
        _holders.append(None)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _limits.close()
