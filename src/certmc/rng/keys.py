"""Which stream serves what. No two uses share a key."""

import enum
import hashlib

ALLOCATION = (
    "key: the first 8 bytes, little-endian, of SHA-256('certmc/seed/point/chain/purpose'); "
    "binary digit d of the uniform at address a: bit a % 64 of half d % 2 of the output at "
    "counter (a // 64, d // 2); pair k of real uniforms at address a: the output at counter "
    "(a, 2^63 + k); addresses are claimed in increasing order"
)
GENERATOR = "Philox4x32-10"


class Purpose(enum.IntEnum):
    START = 0
    WARMUP = 1
    PRODUCTION = 2
    CERTIFICATE = 3
    DISORDER = 4  # keyed by the disorder's own seed, with its sample in place of the chain
    CONTROL = 5  # a control variate's draws of a surrogate
    LEVELS = 6  # multilevel Monte Carlo, with the level in place of the chain
    USER = 1000  # this and all above are kept for users


def derive_key(seed: int, purpose: int, chain: int = 0, point: str = "") -> int:
    """A Philox key, as a signed 64-bit integer. `point` names a point of a scan."""
    digest = hashlib.sha256(f"certmc/{seed}/{point}/{chain}/{int(purpose)}".encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)
