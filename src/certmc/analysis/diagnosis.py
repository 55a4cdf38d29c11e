"""What a self-learning run's acceptance, move size and autocorrelation say about its surrogate."""

from typing import Literal, NamedTuple

_POOR_ACCEPTANCE, _GOOD_ACCEPTANCE = 0.2, 0.5
_FAST, _SLOW = 10.0, 50.0  # draws
_NEARLY_WHOLE = 0.8


class Diagnosis(NamedTuple):
    verdict: Literal["healthy", "over-confident", "trivial", "undetermined"]
    advice: str


def diagnose(
    acceptance: float | None, tau_int: float | None, move_size: float | None = None
) -> Diagnosis:
    """`move_size` is a fraction of the lattice. Give None for what could not be measured."""
    refit = (
        "Let the run learn the surrogate (leave `surrogate` out), fit more `shells`, lengthen "
        '`warmup`, or make moves smaller, as with move = "restricted_wolff".'
    )
    healthy = Diagnosis("healthy", "The moves decorrelate the chain.")
    if tau_int is not None and tau_int <= _FAST:
        return healthy
    if acceptance is not None and acceptance < _POOR_ACCEPTANCE:
        return Diagnosis("over-confident", f"The true model rejects most proposals. {refit}")
    if move_size is not None and move_size > _NEARLY_WHOLE:
        return Diagnosis(
            "over-confident", f"Moves flip the whole lattice, which changes nothing else. {refit}"
        )
    if tau_int is None or acceptance is None:
        return Diagnosis("undetermined", "Too little changed to judge. Take more draws.")
    if tau_int <= _SLOW:
        return healthy
    if acceptance < _GOOD_ACCEPTANCE:
        return Diagnosis("over-confident", f"Rejections hold the chain back. {refit}")
    return Diagnosis(
        "trivial",
        "Moves are accepted but change little. Use a stronger surrogate or a larger `radius`, "
        '`steps` or `repeat`, or move = "swendsen_wang", even if the acceptance falls.',
    )
