"""Audit events as CSV or JSON Lines."""

import csv
import json
import re
from collections.abc import Iterable
from dataclasses import fields
from typing import Any, Literal, TextIO

from langgraph_approval.ledger.events import Event
from langgraph_approval.rules.text import as_json, visible

Format = Literal["csv", "jsonl"]
VERSION = 1

_FIELDS = [field.name for field in fields(Event)]
_FORMULA = re.compile(r'(^|;)([ "]*[=+\-@])')


def as_dict(event: Event) -> dict[str, Any]:
    return {"version": VERSION, **{name: getattr(event, name) for name in _FIELDS}, "at": event.at.isoformat()}


def write(events: Iterable[Event], file: TextIO, format: Format) -> int:
    """Write the events one by one, and return how many there were."""
    if format not in ("csv", "jsonl"):
        raise ValueError(f"Unknown format {format!r}. Use csv or jsonl.")
    table = csv.DictWriter(file, ["version", *_FIELDS], lineterminator="\n")
    if format == "csv":
        table.writeheader()
    count = 0
    for event in events:
        count += 1
        if format == "csv":
            row = as_dict(event) | {"policies": event.policy}
            table.writerow({name: _cell(value) for name, value in row.items()})
        else:
            file.write(json.dumps(as_dict(event)) + "\n")
    return count


def _cell(value: object) -> object:
    if isinstance(value, dict):
        value = as_json(value)
    if not isinstance(value, str):
        return value
    # A spreadsheet runs a cell that starts with one of these. Where it splits on semicolons, a cell can start there.
    return _FORMULA.sub(r"\1'\2", visible(value))
