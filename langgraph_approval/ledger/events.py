"""One line of the audit trail. This file needs no database, so `on_event` works without a ledger."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from langgraph_approval.rules.words import Action, Severity

Kind = Literal[
    "asked", "escalated", "decided", "expired", "withdrawn", "observed", "granted", "full_access", "refused", "ran",
    "failed",
]  # fmt: skip

MAX_RECORDED = 20_000
"""How many characters of a call's arguments an event keeps."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that happened to a call."""

    kind: Kind
    at: datetime = field(default_factory=lambda: datetime.now(UTC))
    tool: str
    server: str | None = None
    agent: str | None = None
    thread_id: str | None = None
    request_id: str | None = None
    policies: tuple[str, ...] = ()
    severity: Severity | None = None
    requester: str | None = None
    """Who was chatting."""
    by: str | None = None
    """Who decided."""
    decision: str | None = None
    reason: str | None = None
    args: Mapping[str, Any] | None = None
    """As the tool receives them, with secrets masked."""
    truncated: bool = False
    """Whether `args` was cut to fit."""
    action: Action | None = None
    """The verdict. Exactly one event of each call carries it."""
    situation: Mapping[str, Any] | None = None
    """Beside `action`: what else the verdict rested on, so that other rules can be tried on the same call."""
    id: int | None = None
    """Set once the event is in the ledger."""

    @property
    def policy(self) -> str | None:
        return ", ".join(self.policies) or None


def clip(args: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """Arguments cut to what an event keeps, and whether anything was cut."""
    room, cut = MAX_RECORDED, False

    def fit(value: Any) -> Any:
        nonlocal room, cut
        room -= 4
        if isinstance(value, str):
            # Short values survive a long neighbour: they are the ones that rules look at.
            kept = value[: max(room, 200)]
            room -= len(kept)
            cut |= len(kept) < len(value)
            return kept
        if not isinstance(value, Mapping | list):
            return value
        items = {}
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if room < -MAX_RECORDED:
                cut = True
                break
            items[fit(str(key)) if isinstance(value, Mapping) else key] = fit(item)
        return items if isinstance(value, Mapping) else list(items.values())

    return fit(args), cut
