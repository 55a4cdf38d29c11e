"""The only ways in which a kernel takes randomness.

Every uniform has an address, and is a pure function of the stream's key and that address. A kernel
claims addresses in increasing order, either a range for work that may run in parallel, or one at a
time through a buffer. The same calls sample when given a stream, and branch when given a tape.
"""

from typing import Any, NamedTuple

from certmc.compute import lanes
from certmc.compute.intrinsics import address_of, offset, rarely
from certmc.compute.lanes import BLOCK, WIDTH
from certmc.compute.routine import Pointer, Routine, call, portable
from certmc.rng.chance import threshold_of

RING = 4 * BLOCK
RING_ROOM = RING + WIDTH
POSITION, BUFFERED = range(2)


class Source(NamedTuple):
    key: int
    tie_mask: int  # the digits that must match for `resolve` to decide; none, on a tape
    cursor: Pointer  # the first unclaimed address, and the end of what the ring holds
    ring: Pointer  # leading digits of the uniforms about to be used
    fill: Routine  # (address of a block, where to write its leading digits)
    resolve: Routine  # (address, leading digits, threshold, chance)
    choose: Routine | None  # (count)


@portable
def claim(source: Source, count: int) -> int:
    """Reserve `count` addresses that start on a block, and return the first."""
    first: int = (source.cursor[POSITION] + BLOCK - 1) & -BLOCK
    source.cursor[POSITION] = first + count
    return first


@portable
def fetch(source: Source, block: int, digits: Pointer) -> None:
    """Write the leading digits of the uniforms in the block that starts at address `block`."""
    call(source.fill, block, address_of(digits))


@portable
def bernoulli_at(
    source: Source, address: int, leading: int, threshold: int, chance: Any, needed: bool
) -> bool:
    """An event, decided by the uniform at `address`, or False if not `needed`.

    `chance` points to the chance, which is read only on a tie. There is no branch on `needed` when
    sampling, and a tape does not fork on a draw that is not needed.
    """
    if rarely((leading ^ threshold) & source.tie_mask == 0):
        return needed and call(source.resolve, address, leading, threshold, chance[0]) != 0
    return needed & (leading < threshold)


@portable
def bernoulli_group(
    source: Source, leading: Pointer, thresholds: Pointer, size: int
) -> tuple[int, bool]:
    """Up to eight events at once, as bits, and whether `bernoulli_at` must say instead."""
    events, ties = lanes.compare_shorts(leading, thresholds, source.tie_mask)
    within = (1 << size) - 1
    return events & within, rarely(ties & within != 0)


@portable
def own_buffer(source: Source, ring: Pointer, cursor: Pointer) -> Source:
    """The source with a ring of its own, for a thread that reads addresses already claimed."""
    cursor[BUFFERED] = 0
    return Source(
        source.key, source.tie_mask, cursor, ring, source.fill, source.resolve, source.choose
    )


@portable
def buffer_ahead(source: Source, position: int, count: int) -> int:
    """Make the ring hold `count` uniforms (at most 3 blocks) from `position`; return its end."""
    end: int = source.cursor[BUFFERED]
    if rarely(end < position + count):
        end = max(end, position & -BLOCK)
        while end < position + count:
            fetch(source, end, offset(source.ring, end & (RING - 1)))
            end += BLOCK
        for index in range(WIDTH):  # so that a group can be read across the ring's end
            source.ring[RING + index] = source.ring[index]
        source.cursor[BUFFERED] = end
    return end


@portable
def buffered(source: Source, address: int) -> Pointer:
    """Where the leading digits are, for an address that `buffer_ahead` has covered."""
    return offset(source.ring, address & (RING - 1))


@portable
def next_address(source: Source) -> int:
    """Claim one address, and buffer it."""
    address: int = source.cursor[POSITION]
    buffer_ahead(source, address, 1)
    source.cursor[POSITION] = address + 1
    return address


@portable
def bernoulli(source: Source, chance: float) -> bool:
    """An event with the given chance, decided by the next uniform."""
    address = next_address(source)
    leading = buffered(source, address)[0]
    return bernoulli_at(source, address, leading, threshold_of(chance), (chance,), True)


@portable
def integer(source: Source, count: int) -> int:
    """One of 0, ..., count - 1, exactly uniformly. `count` is below 2**31."""
    return int(call(source.choose, count))
