"""Tidy rows as CSV."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from certmc.ensemble.points import value_text
from certmc.ensemble.store import Record


def csv_bytes(rows: Sequence[Record]) -> bytes:
    """Numbers are bare and keep every digit, text is quoted, and what is unknown is empty."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    if isinstance(value, int | float | None) and not isinstance(value, bool):
        return value
    text = value_text(value)
    # A spreadsheet would run this as a formula, quoted or not.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
