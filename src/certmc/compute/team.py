"""The launcher: several threads sharing one loop, from inside compiled code.

The split changes no result. Work items must be independent, and may only add integers to what
they share.
"""

import contextlib
import ctypes
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from certmc.compute.intrinsics import atomic_add, atomic_load, atomic_replace, offset
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, portable, routine

# Each member has a mailbox, two cache lines long, with these fields.
_STATE, _FUNCTION, _DATA, _FIRST, _LAST, _BASE, _DISMISSED = range(7)
_MAILBOX = 16
_IDLE, _POSTED, _TAKEN = range(3)
_SPINS = 2000  # before yielding the core to whoever else needs it


class Team(NamedTuple):
    size: int
    mailboxes: Pointer
    yield_core: Routine

    @classmethod
    def of(cls, size: int) -> "Team":
        address = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value or 0
        return cls(size, aligned_zeros(size * _MAILBOX, "int64"), Routine(address, b"", (), None))

    @contextlib.contextmanager
    def assembled(self) -> Iterator[None]:
        """Have the helper threads stand by. Without them, `launch` does all the work itself."""
        helpers = [
            threading.Thread(target=_serve.bind(self), args=(member,))
            for member in range(1, self.size)
        ]
        self.mailboxes[_DISMISSED] = 0
        try:
            for helper in helpers:
                helper.start()
            yield
        finally:
            self.mailboxes[_DISMISSED] = 1
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()


@portable
def launch(team: Team, work: Any, first: int, last: int, grain: int, base: int) -> None:
    """Call `work(start, stop, base)` over [first, last), in shares of at least `grain`."""
    count = last - first
    if team.size == 1 or count < 2 * grain:
        call(work, first, last, base)
        return
    members = min(team.size, count // grain)
    for member in range(1, members):
        mailbox = offset(team.mailboxes, member * _MAILBOX)
        mailbox[_FUNCTION], mailbox[_DATA] = work
        mailbox[_FIRST] = first + count * member // members
        mailbox[_LAST] = first + count * (member + 1) // members
        mailbox[_BASE] = base
        atomic_add(mailbox, _POSTED)
    call(work, first, first + count // members, base)
    for member in range(1, members):
        mailbox = offset(team.mailboxes, member * _MAILBOX)
        _take(mailbox)  # its owner may be without a core
        waited = 0
        while atomic_load(mailbox) != _IDLE:
            waited = _wait(team, waited)


@portable
def _take(mailbox: Pointer) -> bool:
    if atomic_load(mailbox) != _POSTED or not atomic_replace(mailbox, _POSTED, _TAKEN):
        return False
    work = mailbox[_FUNCTION], mailbox[_DATA]
    call(work, mailbox[_FIRST], mailbox[_LAST], mailbox[_BASE])
    atomic_add(mailbox, -_TAKEN)
    return True


@portable
def _wait(team: Team, waited: int) -> int:
    if waited >= _SPINS:
        call(team.yield_core)
    return waited + 1


@routine
def _serve(team: Team, member: int) -> float:
    waited = 0
    while not atomic_load(offset(team.mailboxes, _DISMISSED)):
        waited = 0 if _take(offset(team.mailboxes, member * _MAILBOX)) else _wait(team, waited)
    return 0.0
