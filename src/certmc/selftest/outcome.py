"""Run the whole self-test, and report it."""

import logging
import time
from typing import Any

from certmc.columns import aligned, number
from certmc.runner.watch import Progress
from certmc.selftest.catalogue import DEFECTS
from certmc.selftest.references import LADDER, Agreement
from certmc.selftest.sensitivity import Sensitivity, measure
from certmc.spec import Spec


class Outcome(Spec):
    references: tuple[Agreement, ...]
    defects: tuple[Sensitivity, ...]
    seconds: float

    @property
    def problems(self) -> list[str]:
        wrong = [
            f"{each.system}: {each.name} is wrong" for each in self.references if not each.passed
        ]
        return wrong + [f"{each.name}: {each.problem}" for each in self.defects if each.problem]

    def record(self) -> dict[str, Any]:
        return {"passed": not self.problems} | self.model_dump(mode="json")

    def __str__(self) -> str:
        references = [("system", "quantity", "found", "expected", "within", "")] + [
            (
                each.system,
                each.name,
                number(each.value, ".7g"),
                f"{round(each.expected, 14):.7g}",
                f"{each.tolerance:.2g}",
                "ok" if each.passed else "WRONG",
            )
            for each in self.references
        ]
        defects = [("defect", "gate", "limit", "smallest detected", "")] + [
            (
                each.name,
                each.gate,
                number(each.threshold, "g"),
                number(each.smallest, "g") if each.detected else "MISSED",
                each.size,
            )
            for each in self.defects
        ]
        blind = [(each.name, ", ".join(each.blind)) for each in self.defects]
        verdict = (
            f"Self-test passed in {self.seconds:.0f} s: {len(self.references)} reference values "
            f"agree, and all {len(self.defects)} defects were detected."
        )
        tables = references, [("defect", "gates that stay blind to it"), *blind], defects
        end = "\n".join(["Self-test FAILED", *self.problems]) if self.problems else verdict
        return "\n\n".join([*("\n".join(aligned(each)) for each in tables), end])


def run(progress: Progress | None = None) -> Outcome:
    began, log = time.monotonic(), logging.getLogger("certmc")

    def warnings_only(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    log.addFilter(warnings_only)  # each of some hundred certificates would announce its schedule
    try:
        references, defects = [each for rung in LADDER for each in rung()], []
        for done, defect in enumerate(DEFECTS):
            if progress:
                progress("Injecting defects", done, len(DEFECTS))
            defects.append(measure(defect))
    finally:
        log.removeFilter(warnings_only)
    seconds = time.monotonic() - began
    return Outcome(references=tuple(references), defects=tuple(defects), seconds=seconds)
