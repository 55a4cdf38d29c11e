"""Processes that call a user's function, and that can be ended when it hangs."""

import multiprocessing
import os
import pickle
import queue
import signal
import threading
import traceback
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from certmc.errors import CertmcError, InputError
from certmc.models.posteriors.likelihood import Likelihood, Result
from certmc.models.posteriors.state import DECLARED, TIMED_OUT

_IMPORTABLE = (
    "workers and timeout need functions that another process can import. Define them at the top "
    'level of a file, and call mc.sample under `if __name__ == "__main__":`'
)


class _Worker:
    def __init__(self, functions: bytes) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,))
        self._process.start()
        theirs.close()
        try:
            self.pipe.send_bytes(functions)
            problem = self.pipe.recv()
        except (EOFError, OSError):
            problem = "it ended as it started"
        if problem:
            self.end()
            raise InputError(f"{_IMPORTABLE}. A worker could not: {problem}")

    def end(self) -> int | None:
        """With whatever the simulator has started."""
        self._process.kill()
        try:
            os.killpg(self._process.pid or 0, signal.SIGKILL)
        except (ProcessLookupError, PermissionError):
            pass  # it had no children
        finally:
            self._process.join()
            self.pipe.close()
        return self._process.exitcode


class Workers:
    """Any thread may `call`. Each process starts when it is first needed."""

    def __init__(self, likelihoods: Sequence[Likelihood], count: int, timeout: float | None):
        try:
            self._functions = pickle.dumps(list(likelihoods))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise InputError(f"{_IMPORTABLE}. Here: {error}") from None
        self.count, self._likelihoods, self._timeout = count, likelihoods, timeout
        self._idle: queue.LifoQueue[_Worker | None] = queue.LifoQueue()
        for _ in range(count):
            self._idle.put(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        for worker in filter(None, self._idle.queue):
            worker.end()

    def call(self, level: int, parameters: np.ndarray) -> Result:
        likelihood, worker = self._likelihoods[level], self._idle.get()
        reply: Any = None
        try:
            worker = worker or _Worker(self._functions)
            worker.pipe.send((level, parameters))
            if not worker.pipe.poll(self._timeout):
                declared = TimeoutError.__name__ in likelihood.rejects
                return likelihood.rejection(DECLARED if declared else TIMED_OUT)
            reply = worker.pipe.recv()
        except (EOFError, ConnectionError):
            raise likelihood.failure(parameters, "ended its process", "Mend the crash") from None
        finally:
            if worker and reply is None:
                worker.end()
            self._idle.put(None if reply is None else worker)
        if isinstance(reply, Exception):
            raise reply
        return Result(*reply)


def _serve(pipe: Any) -> None:
    # A group of its own: Ctrl-C lets the evaluation finish, and a timeout ends the children too.
    os.setpgid(0, 0)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        likelihoods = pickle.loads(pipe.recv_bytes())
    except Exception as error:
        pipe.send(f"{type(error).__name__}: {error}")
        return
    pipe.send(None)
    while True:
        try:
            level, parameters = pipe.recv()
            pipe.send(likelihoods[level](parameters))
        except EOFError:
            return
        except CertmcError as error:
            error.add_note("".join(traceback.format_exception(error.__cause__ or error)))
            pipe.send(error)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os.killpg(os.getpid(), signal.SIGKILL)
